"""The parts of a run that all its pipelines use."""

from collections import Counter
from collections.abc import Awaitable, Callable

from ...plugins.modules import contested_modules
from ...plugins.shared import SharedResources
from ...process import ProcessGroup
from ...spec.models import Kind
from ...store.folders import RunFolder
from ..kinds.ask import run_ask
from ..kinds.command import run_command
from ..kinds.context import TaskContext
from ..kinds.notify import Notifier
from ..kinds.prompt import run_prompt
from ..kinds.python import FunctionCaller
from ..kinds.resources import RunResources
from ..kinds.uses import run_uses
from ..plan.prepared import PreparedRun
from ..reuse.caching import TaskCache
from ..reuse.invalidation import ResumePlan
from .event_bus import EventBus
from .gates import Gates
from .items import ItemLister


class Services:
    def __init__(self, prepared: PreparedRun, folder: RunFolder, bus: EventBus, resume_plan: ResumePlan) -> None:
        mode = prepared.mode
        self.bus = bus
        self.resume_plan = resume_plan
        self.resources = RunResources(
            run_id=bus.state.run_id,
            folder=folder,
            processes=ProcessGroup(),
            shared=mode.shared or SharedResources(),
            mask=prepared.mask,
            environment=prepared.environment,
            model_calls=Counter(mode.model_calls),
        )
        notifier = Notifier(resume_plan.sends, bus.commit, is_muted=mode.is_trial)
        self.gates = Gates(prepared, bus, notifier)
        self.item_lister = ItemLister()
        self.cache = None if mode.is_trial else TaskCache(prepared.spec, prepared.mask, resume_plan.forced)
        workdirs = prepared.plan.function_workdirs()
        self.kinds: dict[Kind, Callable[[TaskContext], Awaitable[None]]] = {
            "command": run_command,
            "prompt": run_prompt,
            "python": FunctionCaller(contested_modules(workdirs) if len(workdirs) > 1 else ()).run_task,
            "ask": run_ask,
            "uses": run_uses,
            "notify": notifier.run_task,
        }
        self.is_abandoned = False
        """The run is being suspended, or has failed outside any task. Nothing more is decided until a resume."""
