"""The little of a value that views show. It is stored beside the value, so that showing a run loads nothing."""

import contextlib
import dataclasses
import datetime
import enum
import inspect
import pprint
from collections.abc import Mapping
from itertools import islice
from typing import Any

from ...store.masking import Masker
from ...store.objects import ObjectGone
from ...store.plain import freeze
from ...store.values import Preview, SavedParts, SavedValue
from .rendering import describe, is_table, shorten

MAX_TEXT_LENGTH = 4000
_MAX_ROWS, _MAX_COLUMNS = 8, 12
_MAX_FIELDS, _MAX_FIELD_BYTES = 200, 300


def preview_of(value: Any, mask: Masker) -> Preview:
    try:
        description = shorten(mask(describe(value)), 200)
        if is_table(value):
            return Preview(description, table=_first_rows(value, mask))
        text = value[: 2 * MAX_TEXT_LENGTH] if isinstance(value, str) else _repr(value)
        return Preview(
            description, shorten(mask(text), MAX_TEXT_LENGTH), fields=frozen_fields(value, mask, _MAX_FIELD_BYTES)
        )
    except Exception:  # It is the user's object, and may raise anything.
        return Preview(type(value).__name__)


def preview_of_saved(saved: SavedValue, mask: Masker) -> Preview:
    if saved.is_small:
        with contextlib.suppress(ObjectGone):
            return preview_of(saved.load_plain(), mask)
    if isinstance(saved, SavedParts) and saved.ref.preview and saved.keys is None:
        first = (preview_of_saved(each, mask).description for each in saved.parts[:20])
        return Preview(
            saved.ref.preview.description, f"{saved.ref.preview.description}, which begins:\n{', '.join(first)}"
        )
    return saved.ref.preview or Preview("not stored" if saved.ref.why_not_stored else "text")


def describe_item(value: object) -> str:
    """An item of a `for_each` is known by its value, so a small list, tuple or mapping is written out."""
    if type(value) in (list, tuple, dict) or dataclasses.is_dataclass(type(value)) or hasattr(value, "_fields"):
        with contextlib.suppress(Exception):  # It is the user's object, and may raise anything.
            return repr(_start_of(value, 2))
    return describe(value)


def fields_of(value: Any) -> Mapping[str, Any] | None:
    """Those of a record: a short mapping by name, a named tuple or a dataclass."""
    if dataclasses.is_dataclass(type(value)):
        value = {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    is_record = isinstance(value, Mapping) and len(value) <= _MAX_FIELDS and all(type(key) is str for key in value)
    return value if is_record and value else None


def frozen_fields(value: Any, mask: Masker, limit: int) -> bytes | None:
    """A record's fields as plain data. One that is not plain, or has more than `limit` bytes, is described."""

    def plain(field: Any) -> Any:
        if freeze(field, mask, limit):
            return field
        if inspect.isroutine(field) or isinstance(field, type):
            return mask(getattr(field, "__name__", ""))
        says_what_it_is = isinstance(field, datetime.date | enum.Enum) or hasattr(type(field), "get_params")
        return shorten(mask(str(field) if says_what_it_is else describe(field)), limit)

    fields = fields_of(value)
    return (
        (freeze(fields, mask, limit) or freeze({mask(name): plain(each) for name, each in fields.items()}, mask))
        if fields
        else None
    )


def cell_text(value: object) -> str:
    """A value as a table shows it."""
    return (
        f"{value:.6g}"
        if isinstance(value, float)
        else describe_item(value)
        if type(value) in (list, tuple, dict)
        else str(value)
    )


def is_figure(value: object) -> bool:
    """A matplotlib figure, or something that is drawn on one."""
    return type(value).__module__.startswith(("matplotlib", "seaborn")) and hasattr(value, "figure")


def _repr(value: Any) -> str:
    start = _start_of(value, 4)
    if type(value) in (list, tuple, dict, set) and len(value) > 50:
        return f"{describe(value)}, which begins:\n{pprint.pformat(start, width=100, compact=True, sort_dicts=False)}"
    return pprint.pformat(start, width=100, compact=True, sort_dicts=False)


def _start_of(value: Any, depth: int, is_outermost: bool = True) -> Any:
    """A bounded part of nested data, since formatting all of it could take longer than the task did."""
    kind = type(value)
    if kind in (str, bytes):
        return value[: 2 * MAX_TEXT_LENGTH]
    if kind not in (list, tuple, dict, set):
        return value if is_outermost or not is_table(value) else f"<{describe(value)}>"
    if not depth or (len(value) > 50 and not is_outermost):
        return f"<{describe(value)}>"
    count = 20 if len(value) > 50 else 50
    if kind is dict:
        return {key: _start_of(part, depth - 1, False) for key, part in islice(value.items(), count)}
    return kind(_start_of(part, depth - 1, False) for part in islice(value, count))


def _first_rows(table: Any, mask: Masker) -> list[list[str]]:
    head = table.head(_MAX_ROWS)
    head = head.to_frame() if len(head.shape) == 1 else head
    if hasattr(head, "itertuples"):
        head = head.iloc[:, :_MAX_COLUMNS]
        rows = [[head.index.name or "", *head.columns], *head.itertuples(name=None)]
    else:
        rows = [head.columns, *head.rows()]
    return [[mask(cell_text(cell))[:200] for cell in row[:_MAX_COLUMNS]] for row in rows]
