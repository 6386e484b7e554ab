"""Running blocking calls off the loop.

The standard executor does not suit: it joins its threads at exit, so one hung function would keep a kernel from
stopping, and it has a fixed size, so abandoned calls would starve later ones.
"""

import asyncio
import contextlib
import contextvars
import os
import queue
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_IDLE_SECONDS = 2
_idle: "list[queue.SimpleQueue[Any]]" = []


def in_thread(function: Callable[..., T], *arguments: Any) -> "asyncio.Future[T]":
    """Start the call on a daemon thread, in a copy of the current context."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[T] = loop.create_future()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_work, args=(inbox,), name="tagma-worker", daemon=True).start()
    inbox.put((loop, future, contextvars.copy_context(), function, arguments))
    return future


async def wait_out(future: "asyncio.Future[T]") -> T:
    """Wait for clean-up that must finish, even if the waiter is cancelled. The cancellation is raised afterwards."""
    cancelled = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled
    return future.result()


def _work(inbox: "queue.SimpleQueue[Any]") -> None:
    while True:
        try:
            _call(inbox, *inbox.get(timeout=_IDLE_SECONDS))
        except queue.Empty:
            with contextlib.suppress(ValueError):  # Already taken from the list: a call is on its way.
                _idle.remove(inbox)
                return


def _call(
    inbox: "queue.SimpleQueue[Any]",
    loop: asyncio.AbstractEventLoop,
    future: "asyncio.Future[Any]",
    context: contextvars.Context,
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
) -> None:
    result = error = None
    try:
        result = context.run(function, *arguments)
    except Exception as raised:
        error = raised
    except BaseException as raised:  # Raised on the loop, an exit would stop it.
        error = RuntimeError(f"it raised {raised!r}")
    _idle.append(inbox)
    with contextlib.suppress(RuntimeError):  # The loop has closed, and nobody waits.
        loop.call_soon_threadsafe(settle, future, result, error)


def settle(future: "asyncio.Future[Any]", result: object, error: Exception | None = None) -> None:
    """Give a future its result, unless its waiter has already gone."""
    if future.done():
        return
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(RuntimeError("it raised StopIteration") if isinstance(error, StopIteration) else error)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
