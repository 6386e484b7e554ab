"""A `uses` task, which runs another pipeline inside this run."""

from ...plugins import TaskError, TriggerBlockedError, TriggerTimeoutError
from ..model.status import AbortReason, Status
from ..values.feedback import Feedback, failure_report
from ..values.remote import fetch_results
from .context import TaskContext
from .host import Host


async def run_uses(context: TaskContext) -> None:
    plan = context.plan.child
    assert plan
    try:
        outside = plan.outside_values(context.scope.own_inputs())
    except ValueError as error:
        raise TaskError(f"in `{context.task.config.uses}`, {error}") from None
    end, states, failure = await context.on_the_clock(context.host.run_pipeline(plan, outside, _feedback(context.host)))
    if all(state.status is Status.WAITING for state in states):  # Its `pipeline_start` hook refused.
        raise TriggerBlockedError(end.reason or "")
    if end.reason and not (failure and end.abort_reason is AbortReason.STOP_ALL):
        raise (TriggerTimeoutError if end.abort_reason is AbortReason.TIMEOUT else TaskError)(end.reason)
    if failure:
        kind = TriggerBlockedError if failure.status is Status.BLOCKED else TaskError
        raise kind(f"its task {failure.explanation}", failure.exit_code)
    await fetch_results(state.result for state in states if state.is_remote)
    context.host.join({plan.spec.ref_of(task): state for task, state in zip(plan.spec.tasks, states, strict=True)})


def _feedback(host: Host) -> Feedback:
    """On a retry, the prompts inside are told what failed, and continue their conversations."""
    if host.number == 1 or not host.state.earlier:
        return Feedback()
    before = host.state.earlier[-1]
    conversations = {part.id: part.update.conversation for part in before.walk() if part.update.conversation}
    return Feedback(None if before.is_transport_error else failure_report(before), conversations)
