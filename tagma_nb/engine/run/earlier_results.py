"""Finding a result from before a resume that an attempt can take instead of running."""

import contextlib

from ...plugins import TaskError, TriggerBlockedError
from ...spec.problems import TagmaError
from ...store.streams import MAX_INLINE_BYTES
from ..journal.entries import Pass, ResultRecord
from ..model.fingerprint import Fingerprint
from ..model.results import Result
from ..model.status import Status
from ..model.step_id import StepId
from ..reuse.lost import REPEATS_ITS_EFFECT, results_read
from ..reuse.resume_plan import output_gone
from ..values.rendering import shorten
from ..values.scope import filled_text
from .attempt import Attempt
from .step_reuse import StepReuse


async def find_earlier(reuse: StepReuse, attempt: Attempt) -> tuple[ResultRecord, Result] | str | None:
    """A result from before the resume; or why the task runs again; or None if it had none. Raises TaskError."""
    services, key = attempt.pipeline.services, Pass(attempt.state.id, attempt.passes)
    candidates, fingerprint = services.resume_plan.candidates, reuse.fingerprint
    found: ResultRecord | str | None = _unchanged_in_format_1(attempt)
    if candidates.has(fingerprint):
        found = await reuse.offload(candidates.match, attempt.task, fingerprint, services.baseline.resources)
    if not isinstance(found, ResultRecord) or (found.key == key and key in candidates.why_redone):
        return candidates.why_redone.get(key) or (
            found if isinstance(found, str) else candidates.why_changed(key, fingerprint)
        )
    assert candidates.restorer
    result = candidates.restorer.result(found)
    why = await reuse.offload(_why_value_is_gone, result) if _is_value_needed(attempt) else None
    if why and attempt.task.kind in REPEATS_ITS_EFFECT:
        raise TriggerBlockedError(output_gone(attempt.state.id, why).removesuffix("."))
    return f"its value is needed, and {why}" if why else (found, result)


async def has_passed_its_trigger(attempt: Attempt) -> bool:
    """Whether all its work was done before the resume with the same fingerprint, and so was approved as it now is."""
    pipeline, step = attempt.pipeline, StepId(attempt.state.id).without_items
    plan, resources = pipeline.services.resume_plan, pipeline.services.baseline.resources
    is_rerun = plan.forced and StepId(plan.forced).is_within(attempt.state.id)
    if not plan.candidates or is_rerun or any(each != step and StepId(each).is_within(step) for each in plan.changed):
        return False
    if _unchanged_in_format_1(attempt):
        return True
    reuse, items = StepReuse(attempt), pipeline.items.get(attempt.task.index)
    fingerprints = [reuse.reads.fingerprint(name) for name in items.names] if items else [reuse.fingerprint]

    def matches(fingerprint: Fingerprint) -> bool:
        return plan.candidates.has(fingerprint) and isinstance(
            plan.candidates.match(attempt.task, fingerprint, resources), ResultRecord
        )

    return bool(fingerprints) and await reuse.offload(lambda: all(map(matches, fingerprints)))


def adopt(attempt: Attempt, record: ResultRecord, result: Result) -> None:
    """Make a stored result the attempt's own. A short output is written again, so that this run's logs have it."""
    attempt.result.take_value_of(result)
    attempt.result.is_reused = True
    for name, saved in result.saved_streams.items():
        if saved.size > MAX_INLINE_BYTES:
            setattr(attempt.result, name, getattr(result, name))
        elif not saved.why_gone():
            attempt.context.write(saved.text(), name)
    if record.fingerprint:
        resources = attempt.pipeline.services.baseline.resources
        resources.note_used([*record.fingerprint.seen, *record.fingerprint.written])
        if attempt.task.kind == "python":
            resources.function_products.update(record.fingerprint.written)


def _is_value_needed(attempt: Attempt) -> bool:
    pipeline, task = attempt.pipeline, attempt.task
    is_read = (task.index, "") in pipeline.plan.readers or any(
        pipeline.spec.tasks[each].kind == "prompt" for each in task.dependents
    )
    return bool(is_read or task.back_edges or task.config.route or pipeline.caller)


def _why_value_is_gone(result: Result) -> str | None:
    values = filter(None, [result.saved, *result.saved_outputs.values()])
    return next(filter(None, (each.why_gone(verify=True) for each in values)), None)


def _unchanged_in_format_1(attempt: Attempt) -> ResultRecord | None:
    """With no fingerprint, a result after a recomputed value holds if it reads the same values, or the same text."""
    pipeline, task = attempt.pipeline, attempt.task
    record = pipeline.services.resume_plan.candidates.trusted.get(Pass(attempt.state.id, attempt.passes))
    if record is None:
        return None
    states = (pipeline.states[read.task] for read in results_read(pipeline.plan, task))
    if all(state.reused or state.status is Status.SKIPPED for state in states):
        return record
    with contextlib.suppress(TaskError, TagmaError):
        text, was = attempt.state.mask(filled_text(task, attempt.scope.text)), record.update.detail or ""
        if (
            task.kind in REPEATS_ITS_EFFECT
            and not task.settings.env
            and (
                shorten(text, MAX_INLINE_BYTES) == was
                or (task.kind == "prompt" and not task.config.inputs and text in was)
            )
        ):
            return record
    return None
