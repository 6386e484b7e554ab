"""A dry run: what would run, and with which text, as far as that can be known without running anything."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from ...plugins import Expression, TaskError
from ...spec.problems import listing
from ...spec.resolved import Spec, Task
from ..model.step_id import StepId
from ..values.rendering import NotText, as_text, describe, shorten
from ..values.scope import PipelineValues, filled_text
from .known_values import DryScope, DryStep, NotKnownYet, evaluate_harmlessly, known_items
from .prepared import PreparedRun

_MOST_ITEMS = 12
_LONGEST_TEXT = 2000


class PlannedStep(NamedTuple):
    task: str
    kind: str
    does: str
    """The final command or prompt. A value that is not known yet is shown as `‹name›`."""
    note: str


def dry_run(prepared: PreparedRun, forecast: Mapping[int, str]) -> Iterator[PlannedStep]:
    """`forecast` says, by task, whether a stored result would be reused."""
    spec = prepared.spec
    skipped: set[int] = set()
    for task in filter(prepared.plan.wants, (spec.tasks[index] for index in spec.order)):
        step, ref = _DescribedStep(prepared, task), spec.ref_of(task)
        why_skipped = _why_skipped(step, skipped)
        if why_skipped:
            skipped.add(task.index)
        note = prepared.mask(
            why_skipped or "; ".join(filter(None, [forecast.get(task.index), *_conditions(spec, task)]))
        )
        items = None if why_skipped else step.items()
        if not items:
            yield step.planned(ref, note if items is None else "it has no items")
            continue
        for index, item in enumerate(items[:_MOST_ITEMS]):
            if index == _MOST_ITEMS - 1 and len(items) > _MOST_ITEMS:
                note = "and more items after this"
            yield _DescribedStep(prepared, task, {"item": item}).planned(StepId.of_item(ref, index), note)
            note = ""


def _why_skipped(step: "_DescribedStep", skipped: set[int]) -> str | None:
    config, gone = step.task.config, [each in skipped for each in step.task.dependencies]
    if any(gone) and (config.activation == "all" or (config.activation == "any" and all(gone))):
        return "skipped, like what it needs"
    with contextlib.suppress(NotKnownYet):
        if config.when is not None and not step.evaluate(config.when, "when"):
            return f"skipped: `{config.when.strip()}` is false"
    return None


def _conditions(spec: Spec, task: Task) -> Iterator[str]:
    config = task.config
    if config.when is not None:
        yield f"if `{config.when.strip()}`"
    for router in (spec.tasks[index] for index in task.dependencies if spec.tasks[index].config.route):
        yield f"if the route of `{spec.ref_of(router)}` chooses it"
    if isinstance(config.for_each, Expression):
        yield f"for each of `{config.for_each.strip()}`"
    elif config.matrix:
        yield f"for each combination of {listing(config.matrix, 'and')}"
    if config.trigger:
        yield "after approval" if config.trigger.type == "manual" else f"after its `{config.trigger.type}` trigger"
    for head, edge in task.back_edges:
        yield f"may go back to `{spec.ref_of(spec.tasks[head])}`, for up to {edge.max_laps:,} laps"


class _DescribedStep(DryStep):
    def __init__(self, prepared: PreparedRun, task: Task, special: Mapping[str, Any] | None = None) -> None:
        super().__init__(prepared.plan, task, special)
        self._mask = prepared.mask
        self._scope = DryScope(PipelineValues(prepared.spec, prepared.outside), self.plan.origins, self)

    def planned(self, ref: str, note: str) -> PlannedStep:
        errors: list[str] = []

        def text_of(path: str, render: Callable[[Any], str] = as_text) -> str:
            try:
                return render(self._scope.at(path))
            except TaskError as error:
                errors.append(f"it would not run: {error}")
            except (NotKnownYet, NotText):
                pass
            return f"‹{path}›"

        if function := self.plan.function:
            passed = function.filled_from(self.plan.origins)
            text = f"{self.task.text}({', '.join(f'{name}={text_of(name, describe)}' for name in passed)})"
        else:
            text = filled_text(self.task, text_of)
        if errors and not note.startswith("skipped"):
            note = self._mask(errors[0])
        return PlannedStep(ref, self.task.kind, shorten(self._mask(text), _LONGEST_TEXT), note)

    def items(self) -> list[Any] | None:
        items = known_items(self.task, self.evaluate)
        return None if items is None else list(islice(items, _MOST_ITEMS + 1))

    def evaluate(self, expression: Expression, key: str) -> Any:
        if self.task.loop is not None:
            raise NotKnownYet
        return evaluate_harmlessly(self._scope, expression, key)
