"""What a resume or a rerun takes over from the run before it."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ...spec.names import python_name
from ...spec.problems import PipelineError, listing
from ...spec.resolved import NoSuchTask
from ...store.cache import Cache
from ...store.masking import Masker
from ...store.plain import LARGEST, freeze
from ..journal.entries import Entry, ResultRecord, RunHeader
from ..journal.history import History, restored
from ..model.glances import glance
from ..model.results import NOT_HELD, Result
from ..model.state import RunState, TaskState
from ..model.step_id import StepId
from ..plan.prepared import PreparedRun
from .caching import read_stored
from .definitions import LARGEST_VARIABLE, Absent, differing, header_of
from .invalidation import Invalidation, PriorResults, ResumePlan, group_results, lend_objects

_MOST_SAID = 10


class ResumeRequest(NamedTuple):
    workdir: Path
    run_id: str
    ref: str | None = None
    """The task to rerun. Without one, the run is resumed."""
    lap: int | None = None


class LiveRun(NamedTuple):
    """An earlier run that is still in memory, and so may hold objects that the journal cannot."""

    prepared: PreparedRun
    state: RunState
    outside_at_end: dict[str, str]
    """A hash of each variable when the run ended, which tells the tasks' changes to it from the user's."""


def plan_resume(
    request: ResumeRequest, history: History, prepared: PreparedRun, earlier: LiveRun | None
) -> tuple[ResumePlan, list[Entry]]:
    """What the new run starts with, and the entries that say so in the journal."""
    header, before, plan = header_of(prepared), history.header, prepared.plan
    header = _without_own_changes(header, before, prepared, earlier) if earlier else header
    memo = group_results(_results(history.results, request.workdir, earlier))
    forced = _void(memo, request, prepared) if request.ref else None
    was_cut_short = history.row.status in ("suspended", "interrupted") and not forced
    invalidation = Invalidation(header.definitions, before.definitions, was_cut_short, keeps_attempts=not forced)
    invalidation.settle(
        plan, memo, {*map(python_name, differing(header.inputs, before.inputs)), *_rebound(prepared, earlier)}
    )
    priors = [prior for top in memo.values() for prior in top.walk()]
    standing = sorted(number for prior in priors for number, _, _ in prior.attempts)
    lost = list(dict.fromkeys(StepId(prior.key.step).short for prior in memo.values() if prior.is_lost))
    _refuse_absent(prepared, invalidation.to_run, lost)
    lead = f"Rerun of {request.run_id} from `{StepId(forced).short}`." if forced else "Resumed."
    said = tuple(map(prepared.mask, _notes(lead, list(invalidation.said), lost)))
    if forced:
        kept: list[Entry] = [replace(history.results[number], is_event=False) for number in standing]
        unsure = tuple(
            each
            for each in history.sends.values()
            if each.outcome == "unknown" and not StepId(each.step).is_within(forced)
        )
        resume_plan = ResumePlan(memo, said, rerun_of=request.run_id, forced=forced, sends=unsure)
        return resume_plan, [*kept, *unsure, replace(header, kept=list(range(len(kept))))]
    is_complete = history.row.status == "success" and not invalidation.to_run
    resume_plan = ResumePlan(
        memo, said, history.spent, history.row.rerun_of, sends=tuple(history.sends.values()), is_complete=is_complete
    )
    return resume_plan, [replace(header, kept=standing, spent=history.spent)]


def _notes(lead: str, changes: list[str], lost: list[str]) -> Iterator[str]:
    yield from [lead, *changes[:_MOST_SAID]]
    if len(changes) > _MOST_SAID:
        yield f"So have {len(changes) - _MOST_SAID:,} more tasks."
    if lost:
        yield f"Recomputed, since the value is needed and was not stored: {listing(lost[:_MOST_SAID], 'and')}."


def _results(
    recorded: Iterable[ResultRecord], workdir: Path, earlier: LiveRun | None
) -> Iterator[tuple[ResultRecord, Result]]:
    """A value that the journal does not hold may be in memory, or in the cache."""
    live = {
        (each.id, each.result.recorded_at or each.finished_at): each.result
        for each in _all_states(earlier.state.tasks.values() if earlier else ())
        if each.result
    }
    cache = Cache(workdir)
    for kept in recorded:
        result = restored(kept)
        if result.held is NOT_HELD and kept.cache_key and not kept.value_is_output:
            stored = read_stored(cache, kept.cache_key)
            result.held = stored["value"] if stored and stored["at"] == kept.cached_at else NOT_HELD
        if own := live.get((kept.update.task_id, kept.update.finished_at)):
            lend_objects(result, own)
        yield kept, result


def _all_states(states: Iterable[TaskState]) -> Iterator[TaskState]:
    for state in states:
        yield state
        if state.parts or state.earlier:
            yield from _all_states([*state.earlier, *(state.parts or {}).values()])


def _void(memo: PriorResults, request: ResumeRequest, prepared: PreparedRun) -> str:
    """Mark the pass from which the rerun starts. Returns its step's id."""
    assert request.ref
    try:
        step = prepared.plan.find_step(request.ref)[0]
    except NoSuchTask as error:
        raise PipelineError.of(f"rerun: {error}") from None
    passes = [prior for top in memo.values() for prior in top.walk() if prior.key.step == step]
    if request.lap is not None:
        laps = sorted({prior.record.update.lap for prior in passes if prior.attempts})
        passes = [prior for prior in passes if prior.attempts and prior.record.update.lap == request.lap]
        if not passes:
            had = f"its laps are {laps[0]} to {laps[-1]}" if laps else "it has not run"
            raise PipelineError.of(f"`{request.ref}` has no lap {request.lap} in {request.run_id}: {had}.")
    elif step.item is not None and not passes:
        raise PipelineError.of(f"`{request.ref}` is not an item that ran in {request.run_id}.")
    if passes:
        passes[-1].is_void = True
    return str(step)


def _without_own_changes(header: RunHeader, before: RunHeader, prepared: PreparedRun, earlier: LiveRun) -> RunHeader:
    """A list that tasks append to, or an iterator that they use up, has not been edited."""
    left, outside = earlier.outside_at_end, prepared.outside
    same = {
        name
        for name, was in earlier.prepared.outside.items()
        if outside.get(name) is was and left.get(name) == glance(was)
    }
    root, old = header.definitions[0], before.definitions[0].variables
    variables = {name: old.get(name, each) if name in same else each for name, each in root.variables.items()}
    return replace(header, definitions=[replace(root, variables=variables), *header.definitions[1:]])


def _rebound(prepared: PreparedRun, earlier: LiveRun | None) -> Iterator[str]:
    """The names that now stand for other objects. A glance at those might miss a small difference."""
    if earlier:
        for name, was in earlier.prepared.outside.items():
            now = prepared.outside.get(name, was)
            limit = LARGEST if name in map(python_name, prepared.inputs) else LARGEST_VARIABLE
            if now is not was and not (callable(was) or freeze(now, Masker(), limit)):
                yield name


def _refuse_absent(prepared: PreparedRun, to_run: set[int], lost: list[str]) -> None:
    plan = prepared.plan
    needed: list[object] = []
    for bound in (plan.tasks[index] for index in to_run):
        needed += [prepared.outside.get(read.name) for read in bound.reads if read.kind == "outside"]
        needed.append(bound.function and bound.function.call)
        for child in bound.child.with_children() if bound.child else ():
            needed += [*child.variables.values(), *(function.call for function in child.functions.values())]
    if absent := sorted({each.name for each in needed if isinstance(each, Absent)}):
        why = (
            f" The value of {listing(lost[:_MOST_SAID], 'and')} was not stored; `cache: true` would keep it."
            if lost
            else ""
        )
        raise PipelineError.of(
            f"what is left to run needs {listing(absent, 'and')}, from the notebook or script that started the run. "
            f"Resume it there, once you have run the cell that defines `{absent[0]}`.{why}"
        )
