"""Which results must be made again because something that is left to run needs what is gone."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from ...spec.graph import reach
from ...spec.names import Origin
from ...spec.resolved import Task
from ..journal.entries import Pass
from ..model.step_id import StepId
from ..plan.plan import Plan
from .baseline import Baseline
from .prior import PriorResult, PriorResults, task_of
from .reads import value_name

REPEATS_ITS_EFFECT = ("command", "prompt", "notify")


class LostValues:
    def __init__(self, baseline: Baseline, version: Callable[[str], str]) -> None:
        self.to_redo: dict[Pass, str] = {}
        self.unrepeatable: dict[str, str] = {}
        """By step, why the output of a command, a prompt or a message is gone. Only a rerun may repeat these."""
        self.files_read: set[tuple[str, str]] = set()
        """The files that the tasks which may run had read, each with its version then."""
        self._baseline, self._version = baseline, version
        self._variables: set[str] = set()
        """Those that the tasks which may run will read."""

    def mark(self, plan: Plan, memo: PriorResults, *, all_wanted: bool = False) -> set[int]:
        """Go backwards through the results, from what the tasks that may still run will read. Returns those tasks."""
        spec = plan.spec
        priors = [(task, prior) for prior in memo.values() if (task := task_of(plan, prior))]
        latest = {task.index: prior for task, prior in priors}
        onward = [[*task.dependents, *(head for head, _ in task.back_edges)] for task in spec.tasks]
        unsettled = [
            task.index for task in spec.tasks if plan.wants(task) and not _is_settled(latest.get(task.index), task)
        ]
        to_run = {index for index in reach(unsettled, onward) if plan.wants(spec.tasks[index])}
        wanted: dict[int, set[Origin]] = defaultdict(set)

        def want(task: Task) -> None:
            for read in results_read(plan, task):
                wanted[read.task].add(read)
                self._variables.add(value_name(spec.tasks[read.task].id))
            self._variables.update(self._variables_read(plan, task))

        for index in to_run:
            want(spec.tasks[index])
        for task in spec.tasks if all_wanted else ():
            wanted[task.index].add(Origin("value", task=task.index))
        for task, prior in reversed(priors):
            reads = wanted.pop(task.index, set()) if prior.is_valid else set(wanted[task.index])
            if not prior.is_valid and (task.back_edges or task.config.route):
                reads.add(Origin("value", task=task.index))
            if self._mark_one(prior, plan, task, reads):
                want(task)
        return to_run

    def _mark_one(self, prior: PriorResult, plan: Plan, task: Task, reads: Collection[Origin]) -> bool:
        """Returns whether it, or a part of it, is to run again."""
        child, count = plan.tasks[task.index].child, len(self.to_redo)
        if task.config.has_items and StepId(prior.key.step).item is None:
            for item in prior.parts.values():
                self._mark_one(item, plan, task, reads)
        elif child and (prior.parts or not prior.is_valid):
            self.mark(child, prior.parts, all_wanted=bool(reads) or bool(task.outputs and not prior.is_valid))
        if prior.is_valid and not (prior.parts and prior.is_composite):
            missing = next(filter(None, map(prior.why_missing, reads)), None)
            undone = self._undone_change(prior)
            if task.kind in REPEATS_ITS_EFFECT and (why := missing or undone):
                self.unrepeatable[prior.key.step] = why
            elif why := (missing and f"its value is needed, and {missing}") or undone:
                prior.why_lost = self.to_redo[prior.key] = why
        return len(self.to_redo) > count

    def _undone_change(self, prior: PriorResult) -> str | None:
        fingerprint, resources = prior.record.fingerprint, self._baseline.resources
        for resource, version in fingerprint.written.items() if fingerprint else ():
            kind, _, name = resource.partition(":")
            if kind == "var" and name in self._variables and resources.is_change_gone(resource):
                return f"its change to `{name}` is needed, and is gone"
            if (
                kind == "path"
                and (resource, version) in self.files_read
                and version != self._version(resource) == resources.left.get(resource)
            ):
                return f"a later task has rewritten `{name}`, which is needed as this task wrote it"
        return None

    def _variables_read(self, plan: Plan, task: Task) -> Iterator[str]:
        bound, baseline = plan.tasks[task.index], self._baseline
        values = [
            plan.variables.get(read.name, baseline.outside.get(read.name))
            for read in bound.reads
            if read.kind == "outside"
        ]
        for inner in (inner for child in bound.children for inner in child.with_children()):
            values += [*inner.variables.values(), *(each.call for each in inner.functions.values())]
        for value in [*values, *bound.callables]:
            if watcher := (saved := baseline.saved(value)) and baseline.watcher_of(saved):
                yield watcher.name
            if reach := baseline.reach_of(value):
                yield from (each.name for each in reach.tracked)


def _is_settled(prior: PriorResult | None, task: Task) -> bool:
    if prior is None or not prior.is_valid:
        return False
    back_edge = prior.record.back_edge
    return back_edge is None or (
        task.back_edges[back_edge][1].on_limit == "continue" and not prior.record.update.goes_back_to
    )


def results_read(plan: Plan, task: Task) -> Iterator[Origin]:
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
