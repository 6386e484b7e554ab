"""Working out the pipeline, inputs and options with which a stored run is resumed or rerun."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from ..engine.journal.entries import RunHeader
from ..engine.plan.options import LaunchMode, RunOptions, namespace_of
from ..engine.plan.prepared import PreparedRun, prepare_run
from ..engine.reuse.definitions import stand_ins
from ..engine.reuse.resume_plan import ResumeRequest
from ..engine.run.control import RunControl
from ..engine.run.launch import launch_resumed
from ..plugins.registry import CATALOG
from ..spec.load import load_spec
from ..spec.names import python_name
from ..spec.problems import PipelineError, listing
from ..spec.resolved import Spec
from ..spec.source import Source
from ..store.plain import thaw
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
) -> RunControl:
    """A run that is ready to start. Raises PipelineError."""
    earlier = earlier or session.runs.get((request.workdir, request.run_id))

    def prepare(header: RunHeader) -> PreparedRun:
        return _prepare(request, header, options, mode, earlier.prepared if earlier else None)

    return session.remember(launch_resumed(request, prepare, earlier.live if earlier else None))


def _prepare(
    request: ResumeRequest, header: RunHeader, options: ResumeOptions, mode: LaunchMode, earlier: PreparedRun | None
) -> PreparedRun:
    namespace = earlier.namespace if earlier and options.get("namespace") is None else namespace_of(options)
    pipeline, changed_inputs = options.get("pipeline"), options.get("inputs") or {}
    spec = pipeline.spec if pipeline else _current_spec(request.workdir, header, earlier)
    if spec.workdir != request.workdir:
        raise PipelineError.of(f"the run is in {request.workdir}, but this pipeline's workdir is {spec.workdir}.")
    earlier_inputs = _earlier_inputs(header, earlier.inputs if earlier else namespace, changed_inputs)
    own = cast(
        RunOptions, {key: value for key, value in options.items() if key not in ("inputs", "pipeline", "background")}
    )
    own["namespace"] = ChainMap(cast(dict[str, Any], namespace), stand_ins(header.definitions))
    if request.ref is None and not own.get("only"):
        own["only"] = [ref for ref in header.only if ref in spec.references.index]
    mode = mode._replace(
        cell=mode.cell or header.cell, extra_inputs=earlier_inputs
    )  # An edit may have left one unread.
    prepared = prepare_run(spec, earlier_inputs | dict(changed_inputs), own, mode)
    file = prepared.file or (request.workdir / header.file if header.file and not pipeline else None)
    prepared = replace(prepared, namespace=namespace, file=file)
    return prepared if request.ref else _with_earlier_answers(prepared, header)


def _with_earlier_answers(prepared: PreparedRun, header: RunHeader) -> PreparedRun:
    """What was approved or answered in advance still is, after a resume."""
    answers = {step: thaw(frozen) for step, frozen in header.answers.items() if frozen}
    return replace(prepared, approved={*header.approved, *prepared.approved}, answers=answers | prepared.answers)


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


def _earlier_inputs(header: RunHeader, in_memory: Mapping[str, Any], changed: Mapping[str, Any]) -> dict[str, Any]:
    replaced = set(map(python_name, changed))
    earlier = {name: each.frozen for name, each in header.inputs.items() if python_name(name) not in replaced}
    if lost := [name for name, frozen in earlier.items() if frozen is None and name not in in_memory]:
        raise PipelineError.of(
            f"the input {listing(lost, 'and')} was not stored: it is a secret, or not plain data. Give it again."
        )
    return {name: in_memory[name] if frozen is None else thaw(frozen) for name, frozen in earlier.items()}
