"""Writing a notebook's functions as a module, with the imports, helpers and constants that they need."""

import ast
import builtins
import dis
import functools
import inspect
import io
import linecache
import pickle
import pprint
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..engine.reuse.hashing import hash_value
from ..engine.values.rendering import describe
from ..plugins.reloading import packages_imported_in
from ..store.definitions import is_definition, name_of
from ..store.masking import Masker

LONGEST_CONSTANT = 20_000


class ModuleWriter:
    def __init__(self, namespace: Mapping[str, Any], cells: Sequence[str], mask: Masker) -> None:
        """`cells` are those that have been run, oldest first."""
        self.left_out: dict[str, str] = {}
        """By name, why it could not be written."""
        self.secrets: list[str] = []
        """The names that are now read from the environment."""
        self.constants: list[str] = []
        self._namespace, self._mask = namespace, mask
        self._statements = [each for cell in reversed(cells) for each in reversed(_statements_of(cell))]
        self._imports: set[str] = set()
        self._blocks: list[str] = []
        self._visited: set[str] = set()
        self._needed_later: deque[str] = deque()

    @property
    def text(self) -> str:
        imports = "\n".join(sorted(self._imports, key=lambda line: (line.startswith("from "), line)))
        return "\n\n\n".join(filter(None, [imports, *self._blocks])) + "\n"

    @property
    def packages(self) -> set[str]:
        """Those that it imports, also inside its functions."""
        return set(packages_imported_in(ast.parse(self.text)))

    def add(self, name: str, value: Any) -> bool:
        """Returns whether the module now has the name."""
        self._define(name, value)
        while self._needed_later:
            self._define_global(self._needed_later.popleft())
        return name not in self.left_out

    def forget(self, name: str) -> None:
        """For a name that was left out. It is reported again only if a function needs it."""
        if self.left_out.pop(name, None):
            self._visited.remove(name)

    def add_source(self, source: str) -> None:
        """After all that it needs at once. What only its functions need may follow, which allows recursion."""
        for name, is_immediate in _globals_of(compile(source, "<export>", "exec")):
            (self._define_global if is_immediate else self._needed_later.append)(name)
        self._blocks.append(source)

    def _define_global(self, name: str) -> None:
        if name in self._namespace and not name.startswith("__"):
            self._define(name, self._namespace[name])
        elif name == "display":
            self._imports.add("from IPython.display import display")

    def _define(self, name: str, value: Any) -> None:
        if name in self._visited:
            return
        self._visited.add(name)
        if imports := self._imports_of(name, value):
            self._imports.update(imports)
        elif isinstance(value, str) and self._mask.finds(value):
            self.secrets.append(name)
            self._imports.add("import os")
            self._blocks.append(f'{name} = os.environ["{name}"]')
        elif source := self._statement_of(name, value) or self._assignment_of(name, value):
            self.add_source(source)
        else:
            self.left_out[name] = describe(value) if not isinstance(value, str) else "a long text"

    def _imports_of(self, name: str, value: Any) -> list[str]:
        """As the notebook wrote them, if it did. `import a.b` and `import a.c` both give the name `a`."""
        found = []
        for node, _ in self._statements:
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                if isinstance(node, ast.ImportFrom) and alias.name == "*":
                    alias = ast.alias(name)
                if (alias.asname or alias.name.partition(".")[0]) != name:
                    continue
                if isinstance(node, ast.Import) and alias.name in sys.modules:
                    found += [f"import {ast.unparse(alias)}"] * (
                        sys.modules[alias.name if alias.asname else name] is value
                    )
                elif (
                    isinstance(node, ast.ImportFrom)
                    and getattr(sys.modules.get(node.module or ""), alias.name, self) is value
                ):
                    return [f"from {node.module} import {ast.unparse(alias)}"]
        if found or not (isinstance(value, ModuleType | type) or inspect.isroutine(value)):
            return found
        module, _, own = (name_of(value, {}) or ":").partition(":")
        if not module or "." in own:
            return []
        line = f"from {module} import {own}" if own else f"import {module}"
        return [line if (own or module) == name else f"{line} as {name}"]

    def _statement_of(self, name: str, value: Any) -> str | None:
        """The `def` or `class` that made it; or for a lambda, a closure or a partial, the assignment."""
        if not (is_definition(value) or isinstance(value, functools.partial) or hasattr(value, "__wrapped__")):
            return None
        code = getattr(inspect.unwrap(value), "__code__", None)
        own_cell = _statements_of("".join(linecache.getlines(code.co_filename))) if code else []
        exact = [(node, text) for node, text in own_cell if code and _first_line(node) == code.co_firstlineno]
        for node, text in [*exact, *self._statements]:
            targets = node.targets if isinstance(node, ast.Assign) else []
            if getattr(node, "name", None) == name or [ast.unparse(each) for each in targets] == [name]:
                return text
        return None

    def _assignment_of(self, name: str, value: Any) -> str | None:
        """From its `repr`, if that evaluates to an equal value."""
        try:
            scope = {"nan": float("nan"), "inf": float("inf")} | _classes_in(value)
            text = pprint.pformat(_with_names(value, scope), width=110, sort_dicts=False, compact=True)
            code = compile(text, "<export>", "eval")
            scope = {**{each: sys.modules[each] for each in code.co_names if each in sys.modules}, **scope}
            scope |= {"np": sys.modules["numpy"]} if "numpy" in sys.modules else {}
            is_plain_text = len(text) <= LONGEST_CONSTANT and not self._mask.finds(text)
            if not is_plain_text or hash_value(eval(code, dict(scope))).hash != hash_value(value).hash:
                return None
        except Exception:  # It is the user's object, and few have a `repr` that is code.
            return None
        for each in (each for each, _ in _globals_of(code) if each in scope):
            if getattr(builtins, each, None) is scope[each]:
                continue
            if each in ("nan", "inf"):
                self._imports.add(f"from math import {each}")
            elif self._namespace.get(each, scope[each]) is not scope[each]:
                return None
            else:
                self._define(each, scope[each])
        self.constants.append(name)
        return f"{name} = {text}"


class _Name(str):
    def __repr__(self) -> str:
        return str(self)


def _with_names(value: Any, scope: dict[str, Any]) -> Any:
    """A copy in which each function or class prints as its name, which is added to `scope`."""
    if type(value) is dict:
        return {key: _with_names(part, scope) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_with_names(part, scope) for part in value)
    if callable(value) and (name := getattr(value, "__name__", "")).isidentifier():
        scope[name] = value
        return _Name(name)
    return value


def _classes_in(value: Any) -> dict[str, Any]:
    """By name. Raises whatever pickling it raises, and stops early in a large value."""
    found: dict[str, Any] = {}

    class Bounded(io.BytesIO):
        def write(self, piece: Any) -> int:
            if self.tell() + memoryview(piece).nbytes > 10 * LONGEST_CONSTANT:
                raise OverflowError
            return super().write(piece)

    class Pickler(pickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            if is_definition(part) or isinstance(part, type):
                found[getattr(part, "__name__", "")] = part
            return (tuple, ()) if isinstance(part, FunctionType) and is_definition(part) else NotImplemented

    Pickler(Bounded(), 5).dump(value)
    return {name: each for name, each in found.items() if name not in sys.modules and not hasattr(builtins, name)}


def _statements_of(cell: str) -> list[tuple[ast.stmt, str]]:
    """Its top-level statements, each with its text."""
    try:
        body = ast.parse(cell).body
    except (SyntaxError, ValueError):
        return []
    lines = cell.split("\n")
    return [(node, "\n".join(lines[_first_line(node) - 1 : node.end_lineno])) for node in body]


def _first_line(node: ast.stmt) -> int:
    return min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])


def _globals_of(code: CodeType, is_immediate: bool = True) -> Iterator[tuple[str, bool]]:
    """Each global that the code reads, with whether it does so as soon as it is run."""
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
            yield step.argval, is_immediate
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_of(constant, is_immediate and not constant.co_flags & inspect.CO_NEWLOCALS)
        elif isinstance(constant, str):  # As in pandas: `table.query("mass > @limit")`.
            yield from ((name, False) for name in re.findall(r"@(\w+)", constant))
