"""Starts the guardian: a watchdog process that ends our children if we are killed before we can."""

import atexit
import os
import subprocess
import sys
import tempfile
import threading
import warnings

from . import tree
from .system import OWN_SESSION


class Guardian:
    """Lists the live children in a file, which the guardian reads once our pipe to it has closed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: set[str] = set()
        self._process: subprocess.Popen[bytes] | None = None
        self._list_fd = -1
        self._starter: int | None = None

    def watch(self, entry: str) -> None:
        """`entry` is a child's process id or identity, or the start of a tag."""
        with self._lock:
            self._entries.add(entry)
            if self._process is None or (":" in entry and self._process.poll() is not None):
                self._starter = threading.get_ident()
                try:
                    self._start()
                finally:
                    self._starter = None
            self._write()

    def is_starting(self) -> bool:
        """Whether this thread is starting the guardian, which belongs to no task."""
        return self._starter == threading.get_ident()

    def forget(self, *entries: str) -> None:
        with self._lock:
            self._entries.difference_update(entries)
            self._write()

    def _start(self) -> None:
        self.detach()
        self._list_fd, path = tempfile.mkstemp(prefix="tagma-children-")
        self._process = subprocess.Popen(
            [sys.executable, "-P", tree.__file__, path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=os.path.abspath(os.sep),
            **OWN_SESSION,
        )

    def _write(self) -> None:
        if self._process:
            os.lseek(self._list_fd, 0, os.SEEK_SET)
            os.write(self._list_fd, f"{' '.join(self._entries)}\n".encode())

    def detach(self) -> None:
        """Close our end of the pipe. The guardian then cleans up, unless another process still holds the pipe."""
        if self._process and self._process.stdin:
            self._process.stdin.close()
            os.close(self._list_fd)
            with warnings.catch_warnings(action="ignore", category=ResourceWarning):  # It is meant to outlive us.
                self._process = None

    def _after_fork(self) -> None:
        self._lock, self._entries = threading.Lock(), set()
        self.detach()


guardian = Guardian()
atexit.register(guardian.detach)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=guardian._after_fork)
