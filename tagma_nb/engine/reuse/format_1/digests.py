"""Digests of values and of functions, which are the same in another process if the thing is."""

import contextlib
import dis
import functools
import hashlib
import importlib
import inspect
import itertools
import pickle
import re
import sys
from importlib.machinery import PathFinder
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from ....plugins.reloading import nested_code
from ....process.tracebacks import is_installed
from ....store.detection import marked_as_secret
from ....store.masking import Masker
from ....store.plain import freeze
from .glances import table_contents

_SCALARS = (str, int, float, bool, bytes, type(None))
_READS_BY_NAME = frozenset({"eval", "exec", "globals", "get_ipython", "__import__", "import_module"})
_SHARED_GENERATORS = (("random", "_inst"), ("numpy.random.mtrand", "_rand"))
_DOTS = ("LOAD_ATTR", "LOAD_METHOD")
_NO_SECRETS = Masker()


class Unknowable(Exception):
    """Nobody can tell whether this has changed. The text names it."""


def digest(value: Any, name: str) -> str:
    """Of all that is in a value; for a function, that is all that it can reach. Raises Unknowable."""
    try:
        return _Digester({}, with_data=True).digest(value)
    except Unknowable:
        raise
    except Exception:
        raise Unknowable(name) from None


def loose_digest(value: Any) -> str:
    """For where a value with no digest, such as a connection, should stand in nobody's way."""
    try:
        return digest(value, "")
    except Unknowable:
        return type(value).__name__


def code_digest(function: Any) -> str:
    """Of a function's code, defaults and simple globals, and of its helpers'. Other data is left out."""
    try:
        return _Digester({}, with_data=False).digest(function)
    except Exception:
        return "unknown"


class _Digester(pickle.Pickler):
    """Pickle knows how to take any object apart. This takes over where it would give a name, or a chance order."""

    def __init__(self, seen: dict[int, object], *, with_data: bool) -> None:
        self._hash = hashlib.sha256()
        super().__init__(SimpleNamespace(write=self._hash.update), 4)
        self.fast = True  # Whether two equal texts are one object must make no difference.
        self._seen, self._with_data = seen, with_data

    def digest(self, value: Any) -> str:
        self.dump(value)
        return self._hash.hexdigest()

    def persistent_id(self, value: Any) -> Any:
        kind = type(value)
        if kind in _SCALARS or kind in (tuple, list, dict):
            return None
        if kind in (set, frozenset):
            return kind.__name__, sorted(self._apart(each, dict(self._seen)) for each in value)
        if kind is MappingProxyType:
            return "proxy", dict(value)
        if kind is CodeType:
            arguments = value.co_argcount, value.co_kwonlyargcount, value.co_flags & ~inspect.CO_NESTED
            return value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable, arguments
        if kind.__module__.startswith("pandas") and kind.__name__ in ("DataFrame", "Series"):
            return table_contents(value)
        if any(value is getattr(sys.modules.get(module), name, None) for module, name in _SHARED_GENERATORS):
            return "a library's own random generator"
        return self._code(value)

    def _apart(self, value: Any, seen: dict[int, object]) -> str:
        return _Digester(seen, with_data=self._with_data).digest(value)

    def _code(self, value: Any) -> Any:
        if isinstance(value, FunctionType | type | ModuleType):
            name = getattr(value, "__qualname__", value.__name__)
            if id(value) in self._seen:
                return "again", name
            self._seen[id(value)] = value
            if isinstance(value, FunctionType):
                return self._function(value)
            module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
            return (name, self._members(value)) if _is_users(module) else (name, _release(module))
        if isinstance(value, property):
            return "property", value.fget, value.fset
        if isinstance(value, functools.partial):
            return "partial", value.func, self._tracked([*value.args, *value.keywords.values()]), list(value.keywords)
        if isinstance(value, functools.cached_property):
            return "property", value.func
        if isinstance(value, MethodType):
            return "method", value.__func__, value.__self__
        if isinstance(value, staticmethod | classmethod | functools._lru_cache_wrapper):
            return "wrapper", value.__wrapped__
        return None if self._with_data else ("object", type(value))

    def _function(self, function: FunctionType) -> Any:
        code = function.__code__
        closure = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # It has no value yet.
                closure[name] = cell.cell_contents
        if is_installed(code.co_filename):  # A library's decorator may hold a function of the user's.
            held = [each for each in closure.values() if isinstance(each, (FunctionType, *_SCALARS))]
            home = sys.modules.get(function.__globals__.get("__name__", ""))
            return (
                function.__qualname__,
                _release(home),
                held,
                [vars(function).get(key) for key in ("__wrapped__", "registry")],
            )
        loaded, attributes, imported, whole = _names(code)
        if self._with_data and (dynamic := _READS_BY_NAME & (loaded | attributes) - {"eval"} or loaded & {"eval"}):
            raise Unknowable(f"what `{function.__name__}` reads with `{min(dynamic)}`")
        reached = closure | {
            name: function.__globals__[name] for name in sorted(loaded) if name in function.__globals__
        }
        reached |= {name: _imported(name) if self._with_data else _source_of(name) for name in sorted(imported)}
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        reached |= {f"{function.__name__}.{key}": each for key, each in vars(function).items() if key[:2] != "__"}
        settings = {name for name in loaded - _assigned(code) if _is_setting(name, reached.get(name))}
        parts = [
            self._reached(name, each, None if name in whole else attributes, name in settings)
            for name, each in reached.items()
        ]
        return code, self._tracked(defaults), parts, [reached[name] for name in sorted(imported) if not self._with_data]

    def _reached(self, name: str, value: Any, attributes: frozenset[str] | None, is_constant: bool) -> Any:
        """Of a module of the user's, only what the function mentions counts."""
        if isinstance(value, ModuleType) and _is_users(value) and attributes is not None:
            inside = {key: vars(value)[key] for key in sorted(attributes & vars(value).keys())}
            return [
                self._reached(f"{name}.{key}", each, attributes - {key}, _is_setting(key, each))
                for key, each in inside.items()
            ]
        if not (self._with_data or callable(value) or is_constant):
            return None
        try:
            return name, self._apart(value, self._seen)
        except Unknowable:
            raise
        except Exception:
            raise Unknowable(f"`{name}`, a {type(value).__name__}") from None

    def _members(self, holder: type | ModuleType) -> Any:
        own = {
            name: member
            for name, member in vars(holder).items()
            if (isinstance(member, FunctionType) and not name.startswith("__annotate"))
            or not (name.startswith("__") or name == "_abc_impl" or inspect.ismemberdescriptor(member))
        }
        code = {name: each for name, each in own.items() if callable(each) or hasattr(each, "__get__")}
        fields = {
            name: (repr(field.default), field.default_factory)
            for name, field in vars(holder).get("__pydantic_fields__", {}).items()
        }
        return getattr(holder, "__bases__", ()), (own, fields) if self._with_data else code

    def _tracked(self, values: list[Any]) -> list[Any]:
        return [each for each in values if self._with_data or callable(each) or freeze(each, _NO_SECRETS, 4096)]


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[frozenset[str], ...]:
    """The globals that it loads, the attributes that it mentions, what it imports, and what it uses whole."""
    steps = [step for each in nested_code(code) if each.co_names for step in dis.get_instructions(each)]

    def of(*operations: str) -> frozenset[str]:
        return frozenset(step.argval for step in steps if step.opname in operations)

    texts = (constant for each in nested_code(code) for constant in each.co_consts if isinstance(constant, str))
    in_queries = re.findall(r"@(\w+)", " ".join(texts))  # As in pandas: `table.query("mass > @limit")`.
    whole = frozenset(
        step.argval
        for step, following in itertools.pairwise(steps)
        if step.opname.startswith("LOAD_") and isinstance(step.argval, str) and following.opname not in _DOTS
    )
    return of("LOAD_GLOBAL", "LOAD_NAME").union(in_queries), of(*_DOTS, "IMPORT_FROM"), of("IMPORT_NAME"), whole


@functools.lru_cache(maxsize=1024)
def _assigned(code: CodeType) -> frozenset[str]:
    steps = (step for each in nested_code(code) if each.co_names for step in dis.get_instructions(each))
    return frozenset(step.argval for step in steps if step.opname == "STORE_GLOBAL")


def _is_setting(name: str, value: Any) -> bool:
    """A global such as a learning rate or a path. Lists and dicts are more often what tasks write to."""
    is_simple = type(value) in (int, float, str, tuple) or isinstance(value, PurePath)
    return is_simple and bool(freeze(value, _NO_SECRETS, 4096)) and not any(marked_as_secret({name: value}))


def _source_of(name: str) -> bytes | None:
    """Of a module of the user's, without importing it."""
    found = PathFinder.find_spec(name.partition(".")[0] or "?")
    return Path(found.origin).read_bytes() if found and found.origin and not is_installed(found.origin) else None


def _imported(name: str) -> ModuleType | str:
    """A module that is imported inside a function. The function is about to import it anyway."""
    try:
        return importlib.import_module(name)
    except (ImportError, ValueError):
        raise Unknowable(f"the module `{name or '.'}`") from None


def _is_users(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return True
    place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    return place is not None and not is_installed(place)


def _release(module: ModuleType | None) -> tuple[str, str]:
    name = getattr(module, "__name__", "")
    return name, str(vars(sys.modules.get(name.partition(".")[0], sys)).get("__version__"))
