"""A `python` task."""

import asyncio
import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any

from ...plugins import Call, TaskError
from ...plugins.modules import prefer
from ...process import capture, in_thread
from ...process.blocking import Overdue, interruptible
from ...process.figures import show_open_figures
from ...process.function_call import FunctionCall
from ...process.observing import Observer, observed, observed_async
from ...process.tracebacks import user_traceback
from ...process.turns import Turn
from ..values.previews import describe_item
from ..values.remote import remote_value
from ..values.rendering import describe, shorten
from ..values.scope import Scope
from .abandoned import AbandonedCalls
from .context import TaskContext
from .executor import added_environment, execute
from .function_loop import on_function_loop
from .supervision import CallResult, supervised


class FunctionCaller:
    """Calls the functions of one run."""

    def __init__(self, contested_modules: Collection[str], abandoned: AbandonedCalls, *, shares_loop: bool) -> None:
        """A run that `shares_loop` with its caller awaits async functions there, where the caller's clients work."""
        self._abandoned, self._shares_loop = abandoned, shares_loop
        self._contested_modules = contested_modules
        self._importing = asyncio.Lock()

    async def run_task(self, context: TaskContext) -> None:
        if context.plan.executor:
            context.result.held = await _call_remotely(context)
            return
        if self._abandoned:
            await self._abandoned.wait(context)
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
        if isinstance(error, Overdue):
            raise context.timed_out()
        if error is not None:
            raise _failure(context, error)
        return value

    async def _call(self, context: TaskContext, positional: list[Any], keywords: dict[str, Any]) -> CallResult:
        function, call = context.plan.function, FunctionCall(context.resources.processes)
        assert function
        bound = functools.partial(function.call, *positional, **keywords)
        capture.divert_streams()
        try:
            if function.is_async:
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
    try:
        with call:
            try:
                return observed(observer, bound), None
            finally:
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
    return shorten(context.mask(describe_item(value) if source and source.is_special("item") else describe(value)), 200)


def _failure(context: TaskContext, error: BaseException) -> TaskError:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("tagma_nb."):
        frames = frames.tb_next
    context.result.exception = error.with_traceback(frames)
    context.write(user_traceback(error), "stderr")
    if isinstance(error, TaskError):
        return error
    return TaskError(f"{type(error).__name__}: {error}".removesuffix(": "))
