"""Storing a pipeline with its run, and telling what has changed in it since."""

import functools
import inspect
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from inspect import Parameter
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from ...plugins import TaskError
from ...plugins.modules import importable
from ...spec.load import load_spec
from ...spec.models import Settings, TaskConfig
from ...spec.problems import listing
from ...spec.resolved import Spec, Task
from ...store.masking import Masker
from ...store.plain import LARGEST, freeze, thaw
from ..journal.entries import Definition, RunHeader, Signature, StoredValue
from ..model.events import now
from ..model.glances import glance
from ..plan.functions import Function
from ..plan.plan import Plan
from ..plan.prepared import PreparedRun
from ..values.rendering import describe
from .digests import code_digest

LARGEST_VARIABLE = 1024**2
_LARGEST_PIPELINE = 2**31
_NO_BEARING = {"id", "name", "timeout", "retry", "max_concurrency", "cache", "executor", "secrets"}
"""These may decide whether a task succeeds, but not what it gives if it does."""
_OWN = [key for key in TaskConfig.model_fields if key not in {*Settings.model_fields, "depends_on", "loop", "outputs"}]


class Change(NamedTuple):
    what: str
    from_lap: int = 1


class Absent:
    """Stands for a function or an object of a notebook that is not here. That is no obstacle while nothing needs it."""

    def __init__(self, name: str, signature: Signature) -> None:
        self.name = name
        self.code = signature.code
        self.__signature__ = inspect.Signature(
            [Parameter(each, Parameter.KEYWORD_ONLY) for each in signature.required]
            + [Parameter(each, Parameter.KEYWORD_ONLY, default=None) for each in signature.optional]
        )

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise TaskError(f"`{self.name}` is not defined here. Run the cell that defines it, and resume")


def stand_ins(definitions: Sequence[Definition]) -> dict[str, Any]:
    """For each name that a run took from its notebook, the stored value or else an `Absent`."""
    names: dict[str, Any] = {}
    for definition in definitions:
        for name, stored in definition.variables.items():
            names[name] = thaw(stored.frozen) if stored.frozen else Absent(name, Signature(stored.glance or ""))
        names |= {name: Absent(name, own) for name, own in definition.functions.items() if name.isidentifier()}
    return names


def define(plan: Plan, mask: Masker) -> list[Definition]:
    """The pipeline first, then those that it uses."""
    plans = plan.with_children()
    with importable(plan.spec.workdir):
        return [_definition(each, plans, mask) for each in plans]


def stored_spec(definition: Definition, workdir: Path) -> Spec:
    """For showing and comparing. It loads no plugin, so it runs no code."""
    return load_spec(thaw(definition.raw), workdir, None, name=definition.name)


def bearing_fields(spec: Spec, task: Task) -> Iterator[tuple[str, Any]]:
    """All that is written about a task and bears on its result."""
    yield from ((key, getattr(task.config, key)) for key in _OWN if key not in _NO_BEARING)
    shared = Settings.model_fields if task.kind == "prompt" or task.config.completion else ("cwd", "env")
    yield from ((key, getattr(task.settings, key)) for key in shared if key not in _NO_BEARING)
    yield "outputs", task.outputs
    yield "depends_on", sorted(spec.tasks[index].id for index in task.dependencies)
    yield "loop", [(spec.tasks[head].id, way.after, way.when) for head, way in task.back_edges]


def changes(plan: Plan, now: Definition, before: Definition, altered: Collection[str]) -> dict[int, Change]:
    """By task. `altered` are the inputs and variables that are known to have other values."""
    altered = {*altered, *differing(now.variables, before.variables)}
    rewritten = {ref for ref, own in now.functions.items() if own.code != before.functions.get(ref, own).code}
    found = {} if now.raw == before.raw else _edits(plan.spec, now, before)
    for task, bound in zip(plan.spec.tasks, plan.tasks, strict=True) if altered or rewritten else ():
        read = sorted({each.name for each in bound.reads if each.kind == "outside" and each.name in altered})
        if task.config.python in rewritten:
            found[task.index] = Change(f"the function `{task.config.python}`, or what it uses")
        elif read:
            found[task.index] = Change(f"the value of {listing(read, 'and')}")
    return found


def store(value: Any, mask: Masker, limit: int) -> StoredValue:
    if isinstance(value, Absent):
        return StoredValue(glance=value.code or None)
    if frozen := freeze(value, mask, limit):
        return StoredValue(frozen)
    is_secret = freeze(value, Masker(), limit)
    return StoredValue(glance=None if is_secret else code_digest(value) if callable(value) else glance(value))


def differing(now: Mapping[str, StoredValue], before: Mapping[str, StoredValue]) -> set[str]:
    """Equal values may be frozen to other bytes: a set's order differs between processes."""

    def differ(one: StoredValue, other: StoredValue) -> bool:
        if one.frozen is None or other.frozen is None or one == other:
            return one != other
        first, second = thaw(one.frozen), thaw(other.frozen)
        return type(first) is not type(second) or first != second

    return {name for name, stored in now.items() if name not in before or differ(stored, before[name])}


def _definition(plan: Plan, plans: list[Plan], mask: Masker) -> Definition:
    spec = plan.spec
    whole = freeze(spec.raw, mask, _LARGEST_PIPELINE)
    return Definition(
        name=mask(spec.name),
        raw=whole or freeze(_scrubbed(spec.raw, mask), Masker(), _LARGEST_PIPELINE) or b"",
        is_whole=whole is not None,
        functions={ref: _signature(function) for ref, function in plan.functions.items()},
        variables={name: store(value, mask, LARGEST_VARIABLE) for name, value in plan.variables.items()},
        children={
            task.id: plans.index(bound.child) for task, bound in zip(spec.tasks, plan.tasks, strict=True) if bound.child
        },
    )


def _signature(function: Function) -> Signature:
    required = [each.name for each in function.parameters if each.default is each.empty]
    optional = [each.name for each in function.parameters if each.default is not each.empty]
    code = function.call.code if isinstance(function.call, Absent) else code_digest(function.call)
    return Signature(code, required, optional)


def _scrubbed(value: Any, mask: Masker) -> Any:
    scrub = functools.partial(_scrubbed, mask=mask)
    if isinstance(value, Mapping):
        # A short secret may also be an id or a key's name, and without those this would be no pipeline.
        return {
            str(key): part if key in ("id", "depends_on", "to", "type") and _is_words(part) else scrub(part)
            for key, part in value.items()
        }
    if isinstance(value, list | tuple):
        return list(map(scrub, value))
    if isinstance(value, str):
        return mask(str(value))
    return value if freeze(value, mask) else mask(describe(value))


def _is_words(value: object) -> bool:
    return all(type(each) is str for each in (value if type(value) is list else [value]))


def _edits(spec: Spec, now: Definition, before: Definition) -> dict[int, Change]:
    if thaw(now.raw) == thaw(before.raw):
        return {}
    old, new = stored_spec(before, spec.workdir), spec if now.is_whole else stored_spec(now, spec.workdir)
    found = {}
    for task in new.tasks:
        index = old.references.index.get(task.id)
        if change := Change("the task is new") if index is None else _edit(new, task, old, old.tasks[index]):
            found[task.index] = change
    return found


def _edit(spec: Spec, task: Task, old: Spec, earlier: Task) -> Change | None:
    was = dict(bearing_fields(old, earlier))
    if keys := dict.fromkeys(key for key, value in bearing_fields(spec, task) if value != was.get(key)):
        return Change(f"its {listing(keys, 'and')}")
    for (_, way), (_, old_way) in zip(task.back_edges, earlier.back_edges, strict=True):
        # A loop that stopped at its limit can go on if that is raised. One that went on past it must be redone.
        if way.max_laps < old_way.max_laps or (old_way.on_limit == "continue" and way != old_way):
            return Change("the limit of its `loop`", min(way.max_laps, old_way.max_laps))
    return None


def header_of(prepared: PreparedRun) -> RunHeader:
    mask = prepared.mask
    return RunHeader(
        now(),
        define(prepared.plan, mask),
        file=os.path.relpath(prepared.file, prepared.spec.workdir) if prepared.file else None,
        cell=prepared.mode.cell,
        inputs={name: store(value, mask, LARGEST) for name, value in prepared.inputs.items()},
        approved=sorted(prepared.approved),
        answers={name: freeze(value, mask) for name, value in prepared.answers.items()},
        only=prepared.only,
    )
