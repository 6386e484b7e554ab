"""Storing a pipeline, with its functions' hashes and its variables, in a run's header."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...spec.load import load_spec
from ...spec.resolved import Spec
from ...store.masking import Masker
from ...store.plain import freeze, thaw
from ..journal.entries import Definition, RunHeader, Signature, StoredValue
from ..model.events import now
from ..plan.functions import Function
from ..plan.plan import Plan
from ..plan.prepared import PreparedRun
from ..values.rendering import describe
from .absent import Absent
from .baseline import Baseline
from .hashing import hash_text
from .task_definitions import as_written

_LARGEST_PIPELINE = 2**31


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
    )


def stored_spec(definition: Definition, workdir: Path) -> Spec:
    """For showing and comparing. It loads no plugin, so it runs no code."""
    return load_spec(thaw(definition.raw), workdir, None, name=definition.name)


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
    )


def _stored(value: Any, baseline: Baseline) -> StoredValue:
    if isinstance(value, Absent):
        return value.stored
    saved = baseline.saved(value) or baseline.saver.save(value, keep=False, is_variable=True)
    watcher = baseline.watcher_of(saved)
    return StoredValue(saved.ref, is_tracked=bool(watcher and watcher.is_tracked))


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
