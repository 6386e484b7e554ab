"""A `command` task."""

from ...plugins import Program, TaskError
from ...process import explain_exit
from ...spec.fields import CommandForms
from ...store.streams import Stream, tail_lines
from ..commands import to_argv
from ..elsewhere import execute, own_environment
from ..job import Job
from ..results import IN_STDOUT


async def run_command(job: Job) -> None:
    command, result = job.task.config.command, job.result
    assert command
    if job.plan.origins:
        result.detail = job.resolved_text()
    result.held = IN_STDOUT
    result.exit_code = await (_run_elsewhere(job, command) if job.plan.executor else _run_here(job, command))
    if result.exit_code and not any(check.name == "exit_code" for check in job.plan.completions):
        complaint = tail_lines(job.tail(job.stream("stderr")), 1)
        raise TaskError(explain_exit(result.exit_code) + f": {complaint[-300:]}" * bool(complaint))


async def _run_here(job: Job, command: CommandForms) -> int:
    folder = job.runner.folder
    stem = folder.take_blank()
    job.result.stdout, job.result.stderr = streams = Stream(f"{stem}.stdout"), Stream(f"{stem}.stderr")
    job.runner.loop.call_soon(folder.make_blank)
    try:
        return await job.on_the_clock(job.spawn(command, *streams))
    finally:
        for stream in streams:
            stream.end()
            if stream.size:
                stream.rename(f"{folder.new_stem(job.task_id)}.{stream.path.rpartition('.')[2]}")


async def _run_elsewhere(job: Job, command: CommandForms) -> int:
    argv, values = to_argv(command, job.scope.text, job.env)
    exit_code: int = await execute(job, Program(argv, job.cwd, {**own_environment(job), **values}))
    return exit_code
