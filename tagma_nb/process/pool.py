"""Worker processes that stay warm between runs, and end with this process.

Each worker is a loky process with a pipe of its own. loky's executor would break all its calls when one is killed.
"""

import atexit
import contextlib
import functools
import os
import secrets
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from .child import explain_exit
from .guardian import guardian
from .tree import TAG_VARIABLE, end_tree

ONE_THREAD = dict.fromkeys(
    [
        *(f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR", "RAYON")),
        *("VECLIB_MAXIMUM_THREADS", "POLARS_MAX_THREADS", "LOKY_MAX_CPU_COUNT"),
    ],
    "1",
)
"""There is a worker for each core already."""
_POLL_SECONDS = 0.5


class WorkerLost(Exception):
    """The message says how its process ended."""


@functools.cache
def core_count() -> int:
    """Within the limits of a container."""
    import loky

    return int(loky.cpu_count())


class Worker:
    """Its methods block. Apart from `kill`, they are for one thread at a time."""

    loaded: object = None
    """The key of what it has been sent to keep."""

    def __init__(self, serve: Callable[[Any], None]) -> None:
        """`serve` is called in the new process, with its end of the pipe."""
        self.is_dead = False
        self._serve, self._tag = serve, f"worker-{secrets.token_hex(8)}:"
        self._lock = threading.Lock()
        self._process: Any = None
        self._connection: Any = None

    @property
    def has_exited(self) -> bool:
        return self._process is not None and not self._process.is_alive()

    def send(self, message: object) -> None:
        """The first message starts its process. Raises WorkerLost."""
        if self._process is None:
            self._start()
        try:
            self._connection.send(message)
        except OSError:
            raise self._lost() from None

    def receive(self) -> Any:
        """Raises WorkerLost."""
        with contextlib.suppress(EOFError, OSError):
            while not self._connection.poll(_POLL_SECONDS):
                if self.has_exited:  # A process that it forked may hold the pipe open.
                    raise EOFError
            return self._connection.recv()
        raise self._lost()

    def kill(self, grace: float) -> None:
        """End it, and all that it has started."""
        with self._lock:
            was_dead, self.is_dead = self.is_dead, True
            if self._process and not was_dead:
                end_tree([self._process.pid] if self._process.is_alive() else [], (self._tag,), grace)
                self._process.join(grace)
                guardian.forget(self._tag)

    def kill_at_exit(self) -> None:
        """The guardian ends what it has started."""
        if self._process and self._process.is_alive():
            self._process.terminate()

    def _start(self) -> None:
        from loky.backend import get_context

        with self._lock:
            if self.is_dead:
                raise WorkerLost("it was cancelled")
            context = get_context("loky")
            self._connection, theirs = context.Pipe()
            guardian.watch(self._tag)
            process = context.Process(target=self._serve, args=(theirs,), env={**ONE_THREAD, TAG_VARIABLE: self._tag})
            with theirs:
                process.start()
            self._process = process

    def _lost(self) -> WorkerLost:
        self._process.join(1)
        code = self._process.exitcode
        self.kill(1)
        return WorkerLost("it closed its pipe" if code is None else explain_exit(code if code >= 0 else 128 - code))


class WorkerPool:
    """One worker for each core, shared by all the runs of this process, whichever threads they are on."""

    def __init__(self, serve: Callable[[Any], None]) -> None:
        self._serve = serve
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self._waiting: deque[Future[Worker]] = deque()

    def acquire(self) -> "Future[Worker]":
        """Cancel the future, or else release its worker."""
        future: Future[Worker] = Future()
        with self._lock:
            self._waiting.append(future)
            self._hand_out()
        return future

    def release(self, worker: Worker) -> None:
        with self._lock:
            self._busy.discard(worker)
            if not worker.is_dead:
                self._idle.append(worker)
            self._hand_out()

    def tell_idle(self, message: object) -> None:
        """For a message that makes a worker drop what it has loaded, and gets no reply."""
        with self._lock:
            for worker in (each for each in self._idle if each.loaded):
                worker.loaded = None
                with contextlib.suppress(WorkerLost):
                    worker.send(message)

    def _hand_out(self) -> None:
        while self._waiting and len(self._busy) < core_count():
            if (future := self._waiting.popleft()).set_running_or_notify_cancel():
                self._idle = [each for each in self._idle if not each.has_exited]
                worker = self._idle.pop() if self._idle else self._new_worker()
                self._busy.add(worker)
                future.set_result(worker)

    def _new_worker(self) -> Worker:
        import multiprocessing.util  # noqa: F401  It waits for workers at exit, so it must register before we do.

        atexit.unregister(self._kill_all)
        atexit.register(self._kill_all)
        return Worker(self._serve)

    def _kill_all(self) -> None:
        for worker in [*self._idle, *self._busy]:
            worker.kill_at_exit()
