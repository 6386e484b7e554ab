"""A `command` task."""

from ...plugins import TaskError
from ...process import explain_exit
from ...store.streams import Stream, tail_lines
from ..job import Job
from ..results import IN_STDOUT


async def run_command(job: Job) -> None:
    command, result = job.task.config.command, job.result
    assert command
    if job.plan.origins:
        result.detail = job.resolved_text()
    result.held = IN_STDOUT
    folder = job.runner.folder
    stem = folder.take_blank()
    result.stdout, result.stderr = streams = Stream(f"{stem}.stdout"), Stream(f"{stem}.stderr")
    job.runner.loop.call_soon(folder.make_blank)
    try:
        result.exit_code = await job.on_the_clock(job.spawn(command, *streams))
    finally:
        for stream in streams:
            stream.end()
            if stream.size:
                stream.rename(f"{folder.new_stem(job.task_id)}.{stream.path.rpartition('.')[2]}")
    if result.exit_code and not any(check.name == "exit_code" for check in job.plan.completions):
        complaint = tail_lines(job.tail(job.stream("stderr")), 1)
        raise TaskError(explain_exit(result.exit_code) + f": {complaint[-300:]}" * bool(complaint))
