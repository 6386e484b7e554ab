"""A run's state, which is its events folded together."""

import contextlib
import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...approvals import ApprovalRequest
from ...plugins import Usage
from ...store.masking import Masker
from ...store.objects import ObjectGone
from .events import (
    ApprovalRequested,
    ApprovalResolved,
    Event,
    LapStart,
    RunEnd,
    RunError,
    RunStart,
    TaskExpand,
    TaskReady,
    TaskRetry,
    TaskUpdate,
    ToolCall,
    now,
)
from .results import NoValue, Result
from .status import FAILURES, UNFINISHED, VERBS, AbortReason, RunStatus, Status
from .step_id import StepId

if TYPE_CHECKING:
    from pandas import DataFrame

SHOWN_BYTES = 1024 * 1024
_IDLE = TaskUpdate("", "", Status.IDLE)
_WAITING = TaskUpdate("", "", Status.WAITING)


class TaskState:
    """A task of a run, or an item or inner task of one, in its latest lap and attempt."""

    __slots__ = ("_earlier", "counts", "id", "item_count", "owner", "parent", "parts", "result", "update")

    def __init__(self, task_id: str, owner: "RunState", parent: "TaskState | None" = None) -> None:
        self.id = task_id
        self.parent = parent
        self.update = _WAITING if parent else _IDLE
        self.result: Result | None = None
        self.item_count: int | None = None
        self.parts: dict[str, TaskState] | None = None
        """The items that have begun, or the tasks inside a `uses`."""
        self.counts: Counter[Status] | None = None
        self._earlier: list[TaskState] | None = None
        self.owner = owner

    @property
    def mask(self) -> Masker:
        return self.owner.mask

    def chat(self, message: str | None = None) -> Any:
        """Continue the agent's conversation, with the task's permissions: in a widget, or one `message` at a time."""
        chat = self.owner.chat_with(self)
        return chat if message is None else chat.send(message)

    def to_frame(self) -> "DataFrame":
        """A row for each item, with its parameters, its status and its outputs."""
        return self.owner.frame_of(self)

    @property
    def label(self) -> str:
        """What messages call it: its short id within its own pipeline."""
        return StepId(self.id).local.short

    @property
    def status(self) -> Status:
        return self.update.status

    @property
    def reason(self) -> str | None:
        """Why it did not succeed; or, if it did, what its approver said."""
        return self.update.reason

    @property
    def reused(self) -> bool:
        return self.update.reused

    @property
    def note(self) -> str | None:
        """Where a reused result is from; or why a cached or finished task ran."""
        return self.update.note

    @property
    def is_transport_error(self) -> bool:
        """Whether it, or a part of it, failed because a model's service could not be used."""
        return self.status in FAILURES and any(each.update.is_transport_error for each in self.walk())

    @property
    def thinking(self) -> str:
        """What its model thought before it answered, with secrets masked."""
        return self.mask(self.result.thinking) if self.result else ""

    @property
    def calls(self) -> "list[ToolCall]":
        """Its model's tool calls, each with its arguments and its result as text."""
        return list(self.result.calls if self.result else self.update.calls)

    @property
    def explanation(self) -> str:
        """How a task that did not succeed ended, as a sentence."""
        return f"`{self.label}` {VERBS.get(self.status, 'ended')}: {self.reason}"

    @property
    def value(self) -> Any:
        if self.status is not Status.SUCCESS:
            how = f"is still {self.status}" if self.status in UNFINISHED else f"{VERBS[self.status]}: {self.reason}"
            raise NoValue(f"`{self.id}` has no value, because it {how}")
        try:
            if self.result is None:
                raise ObjectGone("it was not stored")
            return self.result.value
        except ObjectGone as gone:
            rerun = f"`run.rerun({StepId(self.id).short!r})` makes it again"
            raise NoValue(f"the value of `{self.id}` is gone, because {gone}. {rerun}.") from None

    @property
    def is_remote(self) -> bool:
        """Whether its value is still on an executor's workers."""
        return self.result is not None and self.result.is_remote

    @property
    def outputs(self) -> Mapping[str, Any]:
        """Without those that are gone from the store."""
        outputs, found = self.result.outputs if self.result and self.status is Status.SUCCESS else {}, {}
        for name in outputs:
            with contextlib.suppress(ObjectGone):
                found[name] = outputs[name]
        return found

    @property
    def stdout(self) -> str:
        """Up to the last megabyte, with secrets masked. The whole is at `stdout_path`."""
        return self.tail("stdout", SHOWN_BYTES)

    @property
    def stderr(self) -> str:
        return self.tail("stderr", SHOWN_BYTES)

    def tail(self, name: str, limit: int) -> str:
        stream = getattr(self.result, name, None)
        return str(stream.tail(limit, self.mask) if stream else getattr(self.update, name)[-limit:])

    @property
    def stdout_path(self) -> str | None:
        return self.update.stdout_path

    @property
    def stderr_path(self) -> str | None:
        return self.update.stderr_path

    @property
    def exit_code(self) -> int | None:
        return self.update.exit_code

    @property
    def normalized_output(self) -> str | None:
        """An agent's answer, with secrets masked."""
        answer = self.result and self.result.normalized_output
        return self.mask(answer) if answer else self.update.normalized_output

    @property
    def session_id(self) -> str | None:
        return self.update.session_id

    @property
    def tool_calls(self) -> list[str]:
        """The names of the tools that its agent called, in order."""
        return list(self.update.tool_calls)

    @property
    def started_at(self) -> datetime | None:
        return self.update.started_at

    @property
    def finished_at(self) -> datetime | None:
        return self.update.finished_at

    @property
    def duration(self) -> float | None:
        """In seconds."""
        milliseconds = self.update.duration_ms
        return None if milliseconds is None else milliseconds / 1000

    @property
    def lap(self) -> int:
        return self.update.lap

    @property
    def attempt(self) -> int:
        return self.update.attempt

    @property
    def usage(self) -> Usage:
        """Of all its laps, attempts, items and inner tasks."""
        every = [self, *(self._earlier or ())]
        own = (each.update.usage for each in every if each.update.usage)
        return sum((part.usage for each in every for part in (each.parts or {}).values()), sum(own, Usage()))

    @property
    def exception(self) -> BaseException | None:
        """What its function raised, for `pdb.post_mortem(task.exception.__traceback__)`."""
        return self.result.exception if self.result else None

    @property
    def displays(self) -> Sequence[Mapping[str, Any]]:
        return self.result.all_displays() if self.result else ()

    @property
    def items(self) -> "list[TaskState]":
        """The items of a `for_each` that have begun, in order."""
        if self.item_count is None or not self.parts:
            return []
        return [item for index in range(self.item_count) if (item := self.parts.get(StepId.of_item(self.id, index)))]

    @property
    def tasks(self) -> "dict[str, TaskState]":
        """The tasks inside a `uses`, by their own full ids."""
        parts = self.parts if self.parts and self.item_count is None else {}
        return {str(StepId(task_id).local): part for task_id, part in parts.items()}

    @property
    def history(self) -> "list[TaskState]":
        """Every lap and attempt that has ended, oldest first."""
        return [*(self._earlier or ()), *([] if self.status in UNFINISHED else [self])]

    @property
    def earlier(self) -> "Sequence[TaskState]":
        return self._earlier or ()

    def __repr__(self) -> str:
        return f"<{self.id}: {self.status}{f' ({self.reason})' if self.reason else ''}>"

    def as_of(self, update: TaskUpdate, result: Result | None) -> "TaskState":
        """A copy with another update and result, and no history."""
        other = copy.copy(self)
        other.update, other.result, other._earlier = update, result, None
        return other

    def archive(self, update: TaskUpdate) -> None:
        """Move the current result into the history, before the next lap or attempt."""
        earlier = TaskState(self.id, self.owner, self.parent)
        earlier.update, earlier.result = update, self.result
        earlier.item_count, earlier.parts, earlier.counts = self.item_count, self.parts, self.counts
        for each in earlier.walk():
            if each.result:
                each.result.drop_large_values()
        self._earlier = self._earlier or []
        self._earlier.append(earlier)
        self.result = self.item_count = self.parts = self.counts = None

    def walk(self) -> "Iterator[TaskState]":
        yield self
        for part in list((self.parts or {}).values()):
            yield from part.walk()

    def walk_history(self) -> "Iterator[TaskState]":
        """Like `walk`, with the earlier laps and attempts too."""
        yield self
        for each in [*self.earlier, *(self.parts or {}).values()] if self.parts or self._earlier else ():
            yield from each.walk_history()


class Summary(dict[str, int]):
    """Counts of tasks by status, as keys or as attributes."""

    def __getattr__(self, name: str) -> int:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class RunState:
    chat_with: Callable[[TaskState], Any]
    frame_of: "Callable[[TaskState], DataFrame]"
    """These are set by the `Run` that holds this state."""

    def __init__(self, run_id: str, task_ids: Iterable[str], mask: Masker) -> None:
        self.run_id = run_id
        self.mask = mask
        self.status = RunStatus.RUNNING
        self.abort_reason: AbortReason | None = None
        self.reason: str | None = None
        self.is_stopping = False
        self.log_root: Path | None = None
        """For a run of this process, the folder that its logs are under."""
        self.has_error = False
        """Whether it could not go on, through no task's fault."""
        self.started_at: datetime | None = None
        self.finished_at: datetime | None = None
        self.tasks = {task_id: TaskState(task_id, self) for task_id in task_ids}
        self.steps = dict(self.tasks)
        """The tasks, and their items and inner tasks."""
        self.counts = Counter({Status.IDLE: len(self.tasks)})
        self.failures: dict[str, TaskState] = {}
        """The tasks whose latest result is a failure, in the order in which they failed."""
        self.gates: dict[str, ApprovalRequest] = {}
        self.ready: dict[str, None] = {}
        self.laps: dict[str, int] = {}
        self.usage = Usage()
        self.rerun_of: str | None = None
        self.notes: tuple[str, ...] = ()
        self.waits: list[tuple[str, datetime, datetime]] = []
        """Each gate that has closed: its task, and from when to when it was open."""
        self.as_of: datetime | None = None
        """In a replay, the time that it shows."""

    @property
    def summary(self) -> Summary:
        counted = (status.value for status in Status if status not in UNFINISHED)
        return Summary(total=len(self.tasks), **{name: self.counts[Status(name)] for name in counted})

    @property
    def clock(self) -> datetime:
        return self.finished_at or self.as_of or now()

    def apply(self, event: Event) -> None:
        if type(event) is TaskUpdate:
            self._set(self.step(event.task_id), event)
        elif type(event) is LapStart:
            for task_id in event.reset:
                self._reset(self.steps[task_id], self.steps[task_id].update)
            self.laps[event.task_id] = event.lap
        elif type(event) is TaskRetry:
            self._set(self.step(event.task_id), event.failed)
            self._reset(self.steps[event.task_id], event.failed)
        elif type(event) is TaskExpand:
            self._expand(self.step(event.task_id), event)
        elif type(event) is TaskReady:
            self.ready[event.task_id] = None
        elif type(event) is ApprovalRequested:
            self.gates[event.request.id] = event.request
            self.ready.pop(event.task_id, None)
        elif type(event) is ApprovalResolved:
            if request := self.gates.pop(event.request_id, None):
                self.waits.append((request.task_id, request.created_at, max(event.at, request.created_at)))
        elif type(event) is RunStart:
            self.started_at, self.rerun_of, self.notes, self.usage = event.at, event.rerun_of, event.notes, event.spent
            for update in event.tasks:
                self._set(self.steps[update.task_id], update)
        elif type(event) is RunError:
            self.reason, self.has_error = event.error, True
        elif type(event) is RunEnd:
            self.abort_reason, self.finished_at = event.abort_reason, event.at
            self.reason = self.reason or event.reason
            self.ready.clear()
            for task in self.steps.values() if self.counts[Status.RUNNING] else ():
                if task.status is Status.RUNNING:  # It was left unfinished, and a resume begins it again.
                    self._set(task, _WAITING)
            self.status = event.status

    def step(self, step_id: str) -> TaskState:
        """An item's state is made when it is first wanted, so that a long list costs nothing in advance."""
        return self.steps.get(step_id) or self._add_part(self.steps[StepId.parent_of(step_id)], step_id)

    def first_cause(self) -> str | None:
        """In one sentence, why the run did not succeed."""
        failure = next(iter(list(self.failures.values())), None)
        if failure is None or failure.reason == self.reason:
            return self.reason
        if self.reason and self.abort_reason is not AbortReason.STOP_ALL:
            return f"{failure.explanation}. Then {self.reason}"
        return failure.explanation

    def _set(self, task: TaskState, update: TaskUpdate) -> None:
        counts = self.counts if task.parent is None else task.parent.counts
        if counts is not None:
            counts[task.update.status] -= 1
            counts[update.status] += 1
        task.update = update
        if self.ready:
            self.ready.pop(task.id, None)
        if update.usage and not update.reused:
            self.usage += update.usage
        if task.parent is None and update.status in FAILURES:
            self.failures[task.id] = task

    def _reset(self, task: TaskState, ended: TaskUpdate) -> None:
        if ended.status not in UNFINISHED:
            for part in task.walk() if task.parts else ():
                if part is not task:
                    del self.steps[part.id]
            task.archive(ended)
            self._set(task, _WAITING)
            self.failures.pop(task.id, None)

    def _expand(self, task: TaskState, event: TaskExpand) -> None:
        for part in islice(task.walk(), 1, None):  # Its items start over.
            del self.steps[part.id]
        task.item_count, task.parts = event.items, {}
        task.counts = Counter({Status.WAITING: len(event.tasks) if event.items is None else event.items})
        for task_id in event.tasks:
            self._add_part(task, task_id)

    def _add_part(self, parent: TaskState, step_id: str) -> TaskState:
        assert parent.parts is not None
        part = parent.parts[step_id] = self.steps[step_id] = TaskState(step_id, self, parent)
        return part
