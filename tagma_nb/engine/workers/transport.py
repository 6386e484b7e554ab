"""Pickling for the way to a worker and back.

A notebook's functions and classes go by value, and come back as the very objects that were sent. Unpickling copies of
them would overwrite the methods of the live classes.
"""

import io
import pickle
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import cloudpickle


def dump_outgoing(value: object) -> tuple[bytes, list[Any]]:
    """The pickle, and the definitions that went by value. It loads as the value and those definitions."""
    sent: list[Any] = []

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: Any) -> Any:
            reduced = super().reducer_override(part)
            if reduced is not NotImplemented and isinstance(part, type | FunctionType):
                sent.append(part)
            return reduced

    Pickler(file := io.BytesIO(), 5).dump((value, sent))  # The list is complete by the time that it is reached.
    return file.getvalue(), sent


def dump_returning(value: object, received: Sequence[Any]) -> bytes:
    positions = {id(each): position for position, each in enumerate(received)}

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, part: Any) -> int | None:
            return positions.get(id(part))

    Pickler(file := io.BytesIO(), 5).dump(value)
    return file.getvalue()


def load_returned(data: bytes, sent: Sequence[Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position: Any) -> Any:
            return sent[position]

    return Unpickler(io.BytesIO(data)).load()
