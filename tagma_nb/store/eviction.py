"""Keeping the store within its size limit. Values are dropped a run at a time; the journal is never touched."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .folders import StoreError, is_owned
from .index import StoreIndex, object_path
from .journal import Journal

LIMIT_VARIABLE = "TAGMA_STORE_LIMIT"
DEFAULT_LIMIT = "10GB"
OVER_LIMIT = f"it was dropped to keep the store within its limit, which {LIMIT_VARIABLE} sets"
CLEANED = "`tagma clean` freed it"
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


class RunUsage(NamedTuple):
    run_id: str
    used_at: float
    size: int
    own_size: int
    """Of the objects that no other run uses, which dropping it would free."""


def parse_size(text: str) -> int:
    """Raises ValueError."""
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([kmgt]?)b?\s*", text, re.IGNORECASE)
    if not match:
        raise ValueError(f"`{text}` is not a size. Write it like `500MB` or `20GB`.")
    return int(float(match[1]) * _UNITS[match[2].lower()])


def format_size(size: float) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size / 1000:,.0f} kB"


def store_limit() -> int:
    try:
        return parse_size(os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT)
    except ValueError as error:
        raise StoreError(f"in the environment variable {LIMIT_VARIABLE}, {error}") from None


def usage_by_run(index: StoreIndex) -> list[RunUsage]:
    """The runs that have values in the store, least recently used first."""
    rows = index.execute(
        "SELECT id, used_at, total(size), total(size * (users = 1)) FROM runs LEFT JOIN uses ON run_id = id "
        "LEFT JOIN (SELECT hash, size, count(*) AS users FROM objects JOIN uses USING (hash) GROUP BY hash) "
        "USING (hash) "
        "WHERE why_dropped IS NULL OR hash NOT NULL GROUP BY id ORDER BY used_at"
    )
    return [RunUsage(run_id, used_at, int(size), int(own)) for run_id, used_at, size, own in rows]


def protected_runs(workdir: Path, run_ids: Iterable[str]) -> set[str]:
    """Those that are live, wait at a gate or have a label."""
    with Journal(workdir) as journal:
        return journal.kept_runs() | {run_id for run_id in run_ids if is_owned(workdir, run_id)}


def evict(index: StoreIndex, workdir: Path, needed: int, why: str) -> int:
    """Drop the values of the least recently used runs until `needed` bytes are freed. Returns how many were."""
    select = "SELECT id FROM runs WHERE id IN (SELECT run_id FROM uses) OR why_dropped IS NULL ORDER BY used_at"
    run_ids = [run_id for (run_id,) in index.execute(select)]
    protected, freed = protected_runs(workdir, run_ids), 0
    for run_id in run_ids:
        if freed >= needed:
            break
        if run_id not in protected:
            freed += _drop(index, workdir, run_id, why)
    return freed


def _drop(index: StoreIndex, workdir: Path, run_id: str, why: str) -> int:
    """A writer records its use of an object before it looks for the file, so one transaction keeps them apart."""
    with index.transaction():
        unused = index.execute(
            "SELECT hash, size FROM uses AS own JOIN objects USING (hash) WHERE run_id = ?1 "
            "AND NOT EXISTS (SELECT 1 FROM uses WHERE hash = own.hash AND run_id != ?1)",
            run_id,
        )
        for object_hash, _ in unused:
            for path in (object_path(workdir, object_hash), object_path(workdir, f"{object_hash}.{run_id}")):
                with contextlib.suppress(OSError):
                    path.unlink()
            index.execute("DELETE FROM objects WHERE hash = ?", object_hash)
        [(entries,)] = index.execute("SELECT total(length(record)) FROM cache WHERE run_id = ?", run_id)
        for table in ("uses", "cache"):
            index.execute(f"DELETE FROM {table} WHERE run_id = ?", run_id)
        index.execute("UPDATE runs SET why_dropped = ? WHERE id = ?", why, run_id)
    return sum(size for _, size in unused) + int(entries)
