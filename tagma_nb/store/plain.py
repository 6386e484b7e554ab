"""Plain data to bytes and back, exactly: a tuple stays a tuple, and NaN stays NaN.

The format is pickle's, limited to a list of types in both directions. So reading a journal never runs code from it.
"""

import datetime
import decimal
import hashlib
import io
import pathlib
import pickle
from typing import Any

from .masking import Masker

LARGEST = 16 * 1024**2
_TYPES: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        *(complex, range, decimal.Decimal, pathlib.PosixPath, pathlib.WindowsPath),
        *(datetime.date, datetime.time, datetime.datetime, datetime.timedelta, datetime.timezone),
    )
}
_ALLOWED = frozenset(_TYPES.values())
FROZEN_NONE = pickle.dumps(None, 5)


class _NotPlain(Exception):
    pass


class _Freezer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Pickle asks this about everything but its own built-in types."""
        if reduced := reduce_plain(value):
            return reduced[0]
        raise _NotPlain


def reduce_plain(value: Any) -> tuple[Any] | None:
    """What `reducer_override` must return for a plain object, in a tuple; or None for any other."""
    kind = type(value)
    if kind in _ALLOWED or (kind is type and value in _ALLOWED) or value is numpy_scalar:
        return (NotImplemented,)
    is_numpy_scalar = kind.__module__ == "numpy" and kind is getattr(getattr(value, "dtype", None), "type", None)
    if is_numpy_scalar and value.dtype.kind in "biufU" and value.itemsize:
        return ((numpy_scalar, (value.dtype.str, value.tobytes())),)
    return None


def numpy_scalar(kind: str, data: bytes) -> Any:
    import numpy

    return numpy.frombuffer(data, kind)[0]


class _Thawer(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name == numpy_scalar.__name__:
            return numpy_scalar
        if name not in _TYPES:
            raise pickle.UnpicklingError(f"`{name}` is not plain data")
        return _TYPES[name]


class _Bounded(bytearray):
    limit: int

    def write(self, piece: bytes) -> None:
        if len(self) + len(piece) > self.limit:
            raise _NotPlain
        self += piece


def freeze(value: Any, mask: Masker, limit: int = LARGEST) -> bytes | None:
    """None if the value is not plain, is too large, or holds a secret."""
    if value is None:
        return FROZEN_NONE
    if type(value) in (str, bytes) and len(value) > limit:
        return None
    frozen = _Bounded()
    frozen.limit = limit
    try:
        _Freezer(frozen, 5).dump(value)
    except (_NotPlain, RuntimeError):  # It is too deep, or a thread is changing it.
        return None
    return None if mask.finds_in_bytes(frozen) else bytes(frozen)


def thaw(frozen: bytes) -> Any:
    return None if frozen == FROZEN_NONE else _Thawer(io.BytesIO(frozen)).load()


def plain_digest(value: Any) -> str:
    """Journals and eval reports hold these digests, so this must never change."""
    pickler = pickle.Pickler(file := io.BytesIO(), 4)
    pickler.fast = True  # Whether two equal texts are one object must make no difference.
    pickler.dump(value)
    return hashlib.sha256(file.getvalue()).hexdigest()
