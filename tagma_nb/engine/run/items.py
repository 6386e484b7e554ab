"""The items of a `for_each` or a `matrix`: listing them, and making the task's result from theirs."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from ...plugins import Expression, TaskError
from ...process.pool import core_count
from ...spec.bindings import copy_containers
from ...spec.fan_out import allowed_failures, check_matrix, combinations
from ...spec.limits import MAX_ITEMS
from ...spec.resolved import Task
from ...store.masking import Masker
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
from ..values.item_table import parameters_of
from ..values.previews import describe_item
from ..values.rendering import describe, is_table
from .expressions import evaluate

_MIN_GIL_SECONDS = 1.0


class Items:
    """The list that one lap of a task goes through."""

    def __init__(self, values: list[Any], saver: Saver, mask: Masker) -> None:
        """This blocks."""
        self.values = values
        self.saved = [saver.save(each, keep=False, is_variable=True) for each in values]
        self.names = name_items(self.saved)
        self.parameters = [parameters_of(each, mask) for each in values]


class ItemLister:
    """Lists the items for all the tasks of one run."""

    def __init__(self, saver: Saver, mask: Masker) -> None:
        self._saver, self._mask = saver, mask
        self._iterators: dict[int, tuple[object, asyncio.Future[list[Any]]]] = {}
        """Each iterator that has been consumed, with its items. Another lap or task would find it empty."""

    async def list_items(self, context: TaskContext) -> Items:
        config = context.task.config
        if config.matrix:
            lists = {key: await self._list(context, key, written) for key, written in config.matrix.items()}
            try:
                values = list(combinations(check_matrix(lists)))
            except ValueError as error:
                raise TaskError(str(error).removesuffix(".")) from None
        else:
            values = await self._list(context, "for_each", config.for_each)
        return await context.in_thread(Items, values, self._saver, self._mask)

    async def _list(self, context: TaskContext, key: str, written: object) -> list[Any]:
        scope = context.scope
        if not isinstance(written, Expression):
            return _as_list(copy_containers(written), key)
        found = await evaluate(context, scope, written, key)
        listed = self._iterators.get(id(found))
        if listed is None:
            origins = {name: scope.source_of(name) for name in written.names if name in scope.origins}
            for name, origin in origins.items():
                if saved := origin and scope.saved(origin):
                    claim(saved, name, context.task_id)
            listed = found, asyncio.ensure_future(context.in_thread(context.host.steering.call, _as_list, found, key))
            if isinstance(found, Iterator) and any(found is scope[name] for name in origins):
                self._iterators[id(found)] = listed
        return await asyncio.shield(listed[1])


def gather_items(
    task: Task, state: TaskState, values: list[Any], result: Result, loader: Loader, *, is_kept: bool
) -> None:
    """Fill in the task's result, once all its items have ended."""
    items, max_failed = state.items, task.config.max_failed
    if failed := [item for item in items if item.status in FAILURES]:
        first, index = failed[0], StepId(failed[0].id).item or 0
        count = f"{len(failed)} of {len(values)} items did not succeed"
        shown = f" ({state.mask(describe_item(values[index]))[:80]})" if is_kept else ""
        cause = f"item {index}{shown} {VERBS[first.status]}: {first.reason}"
        if len(failed) > allowed_failures(max_failed, len(values)):
            is_rejected = all(item.status is Status.BLOCKED for item in failed)
            limit = "" if max_failed is None else f", and `max_failed` is {max_failed}"
            result.end(Status.BLOCKED if is_rejected else Status.FAILED, f"{count}{limit}; {cause}")
            result.exception = first.exception
            return
        result.caveat = f"{count}, which `max_failed` allows; {cause}"
    join_items(result, [item.result or Result() for item in items], task.outputs, loader)
    result.status = Status.SUCCESS


def is_held_by_gil(items: list[TaskState]) -> bool:
    """Whether its functions overlapped for a while, and together kept just one core busy."""
    ran = [each.result for each in items if each.result and each.result.cpu_seconds]
    spans = [(each.started_at, each.finished_at) for each in ran if each.started_at and each.finished_at]
    cpu_seconds = sum(each.cpu_seconds for each in ran)
    if cpu_seconds < _MIN_GIL_SECONDS or not spans:
        return False
    elapsed = (max(end for _, end in spans) - min(start for start, _ in spans)).total_seconds()
    overlap = sum((end - start).total_seconds() for start, end in spans) / elapsed
    return overlap > 1.5 and 0.7 < cpu_seconds / elapsed < 1.15 and core_count() > 1


def _as_list(found: Any, key: str) -> list[Any]:
    if wrong := _why_not_a_list(found):
        raise TaskError(f"`{key}` needs a list, but got {wrong}")
    is_rows = is_table(found) and len(found.shape) == 2
    values = _rows_of(found.head(MAX_ITEMS + 1), key) if is_rows else list(islice(found, MAX_ITEMS + 1))
    if len(values) > MAX_ITEMS:
        raise TaskError(f"`{key}` is past the limit of {MAX_ITEMS:,} items. Give each task a batch of them")
    return sorted(values, key=repr) if isinstance(found, set | frozenset) else values


def _rows_of(table: Any, key: str) -> list[Any]:
    """Each as a mapping by column. An index that has a name counts as a column."""
    if hasattr(table, "to_dicts"):
        return list(table.to_dicts())
    if not table.columns.is_unique:
        raise TaskError(
            f"`{key}` got a table with two columns `{table.columns[table.columns.duplicated()][0]}`. Rename one"
        )
    named = [name for name in table.index.names if name is not None and name not in table.columns]
    return list((table.reset_index(named) if named else table).to_dict("records"))


def _why_not_a_list(found: Any) -> str | None:
    if isinstance(found, str | bytes):
        return "text. Split it first, as in `NAME.splitlines()`"
    if isinstance(found, Mapping):
        return "a mapping. Choose its parts, as in `list(NAME.items())`"
    return None if isinstance(found, Iterable) else describe(found)
