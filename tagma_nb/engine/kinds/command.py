"""A `command` task."""

from ...plugins import TaskError
from ...process import explain_exit
from ...store.streams import tail_lines
from ..job import Job
from ..results import IN_STDOUT


async def run_command(job: Job) -> None:
    command, result = job.task.config.command, job.result
    assert command
    if job.plan.origins:
        result.detail = job.resolved_text()
    result.held = IN_STDOUT
    result.exit_code = await job.on_the_clock(job.spawn(command, job.stream("stdout"), job.stream("stderr")))
    if result.exit_code and not any(check.name == "exit_code" for check in job.plan.completions):
        complaint = tail_lines(job.tail(job.stream("stderr")), 1)
        raise TaskError(explain_exit(result.exit_code) + f": {complaint[-300:]}" * bool(complaint))
