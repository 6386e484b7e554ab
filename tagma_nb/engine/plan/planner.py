"""Planning a run. All that can be refused before it starts is refused here."""

import functools
from collections import Counter
from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from ...plugins.registry import CATALOG
from ...spec.decorator import keys_of
from ...spec.graph import reach
from ...spec.inference import explain_ambiguity, infer_edges
from ...spec.limits import MAX_USES_DEPTH
from ...spec.load import load_spec, with_edges, with_tasks_changed
from ...spec.names import Need, Unresolved, python_name
from ...spec.paths import validate_path
from ...spec.problems import PipelineError, Problems, did_you_mean, listing, nearest
from ...spec.resolved import Spec, Task
from ...spec.source import Source
from .binder import Binder
from .functions import reload_workdir
from .overrides import with_overrides
from .plan import BoundTool, Plan, TaskPlan
from .tools import ASK_PERSON, is_model_class, offered_inputs, pipeline_tool, tool_name


@dataclass
class Planner:
    """Plans a pipeline, and those that it uses."""

    namespace: Mapping[str, Any]
    environment: Mapping[str, str]
    _children: dict[object, Plan | PipelineError] = field(default_factory=dict)
    _within: list[object] = field(default_factory=list)
    """The pipelines that are being planned, outermost first."""

    def plan(
        self,
        spec: Spec,
        given: Collection[str],
        only: Collection[Task] = (),
        extras: Container[str] = (),
        overrides: Mapping[int, Any] = MappingProxyType({}),
    ) -> Plan:
        """`given` names the inputs that the caller sets, of which `extras` may go unread. Raises PipelineError."""
        spec, binder, ambiguous = self._complete(spec, given)
        wanted = _needed_for(spec, only)
        if overrides:
            spec, wanted = with_overrides(spec, overrides, wanted, only)
        if binder is None or wanted is not None:
            binder = Binder(Plan(spec, wanted=wanted), given, self.namespace, self.environment).bind()
        unclear = Problems(spec.source)
        for task, message in ambiguous:
            if binder.plan.wants(task) and task.index not in overrides:
                unclear.add(task.where, message)
        unclear.raise_any()
        plan, problems = binder.plan, binder.problems
        for task, bound in zip(spec.tasks, plan.tasks, strict=True):
            if (task.kind == "uses" or task.config.tools) and plan.wants(task):
                try:
                    self._add_children(task, bound, spec, problems)
                    plan.depth = max([plan.depth, *(child.depth + 1 for child in bound.children)])
                except (Unresolved, _TooDeep) as error:
                    if isinstance(error, _TooDeep) and self._within:
                        raise
                    problems.add((*task.where, "tools" if task.config.tools else "uses"), str(error))
        declared = set(map(python_name, spec.config.inputs or ()))
        for name in () if self._within else given:
            is_own = name in extras or name in plan.unread_inputs or python_name(name) in declared
            if not is_own and spec.references.find(name):
                problems.add((), f"the run was given `{name}`, but {_why_unread(name, plan)}")
        if plan.unread_inputs and not self._within:
            self._check_inputs(plan, given, extras, problems)
        problems.raise_any()
        return plan

    def outline(self, spec: Spec) -> Spec:
        """The pipeline with the edges that can be inferred as things stand, for drawing. This refuses nothing."""
        try:
            return self._complete(spec, ()).spec
        except PipelineError:
            return spec

    def _complete(self, spec: Spec, given: Collection[str]) -> "_Completed":
        """Add the keys that decorators hold, and the edges that names imply. Raises PipelineError."""

        def bind(spec: Spec) -> Binder:
            return Binder(Plan(spec), given, self.namespace, self.environment, infers=True).bind()

        spec = spec.written or spec
        if any(task.kind == "python" or (task.kind == "prompt" and task.references) for task in spec.tasks):
            for folder in {spec.workdir, spec.code_dir}:
                reload_workdir(folder, self.namespace)
        binder = bind(spec)
        if keys := {ref: own for ref, each in binder.plan.functions.items() if (own := _keys_from(each.call))}:
            spec = with_tasks_changed(
                spec,
                lambda task, own: {**keys.get(task.config.python or task.config.answer_class or "", {}), **own},
                CATALOG,
            )
            binder = bind(spec)
        if not binder.needs and all(len(task.back_edges) == len(task.config.loop) for task in spec.tasks):
            return _Completed(spec, binder, [])
        describe, problems = functools.partial(_describe, binder.plan), Problems(spec.source)
        inferred, ambiguous = infer_edges(spec, binder.needs, describe)
        spec = with_edges(spec, inferred, problems)
        if problems.found:  # An edge may be missing only because its function is.
            problems.found += [each for each in binder.problems.found if each.path.endswith(".python")]
        problems.raise_any()
        return _Completed(
            spec, None, [(each.task, explain_ambiguity(spec, each, describe(each))) for each in ambiguous]
        )

    def _check_inputs(self, plan: Plan, given: Collection[str], extras: Container[str], problems: Problems) -> None:
        """An input that nothing reads is most likely misspelt, and the run would go on with a default."""
        if plan.wanted is not None:  # A task that `only` leaves out may read it.
            whole = self._complete(plan.spec, given).spec
            plan = Binder(Plan(whole), given, self.namespace, self.environment).bind().plan
        not_given = {*(plan.spec.config.inputs or ())} - {*given}
        has_other_problems = bool(problems.found)  # A task that could not be bound may be the one that reads it.
        for name in plan.unread_inputs:
            if meant := nearest(name, not_given, cutoff=0.8):
                problems.add(("inputs", meant), f"the run was given `{name}`. Did you mean `{meant}`?")
            elif name not in extras and not has_other_problems:
                problems.add((), f"the run was given `{name}`, but {_why_unread(name, plan)}")

    def _add_children(self, task: Task, bound: TaskPlan, spec: Spec, problems: Problems) -> None:
        if task.config.uses:
            bound.child = self._child(task.config.uses, spec, task.config.cwd, frozenset(task.config.inputs or ()))
            _check_inputs_of_uses(task, bound, problems)
        for config in task.config.tools:
            if config.uses:
                child = self._child(config.uses, spec, None, None)
                bound.tools += (BoundTool(pipeline_tool(config, child.spec), config, child=child),)
        for name, count in Counter(map(tool_name, task.config.tools)).items():
            if count > 1 or name == ASK_PERSON.name:
                problems.add((*task.where, "tools"), f"two tools are called `{name}`. Give one a `name`.")

    def _child(self, reference: str, parent: Spec, cwd: str | None, given: frozenset[str] | None) -> Plan:
        """For a tool, `given` is None: the model gives the inputs that it is told of."""
        is_file = reference.lower().endswith((".yaml", ".yml"))
        try:
            file = validate_path(reference, parent.workdir) if is_file else None
            workdir = validate_path(cwd, parent.workdir) if cwd else None
        except ValueError as error:
            raise Unresolved(str(error)) from None
        if (file or reference) in self._within or len(self._within) >= MAX_USES_DEPTH:
            raise _TooDeep(reference, is_cycle=(file or reference) in self._within)
        key = file or reference, workdir, given
        if key not in self._children:
            self._within.append(file or reference)
            try:
                spec = _load_file(file, workdir) if file else self._notebook_pipeline(reference)
                self._children[key] = self.plan(spec, offered_inputs(spec) if given is None else given)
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


class _Completed(NamedTuple):
    spec: Spec
    binder: Binder | None
    """That of all its tasks, unless they must be bound again."""
    ambiguous: list[tuple[Task, str]]


def _keys_from(code: Any) -> Mapping[str, Any]:
    """Those of a function's decorator; or for the class of an answer, an output for each field."""
    return (
        {"outputs": {name: {"default": None} for name in code.model_fields}} if is_model_class(code) else keys_of(code)
    )


def _describe(plan: Plan, need: Need) -> str:
    function = plan.tasks[need.task.index].function
    is_parameter = function and any(each.name == need.name for each in function.parameters)
    return f"its parameter `{need.name}`" if is_parameter else f"the name `{need.name}`"


class _TooDeep(Exception):
    """Propagates to the outermost pipeline, so that it is reported once."""

    def __init__(self, reference: str, *, is_cycle: bool) -> None:
        how = "uses itself, in a cycle that would nest" if is_cycle else "is nested"
        super().__init__(
            f"`{reference}` {how} past the limit of {MAX_USES_DEPTH} levels of `uses`. To repeat, use `loop`."
        )


def _check_inputs_of_uses(task: Task, bound: TaskPlan, problems: Problems) -> None:
    assert bound.child
    used_here = {origin.name for origin in bound.reads if origin.kind == "binding"}
    for name in bound.child.unread_inputs:
        is_shown_at_gate = task.config.trigger and not nearest(name, bound.child.known_inputs, cutoff=0.7)
        if name not in used_here and not is_shown_at_gate:
            message = f"`{task.config.uses}` is given `{name}`, but {_why_unread(name, bound.child)}"
            problems.add((*task.where, "inputs", name), message)


def _why_unread(name: str, plan: Plan) -> str:
    if plan.spec.references.find(name):
        return "that is the id of a task, and an input cannot set a task's value. Remove it, or use `overrides`."
    hint = did_you_mean(name, plan.known_inputs)
    if not hint and plan.spec.config.inputs:
        hint = f" Its inputs are {listing(plan.spec.config.inputs, 'and')}."
    return f"the pipeline neither declares nor reads that input.{hint or ' Remove it, or declare it under `inputs`.'}"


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
