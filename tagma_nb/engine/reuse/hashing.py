"""The hash of a value. It covers all of the value, and is the same in another process if the value is."""

import contextlib
import os
import pickle
import sys
from collections.abc import Collection, Sequence
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MappingProxyType
from typing import Any, NamedTuple

import xxhash

from ...store.definitions import is_definition
from ...store.objects import hash_bytes
from ...store.pickling import Pickled, Pickler, dumps
from .path_texts import could_be_path, paths_among, paths_in_stream, paths_in_table

SCALARS = frozenset({type(None), bool, int, float, str, bytes, complex})
_SMALL_BYTES = 64 * 1024
_SET, _SET_MEMBERS, _FROZENSET = (
    b"\x8f\x94(",
    (b"\x8c", b"h", b"j", b"X", b"C", b"(", b"G", b"K", b"N"),
    b"\x94\x91\x94",
)
"""How sets of texts or tuples look in a pickle. Their order differs between processes."""
_CONTAINER_MODULES = ("builtins", "collections", "functools", "types")
_GLOBAL_OBJECTS = (
    ("random", "_inst"),
    ("numpy.random.mtrand", "_rand"),
    ("os", "environ"),
    ("sys", "stdout"),
    ("sys", "stderr"),
    ("sys", "__stdout__"),
    ("sys", "__stderr__"),
)
"""Their state is not an input of the functions that use them."""


class Hashed(NamedTuple):
    hash: str
    """Functions and classes count by their place in `definitions`, and not yet by their code."""
    strings: Sequence[str] = ()
    """The texts in it that could be paths."""
    definitions: Sequence[Any] = ()
    opaque: Sequence[str] = ()
    """The types of its parts that cannot be looked into, such as connections. They count by their type alone."""
    is_plain: bool = True


def hash_text(*parts: object) -> str:
    """Of plain data whose `repr` is all of it."""
    return xxhash.xxh3_64_hexdigest(repr(parts).encode(errors="surrogatepass"))


def hash_value(value: Any, pickled: Pickled | None = None, object_hashes: Sequence[str] | None = None) -> Hashed:
    """Pass the `pickled` value and the hashes of its stream and buffers, if they are at hand."""
    if type(value) in SCALARS:
        stream_hash = object_hashes[0] if object_hashes else hash_bytes(pickle.dumps(value, 5))
        return Hashed(stream_hash, [value] if type(value) is str and could_be_path(value) else ())
    try:
        pickled = pickled or dumps(value)
    except Exception:
        return _hash_unpicklable(value)
    is_small = len(pickled.stream) <= _SMALL_BYTES
    in_table = paths_in_table(value)
    members = value.values() if type(value) is dict else value if type(value) in (list, tuple, set) else ()
    kinds = set() if is_small else set(map(type, members))
    # The bytes of many floats are bound to look like a set somewhere.
    is_flat = type(value) in (list, tuple) and bool(kinds) and kinds <= SCALARS
    if (is_small and not pickled.buffers) or (not is_flat and _may_hold_sets(pickled.stream)):
        # Without the memo, it makes no difference whether two equal texts are one object. A cycle needs the memo.
        for uses_memo in (False, True) if is_small and pickled.is_plain else (True,):
            with contextlib.suppress(RecursionError, ValueError):
                hashed = _Hasher(uses_memo=uses_memo).hash(value)
                return hashed._replace(strings=[*hashed.strings, *in_table], is_plain=pickled.is_plain)
    hashes = object_hashes or hash_parts(pickled)
    strings = paths_in_stream(pickled.stream) if is_small else paths_among(members, kinds)
    return Hashed(
        hash_bytes(" ".join(hashes).encode()), [*strings, *in_table], pickled.definitions, (), pickled.is_plain
    )


def hash_parts(pickled: Pickled) -> list[str]:
    return [hash_bytes(each) for each in (pickled.stream, *pickled.buffers)]


def hash_pickle(value: Any) -> list[str]:
    """The same as `hash_parts(dumps(value))`, without holding the pickle in memory."""
    pickler = Pickler(file := _Digest(sys.maxsize))
    pickler.dump(value)
    pickler.clear_memo()
    return [file.digest.hexdigest(), *map(hash_bytes, pickler.buffers)]


def _may_hold_sets(stream: bytes) -> bool:
    return _FROZENSET in stream or (_SET in stream and any(_SET + first in stream for first in _SET_MEMBERS))


def _hash_unpicklable(value: Any) -> Hashed:
    try:
        return _Hasher(uses_memo=True, is_tolerant=True).hash(value)
    except Exception:
        return Hashed(hash_text(type(value).__name__), opaque=[type(value).__name__], is_plain=False)


class _Digest:
    def __init__(self, limit: int) -> None:
        self.digest, self._room = xxhash.xxh3_128(), limit

    def write(self, data: bytes) -> None:
        self.digest.update(data)
        self._room -= len(data)
        if self._room < 0:
            raise ValueError("without the memo, shared parts are repeated too often")


class _Hasher(Pickler):
    """Slower than plain pickling, since it looks at every object: it sorts sets, and collects texts."""

    def __init__(self, *, uses_memo: bool, is_tolerant: bool = False) -> None:
        self._file = _Digest(sys.maxsize if uses_memo else 100 * _SMALL_BYTES)
        super().__init__(self._file)
        self.fast = not uses_memo
        self._is_tolerant = is_tolerant
        self._strings: dict[str, None] = {}
        self._opaque: list[str] = []
        self._code_names: set[str] = set()

    def hash(self, value: Any) -> Hashed:
        self.dump(value)
        for buffer in self.buffers:
            self._file.digest.update(buffer)
        return Hashed(
            self._file.digest.hexdigest(),
            [each for each in self._strings if each not in self._code_names],
            self.definitions,
            self._opaque,
            is_plain=False,
        )

    def persistent_id(self, value: Any) -> Any:
        kind = type(value)
        if kind is str and could_be_path(value):
            self._strings[value] = None
        if kind in SCALARS or kind in (tuple, list, dict):
            return None
        if isinstance(value, type | FunctionType | BuiltinFunctionType):  # Pickle writes its name next.
            self._code_names |= {str(value.__module__), value.__qualname__}
        if kind in (set, frozenset):
            return kind.__name__.encode(), self._sorted(value)
        if kind is MappingProxyType:
            return b"proxy", dict(value)
        if isinstance(value, PurePath):
            self._strings[str(value)] = None
            return kind.__name__.encode(), os.fsencode(value)
        if any(value is getattr(sys.modules.get(module), name, None) for module, name in _GLOBAL_OBJECTS):
            return b"a library's global object"
        return self._if_unpicklable(value) if self._is_tolerant and not is_definition(value) else None

    def _sorted(self, members: Collection[Any]) -> list[Any]:
        if set(map(type, members)) in ({str}, {int}, {bytes}):
            return sorted(members)
        return [self._include(each) for each in sorted(map(hash_value, members), key=lambda each: each.hash)]

    def _if_unpicklable(self, value: Any) -> bytes | None:
        """A library's client counts by its type as a whole, since its insides differ from process to process."""
        kind = type(value)
        try:
            if kind.__module__ in _CONTAINER_MODULES or is_definition(kind):
                if not isinstance(value, type | FunctionType):
                    value.__reduce_ex__(5)
                return None
            return self._include(hash_value(value, dumps(value)))
        except Exception:
            self._opaque.append(kind.__name__)
            return kind.__qualname__.encode()

    def _include(self, hashed: Hashed) -> bytes:
        self._strings |= dict.fromkeys(hashed.strings)
        self.definitions += hashed.definitions
        self._opaque += hashed.opaque
        return hashed.hash.encode()
