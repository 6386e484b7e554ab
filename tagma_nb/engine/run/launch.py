"""Claiming a run's folder and its place in the journal, so that it is ready to start."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ...spec.load import gc_paused
from ...spec.problems import PipelineError
from ...store.folders import RunFolder, StoreError, generate_run_id, log_path
from ...store.journal import Journal
from ..journal.entries import Entry, RunHeader
from ..journal.history import read_history, stored_row
from ..plan.prepared import PreparedRun
from ..reuse.definitions import header_of
from ..reuse.invalidation import ResumePlan
from ..reuse.resume_plan import LiveRun, ResumeRequest, plan_resume
from .control import RunControl
from .runner import Runner


def launch(prepared: PreparedRun) -> RunControl:
    """Raises PipelineError."""
    workdir = prepared.spec.workdir
    with _undone_on_failure() as undo:
        journal = undo.enter_context(Journal(workdir)) if prepared.mode.is_recorded else None
        folder = _new_folder(workdir, journal, prepared.mode.run_id)
        undo.callback(folder.release)
        return _create(prepared, folder, journal, ResumePlan(), [header_of(prepared)] if journal else ())


def launch_resumed(
    request: ResumeRequest, prepare: Callable[[RunHeader], PreparedRun], earlier: LiveRun | None
) -> RunControl:
    """Resume a stored run, or rerun a part of it. `prepare` is given its last header. Raises PipelineError."""
    workdir = request.workdir
    with _undone_on_failure() as undo:
        journal = undo.enter_context(Journal(workdir))
        row = stored_row(journal, request.run_id)
        if row.status == "running":
            raise StoreError(f"run {request.run_id} is still going, here or in another process.")
        if request.ref is None:  # It is owned before it is read, so that nobody adds to it in between.
            folder = RunFolder(workdir, request.run_id)
            undo.callback(folder.release)
        with gc_paused():
            history = read_history(journal, row)
        prepared = prepare(history.header)
        with gc_paused():
            resume_plan, entries = plan_resume(request, history, prepared, earlier)
        if request.ref is not None:
            folder = _new_folder(workdir, journal, prepared.mode.run_id)
            undo.callback(folder.release)
        return _create(prepared, folder, journal, resume_plan, entries)


def _create(
    prepared: PreparedRun, folder: RunFolder, journal: Journal | None, resume_plan: ResumePlan, entries: Sequence[Entry]
) -> RunControl:
    """`entries` end with the run's header."""
    runner = Runner(prepared, folder, journal, resume_plan)
    try:
        runner.bus.recorder.begin(entries, resume_plan.rerun_of)
    except StoreError:
        runner.discard()
        raise
    control = RunControl(runner)
    if listener := prepared.options.get("on_event"):
        control.subscribe(listener)
    return control


@contextlib.contextmanager
def _undone_on_failure() -> Iterator[contextlib.ExitStack]:
    try:
        with contextlib.ExitStack() as undo:
            yield undo
            undo.pop_all()
    except StoreError as error:
        raise PipelineError.of(str(error)) from None


def _new_folder(workdir: Path, journal: Journal | None, run_id: str | None) -> RunFolder:
    if run_id and (log_path(workdir, run_id).exists() or (journal and journal.runs(run_id))):
        raise StoreError(f"there is already a run `{run_id}` in this workdir. Resume it, or choose another `run_id`.")
    return RunFolder(workdir, run_id or generate_run_id())
