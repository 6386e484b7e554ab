"""Restoring recorded results instead of running."""

from msgspec.structs import replace

from ..journal.entries import ResultRecord
from ..model.events import LapStart, TaskExpand, TaskRetry, TaskUpdate
from ..model.results import Result
from ..model.state import TaskState
from ..model.status import UNFINISHED
from ..model.step_id import StepId
from ..reuse.prior import PriorResult
from ..schedule.instructions import Outcome
from .attempt import Attempt
from .services import Services


def replay(attempt: Attempt, prior: PriorResult) -> Outcome:
    """Show all that led up to a standing result, and make it the attempt's. The scheduler has the last word on it."""
    attempt.result, attempt.reused_update = prior.result, _lead_up(attempt.pipeline.services, attempt.state, prior)
    return recorded_outcome(attempt, prior)


def recorded_outcome(attempt: Attempt, prior: PriorResult) -> Outcome:
    update, spec = prior.record.update, attempt.pipeline.spec
    index = spec.references.index
    route = None if update.route is None else frozenset(index[each] for each in update.route if each in index)
    return Outcome(update.status, 0, prior.record.back_edge, route, prior.record.lap_granted)


def replay_failures(services: Services, state: TaskState, attempts: list[tuple[int, ResultRecord, Result]]) -> None:
    for _, record, result in attempts:
        state.result = result
        services.bus.emit(TaskRetry(services.resources.run_id, state.id, _reissued(services, record), 0))


def _lead_up(services: Services, state: TaskState, prior: PriorResult) -> TaskUpdate:
    replay_failures(services, state, prior.attempts[:-1])
    if prior.parts or prior.record.items == 0:
        inner = () if prior.record.items is not None else tuple(dict.fromkeys(key.step for key in prior.parts))
        services.bus.emit(TaskExpand(services.resources.run_id, state.id, prior.record.items, inner))
    for part in prior.parts.values():
        if prior.record.items is not None and (StepId(part.key.step).item or 0) >= prior.record.items:
            continue  # The list was longer before a resume.
        own = services.bus.state.step(part.key.step)
        if own.status not in UNFINISHED:
            services.bus.emit(LapStart(services.resources.run_id, own.id, part.record.update.lap, [own.id]))
        update = _lead_up(services, own, part)
        own.result = part.result
        services.bus.emit(update)
    if restorer := services.resume_plan.candidates.restorer:
        restorer.join(prior.record, prior.result, state)
    return _reissued(services, prior.record)


def _reissued(services: Services, record: ResultRecord) -> TaskUpdate:
    services.resources.model_calls.update(record.calls)
    if record.fingerprint and (record.fingerprint.seen or record.fingerprint.written):
        services.baseline.resources.note_used([*record.fingerprint.seen, *record.fingerprint.written])
    return replace(record.update, run_id=services.resources.run_id, reused=True, note=services.resume_plan.reuse_note)
