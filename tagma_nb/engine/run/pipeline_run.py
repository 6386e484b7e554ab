"""The live state of one pipeline within a run: the outermost, or the one inside a `uses` task."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ...plugins.arrivals import Arrival
from ...process.pool import core_count
from ...spec.limits import MAX_ITEMS
from ...spec.resolved import Task
from ..journal.entries import Passes
from ..kinds.host import InnerRun
from ..model.events import now
from ..model.state import TaskState
from ..model.status import FAILURES, AbortReason, Status
from ..model.step_id import StepId
from ..plan.plan import Plan
from ..reuse.task_reuse import TaskReuse
from ..schedule.scheduler import Scheduler
from ..values.feedback import Feedback
from ..values.scope import PipelineValues
from .budget import Budget
from .items import Items
from .services import Services
from .slots import Slots, StepKey
from .task_group import TaskGroup

_PASSES_PER_CALL = 10**6
"""The calls of a tool share their steps' ids, so their results are told apart by their passes."""


class Caller(NamedTuple):
    """The attempt of a `uses` task, as its inner pipeline sees it."""

    pipeline: "PipelineRun"
    step: StepKey
    step_id: str
    passes: Passes
    items_hash: str
    items: tuple[Any, ...]
    environment: Mapping[str, str]
    context_hash: str
    """Of all that the inner tasks inherit, apart from their inputs."""
    keeps: bool
    call: int
    """For a pipeline that is a tool, which turn of its prompt calls it."""


class PipelineDriver(Protocol):
    """What attempts need from the `Execution` above them."""

    async def run_inner(self, plan: Plan, values: PipelineValues, feedback: Feedback, caller: Caller) -> InnerRun: ...

    async def subject_of(self, attempt: Any) -> str:
        """The hash of what a gate of this attempt is about."""


class PipelineRun:
    driver: PipelineDriver
    """Set once it is driven."""

    def __init__(
        self,
        services: Services,
        plan: Plan,
        values: PipelineValues,
        feedback: Feedback,
        caller: Caller | None = None,
        *,
        stepping: bool = False,
        on_idle: Callable[[bool], None] | None = None,
    ) -> None:
        spec, bus = plan.spec, services.bus
        self.services, self.plan, self.spec, self.feedback, self.caller = services, plan, spec, feedback, caller
        ids = (StepId.of_inner(caller.step_id, task.id) if caller else task.id for task in spec.tasks)
        self.states = [bus.state.steps[step_id] for step_id in ids]
        self.values = values._replace(states=self.states)
        self.environment = caller.environment if caller else services.resources.environment
        self.scheduler = Scheduler(spec, plan.wanted, stepping=stepping, item_limit=_item_limit)
        self.group: TaskGroup = TaskGroup(on_idle or (lambda is_idle: self.slots.on_idle(is_idle)), bus.on_error)
        self.slots: Slots = Slots(self.scheduler, self.group, (caller.pipeline.slots, caller.step) if caller else None)
        spent = 0.0 if caller else services.resume_plan.spent.cost_usd or 0.0
        outer_budget = caller.pipeline.budget if caller else None
        self.budget: Budget = Budget(spec.config.max_cost_usd, spent, outer_budget, bus, self.abort)
        self.passes = [caller.call * _PASSES_PER_CALL if caller else 0] * len(spec.tasks)
        """For each task, how many results it has had in earlier laps."""
        self.items: dict[int, Items] = {}
        self.fan_outs: dict[int, TaskReuse] = {}
        """Both are for each `for_each` task that is under way."""
        self.arrivals: dict[int, tuple[Path, Arrival]] = {}
        """For each task whose `file` trigger has fired, the file as it then was."""
        self.why_cancelled: str | None = None

    @property
    def status_of_cancelled(self) -> Status:
        return Status.TIMEOUT if self.scheduler.abort_reason is AbortReason.TIMEOUT else Status.CANCELLED

    def abort(self, reason: AbortReason, why: str) -> None:
        instructions = self.scheduler.abort(reason, why)
        if instructions and not self.group.has_started:
            self.cancel(why)  # The `pipeline_start` hook is stopped now, and the tasks are skipped after it.
        self.group.submit(instructions)

    def abandon(self, why: str) -> None:
        """Stop all work and decide nothing more. A resume goes on from here."""
        self.cancel(why)
        self.group.finish()

    def cancel(self, why: str) -> None:
        if self.why_cancelled is None:
            self.why_cancelled = why
            self.group.cancel()

    def first_failure(self) -> TaskState | None:
        """A rejection comes before other failures, so that a `uses` task is not retried over it."""
        failed = (state for state in self.states if state.status in FAILURES)
        return min(
            failed, key=lambda state: (state.status is not Status.BLOCKED, state.finished_at or now()), default=None
        )


def _item_limit(task: Task) -> int | None:
    """More would only wait for a worker, and look as if they ran. One more is ready for the next that is free."""
    if task.kind == "ask":
        return MAX_ITEMS  # They are answered together, in one table.
    return core_count() + 1 if task.executor and task.executor.type == "process" else None
