"""Which of a stored run's results still stand, and which lost values must be recomputed.

A resume goes through the scheduler from the start. A task that has a standing result gives that, and does not run.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ...plugins import Usage
from ...spec.graph import reach
from ...spec.names import Origin
from ...spec.resolved import Task
from ..journal.entries import Definition, Pass, ResultRecord, Send
from ..model.glances import glance
from ..model.results import IN_STDOUT, NOT_HELD, Result
from ..model.status import FAILURES, Status
from ..model.step_id import StepId
from ..plan.plan import Plan
from .definitions import Change, changes

PriorResults = dict[Pass, "PriorResult"]


@dataclass(eq=False, slots=True)
class PriorResult:
    """What is recorded of one pass of a task or an item."""

    key: Pass
    attempts: list[tuple[int, ResultRecord, Result]] = field(default_factory=list)
    """Each with its number in the journal."""
    parts: PriorResults = field(default_factory=dict)
    """Its items, or the tasks inside it, in the order in which they ended."""
    is_valid: bool = False
    """If not, its attempts only count."""
    is_void: bool = False
    is_lost: bool = False
    """It is valid, but it must run again for a value that is needed and was not stored."""

    @property
    def record(self) -> ResultRecord:
        return self.attempts[-1][1]

    @property
    def result(self) -> Result:
        return self.attempts[-1][2]

    def walk(self) -> "Iterator[PriorResult]":
        yield self
        for part in self.parts.values():
            yield from part.walk()

    def has(self, read: Origin) -> bool:
        result = self.result
        if read.kind == "stream":
            return not any(each.result.output_is_lost for each in self.walk() if each.attempts)
        if result.status is not Status.SUCCESS:
            return True
        return read.name in result.outputs if read.kind == "output" else result.held is not NOT_HELD


@dataclass(frozen=True)
class ResumePlan:
    """What a resume or a rerun starts with."""

    memo: PriorResults = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    spent: Usage = Usage()  # noqa: RUF009
    rerun_of: str | None = None
    forced: str | None = None
    """The step that is being rerun, and so does not use its cache."""
    sends: tuple[Send, ...] = ()
    is_complete: bool = False
    """The run had succeeded and nothing has changed, so not even a hook runs."""


def group_results(results: Iterable[tuple[ResultRecord, Result]]) -> PriorResults:
    top: PriorResults = {}

    def touch(key: Pass) -> PriorResult:
        siblings = touch(key.parent).parts if key.parent else top
        prior = siblings[key] = siblings.pop(key) if key in siblings else PriorResult(key)
        return prior

    for number, (record, result) in enumerate(results):
        prior = touch(record.key)
        if prior.attempts and not prior.record.was_retried and prior.record.update.attempt == record.update.attempt:
            prior.attempts.pop()  # It was recorded before a lap was asked for, and again after.
        elif prior.attempts and prior.record.elements != record.elements:
            prior.attempts.clear()
        prior.attempts.append((number, record, result))
        if record.was_retried:
            prior.parts.clear()
    return top


@dataclass
class Invalidation:
    now: Sequence[Definition]
    before: Sequence[Definition]
    was_cut_short: bool
    """Its user has not seen it fail."""
    keeps_attempts: bool
    said: dict[str, None] = field(default_factory=dict)
    """What has changed, in sentences."""
    to_run: set[int] = field(default_factory=set)
    """The tasks of the outermost pipeline that may have to run."""

    def settle(self, plan: Plan, memo: PriorResults, altered: Collection[str]) -> None:
        """Drop from the memo what is no longer valid, and mark what is lost."""
        self._sift(plan, memo, self.now[0], self.before[0], altered)
        self.to_run = _mark_lost(plan, memo, all_wanted=False)

    def _sift(
        self, plan: Plan, memo: PriorResults, now: Definition, before: Definition, altered: Collection[str]
    ) -> bool:
        """Returns whether all of it is valid. What follows from a result that falls, falls too."""
        spec = plan.spec
        edits = changes(plan, now, before, altered)
        self.said |= {
            f"`{spec.ref_of(spec.tasks[index])}` has changed: {each.what}.": None for index, each in edits.items()
        }
        dependents = [task.dependents for task in spec.tasks]
        succeeded = {
            _task(plan, prior) for prior in memo.values() if prior.attempts and prior.result.status is Status.SUCCESS
        }
        tainted: set[int] = set()
        is_whole = not edits

        def is_clean(index: int) -> bool:
            return index not in tainted

        for prior in list(memo.values()):
            task = _task(plan, prior)
            if task is None:
                is_whole = False
                self.said[f"`{StepId(prior.key.step).short}` has been removed."] = None
                del memo[prior.key]
                continue
            went_back = prior.record.update.goes_back_to if prior.attempts else None
            if prior.is_void or task.index in tainted or _is_edited(prior, edits.get(task.index)):
                prior.attempts.clear()
                prior.parts.clear()
            followers = (spec.tasks[each] for each in task.dependents if spec.tasks[each] in succeeded)
            has_gone_on = self.was_cut_short and any(
                task.track.on_failure == "ignore" or each.config.activation == "always" for each in followers
            )
            self._judge(prior, plan, task, now, before, stands_failed=has_gone_on or _loop_took_up(prior, task))
            if not prior.is_valid:
                is_whole = False
                head = spec.references.index.get(went_back or "")
                fallen = task.dependents if head is None else [head]
                tainted |= reach(filter(is_clean, fallen), dependents, is_clean)
            if not (prior.attempts or prior.parts):
                del memo[prior.key]
        return is_whole

    def _judge(
        self,
        prior: PriorResult,
        plan: Plan,
        task: Task,
        now: Definition,
        before: Definition,
        *,
        stands_failed: bool = False,
    ) -> None:
        has_failed = bool(prior.attempts) and prior.result.status in FAILURES
        if (
            has_failed
            and stands_failed
            and not prior.record.was_retried
            and not any(each.is_void for each in prior.walk())
        ):
            prior.parts.clear()
            prior.is_valid = True
            return
        parts_stand = True
        child = plan.tasks[task.index].child
        if task.config.for_each is not None and StepId(prior.key.step).item is None:
            for item in prior.parts.values():
                if item.is_void:
                    item.attempts.clear()
                    item.parts.clear()
                self._judge(item, plan, task, now, before)
                parts_stand &= item.is_valid
        elif child and prior.parts:
            inner = self.now[now.children[task.id]], self.before[before.children[task.id]]
            parts_stand = self._sift(child, prior.parts, *inner, ())
        prior.is_valid = bool(prior.attempts) and parts_stand and not has_failed
        if not prior.is_valid:
            counted = (each for each in prior.attempts if each[1].is_attempt and each[2].status in FAILURES)
            prior.attempts = list(counted) if self.keeps_attempts else []


def _task(plan: Plan, prior: PriorResult) -> Task | None:
    index = plan.spec.references.index.get(StepId(prior.key.step).local)
    return None if index is None else plan.spec.tasks[index]


def _is_edited(prior: PriorResult, change: Change | None) -> bool:
    return change is not None and (not prior.attempts or prior.record.update.lap >= change.from_lap)


def _loop_took_up(prior: PriorResult, task: Task) -> bool:
    """A failure that only met the limit is tried again: its cause may have been mended by hand."""
    if not prior.attempts or prior.record.back_edge is None:
        return False
    return bool(prior.record.update.goes_back_to) or task.back_edges[prior.record.back_edge][1].on_limit != "fail"


def _mark_lost(plan: Plan, memo: PriorResults, *, all_wanted: bool) -> set[int]:
    """Go backwards through the results, from what the tasks that may still run will read. Returns all that may run."""
    spec = plan.spec
    priors = [(task, prior) for prior in memo.values() if (task := _task(plan, prior))]
    latest = {task.index: prior for task, prior in priors}
    onward = [[*task.dependents, *(head for head, _ in task.back_edges)] for task in spec.tasks]
    unsettled = [
        task.index for task in spec.tasks if plan.wants(task) and not _is_settled(latest.get(task.index), task)
    ]
    to_run = {index for index in reach(unsettled, onward) if plan.wants(spec.tasks[index])}
    wanted: dict[int, set[Origin]] = defaultdict(set)

    def want(reads: Iterable[Origin]) -> None:
        for read in reads:
            wanted[read.task].add(read)

    want(read for index in to_run for read in _reads(plan, spec.tasks[index]))
    want(Origin("value", task=task.index) for task in spec.tasks if all_wanted)
    for task, prior in reversed(priors):
        if prior.is_valid:
            prior.is_lost = not all(map(prior.has, wanted.pop(task.index, ())))
        if prior.is_lost:
            to_run.add(task.index)
            want(_reads(plan, task))
        if prior.is_lost or not prior.is_valid:
            _want_parts(prior, plan, task)
    return to_run


def _is_settled(prior: PriorResult | None, task: Task) -> bool:
    if prior is None or not prior.is_valid:
        return False
    back_edge = prior.record.back_edge
    return back_edge is None or (
        task.back_edges[back_edge][1].on_limit == "continue" and not prior.record.update.goes_back_to
    )


def _want_parts(prior: PriorResult, plan: Plan, task: Task) -> None:
    """A task that is made of parts needs all their values to make its own."""
    child = plan.tasks[task.index].child
    if task.config.for_each is not None and StepId(prior.key.step).item is None:
        whole = [Origin("value"), *(Origin("output", name) for name in task.outputs)]
        for item in prior.parts.values():
            item.is_lost = item.is_valid and not all(map(item.has, whole))
            if item.is_lost or not item.is_valid:
                _want_parts(item, plan, task)
    elif child:
        _mark_lost(child, prior.parts, all_wanted=True)


def _reads(plan: Plan, task: Task) -> Iterator[Origin]:
    """The results of other tasks, or of its own last lap, that a task looks at."""
    spec, reads = plan.spec, plan.tasks[task.index].reads
    yield from (read for read in reads if read.task not in (-1, task.index))
    if task.kind == "prompt":
        commands = (spec.tasks[index] for index in task.dependencies if spec.tasks[index].kind == "command")
        yield from (Origin("output", name, each.index) for each in commands for name in each.outputs)
    if task.continues is not None:
        yield Origin("value", task=task.continues)
    gets_feedback = task.kind == "prompt" and task.loop == task.index
    if task.loop is not None and (gets_feedback or Origin("special", "previous") in reads):
        for sender in (spec.tasks[index] for index in spec.loops[task.loop].body):
            if any(head == task.loop for head, _ in sender.back_edges):
                yield Origin("value", task=sender.index)


def lend_objects(result: Result, live: Result) -> None:
    """Fill in, from the same result in memory, what the journal could not hold."""
    if result.output_is_lost and not live.output_is_lost and live.held is IN_STDOUT:
        result.stdout, result.stderr, result.output_is_lost, result.held = live.stdout, live.stderr, False, IN_STDOUT
    elif live.glance and live.held is not NOT_HELD and live.glance == glance(live.held):
        result.held = live.held if result.held is NOT_HELD else result.held
        result.outputs, result.glance = {**live.outputs, **result.outputs}, live.glance
    result.displays = live.displays
