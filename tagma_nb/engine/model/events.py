"""The one stream of events that views, logs, the journal and subscribers all read. Secrets are masked.

Each `task_id` has the form that `StepId` describes.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, ClassVar

from msgspec import Struct, field

from ...approvals import ApprovalRequest, DecisionOutcome
from ...plugins import Usage
from ...store.logger import Level
from .status import AbortReason, RunStatus, Status


def now() -> datetime:
    return datetime.now(UTC)


class Conversation(Struct, frozen=True, omit_defaults=True):
    """An agent's session. Only the same driver, in the same folder, can continue it."""

    driver: str
    folder: str
    session_id: str | None = None
    spent: Usage = Usage()


class ToolCall(Struct, frozen=True, omit_defaults=True):
    """For showing, so its texts are masked and cut."""

    tool: str
    arguments: str
    result: str | None = None
    """None while it runs."""
    is_error: bool = False


class _Event(Struct, frozen=True, omit_defaults=True, tag_field="type", gc=False):
    type: ClassVar[str]
    run_id: str


class TaskUpdate(_Event, frozen=True, tag="task_update"):
    """A task began an attempt, or has its result for this lap."""

    type = "task_update"
    task_id: str
    status: Status
    lap: int = 1
    attempt: int = 1
    started_at: datetime | None = None
    finished_at: datetime | None = None
    reason: str | None = None
    exit_code: int | None = None
    stdout: str = ""
    """The end of it. The whole is at `stdout_path`."""
    stderr: str = ""
    stdout_path: str | None = None
    stderr_path: str | None = None
    normalized_output: str | None = None
    conversation: Conversation | None = None
    tool_calls: tuple[str, ...] = ()
    calls: tuple[ToolCall, ...] = ()
    """Those of `tool_calls` that went through us, and so are known in full."""
    thinking: str | None = None
    is_transport_error: bool = False
    """It failed because a model's service could not be used."""
    usage: Usage | None = None
    detail: str | None = None
    """The command or prompt with its values filled in, if that differs from what was written."""
    inputs: dict[str, str] | None = None
    """A short description of each value that the task was given."""
    route: tuple[str, ...] | None = None
    goes_back_to: str | None = None
    reused: bool = False
    """It did not run: the result is from the cache, or from before a resume or a rerun."""
    note: str | None = None
    """Where a reused result is from; or why a cached or finished task ran."""
    track_id: str | None = None
    task_name: str | None = None
    resolved_driver: str | None = None
    resolved_model: str | None = None
    resolved_permissions: dict[str, bool] | None = None

    @property
    def session_id(self) -> str | None:
        return self.conversation.session_id if self.conversation else None

    @property
    def duration_ms(self) -> float | None:
        if self.started_at and self.finished_at:
            return (self.finished_at - self.started_at).total_seconds() * 1000
        return None


class TaskRetry(_Event, frozen=True, tag="task_retry"):
    """An attempt failed, and there will be another."""

    type = "task_retry"
    task_id: str
    failed: TaskUpdate
    backoff: float


class TaskReady(_Event, frozen=True, tag="task_ready"):
    """In a run that goes step by step, the task could start."""

    type = "task_ready"
    task_id: str
    at: datetime = field(default_factory=now)


class TaskExpand(_Event, frozen=True, tag="task_expand"):
    """A `for_each` has this many items, or a `uses` has these tasks."""

    type = "task_expand"
    task_id: str
    items: int | None = None
    tasks: tuple[str, ...] = ()
    at: datetime = field(default_factory=now)


class LapStart(_Event, frozen=True, tag="lap_start"):
    """The run went back to `task_id`, and the tasks in `reset` wait again."""

    type = "lap_start"
    task_id: str
    lap: int
    reset: list[str]
    at: datetime = field(default_factory=now)


class TaskLog(_Event, frozen=True, tag="task_log"):
    """A line was written to `pipeline.log`."""

    type = "task_log"
    level: Level
    task_id: str | None
    timestamp: str
    text: str


class ApprovalRequested(_Event, frozen=True, tag="approval_request"):
    type = "approval_request"
    task_id: str
    request: ApprovalRequest


class ApprovalResolved(_Event, frozen=True, tag="approval_resolved"):
    type = "approval_resolved"
    task_id: str
    request_id: str
    outcome: DecisionOutcome
    actor: str | None = None
    reason: str | None = None
    at: datetime = field(default_factory=now)


class RunStart(_Event, frozen=True, tag="run_start"):
    type = "run_start"
    tasks: list[TaskUpdate]
    at: datetime = field(default_factory=now)
    rerun_of: str | None = None
    notes: tuple[str, ...] = ()
    """For a resume or a rerun, what has changed and what is kept."""
    spent: Usage = Usage()
    """What a resumed run had used before."""


class RunError(_Event, frozen=True, tag="run_error"):
    """The run cannot go on, through no task's fault. `run_end` follows."""

    type = "run_error"
    error: str


class RunEnd(_Event, frozen=True, tag="run_end"):
    type = "run_end"
    status: RunStatus
    abort_reason: AbortReason | None = None
    reason: str | None = None
    """Why it did not succeed, if no task's result says so."""
    at: datetime = field(default_factory=now)

    @property
    def success(self) -> bool:
        return self.status is RunStatus.SUCCESS


Event = (
    TaskUpdate
    | TaskRetry
    | TaskReady
    | TaskExpand
    | LapStart
    | TaskLog
    | ApprovalRequested
    | ApprovalResolved
    | RunStart
    | RunError
    | RunEnd
)
Listener = Callable[[Event], Any]


def time_of(event: Event) -> datetime | None:
    if isinstance(event, TaskRetry):
        return event.failed.finished_at
    if isinstance(event, TaskUpdate):
        return event.finished_at or event.started_at
    return event.request.created_at if isinstance(event, ApprovalRequested) else getattr(event, "at", None)
