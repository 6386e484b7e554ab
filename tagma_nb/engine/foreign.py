"""Calling code that is not ours, so that whatever it does ends its own task and nothing more."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from ..plugins import TaskError
from ..process import in_thread, wait_out

T = TypeVar("T")

Outcome = tuple[Any, BaseException | None]


async def within(seconds: float, work: Awaitable[T], late: Callable[[], Exception]) -> T:
    """Await the work for at most this long; zero is no limit."""
    if not seconds:
        return await work
    loop = asyncio.get_running_loop()
    limit = asyncio.timeout(None)
    # If the loop was held up, the work may have ended in time, and needs only a few turns to say so.
    timer = loop.call_later(seconds, lambda: limit.reschedule(loop.time() + 0.01))
    try:
        async with limit:
            return await work
    except TimeoutError:
        if limit.expired():
            raise late() from None
        raise
    finally:
        timer.cancel()


async def supervised(work: Awaitable[Any], patience: Callable[[], float]) -> Outcome:
    """Await the work in a task of its own, which is left behind if it ignores cancelling for `patience()` seconds."""

    async def contained() -> Outcome:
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
        await wait_out(asyncio.ensure_future(asyncio.wait([task], timeout=patience())))
        raise


async def call_plugin(method: Callable[..., Any], arguments: tuple[Any, ...], patience: Callable[[], float]) -> Any:
    async def call() -> Any:
        value = method(*arguments) if inspect.iscoroutinefunction(method) else await in_thread(method, *arguments)
        return await value if inspect.isawaitable(value) else value

    value, error = await supervised(call(), patience)
    if error is None:
        return value
    raise error if isinstance(error, Exception) else TaskError(f"it raised {error!r}")
