"""A versioned SQLite file under `.tagma`, whose errors are translated for the user."""

import functools
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

from filelock import FileLock

from .folders import StoreError, cannot_write, make_private

_BUSY_TIMEOUT = 30
_NETWORK_SYSTEMS = ("nfs", "cifs", "smb", "9p", "afs", "ceph", "lustre", "gpfs", "beegfs", "fuse", "virtiofs", "vboxsf")


class Database:
    """Use it from one thread at a time. Every method raises StoreError."""

    VERSION: int
    SCHEMA: str
    MIGRATIONS: ClassVar[Mapping[int, str]] = {}
    """By version, the statements that bring a file of that version to the next."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._connection = sqlite3.connect(
                path, timeout=_BUSY_TIMEOUT, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise self._store_error(error) from None
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def execute(self, statement: str, *values: Any) -> list[Any]:
        """Outside a `transaction`, each statement commits by itself."""
        try:
            return self._connection.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._store_error(error) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.execute("COMMIT")
        finally:
            if self._connection.in_transaction:
                self.execute("ROLLBACK")

    def damaged(self, how: object) -> StoreError:
        return StoreError(
            f"{self.path} is damaged ({how}), and has been left as it is. To start afresh, move it aside; "
            "`sqlite3 FILE .recover` may save what it holds."
        )

    def _store_error(self, error: sqlite3.Error) -> StoreError:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            return StoreError(f"another process has held {self.path} for {_BUSY_TIMEOUT} s. End it, and try again.")
        if name.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
            return cannot_write(self.path, OSError(0, str(error)))
        return self.damaged(error)

    def _prepare(self) -> None:
        # WAL needs shared memory, which machines that mount the same folder do not have.
        mode = "delete" if is_on_network(self.path.parent) else "wal"
        if self._version() < self.VERSION or self.execute("PRAGMA journal_mode") != [(mode,)]:
            try:
                with FileLock(self.path.with_suffix(".lock")):  # Changing mode ignores the busy timeout.
                    self._set_up(mode)
            except OSError as error:
                raise cannot_write(self.path, error) from None
        self.execute("PRAGMA synchronous = NORMAL")

    def _set_up(self, mode: str) -> None:
        is_new = self._version() == 0
        if is_new:
            make_private(self.path, 0o600)
            self.execute("PRAGMA synchronous = OFF")  # There is nothing yet to lose.
        self.execute(f"PRAGMA journal_mode = {mode}")
        if is_new:
            with self.transaction():
                for statement in self.SCHEMA.split(";"):
                    self.execute(statement)
                self.execute(f"PRAGMA user_version = {self.VERSION}")
        while (version := self._version()) < self.VERSION:
            with self.transaction():
                for statement in self.MIGRATIONS[version].split(";"):
                    self.execute(statement)
                self.execute(f"PRAGMA user_version = {version + 1}")

    def _version(self) -> int:
        [(version,)] = self.execute("PRAGMA user_version")
        if version > self.VERSION:
            raise StoreError(
                f"{self.path} is from a newer tagma_nb: its format is {version}, and this one reads up to "
                f"{self.VERSION}. It has not been touched. Upgrade tagma_nb, or use another workdir."
            )
        return int(version)


@functools.lru_cache(maxsize=64)
def is_on_network(folder: Path) -> bool:
    import psutil

    mounts = [each for each in psutil.disk_partitions(all=True) if f"{folder}".startswith(each.mountpoint)]
    nearest = max(
        (each for each in reversed(mounts) if folder.is_relative_to(each.mountpoint)),
        key=lambda each: len(each.mountpoint),
        default=None,
    )
    return nearest is None or nearest.fstype.startswith(_NETWORK_SYSTEMS) or "remote" in nearest.opts.split(",")
