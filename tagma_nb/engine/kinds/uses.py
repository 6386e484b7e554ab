"""A `uses` task, which runs another pipeline inside this run."""

from ...plugins import TaskError, TriggerBlockedError, TriggerTimeoutError
from ..elsewhere import fetch
from ..events import TaskExpand
from ..feedback import account_of_failure
from ..job import Job
from ..status import AbortReason, Status


async def run_uses(job: Job) -> None:
    plan = job.plan.child
    assert plan
    given = {name: job.scope.own_input(name) for name in job.task.config.inputs or ()}
    try:
        outside = plan.outside_values(given)
    except ValueError as error:
        raise TaskError(f"in `{job.task.config.uses}`, {error}") from None
    job.runner.emit(
        TaskExpand(job.run_id, job.task_id, tasks=tuple(f"{job.task_id}/{task.id}" for task in plan.spec.tasks))
    )
    child = job.execution.inner(plan, outside, job)
    if job.attempt > 1 and job.state.earlier:
        before = job.state.earlier[-1]
        child.failure_to_repair = account_of_failure(before)
        child.conversations = {part.id: part.update.conversation for part in before.walk() if part.update.conversation}
    ending = await job.on_the_clock(child.run())
    failure = child.first_failure()
    if all(state.status is Status.WAITING for state in child.states):
        raise TriggerBlockedError(ending.reason or "")
    if ending.reason and not (failure and ending.abort_reason is AbortReason.STOP_ALL):
        raise (TriggerTimeoutError if ending.abort_reason is AbortReason.TIMEOUT else TaskError)(ending.reason)
    if failure:
        kind = TriggerBlockedError if failure.status is Status.BLOCKED else TaskError
        raise kind(f"its task {failure.account}", failure.exit_code)
    await fetch(state.result for state in child.states)
    job.result.held = {
        plan.spec.short_id(task): state.value if state.status is Status.SUCCESS else None
        for task, state in zip(plan.spec.tasks, child.states, strict=True)
    }
