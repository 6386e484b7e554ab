"""A whole run, from its start to each of the ways in which it can end."""

import asyncio
import contextlib
import contextvars
import shutil
import traceback
import weakref
from concurrent.futures import Future

from ...plugins.modules import importable
from ...process import LoopThread, capture, figures, function_call, in_thread, observing, wait_out
from ...process.tree import end_tree
from ...spec.problems import TagmaError
from ...store.folders import RunFolder, StoreError, cannot_write, prune_logs
from ...store.journal import MAX_RUNS, Journal
from ..journal.recorder import unrecorded
from ..model.events import RunEnd, RunError
from ..model.state import RunState
from ..model.status import AbortReason, RunStatus
from ..plan.prepared import PreparedRun
from ..reuse.baseline import Baseline
from ..reuse.resume_plan import ResumePlan
from ..values.feedback import Feedback
from ..values.scope import PipelineValues
from .disk_guard import guard_disk
from .event_bus import EventBus
from .execution import Execution
from .pipeline_run import PipelineRun
from .services import Services

_HURRIED_GRACE = 0.5
_KEPT_LOGS = 20

_running: "set[Runner]" = set()
"""A loop holds its tasks weakly, and a run that nobody refers to must still go on."""


class Runner:
    """Apart from `start` and `discard`, its methods are for the run's own loop."""

    def __init__(
        self,
        prepared: PreparedRun,
        folder: RunFolder,
        journal: Journal | None,
        baseline: Baseline,
        resume_plan: ResumePlan,
    ) -> None:
        self.prepared = prepared
        self.state = RunState(folder.path.name, (task.id for task in prepared.spec.tasks), prepared.mask)
        self.state.usage, self.state.log_root = resume_plan.spent, prepared.log_root
        if prepared.log_root != prepared.spec.workdir:
            weakref.finalize(self.state, shutil.rmtree, prepared.log_root, ignore_errors=True)
        self.done: Future[None] = Future()
        self.done.set_running_or_notify_cancel()
        self._folder = folder
        loop, self._thread = prepared.loop, None
        if loop is None:
            self._thread = LoopThread(f"tagma-{self.state.run_id}")
            loop = self._thread.loop
        self.bus = EventBus(prepared, self.state, journal, loop, self._fail)
        self.services = Services(prepared, folder, self.bus, baseline, resume_plan)
        self.root = PipelineRun(
            self.services,
            prepared.plan,
            PipelineValues(prepared.spec, prepared.outside, saved=baseline.saved_outside),
            Feedback(conversations=prepared.mode.conversations),
            stepping=prepared.options.get("step", False),
            on_idle=self._on_idle,
        )
        self._is_attended = prepared.mode.attended
        self._is_idle = False

    def start(self) -> None:
        _running.add(self)
        context = contextvars.copy_context()
        context.run(capture.current.set, None)  # A run that a task starts does not print into that task.
        context.run(function_call.current.set, None)
        self._main_task = context.run(self._thread.run if self._thread else self.bus.loop.create_task, self._main())

    def discard(self) -> None:
        """Clean up a run that will never be started."""
        self.bus.close_log()
        if self._thread:
            self._thread.loop.close()

    def stop(self, why: str, force: bool = False) -> None:
        """Abort at a person's wish, so with a short grace. `force` stops the closing hooks too."""
        self.services.resources.processes.grace = _HURRIED_GRACE
        self.state.is_stopping = True
        self.services.is_forced |= force
        if force:
            self.root.group.cancel(hooks_too=True)
        self.root.abort(AbortReason.EXTERNAL, why)

    def leave_unattended(self) -> None:
        self._is_attended = False
        self._on_idle(self._is_idle)

    def _on_idle(self, is_idle: bool) -> None:
        self._is_idle = is_idle
        if is_idle and not self._is_attended:
            self.bus.loop.call_soon(self._suspend)

    def _suspend(self) -> None:
        all_open = all(map(self.services.gates.gateway.is_open, self.state.gates))
        if self._is_idle and all_open and not self.root.why_cancelled:
            self._abandon("the run was suspended")

    def _fail(self, error: Exception) -> None:
        """End the run for an error that is not a task's."""
        if self.state.reason is None:
            known = cannot_write(self._folder.path, error) if isinstance(error, OSError) else error
            text = str(known) if isinstance(known, TagmaError) else "".join(traceback.format_exception(error))
            self.bus.emit(RunError(self.state.run_id, self.state.mask(text)))
            self._abandon("the run could not go on")

    def _abandon(self, why: str) -> None:
        self.services.is_abandoned = self.services.gates.stay_open = True
        self.root.abandon(why)

    async def _main(self) -> None:
        end = RunEnd(self.state.run_id, RunStatus.ABORTED, AbortReason.EXTERNAL, "the run's event loop was closed")
        guard = asyncio.create_task(guard_disk(self._folder.path, self.state, self.stop))
        pruning = None
        try:
            pruning = self._prune_old_runs()
            if orphans := self.services.orphan_tags:  # The guardian may not have finished with them.
                await in_thread(end_tree, (), orphans, _HURRIED_GRACE)
            with self.prepared.mask.shared_with_process(), self._ready_for_functions():
                self.bus.log_header()
                end = await Execution(self.root, self.services.resume_plan.memo).run()
        except Exception as error:
            self._fail(error)
        finally:
            guard.cancel()
            await wait_out(asyncio.create_task(self._close(end, pruning)))

    def _prune_old_runs(self) -> "asyncio.Future[None]":
        keep = self.prepared.options.get("max_log_runs", _KEPT_LOGS)
        spared = self.bus.recorder.prune(keep and max(keep, MAX_RUNS))
        prefix = "chat_" if self.state.run_id.startswith("chat_") else "run_"
        return in_thread(prune_logs, self.prepared.log_root, keep, prefix, spared)

    def _ready_for_functions(self) -> contextlib.ExitStack:
        stack = contextlib.ExitStack()
        if workdirs := self.prepared.plan.function_workdirs():
            figures.separate_figures()
            observing.install()
            function_call.install()
            stack.enter_context(capture.capturing())
            stack.enter_context(
                observing.watching_environment(
                    lambda name, text: self.services.new_secrets.in_variable(name, text or "")
                )
            )
            for workdir in reversed(workdirs):
                stack.enter_context(importable(workdir))
        return stack

    async def _close(self, end: RunEnd, pruning: "asyncio.Future[None] | None") -> None:
        bus, resources = self.bus, self.services.resources
        try:
            for problem in () if self.prepared.mode.shared else await resources.shared.close():
                bus.log("warn", None, problem)
            await resources.processes.close()
            if pruning:
                await asyncio.wait([pruning])
            try:
                if (left := await in_thread(self.services.settle, linger=True)).versions:
                    bus.recorder.pending.append(left)
            except StoreError as error:
                self._fail(unrecorded(error))
            bus.finish(end)
            self._folder.release()
            await bus.listeners.close()
        finally:
            bus.watchers.clear()
            _running.discard(self)
            self.done.set_result(None)
