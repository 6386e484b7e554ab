"""A value as bytes: a pickle, its large buffers, and the functions and classes that it refers to."""

import contextlib
import contextvars
import io
import pickle
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..spec.garbage import gc_paused
from .definitions import is_definition
from .plain import reduce_plain
from .reducers import MIN_BUFFER_BYTES, reduce_data


class Pickled(NamedTuple):
    stream: bytes
    buffers: list[memoryview]
    """They may still be the memory of the pickled object."""
    definitions: list[Any]
    is_plain: bool
    """Whether `thaw` can load it, which runs no code."""
    has_sentinel: bool = False
    """Whether it holds a bare `object()`, which a copy would not be equal to."""


class Pickler(pickle.Pickler):
    def __init__(self, file: Any) -> None:
        super().__init__(file, 5, buffer_callback=self._keep_in_stream)
        self.buffers: list[memoryview] = []
        self.definitions: list[Any] = []
        self.is_plain, self.has_sentinel = True, False

    def reducer_override(self, value: Any) -> Any:
        """Pickle asks this about everything but its own built-in types."""
        if reduced := reduce_plain(value):
            return reduced[0]
        self.is_plain = False
        self.has_sentinel |= type(value) is object
        if is_definition(value):
            self.definitions.append(value)
            return _definition, (len(self.definitions) - 1,)
        return reduce_data(value)

    def _keep_in_stream(self, buffer: pickle.PickleBuffer) -> bool:
        view = memoryview(buffer)
        if view.nbytes < MIN_BUFFER_BYTES:
            return True
        self.buffers.append(view if view.c_contiguous and view.ndim == 1 else buffer.raw())
        self.is_plain = False
        return False


def dumps(value: Any) -> Pickled:
    """Raises whatever the value's own pickling raises."""
    pickler = Pickler(file := io.BytesIO())
    pickler.dump(value)
    pickled = Pickled(file.getvalue(), pickler.buffers, pickler.definitions, pickler.is_plain, pickler.has_sentinel)
    pickler.clear_memo()  # The pickler is in a reference cycle, and would keep the value alive until a collection.
    pickler.buffers = []
    return pickled


def loads(stream: Any, buffers: Iterable[Any], definitions: Sequence[Any]) -> Any:
    """The value takes the buffers as its own memory."""
    token = _definitions.set(definitions)
    try:
        with gc_paused() if len(stream) > MIN_BUFFER_BYTES else contextlib.nullcontext():
            return pickle.loads(stream, buffers=buffers)
    finally:
        _definitions.reset(token)


_definitions: contextvars.ContextVar[Sequence[Any]] = contextvars.ContextVar("tagma_definitions")


def _definition(index: int) -> Any:
    return _definitions.get()[index]
