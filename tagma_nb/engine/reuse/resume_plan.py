"""What a resume or a rerun takes over from the run before it."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from ...plugins import Usage
from ...spec.problems import PipelineError, listing
from ...spec.resolved import NoSuchTask
from ..journal.entries import Entry, ResultRecord, RunHeader, Send, ToolTurn
from ..journal.history import History
from ..journal.records import Restorer
from ..model.state import RunState
from ..model.status import Status
from ..model.step_id import StepId
from ..plan.prepared import PreparedRun
from .absent import Absent, refuse_absent
from .baseline import Baseline
from .candidates import RERUN_ASKED, Candidates
from .definitions import header_of
from .edits import differing
from .invalidation import Invalidation
from .lending import unstored_values
from .lost import LostValues
from .prior import PriorResult, PriorResults, group_results
from .resources import UNKNOWN

_MAX_LISTED = 10


class ResumeRequest(NamedTuple):
    workdir: Path
    run_id: str
    ref: str | None = None
    """The task to rerun. Without one, the run is resumed."""
    lap: int | None = None


@dataclass(frozen=True)
class ResumePlan:
    """What a resume or a rerun starts with."""

    memo: PriorResults = field(default_factory=dict)
    candidates: Candidates = field(default_factory=Candidates)
    notes: tuple[str, ...] = ()
    spent: Usage = Usage()  # noqa: RUF009
    rerun_of: str | None = None
    forced: str | None = None
    """The step that is being rerun, and so does not use its cache."""
    changed: Mapping[str, str] = field(default_factory=dict)
    """For each step that was edited, without its items, the sentence that says so."""
    sends: tuple[Send, ...] = ()
    turns: Mapping[tuple[str, int], ToolTurn] = field(default_factory=dict)
    earlier_runs: tuple[str, ...] = ()
    """The run that is resumed or rerun, and the one that this was a rerun of."""
    was_interrupted: bool = False
    is_new_run: bool = False
    is_complete: bool = False
    """The run had succeeded and nothing has changed, so not even a hook runs."""

    @property
    def reuse_note(self) -> str:
        return f"reused from {self.rerun_of if self.is_new_run else 'before the resume'}"


def plan_resume(
    request: ResumeRequest, history: History, prepared: PreparedRun, baseline: Baseline, earlier: RunState | None
) -> tuple[ResumePlan, list[Entry]]:
    """What the run starts with, and the entries that say so in the journal. Raises PipelineError.

    The `earlier` run, if it is still in memory, lends the values that were not stored.
    """
    planner = _ResumePlanner(request, history, prepared, baseline, earlier)
    planner.settle()
    return planner.plan()


class _ResumePlanner:
    def __init__(
        self,
        request: ResumeRequest,
        history: History,
        prepared: PreparedRun,
        baseline: Baseline,
        earlier: RunState | None,
    ) -> None:
        self._history, self._prepared, self._baseline = history, prepared, baseline
        loader, before = baseline.saver.loader, history.header
        restorer = Restorer(loader, unstored_values(earlier, loader))
        self._header, self._candidates = header_of(prepared, baseline), Candidates(restorer)
        self._memo = group_results((record, restorer.result(record)) for record in history.results)
        self._forced = _void(self._memo, request, prepared) if request.ref else None
        was_cut_short = history.row.status in ("suspended", "interrupted") and not self._forced
        self._invalidation = Invalidation(
            baseline,
            self._header.definitions,
            before.definitions,
            was_cut_short=was_cut_short,
            keeps_attempts=not self._forced,
        )
        version = self._invalidation.version
        self._lost, self._to_run = LostValues(baseline, version), set[int]()
        baseline.resources.left = {
            each: left for each, left in history.left.items() if version(each) in (left, UNKNOWN)
        }
        self._invalidation.initial = before.initial
        self._header.left = dict(baseline.resources.left)
        self._header.initial |= {each: was for each, was in before.initial.items() if each in self._header.left}

    def settle(self) -> None:
        """A recomputed value may differ, which puts its readers in doubt, and those may need other lost values."""
        plan, lost, history = self._prepared.plan, self._lost, self._history
        altered = differing(self._prepared.inputs, history.header.inputs, self._baseline)
        self._invalidation.sift(plan, self._memo, altered)
        succeeded = (each for each in self._priors() if each.is_valid and each.result.status is Status.SUCCESS)
        without_fingerprint = [each.record for each in succeeded if not (each.record.fingerprint or each.is_composite)]
        while True:
            valid = {each.key for each in self._priors() if each.is_valid}
            dropped = (
                each.fingerprint
                for each in history.results
                if each.fingerprint and each.fingerprint.seen and each.key not in valid
            )
            count = len(lost.to_redo)
            lost.unrepeatable = {}
            lost.files_read = {pair for each in dropped for pair in each.seen.items()}
            self._to_run = lost.mark(plan, self._memo)
            if len(lost.to_redo) == count:
                break
            self._invalidation.sift(plan, self._memo, altered)
        self._candidates.trusted = {
            each.key: each for each in without_fingerprint if lost.to_redo and each.key not in lost.to_redo
        }
        for step, why in lost.unrepeatable.items():
            raise PipelineError.of(output_gone(step, why))
        reasons = [
            *self._invalidation.changed.values(),
            *(f"`{StepId(key.step).short}` must run again: {why}." for key, why in lost.to_redo.items()),
        ]
        refuse_absent(self._prepared, self._to_run, next(iter(reasons), ""))

    def plan(self) -> tuple[ResumePlan, list[Entry]]:
        history, forced, changed = self._history, self._forced, self._invalidation.changed
        standing = sorted(number for prior in self._priors() for number, _, _ in prior.attempts)
        reusable = self._gather_candidates()
        is_new_run = bool(forced) or (history.row.status == "success" and bool(self._to_run or changed))
        notes = tuple(map(self._prepared.mask, self._notes(is_new_run=is_new_run, keeps_any=bool(standing))))
        plan = ResumePlan(
            self._memo,
            self._candidates,
            notes,
            forced=forced,
            changed=changed,
            earlier_runs=tuple(filter(None, [history.row.rerun_of, history.row.id])),
            was_interrupted=history.row.status == "interrupted",
        )
        sends = tuple(history.sends.values())
        header = self._header if forced else self._with_earlier_answers(self._header)
        if not is_new_run:
            plan = dataclasses.replace(
                plan,
                spent=history.spent,
                rerun_of=history.row.rerun_of,
                sends=sends,
                turns=history.turns,
                is_complete=history.row.status == "success",
            )
            return plan, [structs.replace(header, kept=standing, spent=history.spent)]
        kept = [history.results[number] for number in standing]
        records = [
            structs.replace(each, is_event=False) for each in {id(each): each for each in (*kept, *reusable)}.values()
        ]
        unsure = tuple(
            each for each in sends if each.outcome == "unknown" and not StepId(each.step).is_within(forced or "")
        )
        plan = dataclasses.replace(plan, rerun_of=history.row.id, sends=unsure, is_new_run=True)
        return plan, [*records, *unsure, structs.replace(header, kept=list(range(len(kept))))]

    def _priors(self) -> Iterator[PriorResult]:
        return (prior for top in self._memo.values() for prior in top.walk())

    def _gather_candidates(self) -> list[ResultRecord]:
        history, forced, voided = self._history, self._forced or "", self._invalidation.voided
        follows = f"it follows `{StepId(forced).short}`, of which a rerun was asked for"
        self._candidates.why_redone = self._lost.to_redo | {
            key: RERUN_ASKED if StepId(key.step).is_within(forced) else follows for key in voided
        }
        recent = set(map(id, history.results))
        possible = (each for each in (history.results if forced else history.all_results) if each.key not in voided)
        return self._candidates.add(possible, lambda each: id(each) in recent) if self._to_run else []

    def _with_earlier_answers(self, header: RunHeader) -> RunHeader:
        """What was approved or answered in advance still is, but a used approval does not outlast a change."""
        before, has_changed = self._history.header, self._invalidation.changed or self._lost.to_redo
        used = {StepId(each.task_id).short for each in self._history.decisions if has_changed}
        approved = (each for each in before.approved if StepId(each).root not in used)
        return structs.replace(
            header, approved=sorted({*header.approved, *approved}), answers=before.answers | header.answers
        )

    def _notes(self, *, is_new_run: bool, keeps_any: bool) -> Iterator[str]:
        run_id, changes = self._history.row.id, list(self._invalidation.changed.values())
        if self._forced:
            yield f"Rerun of {run_id} from `{StepId(self._forced).short}`."
        else:
            yield f"A new run, since {run_id} had succeeded." if is_new_run else "Resumed."
        yield from changes[:_MAX_LISTED]
        if len(changes) > _MAX_LISTED:
            yield f"So have {len(changes) - _MAX_LISTED:,} more tasks."
        if uncompared := keeps_any and _uncompared(self._prepared, self._baseline):
            yield f"Taken as unchanged, since it cannot be compared: {'; '.join(uncompared[:_MAX_LISTED])}."
        if redone := list(dict.fromkeys(StepId(key.step).without_items.short for key in reversed(self._lost.to_redo))):
            yield f"Recomputed, since what it made is needed and is gone: {listing(redone[:_MAX_LISTED], 'and')}."


def _uncompared(prepared: PreparedRun, baseline: Baseline) -> list[str]:
    found: list[str] = []
    for plan in prepared.plan.with_children():
        reaches = (baseline.reach_of(function.call) for function in plan.functions.values())
        found += (doubt for reach in reaches if reach for doubt in reach.doubts)
        for name, value in (prepared.outside if plan is prepared.plan else plan.variables).items():
            if (saved := baseline.saved(value)) and not (saved.ref.is_comparable or isinstance(value, Absent)):
                found.append(f"`{name}`, a {type(value).__name__}")
    return list(dict.fromkeys(found))


def output_gone(step: str, why: str) -> str:
    return (
        f"the output of `{StepId(step).short}` is needed, and is gone because {why}. It had succeeded, so it is not "
        f"repeated unasked. `rerun {StepId(step).short}` would repeat it."
    )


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
