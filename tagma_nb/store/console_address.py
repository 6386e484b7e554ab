"""Where a workdir's console listens, so that other processes can link to it. Its token is never stored."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from .folders import StoreError, cannot_write, is_locked, store_folder


@contextlib.contextmanager
def announce_console(workdir: Path, url: str) -> Iterator[None]:
    """The system frees the lock if the process dies, so no link leads to a console that is gone."""
    folder = store_folder(workdir, "console")
    lock = FileLock(folder / "lock", thread_local=False)
    try:
        lock.acquire(timeout=0.2)
        (folder / "address").write_text(url, "utf-8")
    except Timeout:
        raise StoreError(f"this workdir has a console already, at {console_url(workdir)}. Use or stop that.") from None
    except OSError as error:
        raise cannot_write(folder, error) from None
    try:
        yield
    finally:
        lock.release()


def console_url(workdir: Path) -> str | None:
    folder = workdir / ".tagma" / "console"
    with contextlib.suppress(OSError, StoreError):
        if is_locked(folder / "lock"):
            return (folder / "address").read_text("utf-8")
    return None
