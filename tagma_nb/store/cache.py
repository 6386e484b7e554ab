"""The cache's entries. Each is a result's record, which points at objects in the store."""

import zlib
from collections.abc import Iterable

from .objects import ObjectStore

_MAX_VARIANTS = 16


class Cache:
    """One key may have several entries, for the several states of the files and variables that a task read."""

    def __init__(self, objects: ObjectStore) -> None:
        self._objects = objects

    def read(self, key: str) -> list[tuple[int, bytes]]:
        """Each entry's number and record, latest first. A damaged one is left out."""
        with self._objects.index() as index:
            rows = index.execute("SELECT rowid, checksum, record FROM cache WHERE key = ? ORDER BY rowid DESC", key)
            for number, _, _ in rows[_MAX_VARIANTS:]:
                index.execute("DELETE FROM cache WHERE rowid = ?", number)
        return [
            (number, record)
            for number, checksum, record in rows
            if isinstance(record, bytes) and zlib.crc32(record) == checksum
        ]

    def write(self, entries: Iterable[tuple[str, str, bytes]]) -> None:
        """Each is a key, its variant and a record."""
        with self._objects.index() as index, index.transaction():
            for key, variant, record in entries:
                values = key, variant, self._objects.run_id, zlib.crc32(record), record
                index.execute("INSERT OR REPLACE INTO cache VALUES (?, ?, ?, ?, ?)", *values)

    def keep(self, numbers: Iterable[int]) -> None:
        """Count these entries as this run's, so that they last as long as its values."""
        with self._objects.index() as index, index.transaction():
            for number in numbers:
                index.execute("UPDATE cache SET run_id = ? WHERE rowid = ?", self._objects.run_id, number)

    def last_seen(self, step: str) -> bytes | None:
        """What a task's fingerprint was made of when it last used the cache, to explain a miss."""
        with self._objects.index() as index:
            rows = index.execute("SELECT parts FROM last_seen WHERE step = ?", step)
        return rows[0][0] if rows else None

    def set_last_seen(self, step: str, parts: bytes) -> None:
        with self._objects.index() as index:
            index.execute("INSERT OR REPLACE INTO last_seen VALUES (?, ?)", step, parts)
