"""The code and the variables that a run starts with, each hashed once."""

import functools
import inspect
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from ...plugins.modules import contested_modules, import_from, importable, prefer
from ...spec.names import python_name
from ...store.eviction import store_limit
from ...store.objects import ObjectStore
from ...store.values import SavedValue, ValueRef, loader_for
from ..plan.plan import Plan
from ..plan.prepared import PreparedRun
from .absent import Absent
from .reach import Reach, ReachIndex
from .resources import Resources
from .saving import Saver
from .task_definitions import definition_hash
from .variable import Variable

_ANY_TASK = 0


class Baseline:
    def __init__(self, prepared: PreparedRun, run_id: str) -> None:
        """This blocks. Raises StoreError."""
        plan, workdir = prepared.plan, prepared.spec.workdir
        self.mask, self.outside = prepared.mask, prepared.outside
        store_limit()  # A limit that is not a size is refused before anything runs.
        self.objects = ObjectStore(workdir, run_id)
        self.objects.open()
        self.reaches = ReachIndex()
        self.resources = Resources(workdir, self.reaches)
        loader = loader_for(self.objects, prepared.namespace, functools.partial(import_from, plan.spec.code_dir))
        self.saver = Saver(
            loader, prepared.namespace, prepared.mask, self.reaches, is_on=prepared.mode.is_recorded and bool(run_id)
        )
        self._saved: dict[int, tuple[object, SavedValue]] = {}
        self.definition_hash = functools.cache(definition_hash)
        self._watched: dict[SavedValue, Variable] = {}
        self._snapshots: dict[SavedValue, tuple[str, SavedValue]] = {}
        plans = plan.with_children()
        variables = [
            *prepared.outside.items(),
            *prepared.inputs.items(),
            *(pair for each in plans[1:] for pair in each.variables.items()),
        ]
        try:
            self._reach_functions(plans, variables)
            self._save_variables(plans, variables)
        except BaseException:
            self.objects.close()
            raise

    @property
    def saved_outside(self) -> dict[str, SavedValue]:
        return {name: self._saved[id(value)][1] for name, value in self.outside.items()}

    def saved(self, value: Any) -> SavedValue | None:
        """The snapshot of an input or a variable."""
        found = self._saved.get(id(value))
        return found and found[1]

    def reach_of(self, function: Any) -> Reach | None:
        """None for a value that is data, and not a task's function."""
        if isinstance(function, Absent) or not (_is_function(function) or self.reaches.has(function)):
            return None
        return self.reaches.reach(getattr(function, "__name__", ""), function)

    def watcher_of(self, saved: SavedValue) -> Variable | None:
        return self._watched.get(saved)

    def watch(self, saved: SavedValue, name: str, value: Any) -> Variable:
        """Tasks get this very object, so from now on its changes are tracked like those of a global."""
        variable = self._watched.get(saved) or self.reaches.variable(saved, None, name, lambda: value)
        variable.readers.add(_ANY_TASK)
        variable.writers.add(_ANY_TASK)
        self._watched[saved], saved.is_volatile = variable, True
        return variable

    def latest(self, saved: SavedValue) -> SavedValue:
        """A snapshot of a watched object as it now is. This blocks."""
        variable = self._watched[saved]
        with variable.lock:
            if variable.hashed.hash == saved.state_hash:
                return saved
            if self._snapshots.get(saved, ("",))[0] != variable.version:
                self._snapshots[saved] = variable.version, self.saver.save(variable.value, keep=False, is_variable=True)
            return self._snapshots[saved][1]

    def _reach_functions(self, plans: list[Plan], variables: list[tuple[str, Any]]) -> None:
        workdirs = plans[0].function_workdirs()
        contested = contested_modules(workdirs) if len(workdirs) > 1 else ()
        for plan in plans:
            with importable(plan.spec.workdir), importable(plan.spec.code_dir):
                if contested:
                    prefer(plan.spec.code_dir, contested)
                for reference, function in plan.functions.items():
                    if not isinstance(function.call, Absent):
                        self.reaches.reach(reference, function.call)
                for _, value in variables if plan is plans[0] else ():
                    self.reach_of(value)

    def _save_variables(self, plans: list[Plan], variables: list[tuple[str, Any]]) -> None:
        if not variables:
            return
        unkept, shared = _special_names(plans)
        also_global = {id(each.value): each for each in self.reaches.by_name.values()}
        for name, value in variables:
            if id(value) in self._saved:
                continue
            if isinstance(value, Absent):
                saved = SavedValue(
                    value.stored.ref or ValueRef(value.code, why_not_stored="it is not defined here"), self.saver.loader
                )
                saved.original = value
            else:
                saved = self.saver.save(value, keep=python_name(name) not in unkept, is_variable=True)
            self._saved[id(value)] = value, saved
            if saved.is_immutable:
                continue
            if variable := also_global.get(id(value)):
                self._watched[saved], saved.is_volatile = variable, True
                variable.readers.add(_ANY_TASK)
            if python_name(name) in shared or saved.is_shared or isinstance(value, Iterator):
                self.watch(saved, name, value)


def _is_function(value: Any) -> bool:
    return inspect.isroutine(value) or isinstance(
        value, type | ModuleType | functools.partial | functools._lru_cache_wrapper
    )


def _special_names(plans: list[Plan]) -> tuple[set[str], set[str]]:
    """The inputs and variables that a task with `keep: false` reads, and those that a task takes as `shared`."""
    unkept, shared = set[str](), set[str]()
    for plan in plans:
        for task, bound in zip(plan.spec.tasks, plan.tasks, strict=True):
            if task.settings.keep is False:
                unkept.update(read.name for read in bound.reads if read.kind == "outside")
                unkept.update(
                    name for inner in (bound.child.with_children() if bound.child else ()) for name in inner.variables
                )
            for name, source in bound.sources.items():
                if source and source.kind == "outside" and (task.config.inputs or {})[name].shared:
                    shared.add(source.name)
    return unkept, shared
