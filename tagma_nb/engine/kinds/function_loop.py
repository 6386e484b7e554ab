"""A second loop for the async functions of a run on its own thread, so that one that blocks cannot stall the run."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from typing import Any

from ...process import LoopThread, wait_out
from ...process.function_call import FunctionCall
from .abandoned import wait_for_end
from .context import TaskContext
from .supervision import CallResult, supervised

_SECONDS_TO_ANSWER = 0.2


async def on_function_loop(context: TaskContext, call: FunctionCall, start: Callable[[], Awaitable[Any]]) -> CallResult:
    loop, grace = await context.shared(_open_loop), context.resources.grace

    async def work() -> CallResult:
        return await supervised(start(), grace)

    running = asyncio.run_coroutine_threadsafe(work(), loop)
    try:
        return await asyncio.wrap_future(running)
    except asyncio.CancelledError:
        running.cancel()
        await wait_out(asyncio.ensure_future(_wait_for_clean_up(loop, call, grace())))
        raise


async def _wait_for_clean_up(loop: asyncio.AbstractEventLoop, call: FunctionCall, grace: float) -> None:
    if await _is_turning(loop):
        await wait_for_end(call, grace)


async def _is_turning(loop: asyncio.AbstractEventLoop) -> bool:
    answered: Future[None] = Future()
    answered.set_running_or_notify_cancel()
    loop.call_soon_threadsafe(answered.set_result, None)
    await asyncio.wait([asyncio.wrap_future(answered)], timeout=_SECONDS_TO_ANSWER)
    return answered.done()


@contextlib.asynccontextmanager
async def _open_loop(_: TaskContext) -> AsyncIterator[asyncio.AbstractEventLoop]:
    thread, stop = LoopThread("tagma-functions"), Future[None]()

    async def serve() -> None:
        await asyncio.wrap_future(stop)

    closed = thread.run(serve())
    try:
        yield thread.loop
    finally:
        stop.set_result(None)
        await asyncio.wait([asyncio.wrap_future(closed)], timeout=_SECONDS_TO_ANSWER)
