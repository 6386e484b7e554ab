"""A `command` task."""

import asyncio

from ...plugins import Program, TaskError
from ...process import explain_exit
from ...spec.fields import CommandForms
from ...store.streams import Stream, tail_lines
from ..model.results import IN_STDOUT
from ..values.commands import to_argv
from ..values.scope import filled_text
from .context import TaskContext
from .executor import added_environment, execute


async def run_command(context: TaskContext) -> None:
    command, plan, result = context.task.config.command, context.plan, context.result
    assert command
    if plan.origins:
        result.detail = filled_text(context.task, context.scope.text)
    result.held = IN_STDOUT
    result.exit_code = await (_run_remotely if plan.executor else _run_locally)(context, command)
    if result.exit_code and not any(check.name == "exit_code" for check in plan.completions):
        last_line = tail_lines(context.tail(context.stream("stderr")), 1)[-300:]
        reason = explain_exit(result.exit_code)
        raise TaskError(f"{reason}: {last_line}" if last_line else reason)


async def _run_locally(context: TaskContext, command: CommandForms) -> int:
    folder = context.resources.folder
    stem = folder.take_output_stem()
    context.result.stdout, context.result.stderr = streams = Stream(f"{stem}.stdout"), Stream(f"{stem}.stderr")
    asyncio.get_running_loop().call_soon(folder.precreate_output_files)
    try:
        exit_code = await context.on_the_clock(context.spawn(command, *streams))
        streams[0].check_exists()
        return exit_code
    finally:
        for stream in streams:
            stream.end()
            if stream.size:
                stream.rename(f"{folder.new_stem(context.task_id)}.{stream.path.rpartition('.')[2]}")


async def _run_remotely(context: TaskContext, command: CommandForms) -> int:
    argv, values = to_argv(command, context.scope.text, context.env)
    exit_code: int = await execute(context, Program(argv, context.cwd, {**added_environment(context), **values}))
    return exit_code
