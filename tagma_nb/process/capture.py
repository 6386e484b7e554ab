"""Redirecting a function's prints and displays to its own task, whichever thread it is on."""

import contextlib
import contextvars
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol


class Sink(Protocol):
    def write(self, text: str, stream: str) -> None: ...

    def display(self, bundle: Mapping[str, Any]) -> None: ...


current: contextvars.ContextVar[Sink | None] = contextvars.ContextVar("tagma_task", default=None)

_lock = threading.Lock()
_users = 0
_undo: list[Callable[[], object]] = []
_diverted: dict[str, object] = {}


def divert(owner: Any, method: str, in_task: Callable[..., Any]) -> None:
    """Until capturing ends, calls of the method that come from a task go to `in_task(sink, ...)`.

    The object itself is patched, not replaced, so existing references to it, as in logging's handlers, are covered too.
    """
    original = getattr(owner, method)
    was_own = method in getattr(owner, "__dict__", ())

    def diverted(*arguments: Any, **options: Any) -> Any:
        sink = current.get()
        return original(*arguments, **options) if sink is None else in_task(sink, *arguments, **options)

    with contextlib.suppress(AttributeError):
        setattr(owner, method, diverted)
        _undo.append(lambda: setattr(owner, method, original) if was_own else vars(owner).pop(method, None))


@contextlib.contextmanager
def capturing() -> Iterator[None]:
    global _users
    with _lock:
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                while _undo:
                    _undo.pop()()
                _diverted.clear()


def divert_streams() -> None:
    """Call this before each function, because other code may replace `sys.stdout` at any time."""
    if _diverted.get("stdout") is sys.stdout and _diverted.get("stderr") is sys.stderr:
        return
    with _lock:
        for name in ("stdout", "stderr"):
            if _diverted.get(name) is not (stream := getattr(sys, name)):
                _diverted[name] = stream
                if stream is not None:
                    divert(stream, "write", _writer(name))
        _divert_displays()


def _writer(name: str) -> Callable[[Sink, str], int]:
    def write(sink: Sink, text: str) -> int:
        if not isinstance(text, str):  # Libraries probe with bytes to learn what kind of stream this is.
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        sink.write(text, name)
        return len(text)

    return write


def _divert_displays() -> None:
    """`display()` exists only under IPython, where it goes through the shell's publisher."""
    shell = ipython()
    if shell and _diverted.get("display") is not shell.display_pub:
        _diverted["display"] = shell.display_pub
        divert(shell.display_pub, "publish", lambda sink, data, *rest, **options: sink.display(data))
        divert(shell.display_pub, "clear_output", lambda sink, *rest, **options: None)


def ipython() -> Any:
    """The running IPython shell, or None."""
    return getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
