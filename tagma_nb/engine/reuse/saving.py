"""Hashing a value, taking a snapshot of it, and putting it into the store."""

import contextlib
import io
import os
import pickle
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from ...plugins import Elsewhere
from ...process.figures import figure_bundle
from ...store.definitions import dump_code, is_definition, is_user_module, name_of
from ...store.index import object_path
from ...store.masking import Masker
from ...store.objects import NoRoom, check_fits, hash_bytes, hash_file, read_chunks
from ...store.pickling import Pickled, dumps, loads
from ...store.streams import MAX_INLINE_BYTES, Stream, as_bytes, printable
from ...store.values import DefinitionRef, Loader, Preview, SavedOutput, SavedScalar, SavedValue, ValueRef
from ..values.previews import is_figure, preview_of
from ..values.rendering import shorten
from .hashing import SCALARS, Hashed, hash_parts, hash_value
from .path_texts import could_be_path, looks_like_path
from .reach import ReachIndex

NOT_KEPT = "`keep` is false"
HOLDS_SECRET = "it holds a secret"
_MAX_INLINE_PICKLE = 2048
_MAX_COPIED_STREAM = 256 * 1024**2
_MAX_BARE_STRINGS = 8
_SCAN_BYTES = 4 * 1024**2


def is_quick(value: Any) -> bool:
    """Whether it can be saved on the loop."""
    kind = type(value)
    return (
        len(value) < 400
        if kind is str
        else abs(value) < 2**64
        if kind is int
        else value is None or kind in (bool, float)
    )


class Saver:
    """Its methods block, and raise StoreError."""

    def __init__(
        self, loader: Loader, namespace: Mapping[str, Any], mask: Masker, reaches: ReachIndex, *, is_on: bool
    ) -> None:
        self.loader, self._objects = loader, loader.objects
        self._namespace, self._mask, self._reaches, self._is_on = namespace, mask, reaches, is_on
        self._code: dict[int, tuple[object, str | None]] = {}

    def save(self, value: Any, *, keep: bool, has_preview: bool = False, is_variable: bool = False) -> SavedValue:
        """A variable's functions are stored by name alone, and what cannot be compared in it counts by its type."""
        why = None if keep and self._is_on else NOT_KEPT
        if is_quick(value):
            return self._save_scalar(value, why)
        if isinstance(value, Elsewhere):
            return self._save_remote(value)
        try:
            pickled = dumps(value)
            if not (pickled.is_plain or pickled.buffers) and len(pickled.stream) <= MAX_INLINE_BYTES:
                loads(pickled.stream, (), pickled.definitions)  # Many exceptions, for one, pickle and do not load.
        except Exception as error:
            return self._save_unpicklable(value, error, is_variable=is_variable)
        hashes = hash_parts(pickled)
        hashed = hash_value(value, pickled, hashes)
        size = len(pickled.stream) + sum(each.nbytes for each in pickled.buffers)
        saved = SavedValue(ValueRef(self._with_code(hashed), is_plain=pickled.is_plain, size=size), self.loader)
        saved.state_hash, saved.definitions, saved.found_strings = hashed.hash, pickled.definitions, hashed.strings
        saved.pickle_hashes = hashes
        saved.ref.is_lazy = any(hasattr(type(value), each) for each in ("collect", "compute", "scanner"))
        if pickled.has_sentinel and (type(value).__module__ == "builtins" or is_definition(type(value))):
            saved.why_shared = why = "it holds an `object()`, which only its identity tells from others"
        elif len(pickled.stream) > _MAX_COPIED_STREAM and not pickled.is_plain:
            saved.why_shared = "a copy would take too long"
        saved.ref.why_not_stored = why or self._store(saved.ref, pickled, hashes, has_code=not is_variable)
        if saved.is_shared or type(value) in SCALARS or isinstance(value, FunctionType | type):
            saved.original = value
        elif saved.ref.why_not_stored or (saved.ref.objects and size <= MAX_INLINE_BYTES):
            saved.pickled = pickled._replace(buffers=[memoryview(bytes(each)) for each in pickled.buffers])
        if not saved.ref.why_not_stored:
            saved.ref.paths = _likely_paths(hashed.strings)
        if has_preview and not why and not (saved.is_small and not saved.ref.why_not_stored):
            saved.ref.preview = self._preview(value, saved.ref)
        return saved

    def save_output(self, stream: Stream, *, keep: bool) -> SavedOutput:
        """The event of a task's end holds a short output as text, so only other outputs go into the store."""
        why = None if keep and self._is_on else NOT_KEPT
        if stream.size <= MAX_INLINE_BYTES and (printable(text := stream.text()) == text or why):
            ref = ValueRef(
                hash_bytes(as_bytes(text)), why_not_stored=why or (HOLDS_SECRET if self._mask.finds(text) else None)
            )
            if not keep:  # The stream holds all of a short output.
                Path(stream.path).unlink(missing_ok=True)
            return SavedOutput(ref, self.loader, stream)
        ref = ValueRef(hash_file(stream.path, stream.size), why_not_stored=why)
        if not why and self._mask.finds_in_chunks(read_chunks(stream.path, stream.size)):
            ref.why_not_stored = HOLDS_SECRET
        elif not why:
            try:
                self._objects.add_file(ref.hash, stream.path, stream.size)
                ref.objects = (ref.hash,)
            except NoRoom as error:
                ref.why_not_stored = str(error)
        return SavedOutput(
            ref,
            self.loader,
            Stream(str(object_path(self._objects.workdir, ref.hash)), stream.size) if ref.objects else stream,
        )

    def _save_scalar(self, value: Any, why: str | None) -> SavedValue:
        data = pickle.dumps(value, 5)
        if type(value) is str and not why and self._mask.finds(value):
            why = HOLDS_SECRET
        ref = ValueRef(hash_bytes(data), None if why else data, why_not_stored=why)
        saved = SavedScalar(ref, self.loader, value)
        if type(value) is str and could_be_path(value):
            saved.found_strings = (value,)
            ref.paths = () if why or (" " in value and not looks_like_path(value)) else (value,)
        return saved

    def _save_remote(self, value: Elsewhere) -> SavedValue:
        ref = ValueRef(
            uuid.uuid4().hex, is_plain=False, why_not_stored="it stayed on its executor's workers", is_comparable=False
        )
        ref.preview = Preview(value.description)
        saved = SavedValue(ref, self.loader)
        saved.original = value
        return saved

    def _save_unpicklable(self, value: Any, error: Exception, *, is_variable: bool) -> SavedValue:
        hashed = hash_value(value)
        why = self._mask(f"it cannot be pickled ({shorten(str(error), 100)})")
        ref = ValueRef(
            self._with_code(hashed) if is_variable else uuid.uuid4().hex,
            is_plain=False,
            why_not_stored=why,
            is_comparable=False,
        )
        ref.preview = Preview(type(value).__name__)
        saved = SavedValue(ref, self.loader)
        saved.original, saved.why_shared = value, "it cannot be copied"
        saved.state_hash, saved.found_strings = hashed.hash, hashed.strings
        members = value.values() if type(value) is dict else value if type(value) in (list, tuple) else ()
        saved.is_single_use = "generator" in hashed.opaque or any(map(_is_consumed_by_reading, [value, *members]))
        return saved

    def _with_code(self, hashed: Hashed) -> str:
        own = [each for each in hashed.definitions if not isinstance(each, ModuleType) or is_user_module(each)]
        if not hashed.definitions:
            return hashed.hash
        names = [getattr(each, "__name__", "") for each in hashed.definitions]
        reaches = [self._reaches.reach(getattr(each, "__name__", ""), each, is_task=False) for each in own]
        return hash_bytes(repr([hashed.hash, names, [reach.version for reach in reaches]]).encode())

    def _store(self, ref: ValueRef, pickled: Pickled, hashes: list[str], *, has_code: bool) -> str | None:
        """Returns why it could not."""
        may_hold_text: list[Any] = [
            pickled.stream,
            *(each for each in pickled.buffers if each.itemsize == 1 or "w" in each.format),
        ]
        if any(self._mask.finds_in_chunks(_chunks(each)) for each in may_hold_text):
            return HOLDS_SECRET
        is_inline = len(pickled.stream) <= _MAX_INLINE_PICKLE
        parts: list[tuple[str, Any]] = list(zip(hashes, [pickled.stream, *pickled.buffers], strict=True))[is_inline:]
        try:
            if ref.size > MAX_INLINE_BYTES:
                check_fits(ref.size)
            definitions = tuple(
                DefinitionRef(name_of(each, self._namespace), self._stored_code(each) if has_code else None)
                for each in pickled.definitions
            )
            if not all(each.name or each.code for each in definitions):
                return "it holds a function or a class that has no name, and whose code cannot be stored"
            for object_hash, data in parts:
                self._objects.add(object_hash, data)
        except NoRoom as error:
            return str(error)
        ref.data, ref.objects = pickled.stream if is_inline else None, tuple(object_hash for object_hash, _ in parts)
        ref.definitions = definitions
        return None

    def _stored_code(self, definition: Any) -> str | None:
        """Only the notebook's own need it: a module's are imported again."""
        name = name_of(definition, self._namespace)
        if name and not name.startswith(":"):
            return None
        if id(definition) not in self._code:
            try:
                code = dump_code(definition, self._namespace)
            except Exception:
                code = b""
            object_hash = hash_bytes(code) if code and not self._mask.finds_in_bytes(code) else None
            if object_hash:
                self._objects.add(object_hash, code)
            self._code[id(definition)] = definition, object_hash
        return self._code[id(definition)][1]

    def _preview(self, value: Any, ref: ValueRef) -> Preview:
        if ref.why_not_stored == HOLDS_SECRET:
            return Preview(type(value).__name__)
        preview = preview_of(value, self._mask)
        if is_figure(value):
            with contextlib.suppress(Exception):  # The user's own artists are drawn.
                png = figure_bundle(value.figure)["image/png"].encode()
                self._objects.add(object_hash := hash_bytes(png), png)
                preview.image = object_hash
        return preview


def _chunks(data: bytes | memoryview) -> Iterator[bytes]:
    view = memoryview(data)
    step = _SCAN_BYTES // view.itemsize
    return (view[start : start + step].tobytes() for start in range(0, len(view), step))


def _likely_paths(strings: Sequence[str]) -> tuple[str, ...]:
    if len(strings) <= _MAX_BARE_STRINGS:
        return tuple(strings)
    return tuple(text for text in strings if looks_like_path(text) or os.access(text, os.F_OK))


def _is_consumed_by_reading(value: Any) -> bool:
    """A cursor, or a file that is open for writing, is an iterator too, but is mostly shared for another use."""
    is_writable = isinstance(value, io.IOBase) and not value.closed and value.writable()
    is_copied = type(value).__name__.endswith("_iterator")
    return isinstance(value, Iterator) and not is_copied and not hasattr(value, "execute") and not is_writable
