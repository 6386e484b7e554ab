"""Working out the pipeline, inputs and options with which a stored run is resumed or rerun."""

import functools
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from ..engine.journal.entries import RunHeader
from ..engine.journal.history import history_of
from ..engine.plan.dry_run import PlannedStep, dry_run
from ..engine.plan.options import LaunchMode, RunOptions, namespace_of
from ..engine.plan.prepared import PreparedRun, prepare_run
from ..engine.reuse.absent import load_stored, stand_ins
from ..engine.reuse.baseline import Baseline
from ..engine.reuse.forecast import forecast_resume
from ..engine.reuse.resume_plan import ResumeRequest, plan_resume
from ..engine.run.control import PendingLaunch, RunControl
from ..engine.run.launch import begin_resume
from ..plugins.modules import import_from
from ..plugins.registry import CATALOG
from ..spec.load import load_spec
from ..spec.names import python_name
from ..spec.problems import PipelineError, listing
from ..spec.resolved import Spec
from ..spec.source import Source
from ..store.objects import ObjectGone, ObjectStore
from ..store.plain import thaw
from ..store.values import Loader, loader_for
from .history import is_like
from .session import session

if TYPE_CHECKING:
    from .pipeline import Pipeline


class ResumeOptions(RunOptions, total=False):
    inputs: Mapping[str, Any] | None
    """Those that are to change. The rest are the earlier run's."""
    pipeline: "Pipeline | None"
    """By default, the run's file or cell as it now is."""
    background: bool
    """Return at once."""


def prepare_resume(
    request: ResumeRequest, options: ResumeOptions, mode: LaunchMode, earlier: RunControl | None = None
) -> PendingLaunch:
    """Raises PipelineError."""
    earlier = earlier or session.runs.get((request.workdir, request.run_id))

    def prepare(header: RunHeader) -> PreparedRun:
        return _prepare(request, header, options, mode, earlier.prepared if earlier else None)

    finish = begin_resume(request, prepare, earlier.state if earlier else None)
    return lambda: session.remember(finish())


def dry_resume(request: ResumeRequest, options: ResumeOptions, mode: LaunchMode) -> list[PlannedStep]:
    """What `prepare_resume` would reuse and what it would run. Raises PipelineError."""
    earlier, history = session.runs.get((request.workdir, request.run_id)), history_of(request.workdir, request.run_id)
    prepared = _prepare(request, history.header, options, mode, earlier.prepared if earlier else None)
    baseline = Baseline(prepared, "")
    try:
        resume_plan, _ = plan_resume(request, history, prepared, baseline, earlier.state if earlier else None)
    finally:
        baseline.objects.close()
    return list(dry_run(prepared, forecast_resume(prepared, resume_plan)))


def _prepare(
    request: ResumeRequest, header: RunHeader, options: ResumeOptions, mode: LaunchMode, earlier: PreparedRun | None
) -> PreparedRun:
    namespace = earlier.namespace if earlier and options.get("namespace") is None else namespace_of(options)
    pipeline, changed_inputs = options.get("pipeline"), options.get("inputs") or {}
    spec = pipeline.spec if pipeline else _current_spec(request.workdir, header, earlier)
    if spec.workdir != request.workdir:
        raise PipelineError.of(f"the run is in {request.workdir}, but this pipeline's workdir is {spec.workdir}.")
    loader = loader_for(
        ObjectStore(request.workdir, request.run_id), namespace, functools.partial(import_from, spec.code_dir)
    )
    earlier_inputs = {} if mode.replaces_inputs else _earlier_inputs(header, earlier, namespace, changed_inputs, loader)
    own = cast(
        RunOptions, {key: value for key, value in options.items() if key not in ("inputs", "pipeline", "background")}
    )
    own["namespace"] = ChainMap(cast(dict[str, Any], namespace), stand_ins(header.definitions, namespace, loader))
    if request.ref is None and not own.get("only"):
        own["only"] = [ref for ref in header.only if ref in spec.references.index]
    if header.overrides and "overrides" not in own:
        if earlier is None:
            had = f"the run had `overrides` for {listing(header.overrides, 'and')}"
            raise PipelineError.of(f"{had}. Give them again, from Python: `resume(ID, overrides=...)`.")
        own["overrides"] = earlier.options.get("overrides")
    if not own.get("record", True):
        raise PipelineError.of("a resume or a rerun is always recorded. Remove `record=False`.")
    # An edit may have left one of the earlier inputs unread.
    mode = mode._replace(cell=mode.cell or header.cell, extra_inputs=earlier_inputs)
    prepared = prepare_run(spec, earlier_inputs | dict(changed_inputs), own, mode)
    prepared.mask.add(earlier.mask.secrets if earlier else ())
    file = prepared.file or (request.workdir / header.file if header.file and not pipeline else None)
    return replace(prepared, namespace=namespace, file=file)


def _current_spec(workdir: Path, header: RunHeader, earlier: PreparedRun | None) -> Spec:
    stored = header.definitions[0]
    if header.file and (workdir / header.file).is_file():
        return load_spec(Source.from_file(workdir / header.file), workdir, CATALOG)
    if (spec := session.cells.get((workdir, header.cell or ""))) and is_like(spec, stored):
        return spec
    if earlier:
        return earlier.spec
    if not stored.is_whole:
        raise PipelineError.of(
            "the pipeline holds a secret or an object, so it was not stored whole. Run its cell with `--resume`, "
            "or give it again as `pipeline=`."
        )
    return load_spec(thaw(stored.raw), workdir, CATALOG, name=stored.name)


def _earlier_inputs(
    header: RunHeader,
    earlier: PreparedRun | None,
    namespace: Mapping[str, Any],
    changed: Mapping[str, Any],
    loader: Loader,
) -> dict[str, Any]:
    """The very objects, while the earlier run is in memory."""
    replaced, found = set(map(python_name, changed)), {}
    for name, stored in header.inputs.items():
        if python_name(name) in replaced:
            continue
        try:
            found[name] = earlier.inputs[name] if earlier and name in earlier.inputs else load_stored(stored, loader)
        except ObjectGone as gone:
            if name not in namespace:
                why = str(gone).removeprefix("it was not stored: ")
                raise PipelineError.of(
                    f"the input `{name}` was not stored, or is gone: {why}. Give it again."
                ) from None
            found[name] = namespace[name]
    return found
