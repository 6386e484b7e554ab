"""Waiting for a task's trigger, and noticing when what it fired on has changed since."""

from ...plugins import TaskError, TriggerTimeoutError
from ...plugins.completions import explain_missing_path
from ...plugins.triggers import File
from ...process import in_thread
from ...spec.durations import format_duration
from ..kinds.supervision import call_plugin, within
from .attempt import Attempt


async def wait_for_trigger(attempt: Attempt) -> None:
    await _wait(attempt)
    while attempt.files_at_gate and (changed := await in_thread(_edited_at_gate, attempt)):
        attempt.result.add_note(f"its gate asked again, since {changed} changed while it was open")
        await _wait(attempt)


async def check_arrival(attempt: Attempt) -> None:
    """Raises TaskError if the file of its `file` trigger has grown. A retry then starts from the whole file."""
    pipeline = attempt.pipeline
    path, arrival = pipeline.arrivals[attempt.task.index]
    if arrival.has_grown(path) and not pipeline.services.baseline.resources.was_written(path):
        if attempt.item is None:
            await _wait(attempt)
        raise TaskError(f"`{path.name}` grew after the task had begun, so it may have read only a part. Resume the run")


async def _wait(attempt: Attempt) -> None:
    context, trigger = attempt.context, attempt.plan.trigger
    assert trigger

    def timed_out() -> Exception:
        path = getattr(trigger.options, "path", None) if trigger.name in ("file", "directory") else None
        why = (
            f": {explain_missing_path(context.fill(path), context)}" if path and not context.path(path).exists() else ""
        )
        return TriggerTimeoutError(f"the `{trigger.name}` trigger did not fire in {format_duration(limit)}{why}")

    # A gate keeps its own time, so that its request ends as expired and not as withdrawn.
    limit = 0 if trigger.name == "manual" else trigger.timeout or 0
    watching = call_plugin(trigger.call, (trigger.options, context), context.resources.grace)
    fired = await within(limit, watching, timed_out)
    if isinstance(trigger.handler, File):
        attempt.pipeline.arrivals[attempt.task.index] = fired


def _edited_at_gate(attempt: Attempt) -> str | None:
    """A file that a task of this run has written, such as a shared log, is not a person's edit."""
    resources = attempt.pipeline.services.baseline.resources
    files = (pair for pair in attempt.files_at_gate.items() if pair[0] not in resources.modified)
    return next((resources.describe(each) for each, version in files if resources.version(each) != version), None)
