"""The versions of files and folders. A version is the hash of the contents, or empty if nothing is there."""

import contextlib
import errno
import glob
import os
import re
import stat
import time
import uuid
from collections.abc import Iterator
from itertools import islice

from ...store.objects import hash_file
from .hashing import hash_text

ABSENT = ""
_MAX_HASHED_BYTES = 1024**3
_MAX_HASHED_FILES = 2000
"""Past either limit, sizes and modification times count instead of contents."""
_MAX_FOLDER_FILES = 200_000
_DATABASES = (".db", ".sqlite", ".sqlite3")
_SETTLED_NANOSECONDS = 50 * 10**6
_NOT_DATA = re.compile(
    r"^(\.(git|hg|tagma|venv|ipynb_checkpoints|DS_Store|\w+_cache)|__pycache__|node_modules)$|\.pyc$"
)
"""Inside a folder, these change while people work, without a task's result changing."""

_hashes: dict[str, tuple[object, str]] = {}
"""By path, a file's status and the hash that it then had."""


def path_version(path: str) -> str:
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return _folder_version(path)
        log = f"{path}-wal"  # It has SQLite's latest commits.
        if path.endswith(_DATABASES) and os.access(log, os.F_OK) and os.path.getsize(log):
            return hash_text(_file_version(path, status), path_version(log))
        return _file_version(path, status) if stat.S_ISREG(status.st_mode) else "a device or a pipe"
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return ABSENT
    except OSError as error:
        return ABSENT if error.errno == errno.ENAMETOOLONG else "unreadable"


def is_folder(version: object) -> bool:
    return isinstance(version, str) and version.startswith("folder ")


def write_stamp(path: str) -> object:
    """Differs after a write, even one that leaves the contents as they were. None if nothing is there."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_ino


def listing_version(folder: str) -> str:
    try:
        return hash_text(sorted(name for name in os.listdir(folder) if not _NOT_DATA.search(name)))
    except OSError:
        return ABSENT


def matches(pattern: str) -> list[str]:
    return sorted(path for path in glob.glob(pattern, recursive=True) if "__pycache__" not in path)


def files_in(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    """Links are followed, each folder once."""
    visited, pending = {os.path.realpath(folder)}, [folder]
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if _NOT_DATA.search(entry.name):
                    continue
                if entry.is_file():
                    yield entry.path, entry.stat()
                elif entry.is_dir() and (real := os.path.realpath(entry.path)) not in visited:
                    visited.add(real)
                    pending.append(entry.path)


def _folder_version(folder: str) -> str:
    files = list(islice(files_in(folder), _MAX_FOLDER_FILES + 1))
    if len(files) > _MAX_FOLDER_FILES:
        return f"too large to compare {uuid.uuid4().hex}"
    is_small = len(files) <= _MAX_HASHED_FILES and sum(status.st_size for _, status in files) <= _MAX_HASHED_BYTES
    version = _file_version if is_small else lambda path, status: _stamp(status)
    return "folder " + hash_text([(path[len(folder) :], version(path, status)) for path, status in files])


def _file_version(path: str, status: os.stat_result) -> str:
    if status.st_size > _MAX_HASHED_BYTES:
        return _stamp(status)
    signature = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
    known = _hashes.get(path)
    if known and known[0] == signature:
        return known[1]
    # A second write within one tick of the file system's clock leaves the status as it is.
    changed_at = max(status.st_mtime_ns, status.st_ctime_ns)
    is_settled = time.time_ns() - changed_at > (_SETTLED_NANOSECONDS if changed_at % 10**9 else 2 * 10**9)
    version = hash_file(path)
    if is_settled:
        if len(_hashes) > _MAX_FOLDER_FILES:
            _hashes.clear()
        _hashes[path] = signature, version
    return version


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size} bytes at {status.st_mtime_ns}"
