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
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

_IDLE_SECONDS = 2
_LINGER_SECONDS = 0.0005


class _Call(NamedTuple):
    future: "asyncio.Future[Any]"
    context: contextvars.Context
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    lingering: "list[queue.SimpleQueue[Any]]"
    """Holds the queue on which a lingering caller waits. If the worker pops it first, the outcome goes there.
    If the caller pops it first, the outcome goes through the loop."""


class _Workers:
    """Waking a thread costs more than a short call, so one worker runs queued calls in a row. Before each, it
    wakes another worker for the rest, so that no call waits behind a slow one."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._calls: deque[_Call] = deque()
        self._idle: list[queue.SimpleQueue[None]] = []
        self._one_is_waking = False

    def submit(self, call: _Call) -> None:
        self._calls.append(call)
        self._wake_one()

    def _wake_one(self) -> None:
        if not self._one_is_waking:
            self._one_is_waking = True
            try:
                self._idle.pop().put(None)
            except IndexError:
                self._start_one()

    def _start_one(self) -> None:
        try:
            threading.Thread(target=self._work, name="tagma-worker", daemon=True).start()
        except RuntimeError:  # Thread limit reached: the calls wait for the existing workers.
            self._one_is_waking = False

    def _work(self) -> None:
        wakeup: queue.SimpleQueue[None] = queue.SimpleQueue()
        while True:
            self._one_is_waking = False
            while self._run_next():
                pass
            self._idle.append(wakeup)
            try:
                wakeup.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                with contextlib.suppress(ValueError):  # Already popped from the list: a wakeup is on its way.
                    self._idle.remove(wakeup)
                    return
                wakeup.get()

    def _run_next(self) -> bool:
        try:
            call = self._calls.popleft()
        except IndexError:
            return False
        if self._calls:
            self._wake_one()
        _run_call(call)
        return True


_workers = _Workers()
_outcomes: "weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Outcomes]" = weakref.WeakKeyDictionary()


class _Outcomes(deque[tuple["asyncio.Future[Any]", object, Exception | None]]):
    """Finished calls to deliver on one loop, which is woken once for the whole batch."""

    is_scheduled = False

    def deliver(self) -> None:
        self.is_scheduled = False
        while self:
            settle(*self.popleft())


def in_thread(function: Callable[..., T], *arguments: Any, linger: bool = False) -> "asyncio.Future[T]":
    """Start the call on a daemon thread, in a copy of the current context.

    With `linger`, block briefly for the result, so that a short call needs no iteration of the loop.
    """
    future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
    call = _Call(future, contextvars.copy_context(), function, arguments, [])
    if not linger:
        _workers.submit(call)
        return future
    slot: queue.SimpleQueue[Any] = queue.SimpleQueue()
    call.lingering.append(slot)
    _workers.submit(call)
    try:
        settle(future, *slot.get(timeout=_LINGER_SECONDS))
    except queue.Empty:
        try:
            call.lingering.pop()
        except IndexError:
            settle(future, *slot.get())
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


def _run_call(call: _Call) -> None:
    result = error = None
    try:
        result = call.context.run(call.function, *call.arguments)
    except Exception as raised:
        error = raised
    except BaseException as raised:  # SystemExit or KeyboardInterrupt would stop the loop.
        error = RuntimeError(f"it raised {raised!r}")
    try:
        call.lingering.pop().put((result, error))
    except IndexError:
        _deliver_on_loop(call.future, result, error)


def _deliver_on_loop(future: "asyncio.Future[Any]", result: object, error: Exception | None) -> None:
    loop = future.get_loop()
    outcomes = _outcomes.setdefault(loop, _Outcomes())
    outcomes.append((future, result, error))
    try:
        if not outcomes.is_scheduled:
            outcomes.is_scheduled = True
            loop.call_soon_threadsafe(outcomes.deliver)
    except RuntimeError:  # The loop has closed, and nobody waits.
        _outcomes.pop(loop, None)


def settle(future: "asyncio.Future[Any]", result: object, error: Exception | None = None) -> None:
    """Set a future's result or exception, unless it is already done or cancelled."""
    if future.done():
        return
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(RuntimeError("it raised StopIteration") if isinstance(error, StopIteration) else error)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.reset)
