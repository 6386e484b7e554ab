"""The parts of a run that all its pipelines use."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from ...plugins.modules import contested_modules
from ...plugins.shared import SharedResources
from ...process import ProcessGroup
from ...spec.models import Kind
from ...store.cache_format_1 import cache_folder
from ...store.folders import RunFolder, cannot_write, process_owner
from ...store.scrubbing import scrub_folder
from ...store.streams import MAX_INLINE_BYTES, Stream
from ..journal.entries import Left
from ..kinds.abandoned import AbandonedCalls
from ..kinds.ask import run_ask
from ..kinds.command import run_command
from ..kinds.context import TaskContext
from ..kinds.local_executor import LocalExecutor
from ..kinds.notify import Notifier
from ..kinds.prompt import PromptRunner
from ..kinds.python import FunctionCaller
from ..kinds.resources import RunResources
from ..kinds.uses import run_uses
from ..model.state import TaskState
from ..plan.prepared import PreparedRun
from ..reuse.accesses import Accesses
from ..reuse.baseline import Baseline
from ..reuse.caching import TaskCache
from ..reuse.resume_plan import ResumePlan
from ..reuse.task_reuse import TaskReuse
from .event_bus import EventBus
from .gates import Gates
from .items import ItemLister
from .new_secrets import NewSecrets

if TYPE_CHECKING:
    from ..reuse.format_1.cache import Format1Cache


class Services:
    def __init__(
        self, prepared: PreparedRun, folder: RunFolder, bus: EventBus, baseline: Baseline, resume_plan: ResumePlan
    ) -> None:
        mode = prepared.mode
        self.bus = bus
        self.baseline, self.resume_plan = baseline, resume_plan
        self.resources = RunResources(
            run_id=bus.state.run_id,
            workdir=prepared.spec.workdir,
            folder=folder,
            processes=ProcessGroup(process_owner(folder.path)),
            shared=mode.shared or SharedResources(),
            mask=prepared.mask,
            environment=prepared.environment,
            mode=mode,
            turns=resume_plan.turns,
            model_calls=Counter(mode.model_calls),
        )
        notifier = Notifier(resume_plan.sends, bus.commit, is_muted=mode.is_trial)
        self.gates = Gates(prepared, bus, notifier)
        self._first_secrets = prepared.mask.secrets
        self.new_secrets = NewSecrets(prepared)
        self.item_lister = ItemLister(baseline.saver, prepared.mask)
        tasks = [task for plan in prepared.plan.with_children() for task in plan.spec.tasks]
        uses_cache = (
            prepared.options.get("cache", True)
            and mode.is_recorded
            and not mode.is_trial
            and any(task.cache for task in tasks)
        )
        self.cache = TaskCache(baseline, prepared.spec.name) if uses_cache else None
        self.format_1_cache = _format_1_cache(prepared.spec.workdir) if uses_cache else None
        self.has_values_to_fetch = bool(uses_cache or resume_plan.notes) or any(
            plan.has_executor for plan in prepared.plan.with_children()
        )
        self.unfinished: set[Accesses] = set()
        self.unchecked: list[TaskReuse] = []
        """What cancelled work has left open. Both are settled when the run ends."""
        workdirs = prepared.plan.function_workdirs()
        earlier_folders = [folder.path.with_name(each) for each in resume_plan.earlier_runs]
        local = LocalExecutor(
            contested_modules(workdirs) if len(workdirs) > 1 else (),
            AbandonedCalls(earlier_folders),
            shares_loop=prepared.loop is not None,
        )
        self._killed_folders = earlier_folders[-1:] if resume_plan.was_interrupted else []
        self.orphan_tags = tuple(map(process_owner, self._killed_folders))
        """Of the processes that a killed run may have left."""
        self.prompts = PromptRunner(local)
        self.kinds: dict[Kind, Callable[[TaskContext], Awaitable[None]]] = {
            "command": run_command,
            "prompt": self.prompts.run_task,
            "python": FunctionCaller(local).run_task,
            "ask": run_ask,
            "uses": run_uses,
            "notify": notifier.run_task,
        }
        self.is_forced = False
        """The run is being stopped, and no more hooks run."""
        self.is_abandoned = False
        """The run is being suspended, or has failed outside any task. Nothing more is decided until a resume."""

    def settle(self) -> Left:
        """At the run's end, write what is pending and keep the store within its limit. This blocks."""
        try:
            for accesses in self.unfinished:
                accesses.finish()
            for shared in self.unchecked:
                shared.check(is_last=True)
            if self.cache:
                self.cache.close()
            self.baseline.objects.enforce_limit()
            return Left(self.baseline.resources.left_by_this_run())
        finally:
            self.baseline.objects.close()
            self._scrub_logs()

    def _scrub_logs(self) -> None:
        if mask := self.resources.mask:
            streams = _long_streams(self.bus.state.tasks.values())
            try:
                for folder in {self.resources.folder.path, *self._killed_folders}:
                    scrub_folder(folder, mask, streams, skips_stored=mask.secrets == self._first_secrets)
            except OSError as error:
                raise cannot_write(error.filename or folder, error) from None


def _long_streams(tasks: Iterable[TaskState]) -> list[Stream]:
    """Those whose text is only in their files."""
    results = [each.result for task in tasks for each in task.walk_history() if each.result]
    streams = (
        stream
        for result in results
        for stream in (result.stdout, result.stderr, *(each.stream for each in result.saved_streams.values()))
    )
    return [stream for stream in streams if stream and stream.size > MAX_INLINE_BYTES]


def _format_1_cache(workdir: Path) -> "Format1Cache | None":
    if not cache_folder(workdir).is_dir():
        return None
    from ..reuse.format_1.cache import Format1Cache

    return Format1Cache()
