"""The type that the models expect at each location, used to convert YAML's unquoted scalars."""

import re
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePath
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator
from pydantic_core import PydanticUndefined

from .bindings import Binding, copy_containers
from .models import Category, PluginRef
from .problems import Where
from .reader import Plain

OptionsOf = Callable[[Category, str], type[BaseModel] | None]
"""Finds the model of a plugin's options."""

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_CORE_FLAGS = {case(word): word == "true" for word in ("true", "false") for case in (str, str.title, str.upper)}
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,4000}")
_BASED = re.compile(r"0o[0-7]+|0x[0-9a-fA-F]+")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
# Elsewhere `null` leaves a key unset; here it is more likely to be the word.
_NULL_IS_A_WORD = frozenset({"id", "name", "depends_on", "to", "command", "prompt", "ask", "message"})


@dataclass
class Shape:
    """The types that one location accepts. With nothing set, it accepts any value."""

    text: bool = False
    flag: bool = False
    integer: bool = False
    choices: tuple[str, ...] = ()
    model: type[BaseModel] | None = None
    items: "Shape | None" = None
    values: "Shape | None" = None
    keys: dict[str, "Shape"] = field(default_factory=dict)


FREE = Shape()
_TEXT = Shape(text=True)


@lru_cache(maxsize=256)
def shape_of(model: type[BaseModel]) -> Shape:
    shape = Shape(model=model)
    for name, declared in model.model_fields.items():
        _add_annotation(shape.keys.setdefault(declared.alias or name, Shape()), declared.rebuild_annotation())
    return shape


def _add_annotation(shape: Shape, annotation: Any) -> Shape:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        written = (each.json_schema_input_type for each in arguments if isinstance(each, BeforeValidator))
        _add_annotation(shape, next((form for form in written if form is not PydanticUndefined), arguments[0]))
    elif origin in (Union, types.UnionType):
        for argument in arguments:
            _add_annotation(shape, argument)
    elif origin is Literal:
        shape.choices += tuple(choice for choice in arguments if isinstance(choice, str))
        shape.text |= bool(shape.choices)
    elif origin in (list, tuple) and arguments:
        shape.items = _add_annotation(Shape(), arguments[0])
    elif origin is dict:
        shape.values = _add_annotation(Shape(), arguments[1])
    elif annotation is int:
        shape.integer = True
    elif annotation is bool:
        shape.flag = True
    elif isinstance(annotation, type) and issubclass(annotation, str | PurePath):
        shape.text = True
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        shape.model, shape.keys = annotation, shape_of(annotation).keys
    return shape


def shape_at(shape: Shape, where: Where) -> Shape:
    for step in where:
        shape = (shape.items or shape) if isinstance(step, int) else shape.keys.get(step) or shape.values or FREE
    return shape


def free_value(text: str) -> Any:
    """An unquoted scalar, typed by YAML 1.2's core schema."""
    if text in _NULLS:
        return None
    if text in _CORE_FLAGS:
        return _CORE_FLAGS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _BASED.fullmatch(text):
        return int(text, 0)
    if _FLOAT.fullmatch(text):
        return float(text)
    return float(text.replace(".", "")) if _NOT_FINITE.fullmatch(text) else str(text)


def typed(value: Any, shape: Shape, options_of: OptionsOf) -> Any:
    """Convert the reader's output to plain data. Unquoted scalars stay text wherever text is expected."""
    if type(value) is Plain:
        if shape.text and not (shape.integer and _INTEGER.fullmatch(value)):
            return str(value)
        return _FLAGS.get(value.lower(), free_value(value)) if shape.flag else free_value(value)
    if isinstance(value, list | tuple):
        return [typed(item, shape.items or FREE, options_of) for item in value]
    if not isinstance(value, dict):
        return value
    if shape.model is None:
        return {key: typed(part, shape.values or FREE, options_of) for key, part in value.items()}
    keys = _keys_for(value, shape, options_of) if "type" in value else shape.keys
    mapping = {}
    for key, part in value.items():
        part_shape = keys.get(key)
        if key == "matrix" and type(part) is dict:  # It is from Python, where a tuple is a value of its own.
            mapping[key] = {name: copy_containers(values) for name, values in part.items()}
        elif part_shape is None or key in ("value", "default") or not _is_unset(key, part):
            mapping[key] = typed(part, part_shape or FREE, options_of)
    return mapping


def _is_unset(key: str, value: object) -> bool:
    return value is None or (
        type(value) is Plain and value in _NULLS and not (len(value) > 1 and key in _NULL_IS_A_WORD)
    )


def _keys_for(mapping: dict[str, Any], shape: Shape, options_of: OptionsOf) -> dict[str, Shape]:
    """A `type` decides the shapes of the keys beside it."""
    assert shape.model
    if issubclass(shape.model, PluginRef) and (options := options_of(shape.model.category, str(mapping["type"]))):
        return shape.keys | shape_of(options).keys
    if issubclass(shape.model, Binding) and mapping["type"] in ("string", "enum"):
        return shape.keys | {"value": _TEXT, "default": _TEXT}
    return shape.keys
