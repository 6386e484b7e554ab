"""Giving tasks their values in advance, as a test does."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from ...plugins.registry import CATALOG
from ...spec.load import with_edges, with_tasks_changed
from ...spec.names import python_name
from ...spec.problems import Problems
from ...spec.resolved import Spec, Task

_KEPT_KEYS = ("id", "name", "outputs", "route", "keep")


def with_overrides(
    spec: Spec, values: Mapping[int, Any], wanted: set[int] | None, only: Collection[Task]
) -> tuple[Spec, set[int]]:
    """The pipeline with functions that return these values, and the tasks still wanted. Raises PipelineError."""
    wanted, asked_for = set(spec.order if wanted is None else wanted), {task.index for task in only}
    for task in (spec.tasks[index] for index in reversed(spec.order)):
        is_needed = any(each in wanted and each not in values for each in task.dependents)
        if task.dependents and not (is_needed or task.index in asked_for):
            wanted.discard(task.index)
    functions, problems = dict(spec.functions), Problems(spec.source)

    def replaced(task: Task, keys: dict[str, Any]) -> dict[str, Any]:
        if task.index not in values:
            is_cut_off = task.index not in wanted or any(head not in wanted for head, _ in task.back_edges)
            return {key: part for key, part in keys.items() if not (key == "loop" and is_cut_off)}
        value, reference = values[task.index], f"<override_{task.kind}_{python_name(task.id).replace('.', '_')}>"
        own = {key: keys[key] for key in _KEPT_KEYS if key in keys} | {"python": reference, "executor": "local"}
        own |= {"depends_on": [spec.tasks[each].id for each in task.dependencies if each in wanted], "cache": False}
        own |= {"activation": task.config.activation}
        if task.config.has_items and not isinstance(value, list | tuple):
            problems.add(task.where, f"overrides: `{task.config.id}` has items, so its value must be a list.")
        elif task.config.has_items:
            own["for_each"] = list(range(len(value)))
        functions[reference] = _returning(value, task)
        return own

    changed = replace(with_tasks_changed(spec, replaced, CATALOG), functions=functions)
    inferred = {index: edges for index, edges in spec.inferred.items() if index not in values}
    changed = with_edges(changed, inferred, problems)
    problems.raise_any()
    return changed, wanted


def stands_for_command(task: Task) -> bool:
    return (task.config.python or "").startswith("<override_command_")


def _returning(value: Any, task: Task) -> Callable[..., Any]:
    def override() -> Any:
        return value

    def item_override(item: int) -> Any:
        return value[item]

    return item_override if task.config.has_items else override
