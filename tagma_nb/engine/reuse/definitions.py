"""Storing a pipeline, with its functions' hashes and its variables, in a run's header."""

import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import structs

from ...process.git import current_commit
from ...spec.load import load_spec, with_edges
from ...spec.names import python_name
from ...spec.problems import Problems
from ...spec.resolved import Spec, Task
from ...store.detection import is_secret_name
from ...store.masking import Masker
from ...store.objects import hash_bytes
from ...store.plain import freeze, thaw
from ...store.values import Preview, ValueRef
from ..journal.entries import Definition, RunHeader, Signature, StoredValue
from ..model.events import now
from ..model.step_id import StepId
from ..plan.functions import Function
from ..plan.plan import Plan, TaskPlan
from ..plan.prepared import PreparedRun
from ..values.rendering import describe, shorten
from .absent import Absent
from .baseline import Baseline
from .hashing import hash_text
from .reads import prompt_code_version
from .task_definitions import as_written
from .variable import Variable

_LARGEST_PIPELINE = 2**31
_LARGEST_SETTING = 1024


def header_of(prepared: PreparedRun, baseline: Baseline) -> RunHeader:
    mask, plans = prepared.mask, prepared.plan.with_children()
    return RunHeader(
        now(),
        [_definition(each, plans, baseline) for each in plans],
        file=os.path.relpath(prepared.file, prepared.spec.workdir) if prepared.file else None,
        cell=prepared.mode.cell,
        inputs={name: _stored(value, baseline) for name, value in prepared.inputs.items()},
        approved=sorted(prepared.approved),
        answers={name: freeze(value, mask) for name, value in prepared.answers.items()},
        only=prepared.only,
        initial={f"var:{name}": each.version for name, each in baseline.reaches.by_name.items() if each.is_tracked},
        settings=settings_of(prepared, baseline),
        commit=current_commit(prepared.spec.workdir),
        overrides=list(prepared.options.get("overrides") or ()),
    )


def settings_of(prepared: PreparedRun, baseline: Baseline) -> dict[str, StoredValue]:
    declared = map(python_name, prepared.spec.config.inputs or ())
    return dict(_small_globals(prepared.plan, baseline)) | {
        name: _stored(prepared.outside[name], baseline) for name in declared
    }


def _small_globals(plan: Plan, baseline: Baseline) -> Iterator[tuple[str, StoredValue]]:
    """Without those that a task with `keep: false` reaches, and those that tasks change.

    Where a task may turn a global into a secret later, only numbers and flags are recorded.
    """
    reached: dict[bool, dict[str, Variable]] = {True: {}, False: {}}
    plans = plan.with_children()
    has_unkept = any(task.settings.keep is False for each in plans for task in each.spec.tasks)
    may_make_secrets = any(
        task.settings.secrets or any(output.secret for output in task.outputs.values())
        for each in plans
        for task in each.spec.tasks
    )
    for each in plans:
        functions = {
            (id(bound.function.call), task.settings.keep is not False): bound.function.call
            for task, bound in zip(each.spec.tasks, each.tasks, strict=True)
            if bound.function
        }
        for (_, keeps), function in functions.items():
            if reach := baseline.reach_of(function):
                reached[keeps and (each is plan or not has_unkept)] |= reach.variables
                may_make_secrets |= "environ" in reach.names
    for name, variable in reached[True].items():
        is_setting = variable.hashed.is_plain and not variable.is_tracked and re.fullmatch(r"(?!_)[\w.]+", name)
        if is_setting and name not in reached[False] and not is_secret_name(name):
            value = variable.value
            is_safe = isinstance(value, int | float) or not (may_make_secrets or callable(value))
            if is_safe and (data := freeze(value, baseline.mask, _LARGEST_SETTING)):
                yield name, StoredValue(ValueRef(hash_bytes(data), data, size=len(data)))


def stored_spec(definition: Definition, workdir: Path) -> Spec:
    """For showing and comparing. It loads no plugin, so it runs no code."""
    spec = load_spec(thaw(definition.raw), workdir, None, name=definition.name)
    inferred = {task: dict.fromkeys(needed, "") for task, needed in definition.inferred.items()}
    return with_edges(spec, inferred, Problems()) if inferred else spec


def stored_step(definitions: Sequence[Definition], step: str, workdir: Path) -> tuple[Spec, Task]:
    """The task of a step, however deep in `uses` it is, and its pipeline."""
    definition, (*outer, own) = definitions[0], StepId(step).segments
    for each in outer:
        definition = definitions[definition.children[each.task]]
    spec = stored_spec(definition, workdir)
    return spec, spec.find(own.task)


def _definition(plan: Plan, plans: list[Plan], baseline: Baseline) -> Definition:
    spec, mask = plan.spec, baseline.mask
    whole = freeze(spec.raw, mask, _LARGEST_PIPELINE)
    return Definition(
        name=mask(spec.name),
        raw=whole or freeze(_scrubbed(spec.raw, mask), Masker(), _LARGEST_PIPELINE) or b"",
        is_whole=whole is not None,
        functions={ref: _signature(ref, function, baseline) for ref, function in plan.functions.items()},
        variables={name: _stored(value, baseline) for name, value in plan.variables.items()},
        children={
            task.id: plans.index(bound.child) for task, bound in zip(spec.tasks, plan.tasks, strict=True) if bound.child
        },
        inferred={task: list(needed) for task, needed in spec.inferred.items()},
        tools={
            task.id: _tools_version(bound, baseline)
            for task, bound in zip(spec.tasks, plan.tasks, strict=True)
            if bound.tools or bound.answer_class
        },
        code_dir=os.path.relpath(spec.code_dir, spec.workdir),
    )


def _tools_version(bound: TaskPlan, baseline: Baseline) -> str:
    """Empty where the notebook's code is not here to compare."""
    return "" if any(isinstance(each, Absent) for each in bound.callables) else prompt_code_version(baseline, bound)


def _stored(value: Any, baseline: Baseline) -> StoredValue:
    if isinstance(value, Absent):
        return value.stored
    saved = baseline.saved(value) or baseline.saver.save(value, keep=False, is_variable=True)
    watcher = baseline.watcher_of(saved)
    ref = saved.ref
    if not (ref.preview or saved.is_small):
        ref = structs.replace(
            ref, preview=Preview(type(value).__name__ if ref.why_not_stored else _brief(value, baseline))
        )
    return StoredValue(ref, is_tracked=bool(watcher and watcher.is_tracked))


def _brief(value: Any, baseline: Baseline) -> str:
    return shorten(baseline.mask(describe(value)), 80)


def _signature(reference: str, function: Function, baseline: Baseline) -> Signature:
    if isinstance(function.call, Absent):
        return function.call.signature
    required = [each.name for each in function.parameters if each.default is each.empty]
    optional = [each.name for each in function.parameters if each.default is not each.empty]
    reach = baseline.reaches.reach(reference, function.call)
    return Signature(reach.version, required, optional, reach.versions or {reference: ""})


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
    return value if freeze(value, mask) else f"{mask(describe(value))} {hash_text(as_written(value))}"


def _is_words(value: object) -> bool:
    return all(type(each) is str for each in (value if type(value) is list else [value]))
