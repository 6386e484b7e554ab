"""Calling code that is not ours, so that whatever it does ends its own task and nothing more."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from ...plugins import TaskError
from ...process import in_thread, wait_out

T = TypeVar("T")

CallResult = tuple[Any, BaseException | None]
"""What a call returned, or else what it raised."""


async def within(
    seconds: float, work: Awaitable[T], on_timeout: Callable[[], Exception], excused: Callable[[], float] = float
) -> T:
    """Await the work for at most this long; zero is no limit. `excused` gives the time so far that does not count."""
    if not seconds:
        return await work
    loop = asyncio.get_running_loop()
    limit = asyncio.timeout(None)
    due = loop.time() + seconds - excused()
    timer: asyncio.TimerHandle

    def check() -> None:
        nonlocal timer
        if (left := due + excused() - loop.time()) > 0.001:
            timer = loop.call_later(max(left, 0.02), check)
        else:  # If the loop was blocked, the work may have finished in time. It gets a few more turns to report that.
            limit.reschedule(loop.time() + 0.01)

    timer = loop.call_later(seconds, check)
    try:
        async with limit:
            return await work
    except TimeoutError:
        if limit.expired():
            raise on_timeout() from None
        raise
    finally:
        timer.cancel()


async def supervised(work: Awaitable[Any], grace: Callable[[], float]) -> CallResult:
    """Await the work in a task of its own, which is abandoned if it ignores cancellation for `grace()` seconds."""

    async def contained() -> CallResult:
        try:
            return await work, None
        except GeneratorExit:
            raise
        except BaseException as error:
            return None, error

    task = asyncio.create_task(contained())
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        task.cancel()
        await wait_out(asyncio.ensure_future(asyncio.wait([task], timeout=grace())))
        raise


async def call_plugin(method: Callable[..., Any], arguments: tuple[Any, ...], grace: Callable[[], float]) -> Any:
    async def call() -> Any:
        value = method(*arguments) if inspect.iscoroutinefunction(method) else await in_thread(method, *arguments)
        return await value if inspect.isawaitable(value) else value

    value, error = await supervised(call(), grace)
    if error is None:
        return value
    raise error if isinstance(error, Exception) else TaskError(f"it raised {error!r}")
