"""Listing and finding the runs that a workdir's journal holds."""

import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..engine.journal.entries import Definition
from ..engine.journal.history import NoSuchRun, history_of, stored_row
from ..engine.model.status import RunStatus
from ..engine.model.step_id import StepId
from ..engine.reuse.definitions import stored_spec
from ..engine.run.control import RunControl
from ..spec.paths import existing_folder
from ..spec.problems import TagmaError, did_you_mean, listing
from ..spec.resolved import Spec
from ..store.journal import Journal, RunRow
from ..store.masking import MASK
from .comparing import RunFacts, columns_of
from .export import as_frame
from .session import session

if TYPE_CHECKING:
    from pandas import DataFrame

_MOST_SEARCHED = 30
_MOST_COMPARED, _LARGEST_COMPARED = 50, 1024**2
"""A listing reads this many runs, each of up to this many bytes."""
_COLUMNS = ("id", "name", "label", "status", "commit", "started_at", "duration", "cost_usd", "rerun_of")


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
    label: str | None


class Runs(list[RunInfo]):
    """Stored runs. In a notebook it shows as a table, with the inputs and results in which they differ."""

    def __init__(self, workdir: Path, rows: list[RunRow]) -> None:
        super().__init__(
            RunInfo(row.id, row.name, RunStatus(row.status), datetime.fromtimestamp(row.started_at, UTC), *row[5:9])
            for row in rows
        )
        self._workdir, self._sizes = workdir, {row.id: row.bytes for row in rows}

    def to_frame(self) -> "DataFrame":
        """A row for each run, with a column for each input and each scalar result."""
        facts = self._facts(self)
        rows = [
            {name: getattr(run, name) for name in _COLUMNS[:4]}
            | {"status": run.status.value}
            | own
            | {"commit": each.header.commit}
            | {name: getattr(run, name) for name in _COLUMNS[5:]}
            for run, each, own in zip(self, facts, columns_of(facts, _COLUMNS), strict=True)
        ]
        own = {name: None for row in rows for name in row if name not in _COLUMNS}
        return as_frame(rows, columns=[*_COLUMNS[:4], *own, *_COLUMNS[4:]]).set_index("id")

    def differing(self) -> dict[str, dict[str, Any]]:
        """By run, its values in the columns that differ among the latest runs of its pipeline."""
        by_name, found = defaultdict(list), {}
        for run in (run for run in self[:_MOST_COMPARED] if self._sizes.get(run.id, 0) < _LARGEST_COMPARED):
            by_name[run.name].append(run)
        for group in (group for group in by_name.values() if len(group) > 1):
            with contextlib.suppress(TagmaError):  # The list is still of use if one of its runs cannot be read.
                rows = columns_of(self._facts(group), _COLUMNS)
                versions = Counter(
                    name for name, _ in {(name, repr(value)) for row in rows for name, value in row.items()}
                )
                for run, row in zip(group, rows, strict=True):
                    found[run.id] = {name: value for name, value in row.items() if versions[name] > 1}
        return found

    def __repr__(self) -> str:
        from ..views.listings import runs_text

        return runs_text(self, self.differing())

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from ..views.listings import runs_html, runs_text

        differing = self.differing()
        return {"text/html": runs_html(self, differing), "text/plain": runs_text(self, differing)}

    def _facts(self, runs: list[RunInfo]) -> list[RunFacts]:
        return [RunFacts(history_of(self._workdir, run.id)) for run in runs]


def runs(workdir: str | os.PathLike[str] = ".", *, name: str | None = None) -> Runs:
    """The stored runs, latest first; or those of the pipeline with this name."""
    folder = existing_folder(workdir)
    rows = _rows(folder)
    named = [row for row in rows if name in (row.name, None)]
    if rows and not named:
        known = dict.fromkeys(row.name for row in rows)
        hint = did_you_mean(name or "", known) or f" There are runs of {listing(list(known)[:10], 'and')}."
        raise NoSuchRun(f"no run of `{name}` is stored in {folder}.{hint}")
    return Runs(folder, named)


def set_label(workdir: Path, run_id: str, label: str | None) -> None:
    with Journal(workdir) as journal:
        journal.set_label(stored_row(journal, run_id).id, label or None)


def find_run(workdir: Path, ref: str | None) -> RunRow:
    rows = _rows(workdir)
    found = [row for row in rows if ref and ref in (row.id, row.label)] or [
        row for row in rows if ref in (row.name, None)
    ]
    if found:
        return found[0]
    if not rows:
        raise NoSuchRun(f"no run is stored in {workdir}. If it ran in another folder, give that as the workdir.")
    hint = did_you_mean(ref or "", {word for row in rows for word in (row.id, row.name, row.label) if word})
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


def answered_runs(workdir: Path, variables: Mapping[str, Any]) -> set[str]:
    """The suspended runs that have been given an answer since, but none that had other parameters than these."""
    if not Journal.exists(workdir):
        return set()
    with Journal(workdir) as journal:
        answered = {gate.run_id for gate in journal.gates() if gate.decision}
        rows = [row for run_id in answered for row in journal.runs(run_id) if row.status == "suspended"]
    return {row.id for row in rows if not _had_other_parameters(RunFacts(history_of(workdir, row.id)), variables)}


def _had_other_parameters(run: RunFacts, variables: Mapping[str, Any]) -> bool:
    """Only text, numbers and flags count, as papermill sets them."""
    return any(
        type(variables.get(name)) in (str, int, float, bool) and variables[name] != fact.value
        for name, fact in run.inputs.items()
        if fact.hash is None and name not in run.header.inputs and MASK not in str(fact.value)
    )


def latest_like(spec: Spec, cell: str, among: Container[str] | None = None) -> RunRow | None:
    """This cell's latest run, perhaps before an edit.

    A cell's key may be another after a restart or a move. Then a run counts that has the cell's name and most of its
    tasks, unless it is of another cell that this kernel knows.
    """
    similar = None
    rows = [row for row in _rows(spec.workdir) if row.name == spec.name and (among is None or row.id in among)]
    for row in rows[:_MOST_SEARCHED]:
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
