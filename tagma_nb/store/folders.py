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

import xxhash
from filelock import FileLock, Timeout

from ..spec.problems import TagmaError

_OWNER_LOCK, _READER_LOCK, _BUSY_LOCK = ".owner", ".reader", ".busy-"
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
            make_private(root, 0o700)
            (root / ".gitignore").write_text("*\n")
        for part in parts:
            folder /= part
            folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise cannot_write(folder, error) from None
    return folder


def make_private(path: Path, mode: int) -> None:
    with contextlib.suppress(OSError):  # A network share may have no modes, and says who may read in its own way.
        path.chmod(mode)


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

    def mark_busy(self, step: str) -> Callable[[], object]:
        """Tell every process that a cancelled call of this step is still running. Returns what ends that."""
        lock = _try_lock(self.path / busy_name(step))
        return lock.release if lock else lambda: None

    def release(self) -> None:
        self._owner.release()


class _PruneGuard:
    pass


def busy_name(step: str) -> str:
    return f"{_BUSY_LOCK}{xxhash.xxh3_64_hexdigest(step.encode())}"


def busy_locks(folder: Path) -> dict[str, Path]:
    """By `busy_name`. Those that are not locked are of calls that have ended."""
    return {path.name: path for path in folder.glob(f"{_BUSY_LOCK}*")}


def process_owner(folder: Path) -> str:
    """What the tags of a run's processes start with."""
    return f"{xxhash.xxh3_64_hexdigest(os.fsencode(folder))}-"


def is_owned(workdir: Path, run_id: str) -> bool:
    return is_locked(workdir / ".tagma" / "logs" / run_id / _OWNER_LOCK)


def prune_logs(workdir: Path, keep: int, prefix: str, protected: Container[str] = ()) -> None:
    """Delete the oldest folders with this prefix until `keep` are left, skipping those in use. Zero keeps all."""
    logs = workdir / ".tagma" / "logs"
    with contextlib.suppress(OSError, StoreError):
        old = sorted(name for name in os.listdir(logs) if name.startswith(prefix))[: -keep or 0]
        # Testing a lock would bring back a folder that another process is deleting, so one prunes at a time.
        if old and (pruning := _try_lock(logs.with_suffix(".lock"), timeout=0)):
            with contextlib.ExitStack() as cleanup:
                cleanup.callback(pruning.release)
                for folder in (logs / name for name in old if name not in protected):
                    if not (is_locked(folder / _OWNER_LOCK) or is_locked(folder / _READER_LOCK)):
                        shutil.rmtree(folder, ignore_errors=True)


def _try_lock(path: Path, timeout: float = 0.2) -> FileLock | None:
    """The timeout covers the instant for which `is_locked` holds a lock."""
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(timeout=timeout, poll_interval=0.01)
    except Timeout:
        return None
    except OSError as error:
        raise cannot_write(path, error) from None
    return lock


def is_locked(path: Path) -> bool:
    if not path.exists():
        return False
    lock = _try_lock(path, timeout=0)
    if lock:
        lock.release()
    return lock is None
