"""Claiming a run's folder and its place in the journal, so that it is ready to start."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ...spec.garbage import gc_paused
from ...spec.problems import PipelineError
from ...store.folders import RunFolder, StoreError, generate_run_id, log_path
from ...store.journal import Journal
from ...store.plain import thaw
from ..journal.entries import Entry, RunHeader, objects_of
from ..journal.history import History, read_history, stored_row
from ..model.state import RunState
from ..plan.prepared import PreparedRun
from ..reuse.baseline import Baseline
from ..reuse.definitions import header_of
from ..reuse.resume_plan import ResumePlan, ResumeRequest, plan_resume
from .control import PendingLaunch, RunControl
from .runner import Runner


def launch(prepared: PreparedRun) -> RunControl:
    """Raises PipelineError."""
    workdir = prepared.spec.workdir
    with _undone_on_failure() as undo:
        journal = undo.enter_context(Journal(workdir)) if prepared.mode.is_recorded else None
        folder = _new_folder(prepared.log_root, journal, prepared.mode.run_id)
        undo.callback(folder.release)
        baseline = Baseline(prepared, folder.path.name)
        undo.callback(baseline.objects.close)
        return _create(
            prepared, folder, journal, baseline, ResumePlan(), [header_of(prepared, baseline)] if journal else ()
        )


def begin_resume(
    request: ResumeRequest, prepare: Callable[[RunHeader], PreparedRun], earlier: RunState | None
) -> PendingLaunch:
    """Resume a stored run, or rerun a part of it. `prepare` is given its last header. Raises PipelineError."""
    with _undone_on_failure() as undo:
        journal = undo.enter_context(Journal(request.workdir))
        row = stored_row(journal, request.run_id)
        if row.status == "running":
            raise StoreError(f"run {request.run_id} is still going, here or in another process.")
        # It is owned before it is read, so that nobody adds to it in between.
        folder = RunFolder(request.workdir, request.run_id) if request.ref is None else None
        if folder:
            undo.callback(folder.release)
        with gc_paused():
            history = read_history(journal, row)
        return functools.partial(_finish_resume, request, journal, folder, history, prepare(history.header), earlier)


def _finish_resume(
    request: ResumeRequest,
    journal: Journal,
    folder: RunFolder | None,
    history: History,
    prepared: PreparedRun,
    earlier: RunState | None,
) -> RunControl:
    with _undone_on_failure() as undo:
        undo.enter_context(journal)
        if folder:
            undo.callback(folder.release)
        baseline = Baseline(prepared, request.run_id)
        undo.callback(baseline.objects.close)
        with gc_paused():
            resume_plan, entries = plan_resume(request, history, prepared, baseline, earlier)
        prepared = _with_answers_of(entries[-1], prepared)
        if folder is None or resume_plan.is_new_run:
            if folder:
                folder.release()
            folder = _new_folder(request.workdir, journal, prepared.mode.run_id)
            undo.callback(folder.release)
            baseline.objects.hand_over(folder.path.name)
            baseline.objects.keep(objects_of(entries))
        return _create(prepared, folder, journal, baseline, resume_plan, entries)


def _with_answers_of(header: Entry, prepared: PreparedRun) -> PreparedRun:
    assert isinstance(header, RunHeader)
    answers = {step: thaw(frozen) for step, frozen in header.answers.items() if frozen}
    return dataclasses.replace(prepared, approved=set(header.approved), answers=answers | prepared.answers)


def _create(
    prepared: PreparedRun,
    folder: RunFolder,
    journal: Journal | None,
    baseline: Baseline,
    resume_plan: ResumePlan,
    entries: Sequence[Entry],
) -> RunControl:
    """`entries` end with the run's header."""
    runner = Runner(prepared, folder, journal, baseline, resume_plan)
    try:
        runner.bus.recorder.begin(entries, resume_plan.rerun_of, prepared.options.get("label"))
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
