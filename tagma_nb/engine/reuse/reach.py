"""All of the user's code and data that a function can reach: globals, closures, defaults, classes and modules."""

import builtins
import functools
import importlib.util
import inspect
import itertools
import os
import pkgutil
import re
import sys
import threading
from collections import deque
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from types import CellType, FunctionType, ModuleType
from typing import Any

import xxhash

from ...process.tracebacks import is_installed
from ...store.definitions import is_definition, is_user_module
from .bytecode import NameUsage, usage_of
from .hashing import SCALARS
from .path_texts import could_be_path
from .variable import CONTAINERS, Variable, member_names, without_addresses

_EXTENSIBLE = [
    *(("pandas", name) for name in ("DataFrame", "Series", "Index")),
    *(("polars", name) for name in ("DataFrame", "LazyFrame", "Series", "Expr")),
]
_MODULE_NAME = re.compile(r"[A-Za-z_][\w.]*")


@dataclass
class Reach:
    root: int
    variables: dict[str, Variable] = field(default_factory=dict)
    """Those that it reads, by label."""
    written: list[Variable] = field(default_factory=list)
    strings: dict[str, None] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)
    """Every global and attribute that its code mentions."""
    doubts: list[str] = field(default_factory=list)
    """What it reads that cannot be compared."""
    seeds: bool = False
    remembers: str | None = None
    """A function under `functools.cache` that had results already, perhaps from files that have changed since."""

    @property
    def version(self) -> str:
        return xxhash.xxh3_64_hexdigest(
            "".join([each.version for each in self.variables.values() if not each.is_tracked]).encode()
        )

    @property
    def tracked(self) -> list[Variable]:
        return [each for each in self.variables.values() if each.is_tracked]

    @property
    def versions(self) -> dict[str, str]:
        """Of all that tasks do not change."""
        return {label: each.version for label, each in self.variables.items() if not each.is_tracked}


class ReachIndex:
    """Shares the hashes of variables among all the functions of one run."""

    def __init__(self) -> None:
        self.by_name: dict[str, Variable] = {}
        self._variables: dict[tuple[int, object], tuple[object, Variable]] = {}
        self._reaches: dict[int, Reach] = {}
        self._lock = threading.RLock()

    def reach(self, label: str, function: Any, *, is_task: bool = True) -> Reach:
        with self._lock:
            if id(function) not in self._reaches:
                root = self.variable(function, None, label, lambda: function)
                self._reaches[id(function)] = _Walk(self, Reach(id(function))).run(label, root, is_task)
            return self._reaches[id(function)]

    def has(self, function: Any) -> bool:
        return id(function) in self._reaches

    def variable(self, holder: object, key: object, label: str, get: Callable[[], Any]) -> Variable:
        with self._lock:
            if (id(holder), key) not in self._variables:
                variable = Variable(_unused(label, self.by_name), get)
                self._variables[id(holder), key], self.by_name[variable.name] = (holder, variable), variable
            return self._variables[id(holder), key][1]


class _Walk:
    def __init__(self, index: ReachIndex, reach: Reach) -> None:
        self._index, self._reach = index, reach
        self._queue: deque[Any] = deque()
        self._visited: set[int] = set()
        self._class_attributes: list[tuple[str, Variable]] = []
        self._classes: list[type] = []
        self._writes: set[str] = set()
        self._mentioned: set[tuple[int, str]] = set()

    def run(self, label: str, root: Variable, is_task: bool) -> Reach:
        reach = self._reach
        self._read(label, root)
        while self._queue:
            definition = self._queue.popleft()
            if isinstance(definition, ModuleType):
                self._members(definition, None)
            elif isinstance(definition, type):
                self._class(definition)
            elif isinstance(definition, FunctionType) and not is_installed(definition.__code__.co_filename):
                self._function(definition)
            else:
                self._wrapper(definition)
            if not self._queue and "__subclasses__" in reach.names:
                self._subclasses()
        reach.written += [variable for name, variable in self._class_attributes if name in self._writes]
        for variable in reach.variables.values() if is_task else ():
            variable.readers.add(reach.root)
        for variable in reach.written if is_task else ():
            variable.writers.add(reach.root)
        return reach

    def _read(self, label: str, variable: Variable) -> None:
        if id(variable) in self._visited:
            return
        self._visited.add(id(variable))
        reach, hashed = self._reach, variable.hashed
        reach.variables[_unused(label, reach.variables)] = variable
        reach.strings |= dict.fromkeys(hashed.strings)
        reach.doubts += [f"`{label}`, a {kind}" for kind in hashed.opaque[:1]]
        if inspect.isroutine(value := variable.value) and not is_definition(value):
            reach.seeds |= getattr(value, "__name__", None) == "seed"
        for definition in hashed.definitions:
            is_library = isinstance(definition, ModuleType) and not is_user_module(definition)
            if id(definition) not in self._visited and not is_library:
                self._visited.add(id(definition))
                self._queue.append(definition)

    def _use(self, name: str, label: str, variable: Variable, usage: NameUsage) -> None:
        value = variable.value
        if isinstance(value, ModuleType) and is_user_module(value) and name not in usage.used_whole:
            self._members(value, usage)
            return
        if (name in usage.writes or ("inplace" in usage.strings and hasattr(type(value), "iloc"))) and not isinstance(
            value, ModuleType
        ):
            self._reach.written.append(variable)
        is_only_written = name in usage.writes and name not in usage.reads
        if not (is_only_written and (type(value) in SCALARS or isinstance(value, CONTAINERS))):
            self._read(label, variable)
        if (
            isinstance(value, ModuleType)
            and value.__name__ in ("random", "numpy.random")
            and "seed" in usage.attributes
        ):
            self._reach.seeds = True

    def _global(self, names: dict[str, Any], name: str) -> tuple[str, Variable]:
        module = names.get("__name__")
        label = name if module in (None, "__main__", "builtins") else f"{module}.{name}"
        return label, self._index.variable(names, name, label, lambda: names.get(name))

    def _members(self, module: ModuleType, usage: NameUsage | None) -> None:
        """Of a module of the user's, only what the function mentions counts, unless it is passed on whole."""
        if usage and (id(module), usage.hash) in self._mentioned:
            return
        self._mentioned.add((id(module), usage.hash if usage else ""))
        for name in sorted(
            name for name in vars(module) if not name.startswith("__") or name in ("__version__", "__getattr__")
        ):
            if usage is None:
                self._read(*self._global(vars(module), name))
            elif name in usage.attributes or name in usage.strings or name == "__getattr__":
                self._use(name, *self._global(vars(module), name), usage)

    def _function(self, function: FunctionType) -> None:
        code, reach, own = function.__code__, self._reach, function.__qualname__
        usage, names = usage_of(code), function.__globals__
        reach.strings |= dict.fromkeys(filter(could_be_path, usage.strings))
        reach.names |= usage.variables | usage.attributes
        reach.seeds |= usage.seeds
        self._writes |= usage.writes
        if usage.reads_by_name:
            reach.doubts.append(f"what `{function.__name__}` reads with `{usage.reads_by_name}`")
        spelt = usage.strings if usage.reads_by_name else ()
        for name in sorted({*usage.variables, *spelt} - {*code.co_freevars, *code.co_cellvars}):
            if name in names or (
                name in usage.variables and not hasattr(builtins, name) and name in usage.reads | usage.writes
            ):
                self._use(name, *self._global(names, name), usage)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            label = f"{name} in {function.__name__}"
            self._use(name, label, self._index.variable(cell, None, label, functools.partial(_contents, cell)), usage)
        if function.__defaults__ or function.__kwdefaults__:
            self._attribute(
                function, f"the defaults of {own}", lambda: (function.__defaults__, function.__kwdefaults__)
            )
        for name in [name for name in vars(function) if not name.startswith("__")]:
            self._class_attributes.append(
                (name, self._attribute(function, f"{own}.{name}", functools.partial(getattr, function, name)))
            )
        self._table_extensions(usage)
        by_name = [(text, 0) for text in usage.strings if "import" in (usage.reads_by_name or "")]
        for name, level in (*usage.imports, *(each for each in by_name if _MODULE_NAME.fullmatch(each[0]))):
            for module in self._imported(name, level, names, usage):
                self._members(module, None if name in usage.used_whole else usage)

    def _imported(self, name: str, level: int, names: dict[str, Any], usage: NameUsage) -> list[ModuleType]:
        """The user's modules that a function imports when it is called. A library counts by its name alone."""
        try:
            name = importlib.util.resolve_name("." * level + name, names.get("__package__"))
            package = importlib.util.find_spec(name.partition(".")[0])
            if (
                package is None
                and "path" in usage.attributes
                and "sys" in usage.variables | {each for each, _ in usage.imports}
            ):
                raise ImportError  # It extends `sys.path` first.
            location = package and (package.origin or next(iter(package.submodule_search_locations or ()), None))
            if not location or not os.path.exists(location) or is_installed(location):
                return []
            module = importlib.import_module(name)
            for inner in pkgutil.iter_modules(getattr(module, "__path__", ())):
                if inner.name in usage.attributes:
                    importlib.import_module(f"{name}.{inner.name}")
        except (Exception, SystemExit):
            self._reach.doubts.append(f"the module `{name}`, which cannot be imported")
            return []
        return [module]

    def _wrapper(self, function: Any) -> None:
        """A library's decorator holds the user's function, and perhaps settings."""
        if isinstance(function, functools._lru_cache_wrapper) and function.cache_info().currsize:
            self._reach.remembers = getattr(function, "__name__", "a function")
        held = [_contents(cell) for cell in getattr(function, "__closure__", None) or ()]
        held = [each for each in held if type(each) in SCALARS or isinstance(each, FunctionType)]
        held += [vars(function).get("__wrapped__"), list(vars(function).get("registry", {}).values())]
        self._attribute(function, f"what {getattr(function, '__name__', 'a decorator')} wraps", lambda: held)

    def _class(self, kind: type) -> None:
        own = kind.__qualname__
        self._classes.append(kind)
        self._attribute(kind, f"the bases of {own}", lambda: (kind.__bases__, type(kind)))
        for name in member_names(kind):
            variable = self._attribute(kind, f"{own}.{name}", functools.partial(vars(kind).get, name))
            self._class_attributes.append((name, variable))
        if fields := vars(kind).get("__pydantic_fields__"):
            described = {name: (repr(each), each.default_factory) for name, each in fields.items()}
            self._attribute(
                kind,
                f"the fields of {own}",
                lambda: (without_addresses(described), [each[1] for each in described.values()]),
            )

    def _subclasses(self) -> None:
        for kind in self._classes:
            self._attribute(
                kind, f"the subclasses of {kind.__qualname__}", functools.partial(type.__subclasses__, kind)
            )

    def _table_extensions(self, usage: NameUsage) -> None:
        """The user's own methods and accessors on a library's tables."""
        for module, name in _EXTENSIBLE:
            kind = getattr(sys.modules.get(module), name, None)
            for attribute in sorted(usage.attributes.intersection(vars(kind) if kind else ())):
                if is_definition(getattr(kind, attribute, None)):
                    self._attribute(kind, f"{name}.{attribute}", functools.partial(getattr, kind, attribute))

    def _attribute(self, holder: object, label: str, get: Callable[[], Any]) -> Variable:
        self._read(label, variable := self._index.variable(holder, label, label, get))
        return variable


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # It has not been assigned yet.
        return None


def _unused(label: str, taken: Container[str]) -> str:
    return (
        label
        if label not in taken
        else next(each for n in itertools.count(2) if (each := f"{label} ({n})") not in taken)
    )
