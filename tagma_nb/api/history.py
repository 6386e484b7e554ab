"""Listing and finding the runs that a workdir's journal holds."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from ..engine.journal.entries import Definition
from ..engine.journal.history import NoSuchRun, history_of
from ..engine.model.status import RunStatus
from ..engine.model.step_id import StepId
from ..engine.reuse.definitions import stored_spec
from ..engine.run.control import RunControl
from ..spec.paths import existing_folder
from ..spec.problems import did_you_mean, listing
from ..spec.resolved import Spec
from ..store.journal import Journal, RunRow
from .session import session

_MOST_SEARCHED = 30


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
    """Stored runs. In a notebook it shows as a table."""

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
    latest, outermost = find_run(workdir, None), StepId(ref).root

    def has_it(spec: Spec) -> bool:
        return any(outermost in (task.id, task.config.id) for task in spec.tasks)

    def has_succeeded(run: RunControl) -> bool:
        return all(
            state.status == "success" for state in run.state.tasks.values() if StepId(state.id).matches(outermost)
        )

    by_pipeline: dict[object, RunControl] = {}
    for run in filter(None, (session.runs.get((workdir, row.id)) for row in _rows(workdir))):
        if has_it(run.spec):
            by_pipeline.setdefault((run.spec.name, run.prepared.mode.cell, run.prepared.file), run)
    own = [run for run in by_pipeline.values() if not has_succeeded(run)][:1] or list(by_pipeline.values())
    if len(own) > 1:
        named = listing(
            f"--run {run.state.run_id if run.spec.name == 'pipeline' else run.spec.name}" for run in own[:5]
        )
        raise NoSuchRun(f"several pipelines here have a task `{outermost}`. Add {named}.")
    stored = (
        row.id
        for row in _rows(workdir)[:_MOST_SEARCHED]
        if has_it(stored_spec(history_of(workdir, row.id).header.definitions[0], workdir))
    )
    # If no stored run has the task, it may have been added since. Otherwise the rerun says what is wrong.
    return own[0].state.run_id if own else next(stored, latest.id)


def latest_like(spec: Spec, cell: str) -> RunRow | None:
    """This cell's latest run, perhaps before an edit.

    A cell's key may be another after a restart or a move. Then a run counts that has the cell's name and most of its
    tasks, unless it is of another cell that this kernel knows.
    """
    similar = None
    for row in [row for row in _rows(spec.workdir) if row.name == spec.name][:_MOST_SEARCHED]:
        header = history_of(spec.workdir, row.id).header
        if is_like(spec, header.definitions[0]):
            if header.cell == cell:
                return row
            similar = similar or (row if (spec.workdir, header.cell or "") not in session.cells else None)
    return similar


def is_like(spec: Spec, definition: Definition) -> bool:
    """Whether they share most of their tasks. A name alone proves little, since many are called `pipeline`."""
    own, other = spec.references.index.keys(), stored_spec(definition, spec.workdir).references.index.keys()
    return 2 * len(own & other) >= min(len(own), len(other))


def _rows(workdir: Path) -> list[RunRow]:
    if not Journal.exists(workdir):
        return []
    with Journal(workdir) as journal:
        return journal.runs()
