"""A task's items as rows: what each was given, how it ended, and what it gave."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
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


def item_rows(items: list[TaskState], load: Callable[[SavedValue], Any]) -> Iterator[dict[str, Any]]:
    """`load` gives the cell for a value. A result that has the name of another column gets the prefix `output.`."""
    for item in items:
        result = item.result
        row = thaw(result.parameters) if result and result.parameters else {}
        row = {f"item.{name}" if name in ("status", "reason") else name: value for name, value in row.items()}
        row["status"] = item.status.value
        given: Mapping[str, Any] = {}
        if result and result.saved and item.status is Status.SUCCESS:
            given = {name: load(saved) for name, saved in result.saved_outputs.items()}
            if not given:
                given = fields_of(value := load(result.saved)) or {"value": value}
        for name, value in given.items():
            if not (
                name in row
                and type(value) in (str, int, float, bool)
                and type(row[name]) is type(value)
                and row[name] == value
            ):
                row[f"output.{name}" if name in row or name == "reason" else name] = value
        yield row | {"reason": item.reason}


def columns_of(rows: list[dict[str, Any]]) -> list[str]:
    return [*{name: None for row in rows for name in row if name != "reason"}, "reason"]


def shown_value(saved: SavedValue, mask: Masker) -> Any:
    """Small, plain data, or else a description. This unpickles nothing."""
    if saved.is_small:
        with contextlib.suppress(ObjectGone):
            return saved.load_plain()
    preview = preview_of_saved(saved, mask)
    return thaw(preview.fields) if preview.fields else preview.description
