"""What takes the room under `.tagma`, and freeing it."""

import os
import shutil
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from ..engine.reuse.files import files_in
from ..spec.paths import existing_folder
from ..store.cache_format_1 import cache_folder
from ..store.eviction import CLEANED, evict, parse_size, protected_runs, usage_by_run
from ..store.folders import StoreError
from ..store.index import StoreIndex
from ..store.journal import FORMAT_1_SUBJECT, Journal
from .history import runs


class StoredValues(NamedTuple):
    """The values of one run in the store."""

    run_id: str
    pipeline: str
    last_used: datetime
    size: int
    own_size: int
    """Of those that no other run uses."""
    is_protected: bool
    """It is live, waits at a gate or has a label."""


@dataclass(frozen=True, repr=False)
class DiskUsage:
    """In bytes, before anything was freed."""

    store: int
    journal: int
    logs: int
    older_cache: int
    """Of the cache's format 1."""
    runs: list[StoredValues]
    """Largest first."""
    freed: int | None
    """None after a dry run."""

    def __repr__(self) -> str:
        from ..views.listings import disk_usage_text

        return disk_usage_text(self)


def clean(workdir: str | os.PathLike[str] = ".", *, keep: str | int = 0, dry_run: bool = False) -> DiskUsage:
    """Drop the values of the least recently used runs, until the store is no larger than `keep`, such as "2GB".

    The runs stay in the history. One that is live, waits at a gate or has a label keeps its values.
    """
    folder = existing_folder(workdir)
    try:
        allowed = parse_size(str(keep))
    except ValueError as error:
        raise StoreError(str(error)) from None
    journal = sum(file.stat().st_size for file in (folder / ".tagma").glob("journal.sqlite*"))
    store, logs, older = map(_size_of, (folder / ".tagma" / "store", folder / ".tagma" / "logs", cache_folder(folder)))
    listed, freed = [], 0
    if StoreIndex.exists(folder):
        with StoreIndex(folder) as index:
            listed = _runs_with_values(folder, index)
            if not dry_run:
                freed = evict(index, folder, index.total_bytes() - allowed if allowed else sys.maxsize, CLEANED)
    if older and not dry_run and store - freed + older > allowed and not _is_waiting(folder):
        shutil.rmtree(cache_folder(folder), ignore_errors=True)
        freed += older
    return DiskUsage(store, journal, logs, older, listed, None if dry_run else freed)


def _runs_with_values(folder: Path, index: StoreIndex) -> list[StoredValues]:
    usage, names = [each for each in usage_by_run(index) if each.size], {run.id: run.name for run in runs(folder)}
    protected = protected_runs(folder, [each.run_id for each in usage])
    return [
        StoredValues(
            run_id, names.get(run_id, ""), datetime.fromtimestamp(used_at, UTC), size, own, run_id in protected
        )
        for run_id, used_at, size, own in sorted(usage, key=lambda each: -each.size)
    ]


def _is_waiting(folder: Path) -> bool:
    """Whether a run of format 1, whose values may be in that format's cache, waits at a gate."""
    with Journal(folder) as journal:
        return any(gate.subject.startswith(FORMAT_1_SUBJECT) for gate in journal.gates())


def _size_of(folder: Path) -> int:
    return sum(status.st_size for _, status in files_in(str(folder)))
