"""A whole run: its folder, its children, its events, and the ways in which it can end."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import shutil
import threading
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..approvals import ApprovalGateway
from ..plugins.modules import importable
from ..process import Family, capture, figures, in_thread, wait_out
from ..spec.problems import TagmaError
from ..store.cache import Cache
from ..store.folders import RunFolder, StoreError, cannot_write, prune_logs
from ..store.journal import MOST_RUNS, Journal
from ..store.logger import Level, Logger
from ..store.masking import marked_as_secret
from .events import Event, Listener, RunEnd, RunError, RunStart, TaskLog, TaskUpdate
from .execution import Execution
from .gates import Gates
from .glances import glance
from .listeners import Listeners
from .narration import introduce, narrate
from .plan import Bound
from .recording.entries import Kept
from .recording.recall import Heritage
from .recording.recorder import Recorder, unrecorded
from .shared import Shared
from .state import RunState
from .status import AbortReason, RunStatus

_HURRIED_GRACE = 0.5
_DISK_RESERVE = 1024**3


@dataclass(frozen=True)
class RunOptions:
    gateway: ApprovalGateway
    max_log_runs: int = 20
    approved: Collection[str] = ()
    answers: Mapping[str, Any] = field(default_factory=dict)
    step: bool = False
    attended: bool = True
    """If not, the run is suspended once all that is left waits for a person."""
    own_thread: bool = False
    is_trial: bool = False
    """It is part of an eval, so it uses no cache and sends no message."""
    shared: Shared | None = None
    """Its caller's, to be closed by the caller."""


class Runner:
    """Its methods are for the run's own loop, except `call_soon`."""

    def __init__(
        self, bound: Bound, folder: RunFolder, journal: Journal | None, options: RunOptions, heritage: Heritage
    ) -> None:
        plan = bound.plan
        self.id = folder.path.name
        self.options = options
        self.heritage = heritage
        self.environment = bound.environment
        self.mask = bound.mask
        self.state = RunState(self.id, (task.id for task in plan.spec.tasks), self.mask)
        self.state.usage = heritage.spent
        self.folder = folder
        self.recorder = Recorder(journal, self.state)
        self.logger = Logger(plan.spec.workdir, self.id)
        self.family = Family()
        self.gates = Gates(self, options.gateway, options.approved, options.answers)
        self.listeners = Listeners(on_callers_loop=not options.own_thread, on_error=self._warn)
        self.watchers: list[Listener] = []
        """Our own views. They are called on the loop, and see every event."""
        self.strays: dict[str, threading.Lock] = {}
        """The threads of abandoned calls, each with a lock that it holds until it ends."""
        self.iterators: dict[int, tuple[object, asyncio.Future[list[Any]]]] = {}
        """The iterators that a `for_each` has used up, each with its items."""
        self.done: concurrent.futures.Future[None] = concurrent.futures.Future()
        self.done.set_running_or_notify_cancel()
        self.is_abandoned = False
        self.has_cached = self.has_values_elsewhere = False
        self.shared = options.shared or Shared()
        self.sends = {each.place: each for each in heritage.sends}
        self.outside_as_left: dict[str, str] = {}
        """A glance at each variable at the end, which tells the tasks' changes to it from the user's."""
        self.loop = asyncio.new_event_loop() if options.own_thread else asyncio.get_running_loop()
        self.root = Execution(self, plan, bound.outside)
        self._is_attended = options.attended
        self._is_idle = False
        self._was_stopped = False
        self.calls: Counter[str] = Counter()
        self._outbox: list[Event] = []
        self._lines: list[Event] = []

    def start(self) -> None:
        self._main_task = self.loop.create_task(self._main(), context=_outside_any_task())
        _live.add(self)
        if self.options.own_thread:
            threading.Thread(target=self._run_own_loop, name=f"tagma-{self.id}", daemon=True).start()

    def discard(self) -> None:
        """It will never be started."""
        self.logger.close()
        if self.options.own_thread:
            self.loop.close()

    def call_soon(self, function: Callable[..., object], *arguments: Any) -> None:
        """From any thread. Once the run has ended, this does nothing."""
        with contextlib.suppress(RuntimeError):
            self.loop.call_soon_threadsafe(lambda: self.state.status is not RunStatus.RUNNING or function(*arguments))

    def emit(self, event: Event, kept: Kept | None = None) -> None:
        """The state changes now. Logs and listeners follow at the loop's next turn, once the next work has begun.

        `kept` holds the event, and goes into the journal in its place.
        """
        self.state.apply(event)
        self.recorder.pending.append(kept or event)
        if not self._outbox:
            self.loop.call_soon(self._flush)
        self._outbox.append(event)

    def announce(self, tasks: list[TaskUpdate]) -> None:
        heritage = self.heritage
        self.emit(RunStart(self.id, tasks, rerun_of=heritage.rerun_of, notes=heritage.notes, spent=heritage.spent))

    def commit(self) -> bool:
        """Write all that has happened into the journal. If that fails, so does the run."""
        try:
            self.recorder.commit()
        except StoreError as error:
            self.fail(unrecorded(error))
            return False
        return True

    def log(self, level: Level, task_id: str | None, message: str) -> None:
        self._flush()
        self._write(lambda: self.logger.write(level, task_id, self.mask(message)))

    def stop(self, why: str = "the run was aborted") -> None:
        """Abort at a person's wish, so in a hurry. Asked twice, it stops the closing hooks too."""
        self.family.grace = _HURRIED_GRACE
        if self._was_stopped:
            self.root.hurry()
        self._was_stopped = True
        self.root.abort(AbortReason.EXTERNAL, why)

    def fail(self, error: Exception) -> None:
        """End the run for a fault that is not a task's."""
        if self.state.reason is None:
            known = cannot_write(self.folder.path, error) if isinstance(error, OSError) else error
            said = str(known) if isinstance(known, TagmaError) else "".join(traceback.format_exception(error))
            self.is_abandoned = True
            self.emit(RunError(self.id, self.mask(said)))
            self.root.abandon("the run could not go on")

    def leave_unattended(self) -> None:
        self._is_attended = False
        self.on_idle(self._is_idle)

    def on_idle(self, is_idle: bool) -> None:
        self._is_idle = is_idle
        if is_idle and not self._is_attended:
            self.loop.call_soon(self._suspend)

    def note_secrets(self, variables: dict[str, str]) -> dict[str, str]:
        self.mask.add(marked_as_secret(variables))
        return variables

    def _suspend(self) -> None:
        all_open = all(map(self.gates.gateway.is_open, self.state.gates))
        if self._is_idle and all_open and not (self.is_abandoned or self.root.why_cancelled):
            self.is_abandoned = True
            self.root.abandon("the run was suspended")

    def _run_own_loop(self) -> None:
        try:
            self.loop.run_until_complete(self._main_task)
        finally:
            self.loop.close()

    async def _main(self) -> None:
        spec = self.root.spec
        end = RunEnd(self.id, RunStatus.ABORTED, AbortReason.EXTERNAL, "the run's event loop was closed")
        guard = asyncio.create_task(self._guard_disk())
        pruning = None
        try:
            keep = self.options.max_log_runs
            spared = self.recorder.prune(keep and max(keep, MOST_RUNS))
            pruning = in_thread(
                prune_logs, spec.workdir, keep, "chat_" if self.id.startswith("chat_") else "run_", spared
            )
            with self._ready_for_functions():
                self._write(lambda: introduce(self.logger, spec, self.state))
                end = await self.root.run()
        except Exception as error:
            self.fail(error)
        finally:
            guard.cancel()
            await wait_out(asyncio.create_task(self._close(end, pruning)))

    async def _close(self, end: RunEnd, pruning: "asyncio.Future[None] | None") -> None:
        try:
            for fault in () if self.options.shared else await self.shared.close():
                self.log("warn", None, fault)
            await self.family.close(sweep=end.status is RunStatus.ABORTED)
            if pruning:
                await asyncio.wait([pruning])
            if self.has_cached:
                await in_thread(Cache(self.root.spec.workdir).prune)
            if self.recorder.is_on:
                self.outside_as_left = {name: glance(value) for name, value in self.root.outside.items()}
            self._flush()
            end = RunEnd(self.id, RunStatus.FAILED if self.state.reason else end.status, end.abort_reason, end.reason)
            try:
                self.recorder.finish(end)
            except StoreError as error:
                self.emit(RunError(self.id, str(unrecorded(error))))
                end = RunEnd(self.id, RunStatus.FAILED)
            self.emit(end)
            self._flush()
            with contextlib.suppress(OSError):  # It was reported when it first failed.
                self.logger.close()
            self.folder.release()
            await self.listeners.close()
        finally:
            self.watchers.clear()
            _live.discard(self)
            self.done.set_result(None)

    def _ready_for_functions(self) -> contextlib.ExitStack:
        stack = contextlib.ExitStack()
        plans = [plan for plan in self.root.plan.with_children() if any(task.function for task in plan.tasks)]
        if plans:
            figures.separate_figures()
            stack.enter_context(capture.capturing())
            stack.enter_context(importable(self.root.spec.workdir))
        return stack

    async def _guard_disk(self) -> None:
        """A task that prints for ever would fill the disk, and so lose other work than its own."""
        while True:
            await asyncio.sleep(0.25)
            if shutil.disk_usage(self.folder.path).free > _DISK_RESERVE:
                continue
            for task in list(self.state.steps.values()):
                result = task.result
                if (
                    result
                    and not result.finished_at
                    and any(each and each.size > _DISK_RESERVE / 4 for each in (result.stdout, result.stderr))
                ):
                    self.stop(f"the run was stopped because the output of `{task.short_id}` was about to fill the disk")
                    return

    def _flush(self) -> None:
        self.commit()
        events, self._outbox = self._outbox, []
        if events:
            self._write(lambda: self._publish(events))

    def _publish(self, events: list[Event]) -> None:
        for watcher in self.watchers:
            for event in events:
                watcher(event)
        # As in Tagma, subscribers hear nothing but log lines of a run that its first hook blocked.
        is_heard = self.listeners and (self.state.started_at or self.is_abandoned)
        for event in events:
            try:
                narrate(self.logger, event, self.state)
            finally:
                if is_heard:
                    self._lines.append(event)

    def _write(self, write: Callable[[], object]) -> None:
        """Write to the log, then give listeners the lines and events that came of it."""
        self.logger.on_record = (
            (lambda record: self._lines.append(TaskLog(self.id, *record))) if self.listeners else None
        )
        try:
            write()
            self.logger.flush()
        except OSError as error:
            self.fail(error)
        if self._lines:
            heard, self._lines = self._lines, []
            self.listeners.deliver(heard)

    def _warn(self, message: str) -> None:
        with contextlib.suppress(Warning):
            warnings.warn(self.mask(message), RuntimeWarning, stacklevel=1)


_live: set[Runner] = set()
"""A loop holds its tasks weakly, and a run that nobody refers to must still go on."""


def _outside_any_task() -> contextvars.Context:
    context = contextvars.copy_context()
    context.run(capture.current.set, None)
    return context
