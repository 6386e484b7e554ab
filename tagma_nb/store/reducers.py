"""Taking arrays and tables apart for pickle, so that each column is a buffer of its own and equal data has equal bytes.

No library is imported here unless a value of its own has been given.
"""

import importlib.util
import pickle
from pickle import PickleBuffer
from typing import Any

MIN_BUFFER_BYTES = 128 * 1024
"""Smaller data stays inside the pickle."""
_MIN_ROWS = MIN_BUFFER_BYTES // 8
_MAX_COLUMNS = 96
"""pandas warns about a table in more than 100 pieces."""
_POLARS_NUMBERS = {"Float32", "Float64", *(f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64))}
_TEXT_TYPES = {str, float, type(None)}
_CACHE_ATTRIBUTES = frozenset({"_stop_words_id", "_has_sorted_indices", "_has_canonical_format"})
"""scikit-learn and SciPy set these when an object is merely used."""


def reduce_data(value: Any) -> Any:
    """As `reducer_override` returns it."""
    kind = type(value)
    library = str(kind.__module__).partition(".")[0]
    if library == "numpy" and kind.__name__ == "ndarray":
        return _reduce_array(value)
    if library == "pandas" and kind.__name__ == "DataFrame" and _is_long(value):
        return _reduce_pandas(value)
    if library == "polars" and kind.__name__ == "DataFrame" and _is_long(value):
        return _polars_table, ([_polars_buffer(column) for column in value.get_columns()],)
    return _without_caches(value, kind)


def _is_long(table: Any) -> bool:
    return bool(table.shape[0] >= _MIN_ROWS and 0 < table.shape[1] <= _MAX_COLUMNS)


def _reduce_array(array: Any) -> Any:
    import numpy

    dtype = array.dtype
    if dtype.kind == "O" and array.ndim == 1 and array.size >= _MIN_ROWS and set(map(type, array)) <= _TEXT_TYPES:
        return _object_array, (PickleBuffer(pickle.dumps(array.tolist(), 5)),)
    if dtype.hasobject or not array.nbytes or (array.nbytes < MIN_BUFFER_BYTES and not dtype.names):
        return NotImplemented
    if dtype.names:
        array = _with_zero_padding(array)
    order: Any = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
    flat = numpy.ravel(array, order)
    as_buffer: Any = flat if dtype.kind in "biufc" else flat.view("i8" if dtype.kind in "mM" else "u1")
    return _array, (PickleBuffer(as_buffer), dtype, array.shape, order)


def _with_zero_padding(array: Any) -> Any:
    """The padding between a record's fields holds whatever was in memory."""
    import numpy

    dtype, records = array.dtype, numpy.ascontiguousarray(array).reshape(-1).view("u1").reshape(array.size, -1)
    is_padding = numpy.ones(dtype.itemsize, bool)
    for field, offset, *_ in dtype.fields.values():
        is_padding[offset : offset + field.itemsize] = False
    if records[:, is_padding].any():
        return numpy.where(is_padding, 0, records).view(dtype).reshape(array.shape)
    return array


def _array(buffer: Any, dtype: Any, shape: tuple[int, ...], order: Any) -> Any:
    import numpy

    return numpy.frombuffer(buffer, dtype).reshape(shape, order=order)


def _object_array(buffer: Any) -> Any:
    import numpy

    return numpy.array(pickle.loads(buffer), dtype=object)


def _reduce_pandas(table: Any) -> Any:
    import pandas

    bare = table.copy(deep=False)
    bare.index, bare.attrs = pandas.RangeIndex(len(table)), {}
    columns = [column for _, column in bare.items()]
    return _pandas_table, (columns, table.index, table.columns, table.attrs, table.flags.allows_duplicate_labels)


def _pandas_table(columns: list[Any], index: Any, labels: Any, attrs: Any, allows_duplicates: bool) -> Any:
    import pandas

    table = pandas.DataFrame(dict(enumerate(columns)), copy=False)
    table.index, table.columns, table.attrs = index, labels, attrs
    return table.set_flags(allows_duplicate_labels=False) if not allows_duplicates else table


def _polars_buffer(column: Any) -> Any:
    """Numbers go by way of NumPy, which copies nothing in either direction."""
    if str(column.dtype) in _POLARS_NUMBERS and not column.null_count() and importlib.util.find_spec("numpy"):
        return column.name, column.to_numpy()
    return PickleBuffer(pickle.dumps(column.rechunk(), 5))


def _polars_table(columns: list[Any]) -> Any:
    import polars

    return polars.DataFrame([polars.Series(*each) if type(each) is tuple else pickle.loads(each) for each in columns])


def _without_caches(value: Any, kind: type) -> Any:
    """Attributes that are filled in on first use would make a value look changed."""
    if not kind.__module__.startswith(("sklearn", "scipy")) or _CACHE_ATTRIBUTES.isdisjoint(
        getattr(value, "__dict__", ())
    ):
        return NotImplemented
    reduced = value.__reduce_ex__(5)
    if isinstance(reduced, str) or len(reduced) < 3 or type(reduced[2]) is not dict:
        return NotImplemented
    return (
        *reduced[:2],
        {name: part for name, part in reduced[2].items() if name not in _CACHE_ATTRIBUTES},
        *reduced[3:],
    )
