"""A `python` task: its arguments, and the executor that calls it."""

import functools
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...plugins import Call
from ...process import in_thread
from ..plan.overrides import stands_for_command
from ..reuse.arguments import Arguments, altered_in_place
from ..values.previews import describe_item, preview_of_saved
from ..values.remote import remote_value
from ..values.rendering import as_text, describe, shorten
from ..values.scope import Scope
from ..workers.stored import StoredArgument, detached
from .context import TaskContext
from .executor import added_environment, execute
from .local_executor import LocalExecutor

if TYPE_CHECKING:
    from .process_executor import ProcessExecutor


class FunctionCaller:
    """Calls the functions of one run. Every executor takes a `Call`; they differ in how its arguments get there."""

    def __init__(self, local: LocalExecutor) -> None:
        self._local = local

    @cached_property
    def _process(self) -> "ProcessExecutor":
        from .process_executor import ProcessExecutor

        return ProcessExecutor()

    async def run_task(self, context: TaskContext) -> None:
        if context.plan.executor:
            work = _call_of(context, lambda name: _remote_or_here(context.scope, name))
            context.result.held = await execute(context, work._replace(env=added_environment(context)))
            return
        arguments, executor = context.host.arguments(), self._process if context.task.executor else self._local
        if arguments is None:
            context.result.held = await executor.execute(None, _call_of(context, context.scope.__getitem__), context)
            _stand_in_for_command(context)
            return
        take = (
            functools.partial(_stored_or_copy, arguments, context) if context.task.executor else arguments.__getitem__
        )
        try:
            work = _call_of(context, take) if arguments.is_quick else await context.in_thread(_call_of, context, take)
            context.result.held = await executor.execute(None, work, context)
        except BaseException:
            if arguments.is_first_item:  # The others wait to hear whether it altered its copy.
                in_thread(arguments.check, ())
            raise
        if (copies := arguments.to_check(context.result.held)) or arguments.is_first_item:
            await in_thread(arguments.check, copies, linger=context.host.is_alone)
        _stand_in_for_command(context)


def _stand_in_for_command(context: TaskContext) -> None:
    """Later tasks may read the output and the exit code of a command that is overridden."""
    if stands_for_command(context.task):
        context.write(as_text(context.result.held))
        context.result.exit_code = 0


def _remote_or_here(scope: Scope, name: str) -> Any:
    return remote_value(scope.pipeline, scope.origins[name]) or scope[name]


def _stored_or_copy(arguments: Arguments, context: TaskContext, name: str) -> Any:
    """Checking a large argument for changes takes as long as reading it, so only the first item does."""
    if (found := arguments.unloaded(name)) is None:
        return arguments[name]
    saved, reader, is_variable = found
    is_checked = (reader or is_variable) and (saved.is_small or not context.host.item)
    return StoredArgument(detached(saved), altered_in_place(name, reader) if is_checked else None, not reader)


def _call_of(context: TaskContext, take: Callable[[str], Any]) -> Call:
    function = context.plan.function
    assert function
    keywords = {name: take(name) for name in function.filled_from(context.plan.origins)}
    if not keywords:
        return Call(function.call, (), keywords, {})
    context.result.inputs = {name: _describe(context, name, value) for name, value in keywords.items()}
    positional = (each for each in function.parameters if each.kind is each.POSITIONAL_ONLY)
    return Call(function.call, [keywords.pop(each.name, each.default) for each in positional], keywords, {})


def _describe(context: TaskContext, name: str, value: Any) -> str:
    """The journal holds this, so it must not show a value that is kept off the disk."""
    source = context.scope.source_of(name)
    is_item = source is not None and source.is_special("item")
    producer = context.scope.pipeline.spec.tasks[source.task] if source and source.task >= 0 else None
    if (
        not context.host.keeps
        or (producer and producer.settings.keep is False)
        or (is_item and context.host.reads_unkept)
    ):
        return type(value).__name__
    if type(value) is StoredArgument:
        saved = context.scope.saved(source) if source else None
        return preview_of_saved(saved or value.saved, context.resources.mask).description
    return shorten(context.mask(describe_item(value) if is_item else describe(value)), 200)
