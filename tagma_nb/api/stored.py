"""The runs that a workdir's journal holds."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from ..engine.recording.definitions import stored_spec
from ..engine.recording.entries import Definition
from ..engine.recording.history import History, read_history
from ..engine.status import RunStatus
from ..spec.load import collector_paused
from ..spec.paths import existing_folder
from ..spec.problems import TagmaError, did_you_mean, listing
from ..spec.resolved import Spec
from ..store.journal import Journal, RunRow
from .run import Run, in_memory

_MOST_SEARCHED = 30


class NoSuchRun(TagmaError, LookupError):
    pass


@dataclass(frozen=True)
class RunInfo:
    id: str
    name: str
    status: RunStatus
    started_at: datetime
    duration: float
    """The seconds for which it ran, over all its resumes."""
    cost_usd: float | None
    rerun_of: str | None


class Runs(list[RunInfo]):
    """It shows as a table."""

    def __repr__(self) -> str:
        from ..views.listings import runs_text

        return runs_text(self)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from ..views.listings import runs_html

        return {"text/html": runs_html(self), "text/plain": repr(self)}


def runs(workdir: str | os.PathLike[str] = ".") -> Runs:
    """The stored runs, latest first."""
    return Runs(
        RunInfo(row.id, row.name, RunStatus(row.status), datetime.fromtimestamp(row.started_at, UTC), *row[5:])
        for row in _rows(existing_folder(workdir))
    )


def open_run(run_id: str | None = None, workdir: str | os.PathLike[str] = ".") -> Run:
    """A stored run as it now stands: by its id, the latest of a pipeline by that one's name, or the latest of all."""
    folder = existing_folder(workdir)
    history = history_of(folder, find_run(folder, run_id).id)
    spec = stored_spec(history.opening.definitions[0], folder)
    with collector_paused():
        return Run(spec, history.state(spec))


def find_run(workdir: Path, ref: str | None) -> RunRow:
    rows = _rows(workdir)
    found = [row for row in rows if row.id == ref] or [row for row in rows if ref in (row.name, None)]
    if found:
        return found[0]
    if not rows:
        raise NoSuchRun(f"no run is stored in {workdir}. If it ran in another folder, give that as the workdir.")
    hint = did_you_mean(ref or "", {word for row in rows for word in (row.id, row.name)})
    raise NoSuchRun(f"no run `{ref}` is stored in {workdir}.{hint or ' `tagma runs` lists those that are.'}")


def latest_with_task(workdir: Path, ref: str) -> str:
    """The id of the latest run that has this task. This process's own runs come first.

    If several of its pipelines have one, it is the latest in which the task has not succeeded; else it is ambiguous.
    """
    latest, outermost = find_run(workdir, None), ref.partition("/")[0].partition("[")[0]

    def has_it(spec: Spec) -> bool:
        return any(outermost in (task.id, task.config.id) for task in spec.tasks)

    by_pipeline: dict[object, Run] = {}
    for run in filter(None, (in_memory.get((workdir, row.id)) for row in _rows(workdir))):
        if run.origins and has_it(run.spec):
            by_pipeline.setdefault((run.spec.name, run.origins.cell, run.origins.file), run)
    own = list(by_pipeline.values())
    own = [run for run in own if outermost in run and run[outermost].status != "success"][:1] or own
    if len(own) > 1:
        named = listing(
            f"--run {run.id}" if run.spec.name == "pipeline" else f"--run {run.spec.name}" for run in own[:5]
        )
        raise NoSuchRun(f"several pipelines here have a task `{outermost}`. Add {named}.")
    stored = (
        row.id
        for row in _rows(workdir)[:_MOST_SEARCHED]
        if has_it(stored_spec(history_of(workdir, row.id).opening.definitions[0], workdir))
    )
    return own[0].id if own else next(stored, latest.id)  # The task may be new; if not, the rerun says what is wrong.


def latest_like(spec: Spec) -> RunRow | None:
    """The latest run of this pipeline, perhaps before an edit: one of its name, with which it shares most tasks."""
    for row in [row for row in _rows(spec.workdir) if row.name == spec.name][:_MOST_SEARCHED]:
        if is_like(spec, history_of(spec.workdir, row.id).opening.definitions[0]):
            return row
    return None


def is_like(spec: Spec, definition: Definition) -> bool:
    """Many pipelines are called `pipeline`, or `run`."""
    own, other = spec.references.index.keys(), stored_spec(definition, spec.workdir).references.index.keys()
    return 2 * len(own & other) >= min(len(own), len(other))


def history_of(workdir: Path, run_id: str) -> History:
    with Journal(workdir) as journal, collector_paused():
        return read_history(journal, stored_row(journal, run_id))


def stored_row(journal: Journal, run_id: str) -> RunRow:
    for row in journal.runs(run_id):
        return row
    raise NoSuchRun(f"the run `{run_id}` is no longer stored in {journal.workdir}.")


def _rows(workdir: Path) -> list[RunRow]:
    if not Journal.exists(workdir):
        return []
    with Journal(workdir) as journal:
        return journal.runs()
