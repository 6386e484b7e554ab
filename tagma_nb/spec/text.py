"""The two kinds of text that refer to names: templates with placeholders, and Python expressions."""

import ast
import dis
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from types import CodeType
from typing import Any

from pydantic import BaseModel
from pydantic_core import CoreSchema, core_schema

PLACEHOLDER = re.compile(r"\{\{\s*inputs\.(?P<name>[^\s.|{}]+)\s*(?:\|\s*(?P<filter>[^\s{}]+)\s*)?\}\}")


class _Referring(str):
    __slots__ = ()

    @property
    def names(self) -> tuple[str, ...]:
        raise NotImplementedError

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> CoreSchema:
        return core_schema.no_info_after_validator_function(cls._checked, core_schema.str_schema())

    @classmethod
    def _checked(cls, text: str) -> "_Referring":
        raise NotImplementedError


class Template(_Referring):
    """Text in which `{{inputs.NAME}}` stands for a value."""

    __slots__ = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(match["name"] for match in PLACEHOLDER.finditer(self)) if "{{" in self else ()

    def fill(self, text_of: Callable[[str], str]) -> str:
        return PLACEHOLDER.sub(lambda match: text_of(match["name"]), self) if "{{" in self else str(self)

    @classmethod
    def _checked(cls, text: str) -> "Template":
        if "{{" in text:
            for match in PLACEHOLDER.finditer(text):
                if match["filter"] not in (None, "raw", "shellquote"):
                    raise ValueError(f"`{match['filter']}` is not a filter. There are `raw` and `shellquote`.")
        if "\0" in text:
            raise ValueError("this text holds a NUL character. Remove it.")
        return cls(text)


class Expression(_Referring):
    """A Python expression over a task's names."""

    __slots__ = ()

    @property
    def names(self) -> tuple[str, ...]:
        return _compile(str(self))[1]

    @property
    def task_refs(self) -> list[str]:
        """The X of each `tasks.X` and `tasks["X"]` that is not a method's call."""
        nodes = list(ast.walk(ast.parse(f"({self}\n)")))
        called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
        refs = []
        for node in nodes:
            match node:
                case ast.Attribute(ast.Name("tasks"), ref) | ast.Subscript(ast.Name("tasks"), ast.Constant(str(ref))):
                    refs += [ref] * (id(node) not in called)
        return refs

    def calls(self, name: str) -> bool:
        """Whether the name stands where only a function could."""
        return bool(re.search(rf"\b{name}\s*\(|key\s*=\s*{name}\b|(map|isinstance)\(.*\b{name}\b", self))

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        return eval(_compile(str(self))[0], dict(values))

    @classmethod
    def _checked(cls, text: str) -> "Expression":
        if match := PLACEHOLDER.search(text):
            raise ValueError(f"an expression uses names as they are: write `{match['name']}` for `{match[0]}`.")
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
