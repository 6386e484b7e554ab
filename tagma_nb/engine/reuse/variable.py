"""A variable that a function reaches, and its version."""

import enum
import functools
import inspect
import re
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from ...process.tracebacks import is_installed
from ...store.definitions import is_user_module
from .bytecode import usage_of
from .hashing import SCALARS, Hashed, hash_text, hash_value

_CHEAP_SECONDS = 0.0001
_MAX_DRIFT_SECONDS = 0.005
_CLASS_METADATA = frozenset({"__module__", "__doc__", "__qualname__", "__firstlineno__", "__hash__", "__signature__"})
CONTAINERS = (list, dict, set, deque, bytearray)


class Variable:
    """A global, a closure cell, a default or a class attribute. It is hashed once, until it is seen to change."""

    def __init__(self, name: str, get: Callable[[], Any]) -> None:
        self.name, self._get = name, get
        self.readers: set[int] = set()
        self.writers: set[int] = set()
        """The ids of the task functions that reach code which reads it, and which writes to it."""
        self.seconds_to_hash = 0.0
        self._value: Any = None
        self._hashed: Hashed | None = None
        self.version = self.first_version = ""
        self._hashed_at, self._is_stateful = 0.0, False
        self.lock = threading.RLock()

    @property
    def value(self) -> Any:
        return _unwrapped(self._get())

    @property
    def hashed(self) -> Hashed:
        if self._hashed is None:
            self.refresh()
        assert self._hashed
        return self._hashed

    @property
    def is_tracked(self) -> bool:
        """Whether tasks may change it. Its version is then recorded before and after each task."""
        return bool(self.readers) and (bool(self.writers) or self._is_stateful)

    @property
    def may_drift(self) -> bool:
        """Whether it is data that could change unforeseen, and is small enough to look at after each task."""
        is_fixed = (
            type(self._value) in SCALARS or type(self._value) is tuple or callable(self._value) or _is_code(self._value)
        )
        return not (is_fixed or self.is_tracked) and self.seconds_to_hash < _MAX_DRIFT_SECONDS

    def refresh(self) -> bool:
        """Hash it again. Returns whether it has changed."""
        value, before = self.value, self.version
        if self._hashed and value is self._value and (type(value) in SCALARS or _is_code(value)):
            return False
        started = time.perf_counter()
        self._value, self._hashed = value, hash_value(value)
        self.version = hash_text(self._hashed.hash, _library_version(value), *map(_outline, self._hashed.definitions))
        self.first_version = self.first_version or self.version
        self._is_stateful = not self._hashed.is_plain and _is_stateful(value)
        self._hashed_at = time.perf_counter()
        self.seconds_to_hash = self._hashed_at - started
        return self.version != before

    def refresh_if_due(self, *, is_forced: bool = False) -> None:
        """Spends a tenth of the time at most on a large object. A change may then be noticed a little later."""
        is_due = (
            self.seconds_to_hash < _CHEAP_SECONDS or time.perf_counter() - self._hashed_at > 10 * self.seconds_to_hash
        )
        if is_forced or is_due:
            self.refresh()


def _unwrapped(value: Any) -> Any:
    """The functions inside the descriptors that pickle refuses."""
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, functools.cached_property):
        return value.func
    return value.__func__ if isinstance(value, staticmethod | classmethod) else value


def _outline(definition: Any) -> object:
    """What a definition is by itself. What it refers to is reached as variables of their own."""
    if isinstance(definition, ModuleType):
        return definition.__name__
    if isinstance(definition, type):
        name, doc = definition.__qualname__, str(vars(definition).get("__doc__"))
        is_generated = doc.startswith(f"{definition.__name__}(")  # A dataclass's default docstring is its signature.
        annotations = without_addresses(inspect.get_annotations(definition))
        return name, member_names(definition), annotations, None if is_generated else doc
    code = getattr(definition, "__code__", None)
    return (
        usage_of(code).hash if code and not is_installed(code.co_filename) else getattr(definition, "__qualname__", "")
    )


def without_addresses(value: object) -> str:
    return re.sub(r" at 0x\w+", "", repr(value))


def _is_stateful(value: Any) -> bool:
    """Whether it is an object, such as a model or a random generator, that any method call may change."""
    value = value.__self__ if inspect.ismethod(value) else value
    is_data = isinstance(value, (*CONTAINERS, tuple, enum.Enum, re.Pattern)) or hasattr(type(value), "shape")
    return not (is_data or _is_code(value) or inspect.isroutine(value) or isinstance(value, functools.partial))


def _is_code(value: object) -> bool:
    return isinstance(value, FunctionType | type | ModuleType)


def _library_version(value: object) -> object:
    if not _is_code(value):
        return None
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    package = sys.modules.get(str(module).partition(".")[0])
    return None if package is None or is_user_module(package) else str(vars(package).get("__version__"))


def member_names(kind: type) -> list[str]:
    """Its methods and data, without what Python and class decorators add."""
    return [
        name
        for name, member in vars(kind).items()
        if (isinstance(member, FunctionType | classmethod | staticmethod) and not name.startswith("__annotate"))
        or (
            name.startswith("__")
            and type(member) in SCALARS
            and member is not None
            and name not in _CLASS_METADATA
            and not name.startswith("__pydantic")
        )
        or not (
            name.startswith("__")
            or name == "_abc_impl"
            or inspect.ismemberdescriptor(member)
            or type(member).__name__ == "_tuplegetter"
        )
    ]
