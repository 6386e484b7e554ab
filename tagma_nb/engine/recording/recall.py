"""Which of a stored run's results still stand, and which lost values must be worked out again.

A resume goes through the scheduler from the start. A task that has a standing result gives that, and does not run.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ...plugins import Usage
from ...spec.graph import reach
from ...spec.names import Origin
from ...spec.resolved import Task
from ..glances import glance
from ..plan import Plan
from ..results import IN_STDOUT, NOT_HELD, Result
from ..state import short_id
from ..status import FAILURES, Status
from .definitions import Change, changes
from .entries import Definition, Kept, Place, Send

Memo = dict[Place, "Past"]


@dataclass(eq=False, slots=True)
class Past:
    """What is recorded of one pass of a task or an item."""

    place: Place
    attempts: list[tuple[int, Kept, Result]] = field(default_factory=list)
    """Each with its number in the journal."""
    parts: Memo = field(default_factory=dict)
    """Its items, or the tasks inside it, in the order in which they ended."""
    stands: bool = False
    """If not, its attempts only count."""
    is_void: bool = False
    is_lost: bool = False
    """It stands, but it must run again for a value that is needed and was not stored."""

    @property
    def kept(self) -> Kept:
        return self.attempts[-1][1]

    @property
    def result(self) -> Result:
        return self.attempts[-1][2]

    def walk(self) -> "Iterator[Past]":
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
class Heritage:
    """What a resume or a rerun starts with."""

    memo: Memo = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    spent: Usage = Usage()  # noqa: RUF009
    rerun_of: str | None = None
    forced: str | None = None
    """The step that is being rerun, and so does not use its cache."""
    sends: tuple[Send, ...] = ()
    is_complete: bool = False
    """The run had succeeded and nothing has changed, so not even a hook runs."""


def gather(results: Iterable[tuple[Kept, Result]]) -> Memo:
    top: Memo = {}

    def touch(place: Place) -> Past:
        siblings = touch(place.parent).parts if place.parent else top
        past = siblings[place] = siblings.pop(place) if place in siblings else Past(place)
        return past

    for number, (kept, result) in enumerate(results):
        past = touch(kept.place)
        if past.attempts and not past.kept.was_retried and past.kept.update.attempt == kept.update.attempt:
            past.attempts.pop()  # It was recorded before a lap was asked for, and again after.
        elif past.attempts and past.kept.elements != kept.elements:
            past.attempts.clear()
        past.attempts.append((number, kept, result))
        if kept.was_retried:
            past.parts.clear()
    return top


@dataclass
class Recall:
    now: Sequence[Definition]
    before: Sequence[Definition]
    was_cut_short: bool
    """Its user has not seen it fail."""
    keeps_attempts: bool
    said: dict[str, None] = field(default_factory=dict)
    """What has changed, in sentences."""
    to_run: set[int] = field(default_factory=set)
    """The tasks of the outermost pipeline that may have to run."""

    def settle(self, plan: Plan, memo: Memo, altered: Collection[str]) -> None:
        """Drop from the memo what no longer stands, and mark what is lost."""
        self._sift(plan, memo, self.now[0], self.before[0], altered)
        self.to_run = _mark_lost(plan, memo, all_wanted=False)

    def _sift(self, plan: Plan, memo: Memo, now: Definition, before: Definition, altered: Collection[str]) -> bool:
        """Gives whether all of it stands. What follows from a result that falls, falls too."""
        spec = plan.spec
        edits = changes(plan, now, before, altered)
        self.said |= {
            f"`{spec.short_id(spec.tasks[index])}` has changed: {each.what}.": None for index, each in edits.items()
        }
        dependents = [task.dependents for task in spec.tasks]
        succeeded = {
            _task(plan, past) for past in memo.values() if past.attempts and past.result.status is Status.SUCCESS
        }
        tainted: set[int] = set()
        is_whole = not edits

        def is_clean(index: int) -> bool:
            return index not in tainted

        for past in list(memo.values()):
            task = _task(plan, past)
            if task is None:
                is_whole = False
                self.said[f"`{short_id(past.place.step)}` has been removed."] = None
                del memo[past.place]
                continue
            went_back = past.kept.update.goes_back_to if past.attempts else None
            if past.is_void or task.index in tainted or _is_edited(past, edits.get(task.index)):
                past.attempts.clear()
                past.parts.clear()
            followers = (spec.tasks[each] for each in task.dependents if spec.tasks[each] in succeeded)
            has_gone_on = self.was_cut_short and any(
                task.track.on_failure == "ignore" or each.config.activation == "always" for each in followers
            )
            self._judge(past, plan, task, now, before, stands_failed=has_gone_on or _loop_took_up(past, task))
            if not past.stands:
                is_whole = False
                head = spec.references.index.get(went_back or "")
                fallen = task.dependents if head is None else [head]
                tainted |= reach(filter(is_clean, fallen), dependents, is_clean)
            if not (past.attempts or past.parts):
                del memo[past.place]
        return is_whole

    def _judge(
        self, past: Past, plan: Plan, task: Task, now: Definition, before: Definition, *, stands_failed: bool = False
    ) -> None:
        has_failed = bool(past.attempts) and past.result.status in FAILURES
        if has_failed and stands_failed and not past.kept.was_retried and not any(each.is_void for each in past.walk()):
            past.parts.clear()
            past.stands = True
            return
        parts_stand = True
        child = plan.tasks[task.index].child
        if task.config.for_each is not None and not past.place.step.endswith("]"):
            for item in past.parts.values():
                if item.is_void:
                    item.attempts.clear()
                    item.parts.clear()
                self._judge(item, plan, task, now, before)
                parts_stand &= item.stands
        elif child and past.parts:
            inner = self.now[now.children[task.id]], self.before[before.children[task.id]]
            parts_stand = self._sift(child, past.parts, *inner, ())
        past.stands = bool(past.attempts) and parts_stand and not has_failed
        if not past.stands:
            counted = (each for each in past.attempts if each[1].is_attempt and each[2].status in FAILURES)
            past.attempts = list(counted) if self.keeps_attempts else []


def _task(plan: Plan, past: Past) -> Task | None:
    index = plan.spec.references.index.get(past.place.step.rpartition("/")[2])
    return None if index is None else plan.spec.tasks[index]


def _is_edited(past: Past, change: Change | None) -> bool:
    return change is not None and (not past.attempts or past.kept.update.lap >= change.from_lap)


def _loop_took_up(past: Past, task: Task) -> bool:
    """A failure that only met the limit is tried again: its cause may have been mended by hand."""
    if not past.attempts or past.kept.way_back is None:
        return False
    return bool(past.kept.update.goes_back_to) or task.ways_back[past.kept.way_back][1].on_limit != "fail"


def _mark_lost(plan: Plan, memo: Memo, *, all_wanted: bool) -> set[int]:
    """Go backwards through the results, from what the tasks that may still run will read. Gives all that may run."""
    spec = plan.spec
    pasts = [(task, past) for past in memo.values() if (task := _task(plan, past))]
    latest = {task.index: past for task, past in pasts}
    onward = [[*task.dependents, *(head for head, _ in task.ways_back)] for task in spec.tasks]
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
    for task, past in reversed(pasts):
        if past.stands:
            past.is_lost = not all(map(past.has, wanted.pop(task.index, ())))
        if past.is_lost:
            to_run.add(task.index)
            want(_reads(plan, task))
        if past.is_lost or not past.stands:
            _want_parts(past, plan, task)
    return to_run


def _is_settled(past: Past | None, task: Task) -> bool:
    if past is None or not past.stands:
        return False
    way_back = past.kept.way_back
    return way_back is None or (
        task.ways_back[way_back][1].on_limit == "continue" and not past.kept.update.goes_back_to
    )


def _want_parts(past: Past, plan: Plan, task: Task) -> None:
    """A task that is made of parts needs all their values to make its own."""
    child = plan.tasks[task.index].child
    if task.config.for_each is not None and not past.place.step.endswith("]"):
        whole = [Origin("value"), *(Origin("output", name) for name in task.outputs)]
        for item in past.parts.values():
            item.is_lost = item.stands and not all(map(item.has, whole))
            if item.is_lost or not item.stands:
                _want_parts(item, plan, task)
    elif child:
        _mark_lost(child, past.parts, all_wanted=True)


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
            if any(head == task.loop for head, _ in sender.ways_back):
                yield Origin("value", task=sender.index)


def lend_objects(result: Result, live: Result) -> None:
    """Fill in, from the same result in memory, what the journal could not hold."""
    if result.output_is_lost and not live.output_is_lost and live.held is IN_STDOUT:
        result.stdout, result.stderr, result.output_is_lost, result.held = live.stdout, live.stderr, False, IN_STDOUT
    elif live.glance and live.held is not NOT_HELD and live.glance == glance(live.held):
        result.held = live.held if result.held is NOT_HELD else result.held
        result.outputs, result.glance = {**live.outputs, **result.outputs}, live.glance
    result.displays = live.displays
