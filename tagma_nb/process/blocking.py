"""Stopping an async function that blocks the loop it runs on, when that loop is the caller's own."""

import asyncio
import contextvars
import functools
import signal
import threading
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")


class Overdue(BaseException):
    """The function was blocking the loop when its time ran out."""


class _Call:
    is_running = True
    is_overdue = False


_current: contextvars.ContextVar[_Call | None] = contextvars.ContextVar("tagma_async_call", default=None)


async def interruptible(work: Awaitable[T], timeout: float) -> T:
    """Zero is no limit. Only the main thread can be interrupted; on another, `Overdue` comes once the work returns."""
    call, loop, task = _Call(), asyncio.get_running_loop(), asyncio.current_task()
    wake = _wake_signal() if timeout and threading.current_thread() is threading.main_thread() else None
    thread = threading.get_ident()

    def on_deadline() -> None:
        call.is_overdue = asyncio.current_task(loop) is task
        if wake and call.is_overdue:
            signal.pthread_kill(thread, wake)

    timer = threading.Timer(timeout, on_deadline)
    timer.name, timer.daemon = "tagma-deadline", True
    if timeout:
        timer.start()
    _current.set(call)
    try:
        value = await work
    finally:
        call.is_running = False
        timer.cancel()
    if call.is_overdue:
        raise Overdue
    return value


def cancel_if_blocking() -> None:
    """For a signal handler, which runs in the context of the code that it interrupts."""
    if (call := _current.get()) and call.is_running:
        raise asyncio.CancelledError


@functools.cache
def _wake_signal() -> int | None:
    """A signal that little else uses. Windows cannot signal a thread."""
    if not hasattr(signal, "pthread_kill"):
        return None
    signal.signal(signal.SIGVTALRM, _raise_if_overdue)
    return signal.SIGVTALRM


def _raise_if_overdue(*_: object) -> None:
    if (call := _current.get()) and call.is_running and call.is_overdue:
        raise Overdue
