"""The two kinds of text that refer to names: templates with placeholders, and Python expressions."""

import ast
import dis
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import CoreSchema, core_schema

_FILTER = r"(?:\|\s*(?P<filter>[^\s{}]+)\s*)?"
PLACEHOLDER = re.compile(
    r"\{\{\{\{(?P<escaped>\s*[\w.-]+[\w\s|]*)(?P<closing>\}\}(?:\}\})?)"
    r"|\{\{\s*inputs\.(?P<path>[^\s|{}]+)\s*" + _FILTER + r"\}\}"
)
"""`{{inputs.NAME.FIELD | FILTER}}`, or an escape such as `{{{{NAME}}}}`, in which every brace is doubled."""

_PATH = r"(?P<path>[^\W\d][\w-]*(?:\.[\w-]+)*)"
_NEAR_MISSES = [
    re.compile(r"\{\{\s*(?i:inputs?)[\s.:\['\"]+" + _PATH + r"[\]'\"]*\s*" + _FILTER + r"(?:\}\s*\}|\})?"),
    re.compile(r"\{\s*(?:\{\s*)?inputs\." + _PATH + r"\s*" + _FILTER + r"\}\s*\}"),
    re.compile(r"\{\{\s*" + _PATH + r"\s*" + _FILTER + r"\}\}"),
]


class NearMiss(NamedTuple):
    """Text that is not a placeholder, but was probably meant as one."""

    written: str
    path: str

    @property
    def name(self) -> str:
        return self.path.partition(".")[0]


def unescape(match: re.Match[str]) -> str:
    """The literal text that an escape produces."""
    return "{{" + match["escaped"] + match["closing"][::2]


class _TextWithNames(str):
    __slots__ = ()

    @property
    def names(self) -> tuple[str, ...]:
        raise NotImplementedError

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> CoreSchema:
        return core_schema.no_info_after_validator_function(cls._validate, core_schema.str_schema())

    @classmethod
    def _validate(cls, text: str) -> "_TextWithNames":
        raise NotImplementedError


class Template(_TextWithNames):
    """Text in which `{{inputs.NAME}}` is replaced by a value, and `{{inputs.NAME.FIELD}}` by a field of one."""

    __slots__ = ()

    @property
    def paths(self) -> list[str]:
        """The dotted path of each placeholder."""
        return [match["path"] for match in PLACEHOLDER.finditer(self) if match["path"]] if "{{" in self else []

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(path.partition(".")[0] for path in self.paths)

    @property
    def task_refs(self) -> list[str]:
        """The X of each `{{inputs.tasks.X}}`."""
        return [path.split(".")[1] for path in self.paths if path.startswith("tasks.")]

    @property
    def near_misses(self) -> list[NearMiss]:
        if "{{" not in self and "}}" not in self:
            return []
        rest, found = PLACEHOLDER.sub("\0", self), []
        for pattern in _NEAR_MISSES:
            found += [NearMiss(match[0].strip(), match["path"]) for match in pattern.finditer(rest)]
            rest = pattern.sub("\0", rest)
        return found

    def fill(self, text_of: Callable[[str], str]) -> str:
        """`text_of` is given each placeholder's dotted path."""
        if "{{" not in self:
            return str(self)
        return PLACEHOLDER.sub(lambda match: text_of(match["path"]) if match["path"] else unescape(match), self)

    @classmethod
    def _validate(cls, text: str) -> "Template":
        for match in PLACEHOLDER.finditer(text) if "{{" in text else ():
            if match["filter"] not in (None, "raw", "shellquote"):
                raise ValueError(f"`{match['filter']}` is not a filter. There are `raw` and `shellquote`.")
            if match["path"] and re.search(r"[\[\]]|\.\.|^\.|\.$", match["path"]):
                meant = ".".join(re.findall(r"""[^.\[\]'"]+""", match["path"]))
                raise ValueError(f"`{match[0]}` is not a dotted path. Write `{{{{inputs.{meant}}}}}`.")
        if "\0" in text:
            raise ValueError("this text holds a NUL character. Remove it.")
        return cls(text)


class Expression(_TextWithNames):
    """A Python expression over a task's names."""

    __slots__ = ()

    @property
    def names(self) -> tuple[str, ...]:
        return _compile(str(self))[1]

    @property
    def task_refs(self) -> list[str]:
        """The X of each `tasks.X` and `tasks["X"]` that is not a method call."""
        nodes = list(ast.walk(ast.parse(f"({self}\n)")))
        called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
        refs = []
        for node in nodes:
            match node:
                case ast.Attribute(ast.Name("tasks"), ref) | ast.Subscript(ast.Name("tasks"), ast.Constant(str(ref))):
                    if id(node) not in called:
                        refs.append(ref)
        return refs

    def calls(self, name: str) -> bool:
        """Whether the expression uses the name as a function."""
        return bool(re.search(rf"\b{name}\s*\(|key\s*=\s*{name}\b|(map|isinstance)\(.*\b{name}\b", self))

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        return eval(_compile(str(self))[0], dict(values))

    @classmethod
    def _validate(cls, text: str) -> "Expression":
        if (match := PLACEHOLDER.search(text)) and match["path"]:
            raise ValueError(f"an expression uses names as they are: write `{match['path']}` for `{match[0]}`.")
        try:
            _compile(text)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            why = error.msg if isinstance(error, SyntaxError) else "it cannot be compiled"
            hint = " Python writes `and`, `or` and `not`." if re.search(r"&&|\|\||!(?!=)", text) else ""
            raise ValueError(f"`{text.strip()}` is not a Python expression: {why.rstrip('.')}.{hint}") from None
        return cls(text)


@lru_cache(maxsize=4096)
def _compile(text: str) -> tuple[CodeType, tuple[str, ...]]:
    if not text.strip():
        raise SyntaxError("it is empty")
    code = compile(f"({text}\n)", "<expression>", "eval")  # The brackets let it span lines.
    steps = list(_instructions(code))
    assigned = {step.argval for step in steps if step.opname in ("STORE_NAME", "STORE_GLOBAL")}
    loaded = (step.argval for step in steps if step.opname in ("LOAD_NAME", "LOAD_GLOBAL"))
    return code, tuple(name for name in dict.fromkeys(loaded) if name not in assigned)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def referring_texts(value: object) -> Iterator[Template | Expression]:
    """Every template and expression within a model, mapping or list."""
    if isinstance(value, Template | Expression):
        yield value
    elif isinstance(value, BaseModel | dict):
        for part in (value.__dict__ if isinstance(value, BaseModel) else value).values():
            yield from referring_texts(part)
    elif isinstance(value, list | tuple):
        for part in value:
            yield from referring_texts(part)
