"""A run of a pipeline, while it goes and after it has ended."""

import asyncio
import contextlib
import functools
import re
import warnings
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, Self, Unpack

from ..approvals import ApprovalRequest, Outcome
from ..engine.events import ApprovalResolved, Listener
from ..engine.gates import local_user
from ..engine.runner import Runner
from ..engine.state import RunState, Summary, TaskState
from ..engine.status import UNENDED, AbortReason, RunStatus
from ..plugins import Usage
from ..spec.problems import TagmaError
from ..spec.resolved import NoSuchTask, Spec
from . import waiting
from .advice import advise
from .export import run_as_dict, run_as_frame

if TYPE_CHECKING:
    from pandas import DataFrame

    from ..views.timeline import Timeline
    from .sequels import SequelOptions


class Origins(NamedTuple):
    """Where a run's pipeline and values came from."""

    file: Path | None
    cell: str | None
    namespace: Mapping[str, Any]
    inputs: dict[str, Any]
    only: list[str]


in_memory: "weakref.WeakValueDictionary[tuple[Path, str], Run]" = weakref.WeakValueDictionary()
"""This process's runs, by workdir and id. They may hold values that the journal cannot."""


class Run:
    """Its methods may be called from any thread. `await run` waits for the end, and never raises for a failed task."""

    def __init__(
        self, spec: Spec, state: RunState, runner: Runner | None = None, origins: Origins | None = None
    ) -> None:
        """Without a runner, it is a run as the journal has it."""
        self.spec = spec
        self.state = state
        self.origins = origins
        self._runner = runner
        self.state.chat_with = functools.cache(self._chat_with)
        if runner:
            in_memory[spec.workdir, self.id] = self

    @property
    def runner(self) -> Runner:
        if self._runner is None:
            raise TagmaError("this run was read from the journal, so it cannot be steered from here. Resume it.")
        return self._runner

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
        """The first cause of its not succeeding."""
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
        from .stored import history_of

        return history_of(self.spec.workdir, self.id).decisions

    @property
    def log_path(self) -> Path:
        return self.spec.workdir / ".tagma" / "logs" / self.id / "pipeline.log"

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
        if ref in self.state.steps:
            return self.state.steps[ref]
        outermost = re.split(r"[\[/]", ref)[0]
        step_id = self.spec.find(outermost).id + ref.removeprefix(outermost)
        for known in (step_id, re.sub(r"/(?=[^./]+(?:/|$))", "/main.", step_id)):
            if known in self.state.steps:
                return self.state.steps[known]
        raise NoSuchTask(f"`{ref}` is not a part of `{outermost}` that has begun.")

    def __contains__(self, ref: str) -> bool:
        return self.spec.references.find(ref) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self.state.tasks)

    def approve(self, ref: str, comment: str | None = None) -> bool:
        """Approve the task's open gate. False means that it has none: each decision counts once."""
        return self._decide(ref, "approved", comment)

    def reject(self, ref: str, comment: str | None = None) -> bool:
        return self._decide(ref, "rejected", comment)

    def answer(self, ref: str, value: Any, comment: str | None = None) -> bool:
        """Answer an `ask`: with text, or a mapping for a form. One that does not fit raises, and is asked for again."""
        return self._decide(ref, "approved", comment, value)

    def abort(self) -> None:
        """End the running tasks and skip the rest. After the run's end this does nothing."""
        if self.status is RunStatus.RUNNING:
            self.runner.call_soon(self.runner.stop)

    def resume(self, **options: "Unpack[SequelOptions]") -> "Run":
        """Carry it on, and give it as it then ends. What succeeded is not run again."""
        from .inheritance import Sequel
        from .sequels import carry_on

        return carry_on(Sequel(self.spec.workdir, self.id), options, self)

    def rerun(
        self, ref: str, *, lap: int | None = None, run_id: str | None = None, **options: "Unpack[SequelOptions]"
    ) -> "Run":
        """A new run that keeps this one's results, and redoes the task and what follows it; from its last `lap`."""
        from .inheritance import Sequel
        from .sequels import carry_on

        return carry_on(Sequel(self.spec.workdir, self.id, ref, lap, run_id), options, self)

    def step(self, ref: str | None = None) -> None:
        """In a run started with `step`, let a ready task go: this one, or the one that has waited longest."""
        root, task = self.runner.root, self.spec.find(ref).index if ref else None
        self.runner.call_soon(lambda: root.tell(root.scheduler.step(task)))

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Have each event from now on passed to `listener`. Returns the function that unsubscribes."""
        return self.runner.listeners.add(listener)

    def wait(self, timeout: float | None = None) -> Self:
        """Block until the run has ended. Raises TimeoutError if it has not after `timeout` seconds."""
        if self._runner is None and self.status is not RunStatus.RUNNING:
            return self
        if not self.runner.done.done():
            with contextlib.suppress(RuntimeError):
                if asyncio.get_running_loop() is self.runner.loop:
                    raise TagmaError(
                        "this run is on your own event loop, which `wait()` would stop. Write `await run`."
                    )
            waiting.current.block(self, timeout)
        if not self.runner.done.done():
            raise TimeoutError(f"the run has not ended after {timeout} s.")
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        if self._runner or self.status is RunStatus.RUNNING:
            yield from waiting.current.wait(self).__await__()
        return self

    def to_dict(self) -> dict[str, Any]:
        """The run as data that JSON can hold, with secrets masked."""
        return run_as_dict(self)

    def to_frame(self) -> "DataFrame":
        """A row for each task, item and inner task."""
        return run_as_frame(self)

    def show(self) -> None:
        """Display the run: live while it goes, and afterwards with a slider that replays it."""
        from .showing import show

        show(self)

    def timeline(self) -> "Timeline":
        """A Gantt chart, with its `spans` and `critical_path`."""
        from ..views.timeline import Timeline

        return Timeline(self.spec, self.state)

    def advice(self) -> list[str]:
        """What to do next about a run that has not succeeded."""
        return advise(self)

    def __repr__(self) -> str:
        from ..views.static import run_text

        return run_text(self.spec, self.state, self.advice())

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from ..views.static import run_bundle, wait_for_layout

        return run_bundle(self.spec, self.state, wait_for_layout(self.spec), self.advice())

    def _chat_with(self, state: TaskState) -> object:
        from .chat import Chat

        plan = self.runner.root.plan
        *outer, own = (plan_id.partition("[")[0] for plan_id in state.id.split("/"))
        for task_id in outer:
            plan = plan.tasks[plan.spec.find(task_id).index].child or plan
        return Chat(plan.spec, plan.spec.find(own), state, dict(self.runner.root.outside))

    def _decide(self, ref: str, outcome: Outcome, comment: str | None, value: Any = None) -> bool:
        task = self[ref]
        if self._runner is None or self.status is RunStatus.SUSPENDED:
            from .inbox import decide

            return decide(self.spec.workdir, self.id, task.id, outcome, comment, value)
        gates = self.runner.gates
        for request in gates.open_requests(task.id):
            return gates.gateway.resolve(request.id, outcome, actor=local_user(), reason=comment, value=value)
        if self.status is RunStatus.RUNNING and task.status in UNENDED and task.id not in gates.have_opened:
            warnings.warn(
                f"`{ref}` is not at a gate, so this did nothing. To answer in advance, use `approve` or `answers`.",
                stacklevel=3,
            )
        return False
