"""Noticing which files and environment variables a function uses, through Python's audit events.

Libraries written in C or Rust, such as Polars, open files unseen.
"""

import contextlib
import contextvars
import functools
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Protocol, TypeVar

from .tracebacks import is_installed

T = TypeVar("T")

ALL_VARIABLES = "*"
_IGNORED_CALLERS = ("importlib", "zipimport", "linecache", "tokenize", "inspect", "tempfile", "tagma_nb.store")
_WRITES = os.O_WRONLY | os.O_RDWR


class Observer(Protocol):
    """Its methods are called on the function's thread, before the file is touched."""

    def on_read(self, path: str) -> None: ...

    def on_write(self, path: str, *, is_incidental: bool = False) -> None:
        """A file that it moves away or deletes is changed, but is not its product."""

    def on_append(self, path: str) -> None: ...

    def on_list(self, folder: str) -> None: ...

    def on_glob(self, pattern: str) -> None: ...

    def on_program(self, words: list[str], cwd: str | None) -> None: ...

    def on_variable(self, name: str) -> None:
        """The name is `ALL_VARIABLES` when the function lists them."""

    def on_variable_set(self, name: str) -> None: ...


current: contextvars.ContextVar[Observer | None] = contextvars.ContextVar("tagma_observer", default=None)
active: set[Observer] = set()
"""A thread that a function starts has no context, so what it reads counts for all the functions that are running."""
_environment_watchers: list[Callable[[str, str | None], None]] = []
_in_hook = threading.local()


@functools.cache
def install() -> None:
    """An audit hook cannot be removed. While no function is running, this one returns at once."""
    sys.addaudithook(_audit)
    os.environ.__class__ = _ObservedEnviron


@contextlib.contextmanager
def watching_environment(watcher: Callable[[str, str | None], None]) -> Iterator[None]:
    """It is told of each variable that any code sets, and with None of each that it deletes."""
    _environment_watchers.append(watcher)
    try:
        yield
    finally:
        _environment_watchers.remove(watcher)


class _ObservedEnviron(os._Environ):  # type: ignore[type-arg]
    """Reading a variable raises no audit event."""

    def __getitem__(self, name: str) -> Any:
        if active and (observer := _observer_of_user_code()):
            observer.on_variable(name)
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        if active and (observer := _observer_of_user_code()):
            observer.on_variable(ALL_VARIABLES)
        return super().__iter__()

    def __setitem__(self, name: str, value: str) -> None:
        for watcher in list(_environment_watchers) if isinstance(name, str) and isinstance(value, str) else ():
            watcher(name, value)
        if active and (observer := _observer_of_user_code(or_module="dotenv.main")):
            observer.on_variable_set(name)
        super().__setitem__(name, value)

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        for watcher in list(_environment_watchers):
            watcher(name, None)
        if active and (observer := _observer_of_user_code()):
            observer.on_variable_set(name)


def _observer_of_user_code(or_module: str = "") -> Observer | None:
    """None if a library is using `os.environ`. Libraries read and set many variables that differ between shells."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc", "posixpath", "ntpath"):
        frame = frame.f_back
    counts = frame.f_globals.get("__name__") == or_module or not is_installed(frame.f_code.co_filename)
    return current.get() if counts else None


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not active or event not in _HANDLERS or getattr(_in_hook, "is_set", False):
        return
    observer = current.get()
    if observer is None and not _is_function_thread():
        return
    frame = sys._getframe(1)
    caller = str(frame.f_globals.get("__name__"))
    is_globbing = event == "os.scandir" and caller.startswith(("glob", "pathlib")) and frame.f_code.co_name != "iterdir"
    if is_globbing or caller.lstrip("_").removeprefix("frozen_").startswith(_IGNORED_CALLERS):
        return
    _in_hook.is_set = True
    try:
        for each in [observer] if observer else [_ReadsOnly(each) for each in list(active)]:
            _HANDLERS[event](each, *arguments)
    except (OSError, TypeError, ValueError):  # The call itself is about to fail for the same reason.
        pass
    finally:
        _in_hook.is_set = False


def _is_function_thread() -> bool:
    thread = threading.current_thread()
    return thread is not threading.main_thread() and not thread.name.startswith("tagma")


class _ReadsOnly:
    """Counting another function's read costs a rerun at worst. Counting its write could hide an edit."""

    def __init__(self, observer: Observer) -> None:
        self.on_read, self.on_list, self.on_glob = observer.on_read, observer.on_list, observer.on_glob

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *arguments, **options: None


def _on_open(observer: Observer, path: Any, mode: str | None, flags: int) -> None:
    if isinstance(path, int):
        return
    is_replaced = flags & (os.O_TRUNC | os.O_EXCL | os.O_APPEND) or flags & _WRITES == os.O_WRONLY
    if not is_replaced and not os.path.isdir(path):
        observer.on_read(os.fsdecode(path))
    if flags & _WRITES:
        (observer.on_append if flags & os.O_APPEND else observer.on_write)(os.fsdecode(path))


def _on_connect(observer: Observer, database: Any) -> None:
    path = os.fsdecode(database).removeprefix("file:").partition("?")[0]
    if path not in ("", ":memory:"):
        observer.on_read(path)
        observer.on_write(path)


def _on_list(observer: Observer, folder: Any) -> None:
    if not isinstance(folder, int):
        observer.on_list(os.fsdecode(folder or "."))


def _on_rename(observer: Observer, source: Any, target: Any, *_: object) -> None:
    observer.on_write(os.fsdecode(source), is_incidental=True)
    observer.on_write(os.fsdecode(target))


def _on_program(observer: Observer, program: Any, words: Any, cwd: Any = None, *_: object) -> None:
    listed = [words] if isinstance(words, str | bytes | os.PathLike) else words
    observer.on_program([os.fsdecode(word) for word in listed], cwd and os.fsdecode(cwd))


_HANDLERS: dict[str, Callable[..., None]] = {
    "open": _on_open,
    "sqlite3.connect": _on_connect,
    "os.listdir": _on_list,
    "os.scandir": _on_list,
    "glob.glob/2": lambda observer, pattern, _, root, __: observer.on_glob(
        os.path.join(root or "", os.fsdecode(pattern))
    ),
    "pathlib.Path.glob": lambda observer, folder, pattern: observer.on_glob(os.path.join(folder, pattern)),
    "pathlib.Path.rglob": lambda observer, folder, pattern: observer.on_glob(os.path.join(folder, "**", pattern)),
    "os.rename": _on_rename,
    "os.remove": lambda observer, path, _: observer.on_write(os.fsdecode(path), is_incidental=True),
    "subprocess.Popen": _on_program,
    "os.system": lambda observer, line: _on_program(observer, None, line),
}


def observed(observer: Observer, function: Callable[..., T], *arguments: Any) -> T:
    token = current.set(observer)
    active.add(observer)
    try:
        return function(*arguments)
    finally:
        active.discard(observer)
        current.reset(token)


async def observed_async(observer: Observer, work: Awaitable[T]) -> T:
    """This must be all that its asyncio task does."""
    current.set(observer)
    active.add(observer)
    try:
        return await work
    finally:
        active.discard(observer)
