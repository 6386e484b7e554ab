"""What can be known of a task before anything runs."""

import contextlib
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import Any

from ...plugins import Expression, TaskError
from ...spec.fan_out import check_matrix, combinations
from ...spec.limits import MAX_ITEMS
from ...spec.names import Origin
from ...spec.problems import Problems
from ...spec.resolved import Task
from ..model.state import TaskState
from ..values.lookup import CONSTANTS
from ..values.scope import PipelineValues, Scope
from .plan import Plan

_HARMLESS_BUILTINS = {"range", "len", "sorted", "list"}


class NotKnownYet(Exception):
    """Only running a task would give this value."""


class DryScope(Scope):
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


def known_items(task: Task, evaluate: Callable[[Expression, str], Any]) -> Iterable[Any] | None:
    """None if it has no items, or only a run can list them."""
    config = task.config
    written: Mapping[str, Any] = config.matrix or {"for_each": config.for_each}
    try:
        lists = {
            key: evaluate(listed, key) if isinstance(listed, Expression) else listed for key, listed in written.items()
        }
    except NotKnownYet:
        return None
    if not all(isinstance(each, list | tuple | range) and len(each) <= MAX_ITEMS for each in lists.values()):
        return None
    return islice(combinations(lists) if config.matrix else lists["for_each"], MAX_ITEMS)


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


def check_matrices(plan: Plan, outside: Mapping[str, Any], problems: Problems) -> None:
    """Those whose lists come from inputs and variables. One that `when` may skip is left to the run."""
    for task in (each for each in plan.spec.tasks if each.config.matrix and plan.wants(each) and not each.config.when):
        scope = DryScope(PipelineValues(plan.spec, outside), plan.tasks[task.index].origins, DryStep(plan, task))
        lists: dict[str, Any] = dict(task.config.matrix or {})
        for key, written in lists.items():
            with contextlib.suppress(NotKnownYet):
                found = evaluate_harmlessly(scope, written, key) if isinstance(written, Expression) else written
                lists[key] = found if isinstance(found, list | tuple | range) else written
        try:
            check_matrix(lists)
        except ValueError as error:
            problems.add((*task.where, "matrix"), str(error))
