"""Which of a stored run's results still stand.

A resume goes through the scheduler from the start, and a task that has a standing result gives that. A result that an
edit may have touched is dropped here, and is still reused if its fingerprint turns out the same when its turn comes.
"""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from msgspec import structs

from ...spec.graph import reach
from ...spec.resolved import Task
from ..journal.entries import Definition, Pass
from ..model.fingerprint import Fingerprint
from ..model.status import FAILURES, Status
from ..model.step_id import StepId
from ..plan.plan import Plan
from .absent import Absent
from .baseline import Baseline
from .caching import changed_product
from .edits import Change, Edits
from .files import is_folder
from .prior import PriorResult, PriorResults, task_of
from .resources import Resources


class Invalidation:
    def __init__(
        self,
        baseline: Baseline,
        now: Sequence[Definition],
        before: Sequence[Definition],
        *,
        was_cut_short: bool,
        keeps_attempts: bool,
    ) -> None:
        """A run that `was_cut_short` has not been seen to fail by its user."""
        self.changed: dict[str, str] = {}
        """For each step that was edited or removed, the sentence that says so."""
        self.voided: set[Pass] = set()
        self.initial: Mapping[str, str] = {}
        """The version of each variable before any task changed it, which it has again in a new process."""
        self._baseline, self._now, self._before = baseline, now, before
        self._was_cut_short, self._keeps_attempts = was_cut_short, keeps_attempts
        self._edits: dict[tuple[Plan, int], dict[int, Change]] = {}
        self._altered_inputs: Collection[str] = ()
        self.version = functools.cache(baseline.resources.version)

    def sift(self, plan: Plan, memo: PriorResults, altered_inputs: Collection[str]) -> None:
        """Drop from the memo what was edited, voided or lost, and all that follows from it."""
        self._altered_inputs = altered_inputs
        self._sift(plan, memo, self._now[0], self._before[0], None)

    def _sift(self, plan: Plan, memo: PriorResults, now: Definition, before: Definition, outer: str | None) -> bool:
        """Returns whether all of it is valid."""
        spec, edits = plan.spec, self._edits_of(plan, now, before, outer)
        dependents = [task.dependents for task in spec.tasks]
        succeeded = {
            task_of(plan, prior) for prior in memo.values() if prior.attempts and prior.result.status is Status.SUCCESS
        }
        tainted, voided = set[int](), set[int]()
        is_whole = not edits

        def spread(fallen: Iterable[int], into: set[int]) -> None:
            into |= reach((each for each in fallen if each not in into), dependents, lambda index: index not in into)

        for prior in list(memo.values()):
            task = task_of(plan, prior)
            if task is None:
                is_whole = False
                self.changed[prior.key.step] = f"`{StepId(prior.key.step).short}` has been removed."
                del memo[prior.key]
                continue
            head = spec.references.index.get(prior.record.update.goes_back_to or "") if prior.attempts else None
            fallen = task.dependents if head is None else [head]
            prior.is_void |= task.index in voided
            if not self._keeps_attempts and (void := [each for each in prior.walk() if each.is_void]):
                self.voided.update(part.key for each in void for part in each.walk())
                spread(fallen, voided)
            if task.index in tainted or _is_edited(prior, edits.get(task.index)):
                prior.drop()
            followers = (spec.tasks[each] for each in task.dependents if spec.tasks[each] in succeeded)
            has_gone_on = self._was_cut_short and any(
                task.track.on_failure == "ignore" or each.config.activation == "always" for each in followers
            )
            self._judge(prior, plan, task, now, before, stands_failed=has_gone_on or _loop_took_up(prior, task))
            if not prior.is_valid:
                is_whole = False
                spread(fallen, tainted)
            if not (prior.attempts or prior.parts):
                del memo[prior.key]
        return is_whole

    def _edits_of(self, plan: Plan, now: Definition, before: Definition, outer: str | None) -> dict[int, Change]:
        if (plan, id(before)) not in self._edits:
            edits = Edits(plan, self._baseline, now, before).by_task(() if outer else self._altered_inputs)
            self._edits[plan, id(before)] = edits
            for index, change in edits.items():
                task = plan.spec.tasks[index]
                step = StepId.of_inner(StepId(outer).without_items, task.id) if outer else task.id
                self.changed[step] = (
                    f"`{StepId(step).short if outer else plan.spec.ref_of(task)}` has changed: {change.what}."
                )
        return self._edits[plan, id(before)]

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
        stands = bool(prior.attempts) and (stands_failed or not has_failed)
        if (
            prior.is_void
            or prior.why_lost
            or (stands and (prior.record.is_provisional or self._has_changed(prior, plan, task)))
        ):
            prior.drop()
        elif (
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
        if task.config.has_items and StepId(prior.key.step).item is None:
            has_gone_on = self._was_cut_short and bool(prior.attempts) and not has_failed  # As `max_failed` allows.
            for item in prior.parts.values():
                self._judge(item, plan, task, now, before, stands_failed=has_gone_on)
                parts_stand &= item.is_valid
        elif child and prior.parts:
            inner = self._now[now.children[task.id]], self._before[before.children[task.id]]
            parts_stand = self._sift(child, prior.parts, *inner, prior.key.step)
        prior.is_valid = bool(prior.attempts) and parts_stand and not has_failed
        if (
            not prior.is_valid
            and task.kind == "prompt"
            and not (task.config.has_items and StepId(prior.key.step).item is None)
        ):
            prior.parts.clear()  # They are of the pipelines that it called as tools, and are matched by fingerprint.
        if not prior.is_valid:
            counted = (each for each in prior.attempts if each[1].is_attempt and each[2].status in FAILURES)
            prior.attempts = list(counted) if self._keeps_attempts else []

    def _has_changed(self, prior: PriorResult, plan: Plan, task: Task) -> bool:
        record, function = prior.record, plan.tasks[task.index].function
        fingerprint = record.fingerprint or Fingerprint("")
        if not (fingerprint.seen or fingerprint.written or record.steering_seen):
            return False
        seen = {**record.steering_seen, **fingerprint.seen}
        if function and isinstance(function.call, Absent):  # They are those of the notebook's process.
            seen = _without_process_state(seen)
            fingerprint = structs.replace(fingerprint, written=_without_process_state(fingerprint.written))
        seen = {each: version for each, version in seen.items() if self.initial.get(each) != self.version(each)}
        resources = self._baseline.resources
        changed = resources.first_change(seen, self.version)
        what = (
            resources.describe(changed, seen)
            if changed
            else product_to_redo(resources, task, fingerprint, self.version)
        )
        if what:
            step = StepId(prior.key.step).without_items
            self.changed.setdefault(step, f"`{step.short}` has changed: {what}.")
        return what is not None


def product_to_redo(
    resources: Resources, task: Task, fingerprint: Fingerprint, version: Callable[[str], str]
) -> str | None:
    """A command that is not cached is never repeated for its files."""
    if not (task.cache or task.kind == "python"):
        return None
    written = {each: was for each, was in fingerprint.written.items() if version(each) != resources.left.get(each)}
    if not task.cache:  # Others may add to a folder that it wrote in.
        written = {each: was for each, was in written.items() if not (is_folder(was) and version(each))}
    return changed_product(resources, written, version)


def _without_process_state(versions: Mapping[str, str]) -> dict[str, str]:
    return {each: version for each, version in versions.items() if not each.startswith(("env:", "cwd:"))}


def _is_edited(prior: PriorResult, change: Change | None) -> bool:
    return change is not None and (not prior.attempts or prior.record.update.lap >= change.from_lap)


def _loop_took_up(prior: PriorResult, task: Task) -> bool:
    """A failure that only met the limit is tried again: its cause may have been mended by hand."""
    if not prior.attempts or prior.record.back_edge is None:
        return False
    return bool(prior.record.update.goes_back_to) or task.back_edges[prior.record.back_edge][1].on_limit != "fail"
