"""Resuming a stored run, and rerunning a part of one."""

import os
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack, cast

from msgspec.structs import replace

from ..engine.caching import read_stored
from ..engine.glances import glance
from ..engine.recording.definitions import LARGEST_VARIABLE, Absent, differing, stand_ins
from ..engine.recording.entries import Entry, Kept, Opening
from ..engine.recording.history import History, read_history, restored
from ..engine.recording.recall import Heritage, Memo, Recall, gather, lend_objects
from ..engine.results import NOT_HELD, Result
from ..engine.state import TaskState, is_within, short_id
from ..plugins.registry import CATALOG
from ..spec.load import collector_paused, load_spec
from ..spec.names import python_name
from ..spec.paths import existing_folder
from ..spec.problems import PipelineError, Problems, listing
from ..spec.resolved import Spec
from ..spec.source import Source
from ..store.cache import Cache
from ..store.folders import RunFolder, StoreError
from ..store.journal import Journal
from ..store.masking import Masker
from ..store.plain import freeze, thaw
from . import waiting
from .launch import Draft, Options, Setting, draft, namespace_of, new_folder, step_at, storing
from .run import Run, in_memory
from .stored import find_run, is_like, stored_row

if TYPE_CHECKING:
    from .pipeline import Pipeline

_MOST_SAID = 10

cells: dict[tuple[Path, str], Spec] = {}
"""Each `%%tagma` cell's pipeline as it was last read, by workdir and by what the cell is known by."""


class SequelOptions(Options, total=False):
    inputs: Mapping[str, Any] | None
    """Those that are to change. The rest are the earlier run's."""
    pipeline: "Pipeline | None"
    """By default, the run's file or cell as it now is."""
    background: bool
    """Return at once."""


class Sequel(NamedTuple):
    workdir: Path
    run_id: str
    ref: str | None = None
    """The task to rerun. Without one, the run is resumed."""
    lap: int | None = None


def resume(run: str | None = None, workdir: str | os.PathLike[str] = ".", **options: Unpack[SequelOptions]) -> Run:
    """Carry on a stored run, by default the latest, and give it once it has ended. What succeeded is not run again."""
    folder = existing_folder(workdir)
    return carry_on(Sequel(folder, find_run(folder, run).id), options, None)


def carry_on(sequel: Sequel, options: SequelOptions, earlier: Run | None) -> Run:
    run = prepare_sequel(sequel, options, Setting(), earlier)
    if not options.get("background"):
        return waiting.current.carry_out(run)
    run.runner.start()
    return run


def prepare_sequel(sequel: Sequel, options: SequelOptions, setting: Setting, earlier: Run | None = None) -> Run:
    """Raises PipelineError."""
    workdir = sequel.workdir
    earlier = earlier if earlier and earlier.origins else in_memory.get((workdir, sequel.run_id))
    with storing() as undo:
        journal = undo.enter_context(Journal(workdir))
        row = stored_row(journal, sequel.run_id)
        if row.status == "running":
            raise StoreError(f"run {sequel.run_id} is still going, here or in another process.")
        if sequel.ref is None:  # It is owned before it is read, so that nobody adds to it in between.
            folder = RunFolder(workdir, sequel.run_id)
            undo.callback(folder.release)
        with collector_paused():
            history = read_history(journal, row)
        planned = _draft(sequel, history.opening, options, setting, earlier)
        with collector_paused():
            heritage, entries = _inherit(sequel, history, planned, earlier)
        if sequel.ref is not None:
            folder = new_folder(workdir, journal, options.get("run_id"))
            undo.callback(folder.release)
        return planned.make(folder, journal, heritage, entries)


def _draft(sequel: Sequel, before: Opening, options: SequelOptions, setting: Setting, earlier: Run | None) -> Draft:
    origins = earlier.origins if earlier else None
    namespace = origins.namespace if origins and options.get("namespace") is None else namespace_of(options)
    pipeline = options.get("pipeline")
    spec = pipeline.spec if pipeline else _current_spec(sequel.workdir, before, earlier)
    if spec.workdir != sequel.workdir:
        raise PipelineError.of(f"the run is in {sequel.workdir}, but this pipeline's workdir is {spec.workdir}.")
    inputs = _inputs(before, origins.inputs if origins else namespace, options.get("inputs") or {})
    own = cast(
        Options, {key: value for key, value in options.items() if key not in ("inputs", "pipeline", "background")}
    )
    own["namespace"] = ChainMap(cast(dict[str, Any], namespace), stand_ins(before.definitions))
    own["only"] = own.get("only") or [ref for ref in before.only if sequel.ref is None and ref in spec.references.index]
    planned = draft(spec, inputs, own, setting._replace(cell=setting.cell or before.cell))
    file = planned.origin.file or (sequel.workdir / before.file if before.file and not pipeline else None)
    planned = planned._replace(origin=planned.origin._replace(namespace=namespace, file=file))
    return planned if sequel.ref else planned.with_earlier_answers(before)


def _current_spec(workdir: Path, before: Opening, earlier: Run | None) -> Spec:
    stored = before.definitions[0]
    if before.file and (workdir / before.file).is_file():
        return load_spec(Source.from_file(workdir / before.file), workdir, CATALOG)
    if (spec := cells.get((workdir, before.cell or ""))) and is_like(spec, stored):
        return spec
    if earlier:
        return earlier.spec
    if not stored.is_whole:
        raise PipelineError.of(
            "the pipeline holds a secret or an object, so it was not stored whole. Run its cell with `--resume`, "
            "or give it again as `pipeline=`."
        )
    return load_spec(thaw(stored.raw), workdir, CATALOG, name=stored.name)


def _inputs(before: Opening, at_hand: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    replaced = set(map(python_name, given))
    earlier = {name: each.frozen for name, each in before.inputs.items() if python_name(name) not in replaced}
    if lost := [name for name, frozen in earlier.items() if frozen is None and name not in at_hand]:
        raise PipelineError.of(
            f"the input {listing(lost, 'and')} was not stored: it is a secret, or not plain data. Give it again."
        )
    return {name: at_hand[name] if frozen is None else thaw(frozen) for name, frozen in earlier.items()} | dict(given)


def _inherit(sequel: Sequel, history: History, planned: Draft, earlier: Run | None) -> tuple[Heritage, list[Entry]]:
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
    notes = [
        f"Rerun of {sequel.run_id} from `{short_id(forced)}`." if forced else "Resumed.",
        *list(recall.said)[:_MOST_SAID],
    ]
    notes += [f"So have {len(recall.said) - _MOST_SAID:,} more tasks."] * (len(recall.said) > _MOST_SAID)
    if lost:
        notes.append(
            f"Worked out again, since the value is needed and was not stored: {listing(lost[:_MOST_SAID], 'and')}."
        )
    said = tuple(map(planned.bound.mask, notes))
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
            had = (
                "it has not run"
                if not laps
                else f"its laps are {laps[0]} to {laps[-1]}"
                if laps[1:]
                else f"its only lap is {laps[0]}"
            )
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
            if now is not was and not (callable(was) or freeze(now, Masker(), LARGEST_VARIABLE)):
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
