"""The store's index: which runs use each object, and the cache's entries."""

import time
from pathlib import Path

from .database import Database
from .folders import store_folder


class StoreIndex(Database):
    VERSION = 2
    SCHEMA = """
        CREATE TABLE objects (hash TEXT PRIMARY KEY, size INTEGER NOT NULL, checked_ctime INTEGER) WITHOUT ROWID;
        CREATE TABLE uses (run_id TEXT NOT NULL, hash TEXT NOT NULL, PRIMARY KEY (run_id, hash)) WITHOUT ROWID;
        CREATE INDEX uses_by_hash ON uses (hash);
        CREATE TABLE runs (id TEXT PRIMARY KEY, used_at REAL NOT NULL, why_dropped TEXT);
        CREATE TABLE cache (
            key TEXT NOT NULL, variant TEXT NOT NULL, run_id TEXT NOT NULL, checksum INTEGER NOT NULL,
            record BLOB NOT NULL, UNIQUE (key, variant)
        );
        CREATE INDEX cache_by_run ON cache (run_id);
        CREATE TABLE last_seen (step TEXT PRIMARY KEY, parts BLOB NOT NULL)
    """

    def __init__(self, workdir: Path) -> None:
        super().__init__(store_folder(workdir, "store") / "index.sqlite")

    @staticmethod
    def exists(workdir: Path) -> bool:
        return (workdir / ".tagma" / "store" / "index.sqlite").exists()

    def touch(self, run_id: str) -> None:
        self.execute(
            "INSERT INTO runs VALUES (?1, ?2, NULL) ON CONFLICT DO UPDATE SET used_at = ?2", run_id, time.time()
        )

    def total_bytes(self) -> int:
        [(objects,)] = self.execute("SELECT total(size) FROM objects")
        [(own,)] = self.execute(
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        return int(objects + own)


def object_path(workdir: Path, object_hash: str) -> Path:
    return workdir.joinpath(".tagma", "store", "objects", object_hash)
