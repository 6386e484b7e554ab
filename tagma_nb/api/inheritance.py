"""What a resume or a rerun takes over from the run before it."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ..engine.caching import read_stored
from ..engine.glances import glance
from ..engine.recording.definitions import LARGEST_VARIABLE, Absent, differing
from ..engine.recording.entries import Entry, Kept, Opening
from ..engine.recording.history import History, restored
from ..engine.recording.recall import Heritage, Memo, Recall, gather, lend_objects
from ..engine.results import NOT_HELD, Result
from ..engine.state import TaskState, is_within, short_id
from ..spec.names import python_name
from ..spec.problems import PipelineError, Problems, listing
from ..store.cache import Cache
from ..store.masking import Masker
from ..store.plain import LARGEST, freeze
from .launch import Draft, step_at
from .run import Run

_MOST_SAID = 10


class Sequel(NamedTuple):
    workdir: Path
    run_id: str
    ref: str | None = None
    """The task to rerun. Without one, the run is resumed."""
    lap: int | None = None
    new_id: str | None = None


def inherit(sequel: Sequel, history: History, planned: Draft, earlier: Run | None) -> tuple[Heritage, list[Entry]]:
    """What the new run starts with, and the entries that say so in the journal."""
    opening, before, plan = planned.opening(), history.opening, planned.bound.plan
    opening = _without_own_changes(opening, before, planned, earlier) if earlier else opening
    memo = gather(_results(history.results, sequel.workdir, earlier))
    forced = _void(memo, sequel, planned) if sequel.ref else None
    was_cut_short = history.row.status in ("suspended", "interrupted") and not forced
    recall = Recall(opening.definitions, before.definitions, was_cut_short, keeps_attempts=not forced)
    recall.settle(
        plan, memo, {*map(python_name, differing(opening.inputs, before.inputs)), *_rebound(planned, earlier)}
    )
    pasts = [past for top in memo.values() for past in top.walk()]
    standing = sorted(number for past in pasts for number, _, _ in past.attempts)
    lost = list(dict.fromkeys(short_id(past.place.step) for past in memo.values() if past.is_lost))
    _refuse_absent(planned, recall.to_run, lost)
    lead = f"Rerun of {sequel.run_id} from `{short_id(forced)}`." if forced else "Resumed."
    said = tuple(map(planned.bound.mask, _notes(lead, list(recall.said), lost)))
    if forced:
        kept: list[Entry] = [replace(history.results[number], is_event=False) for number in standing]
        unsure = tuple(
            each for each in history.sends.values() if each.outcome == "unknown" and not is_within(each.step, forced)
        )
        heritage = Heritage(memo, said, rerun_of=sequel.run_id, forced=forced, sends=unsure)
        return heritage, [*kept, *unsure, replace(opening, kept=list(range(len(kept))))]
    is_complete = history.row.status == "success" and not recall.to_run
    heritage = Heritage(
        memo, said, history.spent, history.row.rerun_of, sends=tuple(history.sends.values()), is_complete=is_complete
    )
    return heritage, [replace(opening, kept=standing, spent=history.spent)]


def _notes(lead: str, changes: list[str], lost: list[str]) -> Iterator[str]:
    yield from [lead, *changes[:_MOST_SAID]]
    if len(changes) > _MOST_SAID:
        yield f"So have {len(changes) - _MOST_SAID:,} more tasks."
    if lost:
        yield f"Worked out again, since the value is needed and was not stored: {listing(lost[:_MOST_SAID], 'and')}."


def _results(recorded: Iterable[Kept], workdir: Path, earlier: Run | None) -> Iterator[tuple[Kept, Result]]:
    """A value that the journal does not hold may be in memory, or in the cache."""
    live = {
        (each.id, each.result.recorded_at or each.finished_at): each.result
        for each in _all_states(earlier.tasks.values() if earlier else ())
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


def _void(memo: Memo, sequel: Sequel, planned: Draft) -> str:
    """Mark the pass from which the rerun starts. Gives its step's id."""
    assert sequel.ref
    problems = Problems()
    found = step_at(planned.bound.plan, sequel.ref, "rerun", problems)
    problems.raise_any()
    assert found
    step = found[0]
    passes = [past for top in memo.values() for past in top.walk() if past.place.step == step]
    if sequel.lap is not None:
        laps = sorted({past.kept.update.lap for past in passes if past.attempts})
        passes = [past for past in passes if past.attempts and past.kept.update.lap == sequel.lap]
        if not passes:
            had = f"its laps are {laps[0]} to {laps[-1]}" if laps else "it has not run"
            raise PipelineError.of(f"`{sequel.ref}` has no lap {sequel.lap} in {sequel.run_id}: {had}.")
    elif re.search(r"\[\d+\]$", step) and not passes:
        raise PipelineError.of(f"`{sequel.ref}` is not an item that ran in {sequel.run_id}.")
    if passes:
        passes[-1].is_void = True
    return step


def _without_own_changes(opening: Opening, before: Opening, planned: Draft, earlier: Run) -> Opening:
    """A list that tasks append to, or an iterator that they use up, has not been edited."""
    left, outside = earlier.runner.outside_as_left, planned.bound.outside
    same = {
        name
        for name, was in earlier.runner.root.outside.items()
        if outside.get(name) is was and left.get(name) == glance(was)
    }
    root, old = opening.definitions[0], before.definitions[0].variables
    variables = {name: old.get(name, each) if name in same else each for name, each in root.variables.items()}
    return replace(opening, definitions=[replace(root, variables=variables), *opening.definitions[1:]])


def _rebound(planned: Draft, earlier: Run | None) -> Iterator[str]:
    """The names that now stand for other objects. A glance at those might miss a small difference."""
    if earlier:
        for name, was in earlier.runner.root.outside.items():
            now = planned.bound.outside.get(name, was)
            limit = LARGEST if name in map(python_name, planned.origin.inputs) else LARGEST_VARIABLE
            if now is not was and not (callable(was) or freeze(now, Masker(), limit)):
                yield name


def _refuse_absent(planned: Draft, to_run: set[int], lost: list[str]) -> None:
    plan = planned.bound.plan
    needed: list[object] = []
    for bound in (plan.tasks[index] for index in to_run):
        needed += [planned.bound.outside.get(read.name) for read in bound.reads if read.kind == "outside"]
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
