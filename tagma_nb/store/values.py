"""A saved value: the reference that the journal and the cache hold, and the handle that loads it."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

from msgspec import Struct

from .definitions import find_by_name, load_code
from .objects import ObjectGone, ObjectStore, hash_bytes, hash_file
from .pickling import Pickled, loads
from .plain import thaw
from .streams import MAX_INLINE_BYTES, Stream

NOT_IN_MEMORY: Any = object()
_MAX_KEPT_BYTES = 16 * 1024


class Preview(Struct, omit_defaults=True, gc=False):
    """Enough of a value to show it without loading it. Secrets are masked."""

    description: str
    text: str | None = None
    table: list[list[str]] | None = None
    """The headings, and then the first rows."""
    image: str | None = None
    """The object that holds a figure as PNG."""
    fields: bytes | None = None
    """Of a record, frozen. Those that are not small, plain data are described."""


class DefinitionRef(Struct, omit_defaults=True, gc=False):
    name: str | None = None
    code: str | None = None
    """The object that holds it by value."""


class ValueRef(Struct, omit_defaults=True, gc=False):
    hash: str
    """Equal hashes mean equal values. One that cannot be compared gets a random hash."""
    data: bytes | None = None
    """A small pickle."""
    objects: tuple[str, ...] = ()
    """The pickle, unless it is in `data`, and then its buffers."""
    is_plain: bool = True
    definitions: tuple[DefinitionRef, ...] = ()
    paths: tuple[str, ...] = ()
    """The texts in it that may name files."""
    preview: Preview | None = None
    why_not_stored: str | None = None
    is_comparable: bool = True
    is_lazy: bool = False
    """It is a query, such as a LazyFrame, whose result may change with the files that it reads."""
    size: int = 0

    @property
    def all_objects(self) -> list[str]:
        more = [*(each.code for each in self.definitions), self.preview and self.preview.image]
        return [*self.objects, *(each for each in more if each)]


class Loader(NamedTuple):
    objects: ObjectStore
    find: Callable[[str], Any]
    """Returns the function or class of this name, or None."""


def loader_for(
    objects: ObjectStore, namespace: Mapping[str, Any], import_module: Callable[[str], ModuleType]
) -> Loader:
    return Loader(objects, lambda name: find_by_name(name, namespace, import_module))


class SavedValue:
    """A value as it was when its task ended. Each `load` gives a private copy, unless it `is_shared`."""

    # Most values need few of these, so the defaults live on the class.
    original: Any = NOT_IN_MEMORY
    """The object itself, if it is immutable or shared."""
    pickled: Pickled | None = None
    """Kept in memory if it is small, or is not in the store."""
    definitions: Sequence[Any] | None = None
    why_shared: str | None = None
    state_hash: str | None = None
    """What `hash_value` gave for it, to detect later mutation."""
    pickle_hashes: Sequence[str] = ()
    """Of its pickle and its buffers. If a copy pickles to the same, it has not been altered."""
    is_volatile = False
    """Tasks may alter the object that this was taken from, and readers must see that."""
    is_single_use = False
    """It is, or holds, an iterator that cannot be copied."""
    read_by: str | None = None
    """The step that has consumed such an iterator."""
    found_strings: Sequence[str] = ()
    size = 0

    def __init__(self, ref: ValueRef, loader: Loader) -> None:
        self.ref, self.loader, self.size = ref, loader, ref.size

    @property
    def strings(self) -> Sequence[str]:
        """The texts in it that may name files."""
        return self.found_strings or self.ref.paths

    @property
    def shared_parts(self) -> "Sequence[SavedValue]":
        return [self] if self.is_shared else ()

    @property
    def is_shared(self) -> bool:
        return self.why_shared is not None

    @property
    def is_immutable(self) -> bool:
        return self.original is not NOT_IN_MEMORY and self.why_shared is None

    @property
    def is_small(self) -> bool:
        """Whether it is plain data that loads at once, and so needs no thread."""
        is_at_hand = self.is_immutable or self.ref.data is not None or self.pickled is not None
        return is_at_hand and self.ref.is_plain and self.size <= _MAX_KEPT_BYTES

    def load(self) -> Any:
        """Raises ObjectGone."""
        ref, pickled = self.ref, self.pickled
        if self.original is not NOT_IN_MEMORY:
            return self.original
        if pickled:
            return self._unpickle(pickled.stream, map(bytearray, pickled.buffers))
        if ref.why_not_stored:
            raise ObjectGone(f"it was not stored: {ref.why_not_stored}")
        parts = [self.loader.objects.read(each) for each in ref.objects]
        return self._unpickle(parts.pop(0) if ref.data is None else ref.data, parts)

    def load_plain(self) -> Any:
        """Like `load`, but it runs no code from the store. Raises ObjectGone for a value that is not plain data."""
        ref = self.ref
        if ref.is_plain and (self.is_immutable or self.pickled):
            return self.load()
        if not ref.is_plain or ref.why_not_stored:
            raise ObjectGone("it is not stored as plain data")
        return thaw(bytes(self.loader.objects.read(ref.objects[0])) if ref.data is None else ref.data)

    def why_gone(self, *, verify: bool = False) -> str | None:
        """Why `load` would fail, if it would. `verify` hashes its objects even if their files look untouched."""
        if self.read_by:
            return "it is an iterator, and has been consumed"
        if self.original is not NOT_IN_MEMORY or self.pickled:
            return None
        if self.ref.why_not_stored:
            return f"it was not stored: {self.ref.why_not_stored}"
        try:
            for each in self.ref.objects:
                self.loader.objects.check(each, verify=verify)
            if verify and self.ref.definitions:
                self.load_definitions()
        except ObjectGone as gone:
            return str(gone)
        return None

    def released(self) -> "SavedValue":
        """The same without the memory of a large value. If that is not stored, it is then gone."""
        return SavedValue(self.ref, self.loader) if self.size > _MAX_KEPT_BYTES or self.is_shared else self

    def _unpickle(self, stream: Any, buffers: Iterable[Any]) -> Any:
        definitions = self.load_definitions()
        try:
            return loads(stream, buffers, definitions)
        except Exception as error:
            raise ObjectGone(f"loading it raised {type(error).__name__}: {error}") from error

    def load_definitions(self) -> Sequence[Any]:
        if self.definitions is None:
            self.definitions = list(map(self._load_definition, self.ref.definitions))
        return self.definitions

    def _load_definition(self, ref: DefinitionRef) -> Any:
        objects, find = self.loader
        try:
            found = find(ref.name) if ref.name else None
            if found is None and ref.code:
                found = load_code(bytes(objects.read(ref.code)), find)
        except ObjectGone:
            raise
        except Exception as error:
            raise ObjectGone(f"loading its code raised {type(error).__name__}: {error}") from error
        if found is None:
            raise ObjectGone(f"it needs `{(ref.name or '').strip(':')}`, which is not defined here")
        return found


class SavedScalar(SavedValue):
    """None, a number or a short text. Most values are these, so nothing about them is worked out."""

    is_small = is_immutable = True
    is_shared = False

    def __init__(self, ref: ValueRef, loader: Loader, value: Any) -> None:
        self.ref, self.loader, self.original = ref, loader, value

    def load(self) -> Any:
        return self.original


class SavedParts(SavedValue):
    """The list of a `for_each`, or the mapping of a `uses`. Only its parts are stored."""

    def __init__(self, parts: Sequence[SavedValue], keys: Sequence[str] | None, loader: Loader) -> None:
        refs = [part.ref for part in parts]
        ref = ValueRef(
            hash_bytes(repr([keys, [each.hash for each in refs]]).encode()),
            is_plain=all(each.is_plain for each in refs),
            preview=Preview(f"{'list' if keys is None else 'dict'} of {len(parts):,}"),
            is_comparable=all(each.is_comparable for each in refs),
            why_not_stored=next(filter(None, (each.why_not_stored for each in refs)), None),
            is_lazy=any(each.is_lazy for each in refs),
            size=sum(part.size for part in parts),
        )
        super().__init__(ref, loader)
        self.parts, self.keys = parts, keys

    @cached_property
    def strings(self) -> Sequence[str]:
        return list(dict.fromkeys(text for part in self.parts for text in part.strings))

    @cached_property
    def shared_parts(self) -> Sequence[SavedValue]:
        return [each for part in self.parts for each in part.shared_parts]

    @property
    def is_small(self) -> bool:
        return len(self.parts) < 100 and all(part.is_small for part in self.parts)

    def load(self) -> Any:
        return self._joined([part.load() for part in self.parts])

    def load_plain(self) -> Any:
        return self._joined([part.load_plain() for part in self.parts])

    def why_gone(self, *, verify: bool = False) -> str | None:
        return next(filter(None, (part.why_gone(verify=verify) for part in self.parts)), None)

    def released(self) -> SavedValue:
        return SavedParts([part.released() for part in self.parts], self.keys, self.loader)

    def _joined(self, values: list[Any]) -> Any:
        return values if self.keys is None else dict(zip(self.keys, values, strict=True))


class SavedOutput(SavedValue):
    """What a task printed. For a command, it is also the value."""

    def __init__(self, ref: ValueRef, loader: Loader, stream: Stream, *, is_in_log: bool = False) -> None:
        """A stream that `is_in_log` was not stored, and its log file may be gone or altered by now."""
        super().__init__(ref, loader)
        self.stream, self.size, self._is_in_log = stream, stream.size, is_in_log

    @property
    def is_small(self) -> bool:
        return self.size <= MAX_INLINE_BYTES

    @property
    def strings(self) -> Sequence[str]:
        return self.load().splitlines() if self.is_small and not self.why_gone() else ()

    def text(self) -> str:
        if why := self.why_gone(verify=True):
            raise ObjectGone(why)
        return self.stream.text()

    def load(self) -> Any:
        return self.text().rstrip("\r\n")

    load_plain = load

    def why_gone(self, *, verify: bool = False) -> str | None:
        if not self._is_in_log or self.stream.concealed:
            return super().why_gone(verify=verify) if self.ref.objects else None
        with contextlib.suppress(OSError):
            is_whole = os.stat(self.stream.path).st_size >= self.size
            if is_whole and (not self.ref.is_comparable or hash_file(self.stream.path, self.size) == self.ref.hash):
                return None
        why = f"it was not stored: {self.ref.why_not_stored}"
        return f"{why}, and its log file is gone or masked" if self.stream.path else why

    def released(self) -> SavedValue:
        return self


class LoadedOnUse(Mapping[str, Any]):
    """Saved values by name, as the values themselves."""

    def __init__(self, saved: Mapping[str, SavedValue]) -> None:
        self._saved, self._loaded = saved, dict[str, Any]()

    def __getitem__(self, name: str) -> Any:
        if name not in self._loaded:
            self._loaded[name] = self._saved[name].load()
        return self._loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self._saved

    def __iter__(self) -> Iterator[str]:
        return iter(self._saved)

    def __len__(self) -> int:
        return len(self._saved)
