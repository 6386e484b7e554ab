"""The items of a `for_each`: listing them, and making the task's result from theirs."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from ...plugins import Expression, TaskError
from ...spec.bindings import copy_containers
from ...spec.limits import MAX_ITEMS
from ...spec.resolved import Task
from ...store.values import Loader
from ..kinds.context import TaskContext
from ..model.joining import join_items
from ..model.results import Result
from ..model.state import TaskState
from ..model.status import FAILURES, VERBS, Status
from ..model.step_id import StepId
from ..reuse.arguments import claim
from ..reuse.reads import name_items
from ..reuse.saving import Saver
from ..values.previews import describe_item
from ..values.rendering import describe, is_table
from .expressions import evaluate


class Items:
    """The list that one lap of a `for_each` task goes through."""

    def __init__(self, values: list[Any], saver: Saver) -> None:
        """This blocks."""
        self.values = values
        self.saved = [saver.save(each, keep=False, is_variable=True) for each in values]
        self.names = name_items(self.saved)


class ItemLister:
    """Lists the items for all the `for_each` tasks of one run."""

    def __init__(self, saver: Saver) -> None:
        self._saver = saver
        self._iterators: dict[int, tuple[object, asyncio.Future[Items]]] = {}
        """Each iterator that has been consumed, with its items. Another lap or task would find it empty."""

    async def list_items(self, context: TaskContext, for_each: list[Any] | Expression) -> Items:
        found: Any
        scope = context.scope
        if isinstance(for_each, Expression):
            found, names = await evaluate(context, scope, for_each, "for_each"), for_each.names
        else:
            found, names = copy_containers(for_each), ()
        if wrong := _why_not_a_list(found):
            raise TaskError(f"`for_each` needs a list, but got {wrong}")
        listed = self._iterators.get(id(found))
        if listed is None:
            origins = {name: scope.source_of(name) for name in names if name in scope.origins}
            for name, origin in origins.items():
                if saved := origin and scope.saved(origin):
                    claim(saved, name, context.task_id)
            listed = found, asyncio.ensure_future(context.in_thread(context.host.steering.call, self._items_of, found))
            if isinstance(found, Iterator) and any(found is scope[name] for name in origins):
                self._iterators[id(found)] = listed
        return await asyncio.shield(listed[1])

    def _items_of(self, found: Iterable[Any]) -> Items:
        values = list(islice(found, MAX_ITEMS + 1))
        if len(values) > MAX_ITEMS:
            raise TaskError(f"`for_each` is past the limit of {MAX_ITEMS:,} items. Give each task a batch of them")
        return Items(sorted(values, key=repr) if isinstance(found, set | frozenset) else values, self._saver)


def gather_items(task: Task, state: TaskState, values: list[Any], result: Result, loader: Loader) -> None:
    """Fill in the task's result, once all its items have ended."""
    items = state.items
    if failed := [item for item in items if item.status in FAILURES]:
        first, index = failed[0], StepId(failed[0].id).item or 0
        which = f"item {index} ({state.mask(describe_item(values[index]))[:80]})"
        result.end(
            Status.BLOCKED if all(item.status is Status.BLOCKED for item in failed) else Status.FAILED,
            f"{len(failed)} of {len(values)} items did not succeed; {which} {VERBS[first.status]}: {first.reason}",
        )
        result.exception = first.exception
        return
    join_items(result, [item.result or Result() for item in items], task.outputs, loader)
    result.status = Status.SUCCESS


def _why_not_a_list(found: Any) -> str | None:
    if isinstance(found, str | bytes):
        return "text. Split it first, as in `NAME.splitlines()`"
    if isinstance(found, Mapping):
        return "a mapping. Choose its parts, as in `list(NAME.items())`"
    if is_table(found) and len(found.shape) == 2:
        return "a table. Choose a column, or its rows with `NAME.to_dict('records')`"
    return None if isinstance(found, Iterable) else describe(found)
