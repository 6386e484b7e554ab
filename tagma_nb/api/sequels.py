"""Resuming a stored run, and rerunning a part of one."""

import os
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast

from ..engine.recording.definitions import stand_ins
from ..engine.recording.entries import Opening
from ..engine.recording.history import read_history
from ..plugins.registry import CATALOG
from ..spec.load import collector_paused, load_spec
from ..spec.names import python_name
from ..spec.paths import existing_folder
from ..spec.problems import PipelineError, listing
from ..spec.resolved import Spec
from ..spec.source import Source
from ..store.folders import RunFolder, StoreError
from ..store.journal import Journal
from ..store.plain import thaw
from . import waiting
from .inheritance import Sequel, inherit
from .launch import CommonOptions, Draft, Options, Setting, draft, namespace_of, new_folder, storing
from .run import Run, in_memory
from .stored import find_run, is_like, stored_row

if TYPE_CHECKING:
    from .pipeline import Pipeline

cells: dict[tuple[Path, str], Spec] = {}
"""Each `%%tagma` cell's pipeline as it was last read, by workdir and by what the cell is known by."""


class SequelOptions(CommonOptions, total=False):
    inputs: Mapping[str, Any] | None
    """Those that are to change. The rest are the earlier run's."""
    pipeline: "Pipeline | None"
    """By default, the run's file or cell as it now is."""
    background: bool
    """Return at once."""


def resume(run_id: str | None = None, workdir: str | os.PathLike[str] = ".", **options: Unpack[SequelOptions]) -> Run:
    """Carry on a stored run, by default the latest, and give it once it has ended. What succeeded is not run again."""
    folder = existing_folder(workdir)
    return carry_on(Sequel(folder, find_run(folder, run_id).id), options, None)


def carry_on(sequel: Sequel, options: SequelOptions, earlier: Run | None) -> Run:
    run = prepare_sequel(sequel, options, Setting(), earlier)
    if not options.get("background"):
        return waiting.current.carry_out(run)
    run.runner.start()
    return run


def prepare_sequel(sequel: Sequel, options: SequelOptions, setting: Setting, earlier: Run | None = None) -> Run:
    """Raises PipelineError."""
    workdir = sequel.workdir
    earlier = earlier if earlier and earlier.origins else in_memory.get((workdir, sequel.run_id))
    with storing() as undo:
        journal = undo.enter_context(Journal(workdir))
        row = stored_row(journal, sequel.run_id)
        if row.status == "running":
            raise StoreError(f"run {sequel.run_id} is still going, here or in another process.")
        if sequel.ref is None:  # It is owned before it is read, so that nobody adds to it in between.
            folder = RunFolder(workdir, sequel.run_id)
            undo.callback(folder.release)
        with collector_paused():
            history = read_history(journal, row)
        planned = _draft(sequel, history.opening, options, setting, earlier)
        with collector_paused():
            heritage, entries = inherit(sequel, history, planned, earlier)
        if sequel.ref is not None:
            folder = new_folder(workdir, journal, sequel.new_id)
            undo.callback(folder.release)
        return planned.make(folder, journal, heritage, entries)


def _draft(sequel: Sequel, before: Opening, options: SequelOptions, setting: Setting, earlier: Run | None) -> Draft:
    origins = earlier.origins if earlier else None
    namespace = origins.namespace if origins and options.get("namespace") is None else namespace_of(options)
    pipeline = options.get("pipeline")
    spec = pipeline.spec if pipeline else _current_spec(sequel.workdir, before, earlier)
    if spec.workdir != sequel.workdir:
        raise PipelineError.of(f"the run is in {sequel.workdir}, but this pipeline's workdir is {spec.workdir}.")
    inputs = _inputs(before, origins.inputs if origins else namespace, options.get("inputs") or {})
    own = cast(
        Options, {key: value for key, value in options.items() if key not in ("inputs", "pipeline", "background")}
    )
    own["namespace"] = ChainMap(cast(dict[str, Any], namespace), stand_ins(before.definitions))
    own["only"] = own.get("only") or [ref for ref in before.only if sequel.ref is None and ref in spec.references.index]
    planned = draft(spec, inputs, own, setting._replace(cell=setting.cell or before.cell))
    file = planned.origin.file or (sequel.workdir / before.file if before.file and not pipeline else None)
    planned = planned._replace(origin=planned.origin._replace(namespace=namespace, file=file))
    return planned if sequel.ref else planned.with_earlier_answers(before)


def _current_spec(workdir: Path, before: Opening, earlier: Run | None) -> Spec:
    stored = before.definitions[0]
    if before.file and (workdir / before.file).is_file():
        return load_spec(Source.from_file(workdir / before.file), workdir, CATALOG)
    if (spec := cells.get((workdir, before.cell or ""))) and is_like(spec, stored):
        return spec
    if earlier:
        return earlier.spec
    if not stored.is_whole:
        raise PipelineError.of(
            "the pipeline holds a secret or an object, so it was not stored whole. Run its cell with `--resume`, "
            "or give it again as `pipeline=`."
        )
    return load_spec(thaw(stored.raw), workdir, CATALOG, name=stored.name)


def _inputs(before: Opening, at_hand: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    replaced = set(map(python_name, given))
    earlier = {name: each.frozen for name, each in before.inputs.items() if python_name(name) not in replaced}
    if lost := [name for name, frozen in earlier.items() if frozen is None and name not in at_hand]:
        raise PipelineError.of(
            f"the input {listing(lost, 'and')} was not stored: it is a secret, or not plain data. Give it again."
        )
    return {name: at_hand[name] if frozen is None else thaw(frozen) for name, frozen in earlier.items()} | dict(given)
