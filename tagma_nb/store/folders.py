"""The `.tagma` folder, and each run's folder of logs in it."""

import contextlib
import itertools
import os
import re
import secrets
import shutil
import time
import weakref
from collections.abc import Callable, Container
from pathlib import Path

from filelock import FileLock, Timeout

from ..spec.problems import TagmaError

_OWNER_LOCK, _READER_LOCK = ".owner", ".reader"
_latest_millisecond = 0


class StoreError(TagmaError):
    """Something under `.tagma` cannot be read or written."""


def generate_run_id() -> str:
    """`run_<milliseconds in base 36>_<random>`, so that ids sort by age."""
    global _latest_millisecond
    rest = _latest_millisecond = max(time.time_ns() // 10**6, _latest_millisecond + 1)
    digits = ""
    while rest:
        rest, digit = divmod(rest, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"run_{digits}_{secrets.token_hex(6)}"


def store_folder(workdir: Path, *parts: str) -> Path:
    """A folder under `.tagma`, made if need be."""
    folder = root = workdir / ".tagma"
    try:
        root.mkdir(mode=0o700, exist_ok=True)
        if not (root / ".gitignore").exists():
            root.chmod(0o700)
            (root / ".gitignore").write_text("*\n")
        for part in parts:
            folder /= part
            folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise cannot_write(folder, error) from None
    return folder


def cannot_write(path: Path | str, error: OSError) -> StoreError:
    return StoreError(
        f"cannot write to {path}: {error.strerror}. Runs are recorded in the workdir, so it must not be read-only or "
        "full. Choose another with `--workdir DIR` or `workdir=`."
    )


def log_folder(workdir: Path, run_id: str) -> Path:
    if not re.fullmatch(r"\w[\w.-]{0,127}", run_id):
        raise StoreError(
            f"`{run_id}` cannot be a run id: it names a folder inside the workdir, so it may have only letters, "
            "digits, `_`, `-` and `.`. To keep the logs elsewhere, choose another with `--workdir DIR` or `workdir=`."
        )
    folder = workdir / ".tagma" / "logs" / run_id
    if folder.is_symlink():
        raise StoreError(f"{folder} is a link, and logs stay inside the workdir. Remove it, or use another run id.")
    return store_folder(workdir, "logs", run_id)


def log_path(workdir: Path, run_id: str) -> Path:
    return workdir / ".tagma" / "logs" / run_id / "pipeline.log"


class RunFolder:
    """Holds the lock that marks a run as owned. The system frees the lock if the process dies."""

    def __init__(self, workdir: Path, run_id: str) -> None:
        self.path = log_folder(workdir, run_id)
        owner = _try_lock(self.path / _OWNER_LOCK)
        if owner is None:
            raise StoreError(f"run {run_id} is still going, here or in another process.")
        self._owner = owner
        self._guard_ref: Callable[[], object] = lambda: None
        self._serials = itertools.count(
            len(os.listdir(self.path)) * 10**6 if (self.path / "pipeline.log").exists() else 1
        )
        self._next_stem: str | None = None
        self._prefix = f"{self.path}{os.sep}"

    def new_stem(self, label: str) -> str:
        """A unique path prefix for a step's files. The number separates labels that are truncated or differ in case."""
        return f"{self._prefix}{label[:48].replace('/', '~')}.{next(self._serials)}"

    def take_output_stem(self) -> str:
        """The stem for a command's `.stdout` and `.stderr` files, which may have been created in advance."""
        stem, self._next_stem = self._next_stem or self.new_stem("task"), None
        return stem

    def precreate_output_files(self) -> None:
        """Creating files is slow compared with a short command, so create the next one's while this one runs."""
        if self._next_stem is None:
            self._next_stem = self.new_stem("task")
            with contextlib.suppress(OSError):  # The command that takes them meets the same error, and reports it.
                for name in ("stdout", "stderr"):
                    os.close(os.open(f"{self._next_stem}.{name}", os.O_WRONLY | os.O_CREAT, 0o600))

    def prune_guard(self) -> object:
        """Returns an object that prevents the folder from being pruned while it is alive."""
        guard = self._guard_ref()
        if guard is None and (lock := _try_lock(self.path / _READER_LOCK)):
            guard = _PruneGuard()
            weakref.finalize(guard, lock.release)
            self._guard_ref = weakref.ref(guard)
        return guard

    def release(self) -> None:
        self._owner.release()


class _PruneGuard:
    pass


def is_owned(workdir: Path, run_id: str) -> bool:
    return _is_locked(workdir / ".tagma" / "logs" / run_id / _OWNER_LOCK)


def prune_logs(workdir: Path, keep: int, prefix: str, protected: Container[str] = ()) -> None:
    """Delete the oldest folders with this prefix until `keep` are left, skipping those in use. Zero keeps all."""
    logs = workdir / ".tagma" / "logs"
    with contextlib.suppress(OSError):
        for name in sorted(name for name in os.listdir(logs) if name.startswith(prefix))[: -keep or 0]:
            if name not in protected and not any(
                _is_locked(logs / name / lock) for lock in (_OWNER_LOCK, _READER_LOCK)
            ):
                shutil.rmtree(logs / name, ignore_errors=True)


def _try_lock(path: Path, timeout: float = 0.2) -> FileLock | None:
    """The timeout covers the instant for which `_is_locked` holds a lock."""
    lock = FileLock(path, mode=0o600, thread_local=False)
    try:
        lock.acquire(timeout=timeout, poll_interval=0.01)
    except Timeout:
        return None
    except OSError as error:
        raise cannot_write(path, error) from None
    return lock


def _is_locked(path: Path) -> bool:
    if not path.exists():
        return False
    lock = _try_lock(path, timeout=0)
    if lock:
        lock.release()
    return lock is None
