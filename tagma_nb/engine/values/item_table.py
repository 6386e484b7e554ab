"""A task's items as rows: what each was given, how it ended, and what it gave."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from ...store.masking import Masker
from ...store.objects import ObjectGone
from ...store.plain import thaw
from ...store.values import SavedValue
from ..model.state import TaskState
from ..model.status import Status
from .previews import fields_of, frozen_fields, preview_of_saved

_MAX_PARAMETER_BYTES = 16 * 1024


def parameters_of(item: Any, mask: Masker) -> bytes | None:
    return frozen_fields(item, mask, _MAX_PARAMETER_BYTES) or frozen_fields({"item": item}, mask, _MAX_PARAMETER_BYTES)


def item_rows(items: list[TaskState], load: Callable[[SavedValue], Any]) -> list[dict[str, Any]]:
    """`load` gives the cell for a value.

    A result that has the name of another column gets the prefix `output.`, unless it only ever repeats that column.
    """
    pairs = [(_parameters(item), _results(item, load)) for item in items]
    taken = {"status", "reason", *(name for parameters, _ in pairs for name in parameters)}
    own = {name for row, results in pairs for name, value in results.items() if not _is_same(value, row.get(name, ()))}
    return [
        row
        | {"status": item.status.value}
        | {f"output.{name}" if name in taken else name: value for name, value in results.items() if name in own}
        | {"reason": item.reason}
        for item, (row, results) in zip(items, pairs, strict=True)
    ]


def _parameters(item: TaskState) -> dict[str, Any]:
    row = thaw(item.result.parameters) if item.result and item.result.parameters else {}
    return {f"item.{name}" if name in ("status", "reason") else name: value for name, value in row.items()}


def _results(item: TaskState, load: Callable[[SavedValue], Any]) -> Mapping[str, Any]:
    result = item.result
    if not (result and result.saved and item.status is Status.SUCCESS):
        return {}
    outputs = {name: load(saved) for name, saved in result.saved_outputs.items()}
    return outputs or fields_of(value := load(result.saved)) or {"value": value}


def _is_same(value: Any, other: Any) -> bool:
    return type(value) in (str, int, float, bool) and type(other) is type(value) and bool(other == value)


def columns_of(rows: list[dict[str, Any]]) -> list[str]:
    return [*{name: None for row in rows for name in row if name != "reason"}, "reason"]


def shown_value(saved: SavedValue, mask: Masker) -> Any:
    """Small, plain data, or else a description. This unpickles nothing."""
    if saved.is_small:
        with contextlib.suppress(ObjectGone):
            return saved.load_plain()
    preview = preview_of_saved(saved, mask)
    return thaw(preview.fields) if preview.fields else preview.description
