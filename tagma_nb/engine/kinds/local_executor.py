"""Calling functions in this process."""

import asyncio
import functools
import inspect
import time
from collections.abc import Callable, Collection
from typing import Any

from ...plugins import Call, TaskError
from ...plugins.modules import prefer
from ...process import capture, in_thread
from ...process.blocking import Overdue, interruptible
from ...process.figures import show_open_figures
from ...process.function_call import FunctionCall
from ...process.observing import Observer, observed, observed_async
from ...process.tracebacks import error_summary, user_traceback, without_our_frames
from ...process.turns import Turn
from .abandoned import AbandonedCalls
from .context import TaskContext
from .function_loop import on_function_loop
from .supervision import CallResult, supervised


class LocalExecutor:
    def __init__(self, contested_modules: Collection[str], abandoned: AbandonedCalls, *, shares_loop: bool) -> None:
        """A run that `shares_loop` with its caller awaits async functions there, where the caller's clients work."""
        self._abandoned, self._shares_loop = abandoned, shares_loop
        self._contested_modules = contested_modules
        self._importing = asyncio.Lock()

    async def execute(self, options: object, work: Call, context: TaskContext) -> Any:
        if self._abandoned:
            await self._abandoned.wait(context)
        async with Turn(is_alone=context.host.reads.seeds):
            if self._contested_modules:
                async with self._importing:  # A process has one module of each name, so the folders take turns.
                    prefer(context.scope.pipeline.spec.code_dir, self._contested_modules)
                    value, error = await context.on_the_clock(self._call(work, context))
            else:
                value, error = await context.on_the_clock(self._call(work, context))
        if isinstance(error, Overdue):
            raise context.timed_out()
        if error is not None:
            raise _failure(context, error)
        return value

    async def _call(self, work: Call, context: TaskContext) -> CallResult:
        function, call = context.plan.function, FunctionCall(context.resources.processes)
        bound = functools.partial(work.function, *work.arguments, **work.keywords)
        capture.divert_streams()
        try:
            if function.is_async if function else inspect.iscoroutinefunction(work.function):
                return await self._await(context, call, bound)
            value, error = await in_thread(
                _call_plain, context, call, context.host.observer, bound, linger=context.host.is_alone
            )
            return await self._await(context, call, lambda: value) if inspect.iscoroutine(value) else (value, error)
        except asyncio.CancelledError:
            await self._abandoned.cancel(context, call)
            raise

    async def _await(self, context: TaskContext, call: FunctionCall, bound: Callable[[], Any]) -> CallResult:
        start = functools.partial(_call_async, context, call, context.host.observer, bound)
        if not self._shares_loop:
            return await on_function_loop(context, call, start)
        value, error = await supervised(interruptible(start(), context.task.config.timeout), context.resources.grace)
        if isinstance(error, Overdue):
            await self._abandoned.cancel(context, call)
        return value, error


def _call_plain(context: TaskContext, call: FunctionCall, observer: Observer, bound: Callable[[], Any]) -> CallResult:
    capture.current.set(context)
    started = time.thread_time()
    try:
        with call:
            try:
                return observed(observer, bound), None
            finally:
                context.result.cpu_seconds = time.thread_time() - started
                show_open_figures(context)
    except BaseException as error:
        return None, error


async def _call_async(context: TaskContext, call: FunctionCall, observer: Observer, bound: Callable[[], Any]) -> Any:
    capture.current.set(context)
    with call:
        try:
            return await observed_async(observer, bound())
        finally:
            show_open_figures(context)


def _failure(context: TaskContext, error: BaseException) -> TaskError:
    context.result.exception = without_our_frames(error)
    context.write(user_traceback(error), "stderr")
    return error if isinstance(error, TaskError) else TaskError(error_summary(error))
