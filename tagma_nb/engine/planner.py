"""Planning a run. All that can be refused before it starts is refused here."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..plugins.registry import CATALOG
from ..spec.graph import reach
from ..spec.limits import MAX_USES_DEPTH
from ..spec.load import load_spec
from ..spec.names import Unresolved
from ..spec.paths import validate_path
from ..spec.problems import PipelineError
from ..spec.resolved import Spec, Task
from ..spec.source import Source
from .binder import Binder
from .plan import Plan


@dataclass
class Planner:
    """Plans a pipeline, and those that it uses."""

    namespace: Mapping[str, Any]
    environment: Mapping[str, str]
    _children: dict[object, Plan | PipelineError] = field(default_factory=dict)
    _within: list[object] = field(default_factory=list)

    def plan(self, spec: Spec, given: Collection[str], only: Iterable[Task] = ()) -> Plan:
        """`given` are the names of the inputs that the caller sets. Raises PipelineError."""
        binder = Binder(Plan(spec, wanted=_needed_for(spec, only)), given, self.namespace, self.environment)
        binder.bind()
        for task, bound in zip(spec.tasks, binder.plan.tasks, strict=True):
            if task.kind == "uses" and binder.plan.wants(task):
                try:
                    bound.child = self._child(task, spec)
                    binder.plan.depth = max(binder.plan.depth, bound.child.depth + 1)
                except (Unresolved, _TooDeep) as error:
                    if isinstance(error, _TooDeep) and self._within:
                        raise
                    binder.problems.add((*task.where, "uses"), str(error))
        binder.problems.raise_any()
        return binder.plan

    def _child(self, task: Task, parent: Spec) -> Plan:
        reference = task.config.uses or ""
        is_file = reference.lower().endswith((".yaml", ".yml"))
        try:
            file = validate_path(reference, parent.workdir) if is_file else None
            workdir = validate_path(task.config.cwd, parent.workdir) if task.config.cwd else None
        except ValueError as error:
            raise Unresolved(str(error)) from None
        if (file or reference) in self._within or len(self._within) >= MAX_USES_DEPTH:
            raise _TooDeep(reference, is_cycle=(file or reference) in self._within)
        key = file or reference, workdir, frozenset(task.config.inputs or ())
        if key not in self._children:
            self._within.append(file or reference)
            try:
                spec = _load_file(file, workdir) if file else self._notebook_pipeline(reference)
                self._children[key] = self.plan(spec, task.config.inputs or ())
            except PipelineError as error:
                self._children[key] = error
            finally:
                self._within.pop()
        child = self._children[key]
        if isinstance(child, PipelineError):
            raise Unresolved("\n".join([f"`{reference}` cannot be used:", *map(str, child.problems[:5])]))
        if child.depth + len(self._within) >= MAX_USES_DEPTH:
            raise _TooDeep(reference, is_cycle=False)
        return child

    def _notebook_pipeline(self, name: str) -> Spec:
        spec = getattr(self.namespace.get(name), "spec", None)
        if not isinstance(spec, Spec):
            raise Unresolved(
                f"`{name}` is neither a .yaml file nor a notebook's pipeline. Run the cell `%%tagma {name} --define`."
            )
        return spec


class _TooDeep(Exception):
    """Goes straight up to the outermost pipeline, so that it is said once."""

    def __init__(self, reference: str, *, is_cycle: bool) -> None:
        how = "uses itself, in a cycle that would nest" if is_cycle else "is nested"
        super().__init__(
            f"`{reference}` {how} past the limit of {MAX_USES_DEPTH} levels of `uses`. To repeat, use `loop`."
        )


def _load_file(file: Path, workdir: Path | None) -> Spec:
    return load_spec(Source.from_file(file), workdir or file.parent, CATALOG)


def _needed_for(spec: Spec, only: Iterable[Task]) -> set[int] | None:
    """These tasks, what is upstream of them, and the rest of each loop that they wait for."""
    targets = {task.index for task in only}
    if not targets:
        return None
    edges = [list(task.dependencies) for task in spec.tasks]
    for region in {loop.region for loop in spec.loops.values() if loop.region.isdisjoint(targets)}:
        ring = list(region)
        for member, following in zip(ring, ring[1:] + ring[:1], strict=True):
            edges[member].append(following)
    return reach(targets, edges)
