"""One call of a user's function, and the processes that it starts."""

import contextlib
import contextvars
import functools
import multiprocessing.process
import os
import shlex
import subprocess
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from .child import ProcessGroup
from .guardian import guardian
from .system import WINDOWS
from .tree import TAG_VARIABLE, end_tree, identity_of

if TYPE_CHECKING:
    import psutil

_ENV_POSITION = 10
"""Of `env` among the arguments of `Popen`."""

current: "contextvars.ContextVar[FunctionCall | None]" = contextvars.ContextVar("tagma_call", default=None)
_calls_of_threads: "weakref.WeakKeyDictionary[threading.Thread, FunctionCall]" = weakref.WeakKeyDictionary()
"""A thread that a function starts does not inherit its context."""
_running: "set[FunctionCall]" = set()
_SHARED_POOLS = ("concurrent.futures", "joblib", "loky")
"""Their workers may serve other calls too."""


class CallCancelled(BaseException):
    """Raised in a function that was cancelled, when it tries to start a process."""


class FunctionCall:
    """Enter it around the function. What the function leaves running when it returns is the notebook's to end."""

    is_running = is_cancelled = False
    _tag = ""

    def __init__(self, group: ProcessGroup) -> None:
        self._group = group
        self._lock = threading.RLock()
        self._workers: list[tuple[psutil.Process, bool]] = []
        """Each with whether it belongs to a pool that other calls may use."""
        self._at_end: list[Callable[[], object]] = []

    def __enter__(self) -> None:
        with self._lock:
            if self.is_cancelled:
                raise CallCancelled
            self.is_running = True
        _running.add(self)
        current.set(self)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self.is_running = False
        _running.discard(self)
        while self._at_end:
            self._at_end.pop()()

    @property
    def has_processes(self) -> bool:
        return bool(self._tag)

    def at_end(self, callback: Callable[[], object]) -> None:
        with self._lock:
            if self.is_running:
                self._at_end.append(callback)
                return
        callback()

    def end_processes(self) -> None:
        """Once it is cancelled. This blocks."""
        with self._lock:  # One may be starting.
            is_alone = all(each.is_cancelled for each in list(_running))
            workers = [worker for worker, is_shared in self._workers if is_alone or not is_shared]
        end_tree((), (self._tag,), self._group.grace, workers)

    @contextlib.contextmanager
    def starting_process(self) -> Iterator[str]:
        """Yields the tag that the process must carry."""
        with self._lock:
            is_first, self._tag = not self._tag, self._tag or self._group.separate_tag()
            if self.is_cancelled:
                raise CallCancelled
            if is_first:
                self._guard(self._tag)
            yield self._tag

    def add_worker(self, pid: int, module: str) -> None:
        """A `multiprocessing.Pool` would wait for ever for a killed worker, so only the guardian ends those."""
        import psutil

        with contextlib.suppress(psutil.Error):
            self._guard(identity_of(worker := psutil.Process(pid)))
            if module != "multiprocessing.pool":
                self._workers.append((worker, module.startswith(_SHARED_POOLS)))

    def _guard(self, entry: str) -> None:
        guardian.watch(entry)
        self.at_end(functools.partial(guardian.forget, entry))


def _running_call() -> FunctionCall | None:
    call = current.get() or _calls_of_threads.get(threading.current_thread())
    return call if call and call.is_running and not guardian.is_starting() else None


@functools.cache
def install() -> None:
    """Outside a function, each wrapper only passes its call on."""
    _wrap(subprocess.Popen, "__init__", _open_process)
    _wrap(multiprocessing.process.BaseProcess, "start", _start_worker)
    _wrap(threading.Thread, "start", _start_thread)
    _wrap(ThreadPoolExecutor, "submit", _submit)
    if not WINDOWS:
        os.register_at_fork(after_in_child=_forget_calls)
        _wrap(os, "system", _run_line)


def _wrap(owner: Any, name: str, in_call: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        call = _running_call()
        return in_call(call, original, *arguments, **options) if call else original(*arguments, **options)

    setattr(owner, name, wrapper)


def _open_process(call: FunctionCall, original: Any, /, popen: Any, *arguments: Any, **options: Any) -> None:
    with call.starting_process() as tag:
        if len(arguments) <= _ENV_POSITION:
            env = options.get("env")
            options["env"] = {**(os.environ if env is None else env), TAG_VARIABLE: tag}
        original(popen, *arguments, **options)


def _run_line(call: FunctionCall, original: Any, /, command: Any) -> Any:
    with call.starting_process() as tag:
        line = f"{TAG_VARIABLE}={tag} exec /bin/sh -c {shlex.quote(os.fsdecode(command))}"
    return original(line)


def _start_worker(call: FunctionCall, original: Any, worker: Any) -> None:
    with call.starting_process():
        module = _module_of_work(worker)
        original(worker)
        call.add_worker(worker.pid, module)


def _start_thread(call: FunctionCall, original: Any, thread: threading.Thread) -> None:
    if not (thread.name.startswith("tagma") or _module_of_work(thread).startswith(_SHARED_POOLS)):
        _calls_of_threads[thread] = call
    original(thread)


def _submit(call: FunctionCall, original: Any, pool: Any, work: Any, /, *arguments: Any, **options: Any) -> Any:
    def within_call() -> Any:
        token = current.set(call)
        try:
            return work(*arguments, **options)
        finally:
            current.reset(token)

    return original(pool, within_call)


def _module_of_work(worker: object) -> str:
    return str(getattr(getattr(worker, "_target", None), "__module__", ""))


def _forget_calls() -> None:
    """In a forked child. A call's lock may be held there by a thread that no longer exists."""
    current.set(None)
    _calls_of_threads.clear()
