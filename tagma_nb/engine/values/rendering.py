"""Values as text: in full for a command or a model, and in a few words for a person."""

import dataclasses
import datetime
import decimal
import enum
import json
import os
import uuid
from collections.abc import Iterable, Mapping, Sized
from typing import Any

from ...plugins import Elsewhere
from ...store.definitions import is_definition
from ...store.streams import printable

_MARKS_OF_DATA = ("collect", "compute", "shape", "columns", "schema", "get_figure", "alias")
_WRITTEN_AS_IS = (os.PathLike, decimal.Decimal, uuid.UUID, datetime.timedelta, complex)


class NotText(TypeError):
    """The value has no form as text that holds all of it."""


def as_text(value: Any) -> str:
    """Text and paths as they are, tables as CSV, None as nothing, and the rest as JSON as Python writes it."""
    if value is None:
        return ""
    if type(value) is str or isinstance(value, float):
        return str(value)
    if is_table(value):
        return _as_csv(value)
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")  # A command gets these bytes back.
    plain = value if type(value) in (dict, list, int, float, bool) else as_plain(value)
    return plain if isinstance(plain, str) else as_json(plain)


def as_json(value: Any) -> str:
    try:
        return json.dumps(as_plain(value), ensure_ascii=False, separators=(",", ":"))
    except RecursionError:
        raise NotText("it contains itself") from None


def as_plain(value: Any) -> Any:
    """The value as data that JSON can hold. Raises NotText."""
    if isinstance(value, enum.Enum):
        return as_plain(value.value)
    if value is None or isinstance(value, str | int | float):
        return value
    if getattr(getattr(value, "dtype", None), "kind", None) in ("M", "m") and not is_table(value):
        return value.astype(str).tolist()  # NumPy's own `tolist` turns times into counts of nanoseconds.
    if isinstance(value, Mapping):
        return _with_text_keys(value)
    if isinstance(value, list | tuple | range | set | frozenset):
        return [as_plain(part) for part in (sorted(value, key=repr) if isinstance(value, set | frozenset) else value)]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, _WRITTEN_AS_IS):
        return str(value)
    if is_table(value) or isinstance(value, bytes):
        return as_text(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: as_plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    for method in ("model_dump", "to_pylist", "tolist", "to_list"):
        if callable(getattr(type(value), method, None)):
            return as_plain(getattr(value, method)())
    if _prints_in_full(value):
        return str(value)
    raise NotText(f"a {type(value).__name__} has no full form as text")


def _with_text_keys(mapping: Mapping[Any, Any]) -> dict[str, Any]:
    plain = {}
    for key, part in mapping.items():
        if (text := key if isinstance(key, str) else as_text(key)) in plain:
            raise NotText(f"two of its keys would both be `{shorten(text, 60)}` in JSON")
        plain[text] = as_plain(part)
    return plain


def _prints_in_full(value: object) -> bool:
    """A library's query, table or figure prints only a summary of itself."""
    kind = type(value)
    is_summarized = not is_definition(kind) and any(hasattr(kind, name) for name in _MARKS_OF_DATA)
    return any("__str__" in vars(each) for each in kind.__mro__[:-1]) and not (
        is_summarized or isinstance(value, Iterable)
    )


def is_table(value: object) -> bool:
    """A pandas or Polars table, or a pandas series. A Dask table's `to_csv` writes files, so it is not one."""
    kind = type(value)
    return hasattr(kind, "write_csv") or (hasattr(kind, "to_csv") and not hasattr(kind, "compute"))


def _as_csv(table: Any) -> str:
    if hasattr(table, "write_csv"):
        return str(table.write_csv()).removesuffix("\n")
    index = table.index
    only_counts_rows = (
        type(index).__name__ == "RangeIndex" and index.name is None and index.start == 0 and index.step == 1
    )
    return str(_with_whole_arrays(table).to_csv(index=not only_counts_rows, lineterminator="\n")).removesuffix("\n")


def _with_whole_arrays(table: Any) -> Any:
    """pandas would write an array in a cell as NumPy prints it: rounded, and with its middle left out."""
    table = table.to_frame() if len(table.shape) == 1 else table.copy(deep=False)
    for index, (_, column) in enumerate(list(table.items())):
        if column.dtype == object and any(kind.__name__ == "ndarray" for kind in set(map(type, column))):
            table.isetitem(index, column.map(lambda cell: as_json(cell) if hasattr(cell, "tolist") else cell))
    return table


def describe(value: object) -> str:
    """A short value itself, or what kind of thing a large one is. It never walks the value."""
    if value is None or type(value) in (bool, float) or (type(value) is int and abs(value) < 10**40):
        return repr(value)
    if isinstance(value, str | os.PathLike):
        return str(value)
    if isinstance(value, Elsewhere):
        return f"{value.description}, on the workers"
    kind = type(value).__name__
    if isinstance(shape := getattr(type(value), "shape", None) and getattr(value, "shape", None), tuple):
        return f"{kind}, {' × '.join(map(str, shape))}" if shape else str(value)
    if isinstance(value, Sized) and type(value) in (list, tuple, dict, set):
        return f"{kind} of {len(value):,}"
    return kind


def preview(value: Any) -> str:
    """Enough of a value for a person to judge it. The caller cuts it to length, after masking."""
    try:
        if is_table(value) and len(value) > 10:
            return f"{describe(value)}; its first rows:\n{as_text(value.head(10))}"
        is_short = not isinstance(value, Sized) or isinstance(value, str) or len(value) <= 1000
        return printable(as_text(value)) if is_short else describe(value)
    except Exception:
        return describe(value)


def why_not_unicode(text: str) -> str | None:
    """Bytes that are not UTF-8 travel as surrogates, which a command takes and a service does not."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        return f"it holds bytes that are not UTF-8, at character {error.start:,}. Convert them first, as `iconv` does"
    return None


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]} [... {len(text) - limit:,} more characters]"
