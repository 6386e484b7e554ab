"""The hash of a sample of a value, which format 1 held for the variables and items that it did not store."""

import contextlib
import hashlib
import pickle
from types import FunctionType, ModuleType
from typing import Any

from ....plugins import Elsewhere

_MOST_BYTES = 256 * 1024
_MOST_CELLS = 20_000


class _SeenEnough(Exception):
    pass


class _Glancer(pickle.Pickler):
    def __init__(self) -> None:
        self.hash, self._room = hashlib.sha256(), _MOST_BYTES
        super().__init__(self, 4)
        self.fast = True  # Whether two equal texts are one object must make no difference.

    def write(self, piece: bytes) -> None:
        self.hash.update(piece[:_MOST_BYTES])
        self._room -= len(piece)
        if self._room < 0:
            raise _SeenEnough

    def persistent_id(self, value: Any) -> Any:
        kind = type(value)
        if kind in (list, dict, tuple):
            return None
        if kind in (set, frozenset):
            return sorted(map(repr, value)) if len(value) < _MOST_CELLS else len(value)
        if isinstance(value, type | FunctionType | ModuleType):
            return getattr(value, "__name__", "")
        shape = getattr(value, "shape", None) if hasattr(kind, "shape") else None
        if not isinstance(shape, tuple) or not shape:
            return None
        if kind.__module__.startswith("pandas") and hasattr(kind, "iloc"):
            return shape, table_contents(value.iloc[:: 1 + value.size // _MOST_CELLS])
        if kind.__module__ == "numpy":
            return shape, value.dtype.str, value.flat[:: 1 + value.size // _MOST_CELLS].tolist()
        return kind.__name__, repr(shape), getattr(value, "_version", None)  # PyTorch counts a tensor's edits there.


def glance(value: Any) -> str:
    if type(value) is int and abs(value) < 2**63:
        return str(value)
    if isinstance(value, Elsewhere):  # Nothing here can have altered it, for whoever reads it takes it out.
        return "elsewhere" if value.is_available else "lost"
    glancer = _Glancer()
    try:
        with contextlib.suppress(_SeenEnough):
            glancer.dump(value)
    except Exception:  # It cannot be looked into.
        return type(value).__name__
    return glancer.hash.hexdigest()[:16]


def table_contents(table: Any) -> Any:
    """How pandas lays a table out in memory depends on its history."""
    frame = table.to_frame() if table.ndim == 1 else table
    columns = [frame.index, *(frame.iloc[:, position] for position in range(frame.shape[1]))]
    contents = [
        (
            repr(each.dtype),
            each.to_numpy().tobytes()
            if type(each.dtype).__module__.startswith("numpy") and each.dtype.kind != "O"
            else each.tolist(),
        )
        for each in columns
    ]
    categories = [each.dtype.categories.tolist() for each in columns if hasattr(each.dtype, "categories")]
    return (
        table.ndim,
        frame.columns.tolist(),
        list(frame.index.names),
        list(frame.columns.names),
        contents,
        categories,
        table.attrs,
    )
