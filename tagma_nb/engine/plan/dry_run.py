"""A dry run: what would run, and with which text, as far as that can be known without running anything."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from ...plugins import Expression, TaskError
from ...spec.names import Origin
from ...spec.resolved import Spec, Task
from ..model.state import TaskState
from ..model.step_id import StepId
from ..values.lookup import CONSTANTS
from ..values.rendering import NotText, as_text, describe, shorten
from ..values.scope import PipelineValues, Scope, filled_text
from .plan import Plan
from .prepared import PreparedRun

_MOST_ITEMS = 12
_LONGEST_TEXT = 2000
_HARMLESS_BUILTINS = {"range", "len", "sorted", "list"}


class PlannedStep(NamedTuple):
    task: str
    kind: str
    does: str
    """The final command or prompt. A value that is not known yet is shown as `‹name›`."""
    note: str


class NotKnownYet(Exception):
    """Only running a task would give this value."""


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
    if config.trigger:
        yield "after approval" if config.trigger.type == "manual" else f"after its `{config.trigger.type}` trigger"
    for head, edge in task.back_edges:
        yield f"may go back to `{spec.ref_of(spec.tasks[head])}`, for up to {edge.max_laps:,} laps"


class _DryScope(Scope):
    def follow(self, origin: Origin) -> Any:
        if origin.task >= 0 or origin.kind == "memory" or origin.is_special("tasks"):
            raise NotKnownYet
        return super().follow(origin)


class DryStep:
    """A task, or an item of one, as it would be in its first lap and attempt."""

    def __init__(self, plan: Plan, task: Task, special: Mapping[str, Any] | None = None) -> None:
        self.task, self.plan = task, plan.tasks[task.index]
        self._special = {"lap": 1, "attempt": 1, "previous": None, **(special or {})}

    def special(self, name: str) -> Any:
        if name not in self._special:
            raise NotKnownYet
        return self._special[name]

    def saved_special(self, name: str) -> None:
        return None

    def own_state(self) -> TaskState:
        raise NotKnownYet


class _DescribedStep(DryStep):
    def __init__(self, prepared: PreparedRun, task: Task, special: Mapping[str, Any] | None = None) -> None:
        super().__init__(prepared.plan, task, special)
        self._mask = prepared.mask
        self._scope = _DryScope(PipelineValues(prepared.spec, prepared.outside), self.plan.origins, self)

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
        listed = self.task.config.for_each
        with contextlib.suppress(NotKnownYet):
            found = self.evaluate(listed, "for_each") if isinstance(listed, Expression) else listed
            if isinstance(found, list | tuple | range):
                return list(islice(found, _MOST_ITEMS + 1))
        return None

    def evaluate(self, expression: Expression, key: str) -> Any:
        if self.task.loop is not None:
            raise NotKnownYet
        return evaluate_harmlessly(self._scope, expression, key)


def evaluate_harmlessly(scope: Scope, expression: Expression, key: str) -> Any:
    """Only over plain values and harmless built-ins: a dry run calls no function of the user's, and no method."""
    unknown = set(expression.names) - {*scope.origins, *CONSTANTS, *_HARMLESS_BUILTINS}
    if unknown or re.search(r"\.\s*[^\W\d]", expression):
        raise NotKnownYet
    with contextlib.suppress(TaskError):  # The run would fail for it, and not skip the task.
        values = (scope[name] for name in expression.names if name in scope.origins)
        if all(isinstance(each, str | int | float | list | tuple | dict | range | None) for each in values):
            return scope.evaluate(expression, key)
    raise NotKnownYet
