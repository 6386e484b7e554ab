"""A `python` task."""

import asyncio
import functools
import inspect
import threading
from collections.abc import Callable, Collection
from typing import Any

from ...plugins import Call, TaskError
from ...plugins.modules import prefer
from ...process import capture, in_thread
from ...process.figures import show_open_figures
from ...process.observing import observed, observed_async
from ...process.tracebacks import user_traceback
from ...process.turns import Turn
from ..values.remote import remote_value
from ..values.rendering import describe, shorten
from ..values.scope import Scope
from .context import TaskContext
from .executor import added_environment, execute
from .supervision import CallResult, supervised

_SHORTEST_WAIT_FOR_THREAD = 10.0


class FunctionCaller:
    """Calls the functions of one run."""

    def __init__(self, contested_modules: Collection[str]) -> None:
        self._abandoned_threads: dict[str, threading.Lock] = {}
        """By step, a lock that the thread of a cancelled call holds until it ends."""
        self._contested_modules = contested_modules
        self._importing = asyncio.Lock()

    async def run_task(self, context: TaskContext) -> None:
        if context.plan.executor:
            context.result.held = await _call_remotely(context)
            return
        if context.task_id in self._abandoned_threads:
            await self._wait_for_abandoned_thread(context)
        arguments = context.host.arguments()
        if arguments is None:
            context.result.held = await self._call_in_turn(context, *_arguments(context, context.scope))
            return
        try:
            given = (
                _arguments(context, arguments)
                if arguments.is_quick
                else await context.in_thread(_arguments, context, arguments)
            )
            context.result.held = await self._call_in_turn(context, *given)
        except BaseException:
            if arguments.is_first_item:  # The others wait to hear whether it altered its copy.
                in_thread(arguments.check, ())
            raise
        if (copies := arguments.to_check(context.result.held)) or arguments.is_first_item:
            await in_thread(arguments.check, copies, linger=context.host.is_alone)

    async def _call_in_turn(self, context: TaskContext, positional: list[Any], keywords: dict[str, Any]) -> Any:
        async with Turn(is_alone=context.host.seeds):
            if self._contested_modules:
                async with self._importing:  # A process has one module of each name, so the folders take turns.
                    prefer(context.workdir, self._contested_modules)
                    value, error = await context.on_the_clock(self._call(context, positional, keywords))
            else:
                value, error = await context.on_the_clock(self._call(context, positional, keywords))
        if error is not None:
            raise _failure(context, error)
        return value

    async def _call(self, context: TaskContext, positional: list[Any], keywords: dict[str, Any]) -> CallResult:
        function, grace = context.plan.function, context.resources.grace
        assert function
        call = functools.partial(function.call, *positional, **keywords)
        capture.divert_streams()
        if function.is_async:
            return await supervised(_call_async(context, call), grace)
        value, error = await self._call_in_thread(context, call)
        if inspect.iscoroutine(value):
            return await supervised(_call_async(context, lambda: value), grace)
        return value, error

    async def _call_in_thread(self, context: TaskContext, call: Callable[[], Any]) -> CallResult:
        running, observer = threading.Lock(), context.host.observer
        running.acquire()

        def work() -> CallResult:
            capture.current.set(context)
            try:
                try:
                    return observed(observer, call), None
                finally:
                    show_open_figures(context)
            except BaseException as error:
                return None, error
            finally:
                running.release()

        try:
            return await in_thread(work, linger=context.host.is_alone)
        except asyncio.CancelledError:
            if running.locked():
                self._abandoned_threads[context.task_id] = running
                context.result.caveat = (
                    "A thread cannot be killed, so the function runs on; its result will be discarded"
                )
            raise

    async def _wait_for_abandoned_thread(self, context: TaskContext) -> None:
        """A function never runs beside its own abandoned call."""
        running, loop = self._abandoned_threads[context.task_id], asyncio.get_running_loop()
        deadline = loop.time() + max(context.task.config.timeout, _SHORTEST_WAIT_FOR_THREAD)
        while running.locked():
            if loop.time() > deadline:
                raise TaskError(
                    "the thread of an earlier attempt is still running and cannot be killed, so no other starts"
                )
            await asyncio.sleep(0.02)
        del self._abandoned_threads[context.task_id]


async def _call_async(context: TaskContext, call: Callable[[], Any]) -> Any:
    capture.current.set(context)
    try:
        return await observed_async(context.host.observer, call())
    finally:
        show_open_figures(context)


class _RemoteScope(Scope):
    def __getitem__(self, name: str) -> Any:
        return remote_value(self.pipeline, self.origins[name]) or super().__getitem__(name)


async def _call_remotely(context: TaskContext) -> Any:
    function, scope = context.plan.function, context.scope
    assert function
    positional, keywords = _arguments(context, _RemoteScope(scope.pipeline, scope.origins, scope.step))
    return await execute(context, Call(function.call, positional, keywords, added_environment(context)))


def _arguments(context: TaskContext, scope: Scope) -> tuple[list[Any], dict[str, Any]]:
    function = context.plan.function
    assert function
    keywords = {name: scope[name] for name in function.filled_from(context.plan.origins)}
    if not keywords:
        return [], keywords
    context.result.inputs = {name: _describe(context, name, value) for name, value in keywords.items()}
    positional = (each for each in function.parameters if each.kind is each.POSITIONAL_ONLY)
    return [keywords.pop(each.name, each.default) for each in positional], keywords


def _describe(context: TaskContext, name: str, value: Any) -> str:
    """The journal holds this, so it must not show a value that is kept off the disk."""
    source = context.scope.source_of(name)
    producer = context.scope.pipeline.spec.tasks[source.task] if source and source.task >= 0 else None
    if not context.host.keeps or (producer and producer.settings.keep is False):
        return type(value).__name__
    return shorten(context.mask(describe(value)), 200)


def _failure(context: TaskContext, error: BaseException) -> TaskError:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("tagma_nb."):
        frames = frames.tb_next
    context.result.exception = error.with_traceback(frames)
    context.write(user_traceback(error), "stderr")
    if isinstance(error, TaskError):
        return error
    return TaskError(f"{type(error).__name__}: {error}".removesuffix(": "))
