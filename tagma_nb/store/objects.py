"""The content-addressed store: a file for each object, named by the hash of its bytes."""

import contextlib
import mmap
import os
import shutil
import sys
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import xxhash

from ..spec.problems import TagmaError
from .eviction import LIMIT_VARIABLE, OVER_LIMIT, evict, format_size, store_limit
from .folders import StoreError, cannot_write
from .index import StoreIndex, object_path

_DISK_RESERVE = 500 * 10**6
_CHUNK_BYTES = 256 * 1024
_MIN_MAPPED_BYTES = 1024**2
_MAX_MAPPINGS = 200
"""Before Python 3.13 each mapping holds a file descriptor, and a process may have as few as 256."""

_mappings: "weakref.WeakSet[mmap.mmap]" = weakref.WeakSet()


class ObjectGone(TagmaError):
    """The message says why, and reads on from "because"."""


class NoRoom(Exception):
    """The message reads on from "because"."""


def check_fits(size: int) -> None:
    if size > (limit := store_limit()):
        raise NoRoom(f"it is larger than the store's limit of {format_size(limit)}, which {LIMIT_VARIABLE} sets")


def hash_bytes(data: Any) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def read_chunks(path: str | Path, size: int | None = None) -> Iterator[bytes]:
    """The file's first `size` bytes, or all of them."""
    left = sys.maxsize if size is None else size
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(min(left, _CHUNK_BYTES)):
            left -= len(chunk)
            yield chunk


def hash_file(path: str | Path, size: int | None = None) -> str:
    digest = xxhash.xxh3_128()
    for chunk in read_chunks(path, size):
        digest.update(chunk)
    return digest.hexdigest()


class ObjectStore:
    """One run's use of the store. It may be used from any thread, and opens the index only when it is needed."""

    def __init__(self, workdir: Path, run_id: str) -> None:
        """A dry run has no id, and leaves no trace."""
        self.workdir, self.run_id = workdir, run_id
        self._lock = threading.RLock()
        self._index: StoreIndex | None = None
        self._stays_open = False
        self._verified: dict[str, int] = {}
        """The objects whose contents have been hashed or written here, each with its file's ctime then."""
        self._writing: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._size: int | None = None

    def open(self) -> None:
        """Keep the index open from its first use until `close`."""
        self._stays_open = True

    def hand_over(self, run_id: str) -> None:
        """From now on, count all use as this other run's."""
        with self._lock:
            self.run_id = run_id
            if self._index:
                self._index.touch(run_id)

    def close(self) -> None:
        with self._lock:
            self._stays_open = False
            if self._index:
                self._index.close()
            self._index = self._size = None

    @contextlib.contextmanager
    def index(self) -> Iterator[StoreIndex]:
        """Raises StoreError."""
        with self._lock:
            if self._index is None:
                self._index = StoreIndex(self.workdir)
                with contextlib.suppress(StoreError):  # A read-only workdir can still be looked at.
                    if self.run_id:
                        self._index.touch(self.run_id)
            try:
                yield self._index
            finally:
                if not self._stays_open:
                    self.close()

    def add(self, object_hash: str, data: bytes | memoryview) -> None:
        """Raises NoRoom, or StoreError."""
        self._add(object_hash, memoryview(data).nbytes, lambda path: path.write_bytes(data))

    def add_file(self, object_hash: str, source: str, size: int) -> None:
        """The object is the first `size` bytes of a log file, which it shares the disk space with if it can."""

        def link(path: Path) -> None:
            try:
                os.link(source, path)
            except OSError:
                shutil.copyfile(source, path)

        self._add(object_hash, size, link)

    def keep(self, hashes: Collection[str]) -> None:
        """Count these objects as used by this run."""
        if hashes and self.run_id:
            with self.index() as index, index.transaction():
                for object_hash in hashes:
                    index.execute("INSERT OR IGNORE INTO uses VALUES (?, ?)", self.run_id, object_hash)

    def check(self, object_hash: str, *, verify: bool) -> int:
        """Returns the object's size. Its bytes are hashed if `verify` is set, or its file has been touched.

        Raises ObjectGone.
        """
        path = object_path(self.workdir, object_hash)
        with self.index() as index:
            rows = index.execute("SELECT size, checked_ctime FROM objects WHERE hash = ?", object_hash)
        try:
            size, checked = rows[0] if rows else (None, None)
            status = path.stat()
            is_known = status.st_ctime_ns == (self._verified.get(object_hash) if verify else checked)
            if not is_known:
                if hash_file(path, size) != object_hash:
                    path.unlink()
                    raise ObjectGone(f"its file in the store was damaged: {path}")
                self._note_verified(object_hash)
        except FileNotFoundError:
            raise ObjectGone(self._why_missing(path)) from None
        return status.st_size if size is None else int(size)

    def read(self, object_hash: str) -> "bytearray | mmap.mmap":
        """A private copy: a large object is mapped, and only the pages that are written to are copied."""
        path = object_path(self.workdir, object_hash)
        try:
            with open(path, "rb", buffering=0) as file:
                status = os.fstat(file.fileno())
                if self._verified.get(object_hash) != status.st_ctime_ns:
                    self.check(object_hash, verify=True)
                if status.st_size >= _MIN_MAPPED_BYTES and len(_mappings) < _MAX_MAPPINGS:
                    _mappings.add(mapped := mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
                    return mapped
                with open(file.fileno(), "rb", closefd=False) as buffered:
                    buffered.readinto(data := bytearray(status.st_size))
                return data
        except FileNotFoundError:
            raise ObjectGone(self._why_missing(path)) from None

    def enforce_limit(self) -> None:
        if self._index:
            with self.index() as index:
                if (excess := index.total_bytes() - store_limit()) > 0:
                    evict(index, self.workdir, excess, OVER_LIMIT)

    def _add(self, object_hash: str, size: int, write: Callable[[Path], object]) -> None:
        path = object_path(self.workdir, object_hash)
        with self._writing[object_hash]:
            self.keep([object_hash])
            with contextlib.suppress(ObjectGone):
                if path.exists() and self.check(object_hash, verify=False) == size:
                    return
            self._reserve(object_hash, size)
            partial = path.with_name(f"{object_hash}.{self.run_id}")
            try:
                path.parent.mkdir(mode=0o700, exist_ok=True)
                partial.unlink(missing_ok=True)
                write(partial)
                partial.replace(path)
                self._note_verified(object_hash)
            except OSError as error:
                with contextlib.suppress(OSError):
                    partial.unlink()
                raise cannot_write(path.parent, error) from None

    def _reserve(self, object_hash: str, size: int) -> None:
        check_fits(size)
        limit = store_limit()
        with self.index() as index:
            self._size = index.total_bytes() if self._size is None else self._size
            over_limit = self._size + size - limit
            over_disk = _DISK_RESERVE + size - shutil.disk_usage(self.workdir).free
            if (needed := max(over_limit, over_disk)) > 0:
                why = OVER_LIMIT if over_limit > 0 else "it was dropped because the disk was nearly full"
                freed = evict(index, self.workdir, needed, why)
                self._size -= freed
                if freed < over_limit:
                    raise NoRoom(f"the store was at its limit of {format_size(limit)}, which {LIMIT_VARIABLE} sets")
                if freed < over_disk:
                    raise NoRoom("the disk was nearly full")
            index.execute("INSERT OR REPLACE INTO objects VALUES (?, ?, NULL)", object_hash, size)
            self._size = (self._size or 0) + size

    def _note_verified(self, object_hash: str) -> None:
        self._verified[object_hash] = ctime = object_path(self.workdir, object_hash).stat().st_ctime_ns
        with self.index() as index, contextlib.suppress(StoreError):
            index.execute("UPDATE objects SET checked_ctime = ? WHERE hash = ?", ctime, object_hash)

    def _why_missing(self, path: Path) -> str:
        with self.index() as index:
            rows = index.execute("SELECT why_dropped FROM runs WHERE id = ?", self.run_id)
        return (rows and rows[0][0]) or f"its file in the store was deleted or damaged: {path}"
