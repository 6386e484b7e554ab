"""Restoring recorded results instead of running."""

import contextlib
import os

from msgspec.structs import replace

from ...store.streams import MAX_INLINE_BYTES
from ..journal.entries import ResultRecord
from ..model.events import LapStart, TaskExpand, TaskRetry, TaskUpdate
from ..model.results import Result
from ..model.state import TaskState
from ..model.status import UNFINISHED
from ..model.step_id import StepId
from ..reuse.invalidation import PriorResult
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
        services.bus.emit(TaskRetry(services.resources.run_id, state.id, _reissued(services, record, result), 0))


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
    return _reissued(services, prior.record, prior.result)


def _reissued(services: Services, record: ResultRecord, result: Result) -> TaskUpdate:
    services.resources.model_calls.update(record.calls)
    for stream in (result.stdout, result.stderr):
        if (
            stream and stream.size > MAX_INLINE_BYTES
        ):  # It is only in its file, and that may be in a folder that is pruned first.
            with contextlib.suppress(OSError):
                os.link(stream.path, own := services.resources.folder.new_stem(record.update.task_id))
                stream.path, stream.prune_guard = own, services.resources.folder.prune_guard()
    source = services.resume_plan.rerun_of or "before the resume"
    return replace(record.update, run_id=services.resources.run_id, reused=True, note=f"reused from {source}")
