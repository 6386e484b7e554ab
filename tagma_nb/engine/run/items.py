"""The items of a `for_each`: listing them, and making the task's result from theirs."""

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

from ...plugins import Elsewhere, Expression, TaskError
from ...spec.bindings import copy_containers
from ...spec.limits import MAX_ITEMS
from ...spec.resolved import Task
from ..kinds.context import TaskContext
from ..model.glances import glance
from ..model.results import Result
from ..model.state import TaskState
from ..model.status import FAILURES, VERBS, Status
from ..model.step_id import StepId
from ..values.rendering import describe, is_table
from .expressions import evaluate


class Items:
    """The list that one lap of a `for_each` task goes through."""

    def __init__(self, values: list[Any]) -> None:
        self.values = values

    @cached_property
    def occurrences(self) -> list[int]:
        """For each item, how many equal ones come before it."""
        counters: dict[str, Iterator[int]] = defaultdict(itertools.count)
        return [next(counters[glance(each)]) for each in self.values]


class ItemLister:
    """Lists the items for all the `for_each` tasks of one run."""

    def __init__(self) -> None:
        self._iterators: dict[int, tuple[object, asyncio.Future[list[Any]]]] = {}
        """Each iterator that has been consumed, with its items. Another lap or task would find it empty."""

    async def list_items(self, context: TaskContext, for_each: list[Any] | Expression) -> Items:
        found: Any
        if isinstance(for_each, Expression):
            found, names = await evaluate(context, context.scope, for_each, "for_each"), for_each.names
        else:
            found, names = copy_containers(for_each), ()
        if wrong := _why_not_a_list(found):
            raise TaskError(f"`for_each` needs a list, but got {wrong}")
        listed = self._iterators.get(id(found))
        if listed is None:
            listed = found, asyncio.ensure_future(context.in_thread(lambda: list(islice(found, MAX_ITEMS + 1))))
            named = (context.scope[name] for name in names if name in context.scope.origins)
            if isinstance(found, Iterator) and any(found is each for each in named):
                self._iterators[id(found)] = listed
        items = await asyncio.shield(listed[1])
        if len(items) > MAX_ITEMS:
            raise TaskError(f"`for_each` is past the limit of {MAX_ITEMS:,} items. Give each task a batch of them")
        return Items(sorted(items, key=repr) if isinstance(found, set | frozenset) else items)


def gather_items(task: Task, state: TaskState, values: list[Any], result: Result) -> None:
    """Fill in the task's result, once all its items have ended."""
    items = state.items
    if failed := [item for item in items if item.status in FAILURES]:
        first, index = failed[0], StepId(failed[0].id).item or 0
        which = f"item {index} ({state.mask(describe(values[index]))[:80]})"
        result.end(
            Status.BLOCKED if all(item.status is Status.BLOCKED for item in failed) else Status.FAILED,
            f"{len(failed)} of {len(values)} items did not succeed; {which} {VERBS[first.status]}: {first.reason}",
        )
        result.exception = first.exception
        return
    held = [item.result.held if item.is_remote and item.result else item.value for item in items]
    result.held = Elsewhere.gathered(held) if any(item.is_remote for item in items) else held
    result.outputs = {name: [item.outputs[name] for item in items] for name in task.outputs}
    result.status = Status.SUCCESS


def _why_not_a_list(found: Any) -> str | None:
    if isinstance(found, str | bytes):
        return "text. Split it first, as in `NAME.splitlines()`"
    if isinstance(found, Mapping):
        return "a mapping. Choose its parts, as in `list(NAME.items())`"
    if is_table(found) and len(found.shape) == 2:
        return "a table. Choose a column, or its rows with `NAME.to_dict('records')`"
    return None if isinstance(found, Iterable) else describe(found)
