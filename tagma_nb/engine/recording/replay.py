"""Giving recorded results in place of running."""

import contextlib
import os
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ...store.streams import KEPT
from ..events import LapStart, TaskExpand, TaskRetry, TaskUpdate
from ..instructions import Ending
from ..results import Result
from ..state import TaskState
from ..status import UNENDED
from .entries import Kept
from .recall import Past

if TYPE_CHECKING:
    from ..job import Job
    from ..runner import Runner


def replay(job: "Job", past: Past) -> Ending:
    """Show all that led up to a standing result, and make it the job's. The scheduler has the last word on it."""
    job.result, job.recalled = past.result, _lead_up(job.runner, job.state, past)
    return recorded_ending(job, past)


def recorded_ending(job: "Job", past: Past) -> Ending:
    update, spec = past.kept.update, job.execution.spec
    index = spec.references.index
    route = None if update.route is None else frozenset(index[each] for each in update.route if each in index)
    return Ending(update.status, 0, past.kept.way_back, route, past.kept.lap_granted)


def replay_failures(runner: "Runner", state: TaskState, attempts: list[tuple[int, Kept, Result]]) -> None:
    for _, kept, result in attempts:
        state.result = result
        runner.emit(TaskRetry(runner.id, state.id, _reissued(runner, kept, result), 0))


def _lead_up(runner: "Runner", state: TaskState, past: Past) -> TaskUpdate:
    replay_failures(runner, state, past.attempts[:-1])
    if past.parts or past.kept.items == 0:
        inner = () if past.kept.items is not None else tuple(dict.fromkeys(place.step for place in past.parts))
        runner.emit(TaskExpand(runner.id, state.id, past.kept.items, inner))
    for part in past.parts.values():
        if past.kept.items is not None and int(part.place.step.rpartition("[")[2][:-1]) >= past.kept.items:
            continue  # The list was longer before a resume.
        own = runner.state.step(part.place.step)
        if own.status not in UNENDED:
            runner.emit(LapStart(runner.id, own.id, part.kept.update.lap, [own.id]))
        update = _lead_up(runner, own, part)
        own.result = part.result
        runner.emit(update)
    return _reissued(runner, past.kept, past.result)


def _reissued(runner: "Runner", kept: Kept, result: Result) -> TaskUpdate:
    runner.calls.update(kept.calls)
    for stream in (result.stdout, result.stderr):
        if stream and stream.size > KEPT:  # It is only in its file, and that may be in a folder that is pruned first.
            with contextlib.suppress(OSError):
                os.link(stream.path, own := runner.folder.new_stem(kept.update.task_id))
                stream.path, stream.keeper = own, runner.folder.keeper()
    source = runner.heritage.rerun_of or "before the resume"
    return replace(kept.update, run_id=runner.id, reused=True, note=f"reused from {source}")
