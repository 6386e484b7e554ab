"""A run of a pipeline, while it goes and after it has ended."""

import functools
import os
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, Unpack

from ..approvals import ApprovalRequest, DecisionOutcome
from ..approvals.messages import local_user
from ..engine.journal.history import History, history_of
from ..engine.model.events import ApprovalResolved, Listener
from ..engine.model.state import RunState, Summary, TaskState
from ..engine.model.status import UNFINISHED, AbortReason, RunStatus
from ..engine.model.step_id import StepId
from ..engine.plan.options import LaunchMode, RunOptions
from ..engine.reuse.definitions import stored_spec, stored_step
from ..engine.reuse.resume_plan import ResumeRequest
from ..engine.run.control import RunControl
from ..plugins import Usage
from ..spec.garbage import gc_paused
from ..spec.paths import existing_folder
from ..spec.problems import TagmaError, listing
from ..spec.resolved import NoSuchTask, Spec
from ..store.folders import log_path
from .chat import Chat
from .comparing import RunDiff, RunFacts, diff
from .export import as_json, items_as_frame, run_as_dict, run_as_frame
from .hints import next_steps
from .history import find_run, set_label
from .inbox import Inbox, decide_stored, with_defaults
from .resuming import ResumeOptions, prepare_resume
from .session import session
from .showing import show

if TYPE_CHECKING:
    from pandas import DataFrame

    from ..views.timeline import Timeline


class Run:
    """Its methods may be called from any thread. `await run` waits for the end, and never raises for a failed task."""

    def __init__(self, spec: Spec, state: RunState, control: RunControl | None = None) -> None:
        """Without a control, it is a run as the journal has it."""
        self.spec = spec
        self.state = state
        self._control = control
        self.state.chat_with = functools.cache(self._chat_with)
        self.state.frame_of = items_as_frame

    @classmethod
    def of(cls, control: RunControl) -> Self:
        return cls(control.spec, control.state, control)

    @property
    def control(self) -> RunControl:
        if self._control is None:
            raise TagmaError("this run was read from the journal, so it cannot be steered from here. Resume it.")
        return self._control

    @property
    def id(self) -> str:
        return self.state.run_id

    @property
    def status(self) -> RunStatus:
        return self.state.status

    @property
    def success(self) -> bool:
        return self.status is RunStatus.SUCCESS

    @property
    def abort_reason(self) -> AbortReason | None:
        return self.state.abort_reason

    @property
    def reason(self) -> str | None:
        """Why it did not succeed: the first thing that went wrong."""
        return self.state.first_cause()

    @property
    def summary(self) -> Summary:
        return self.state.summary

    @property
    def usage(self) -> Usage:
        return self.state.usage

    @property
    def started_at(self) -> datetime | None:
        return self.state.started_at

    @property
    def finished_at(self) -> datetime | None:
        return self.state.finished_at

    @property
    def rerun_of(self) -> str | None:
        return self.state.rerun_of

    @property
    def notes(self) -> tuple[str, ...]:
        """For a resume or a rerun, what had changed and what was kept."""
        return self.state.notes

    @property
    def decisions(self) -> list[ApprovalResolved]:
        """Who decided each gate, when, and with what comment; also before a resume."""
        return self._history().decisions

    @property
    def inputs(self) -> dict[str, Any]:
        """Its inputs, and the notebook variables that it read. One that is not small, plain data is described."""
        if self._control and not self._is_recorded:
            return {
                name: self.state.mask.data(as_json(value)) for name, value in self._control.prepared.outside.items()
            }
        return {name: fact.value for name, fact in RunFacts(self._history()).inputs.items()}

    @property
    def commit(self) -> str | None:
        """The git commit that its workdir was at."""
        return self._history().header.commit if self._is_recorded else None

    @property
    def label(self) -> str | None:
        """The values of a run with a label are never pruned. Set it to None to let them go."""
        return find_run(self.spec.workdir, self.id).label if self._is_recorded else None

    @label.setter
    def label(self, label: str | None) -> None:
        set_label(self.spec.workdir, self._recorded_id, label and self.state.mask(label))

    def diff(self, other: "Run | str") -> RunDiff:
        """What differs in the other run's inputs, code and results. It may be given by its id or its label."""
        other = other if isinstance(other, Run) else open_run(str(other), self.spec.workdir)
        return diff(RunFacts(self._history()), RunFacts(other._history()))

    @property
    def log_path(self) -> Path:
        return log_path(self.state.log_root or self.spec.workdir, self.id)

    @property
    def tasks(self) -> Mapping[str, TaskState]:
        """By full id."""
        return MappingProxyType(self.state.tasks)

    @property
    def pending(self) -> list[ApprovalRequest]:
        """The open gates, oldest first."""
        return list(self.state.gates.values())

    def __getitem__(self, ref: str) -> TaskState:
        """A task by `task` or `track.task`; also an item, `task[2]`, or a task inside a `uses`, `task/inner`."""
        steps = self.state.steps
        if ref in steps:
            return steps[ref]
        outermost = StepId(ref).root
        task = self.state.tasks[self.spec.find(outermost).id]
        step_id = task.id + ref.removeprefix(outermost)
        found = (
            [steps[step_id]] if step_id in steps else [each for each in task.walk() if StepId(each.id).matches(step_id)]
        )
        if len(found) > 1:
            raise NoSuchTask(f"`{ref}` could be {listing(each.id for each in found[:5])}.")
        if not found:
            raise NoSuchTask(f"`{ref}` is not a part of `{outermost}` that has begun.")
        return found[0]

    def __contains__(self, ref: object) -> bool:
        try:
            return isinstance(ref, str) and self[ref] is not None
        except NoSuchTask:
            return False

    def __iter__(self) -> Iterator[str]:
        return iter(self.state.tasks)

    def approve(self, ref: str, comment: str | None = None) -> bool:
        """Approve the task's open gate. False means that it has none: each decision counts once."""
        return self._decide(ref, "approved", comment)

    def reject(self, ref: str, comment: str | None = None, *, stop: bool = False) -> bool:
        """A loop with `after: rejection` then goes back with the comment, unless `stop` is set."""
        return self._decide(ref, "aborted" if stop else "rejected", comment)

    def answer(self, ref: str, value: Any, comment: str | None = None) -> bool:
        """Answer an `ask`: with text, or a mapping for a form. One that does not fit raises, and is asked for again."""
        return self._decide(ref, "approved", comment, value)

    def accept_rest(self, ref: str, comment: str | None = None) -> int:
        """Answer the open rows of an `ask` with `for_each` by their defaults. Returns how many there were."""
        task, control = self[ref], self._control
        if control is None or self.status is RunStatus.SUSPENDED:
            stored = Inbox(self.spec.workdir)
            if count := sum((each.run_id, each.row_of) == (self.id, task.id) for each in stored):
                stored.accept_rest(self.id, task.id, comment)
            return count
        rows = [each for each in control.gateway.pending() if (each.run_id, each.row_of) == (self.id, task.id)]
        return sum(
            control.gateway.resolve(each.approval_id, "approved", actor=each.actor, reason=comment, value=each.value)
            for each in with_defaults(rows, comment)
        )

    def abort(self, *, force: bool = False) -> None:
        """End the running tasks and skip the rest. `force` stops the closing hooks too. An ended run ignores it."""
        if self.status is RunStatus.RUNNING:
            self.control.stop("the run was aborted", force=force)

    def resume(self, **options: Unpack[ResumeOptions]) -> "Run":
        """Continue the run, and return it once it has ended. What succeeded is not run again."""
        return _resume(ResumeRequest(self.spec.workdir, self._recorded_id), options, self._control)

    def rerun(
        self, ref: str, *, lap: int | None = None, run_id: str | None = None, **options: Unpack[ResumeOptions]
    ) -> "Run":
        """A new run that keeps this one's results, and redoes the task and what follows it; from its last `lap`."""
        return _resume(ResumeRequest(self.spec.workdir, self._recorded_id, ref, lap), options, self._control, run_id)

    def step(self, ref: str | None = None) -> None:
        """In a run started with `step`, let a ready task go: this one, or the one that has waited longest."""
        self.control.step(self.spec.find(ref).index if ref else None)

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Have each event from now on passed to `listener`. Returns the function that unsubscribes."""
        return self.control.subscribe(listener)

    def wait(self, timeout: float | None = None) -> Self:
        """Block until the run has ended. Raises TimeoutError if it has not after `timeout` seconds."""
        if self._control is None and self.status is not RunStatus.RUNNING:
            return self
        control = self.control
        if not control.done.done():
            if control.is_on_current_loop:
                raise TagmaError("this run is on your own event loop, which `wait()` would stop. Write `await run`.")
            session.waiter.block(control, timeout)
        if not control.done.done():
            raise TimeoutError(f"the run has not ended after {timeout} s.")
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        if self._control or self.status is RunStatus.RUNNING:
            yield from session.waiter.wait(self.control).__await__()
        return self

    def to_dict(self) -> dict[str, Any]:
        """The run as data that JSON can hold, with secrets masked."""
        return run_as_dict(self.spec, self.state)

    def to_frame(self) -> "DataFrame":
        """A row for each task, item and inner task."""
        return run_as_frame(self.state)

    def show(self) -> None:
        """Display the run: live while it goes, and afterwards with a slider that replays it."""
        show(self.spec, self.state, self._control, self.advice())

    def timeline(self) -> "Timeline":
        """A Gantt chart, with its `spans` and `critical_path`."""
        from ..views.timeline import Timeline

        return Timeline(self.spec, self.state)

    def advice(self) -> list[str]:
        """What to do next about a run that has not succeeded."""
        if not self._is_recorded:
            return []
        return next_steps(self.spec, self.state, in_cell=bool(self._control and self._control.prepared.mode.cell))

    def __repr__(self) -> str:
        from ..views.static import run_text

        return run_text(self.spec, self.state, self.advice())

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from ..views.static import run_bundle, wait_for_layout

        return run_bundle(self.spec, self.state, wait_for_layout(self.spec), self.advice())

    @property
    def _is_recorded(self) -> bool:
        return self._control is None or self._control.prepared.mode.is_recorded

    @property
    def _recorded_id(self) -> str:
        if not self._is_recorded:
            raise TagmaError("this run was not recorded, so it has no history. Run it without `record=False`.")
        return self.id

    def _history(self) -> History:
        return history_of(self.spec.workdir, self._recorded_id)

    def _chat_with(self, state: TaskState) -> Chat:
        if self._control:
            prepared = self._control.prepared
            _, plan, task = prepared.plan.find_step(state.id)
            spec, inputs = plan.spec, prepared.outside
            options = RunOptions(namespace=prepared.namespace, record=prepared.options.get("record", True))
        else:
            history, options = self._history(), RunOptions()
            spec, task = stored_step(history.header.definitions, state.id, self.spec.workdir)
            facts = RunFacts(history).inputs.items()
            inputs = {name: fact.value for name, fact in facts if fact.hash is None and "***" not in str(fact.value)}
        is_stored = self._is_recorded and task.settings.keep is not False
        return Chat(spec, task, state, inputs, options, is_stored=is_stored)

    def _decide(self, ref: str, outcome: DecisionOutcome, comment: str | None, value: Any = None) -> bool:
        task, control = self[ref], self._control
        if control is None or self.status is RunStatus.SUSPENDED:
            return decide_stored(self.spec.workdir, self.id, task.id, outcome, comment, value)
        for request in control.open_requests(task.id):
            return control.gateway.resolve(request.id, outcome, actor=local_user(), reason=comment, value=value)
        if self.status is RunStatus.RUNNING and task.status in UNFINISHED and not control.has_asked(task.id):
            warnings.warn(
                f"`{ref}` is not at a gate, so this did nothing. To answer in advance, use `approve` or `answers`.",
                stacklevel=3,
            )
        return False


def open_run(run_id: str | None = None, workdir: str | os.PathLike[str] = ".") -> Run:
    """A stored run as it now stands: by its id, the latest of a pipeline by that one's name, or the latest of all."""
    folder = existing_folder(workdir)
    history = history_of(folder, find_run(folder, run_id).id)
    spec = stored_spec(history.header.definitions[0], folder)
    with gc_paused():
        return Run(spec, history.state(spec))


def resume(run_id: str | None = None, workdir: str | os.PathLike[str] = ".", **options: Unpack[ResumeOptions]) -> Run:
    """Continue a stored run, by default the latest, and return it once it has ended."""
    folder = existing_folder(workdir)
    return _resume(ResumeRequest(folder, find_run(folder, run_id).id), options, None)


def _resume(
    request: ResumeRequest, options: ResumeOptions, earlier: RunControl | None, new_id: str | None = None
) -> Run:
    control = prepare_resume(request, options, LaunchMode(new_id), earlier)()
    run = Run.of(control)
    if options.get("background"):
        control.start()
    else:
        session.waiter.run_to_end(control)
    return run
