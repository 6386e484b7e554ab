"""A stored run's results, grouped by pass."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ...spec.names import Origin
from ...spec.resolved import Task
from ..journal.entries import Pass, ResultRecord
from ..model.results import Result
from ..model.status import Status
from ..model.step_id import StepId
from ..plan.plan import Plan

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
    """A rerun of it, or of something before it, was asked for."""
    why_lost: str | None = None
    """Why it must run again although nothing has changed: its value or its effect is needed, and is gone."""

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

    def why_missing(self, read: Origin) -> str | None:
        """Why this cannot be read from it, if it cannot. A `for_each` or a `uses` leaves that to its parts."""
        result = self.result
        if read.kind == "stream":
            streams = (each for name, each in result.saved_streams.items() if read.name in ("", name))
            return next(filter(None, (each.why_gone(verify=True) for each in streams)), None)
        if result.status is not Status.SUCCESS or (self.is_composite and self.record.frozen_value is None):
            return None
        saved = result.saved_outputs.get(read.name) if read.kind == "output" else result.saved
        return saved.why_gone(verify=True) if saved else "it was not stored"

    @property
    def is_composite(self) -> bool:
        return (bool(self.parts) and self.record.value is None) or self.record.items is not None

    def drop(self) -> None:
        self.attempts.clear()
        self.parts.clear()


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


def task_of(plan: Plan, prior: PriorResult) -> Task | None:
    step = StepId(prior.key.step).local
    index = plan.spec.references.index.get(step if step.item is None else step.root)
    return None if index is None else plan.spec.tasks[index]
