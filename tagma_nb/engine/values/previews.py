"""The little of a value that views show. It is stored beside the value, so that showing a run loads nothing."""

import contextlib
import dataclasses
import pprint
from itertools import islice
from typing import Any

from ...store.masking import Masker
from ...store.objects import ObjectGone
from ...store.values import Preview, SavedParts, SavedValue
from .rendering import describe, is_table, shorten

MAX_TEXT_LENGTH = 4000
_MAX_ROWS, _MAX_COLUMNS = 8, 12


def preview_of(value: Any, mask: Masker) -> Preview:
    try:
        description = shorten(mask(describe(value)), 200)
        if is_table(value):
            return Preview(description, table=_first_rows(value, mask))
        text = value[: 2 * MAX_TEXT_LENGTH] if isinstance(value, str) else _repr(value)
        return Preview(description, shorten(mask(text), MAX_TEXT_LENGTH))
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
    return [
        [mask(f"{cell:.6g}" if isinstance(cell, float) else str(cell))[:200] for cell in row[:_MAX_COLUMNS]]
        for row in rows
    ]
