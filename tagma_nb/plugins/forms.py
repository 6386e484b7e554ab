"""A plugin's options, in the schema format that Tagma's visual editors use."""

import inspect
from typing import Any, get_args

from pydantic.fields import FieldInfo

from ..spec.fields import Duration, WorkdirPath
from ..spec.models import Category
from ..spec.shapes import Shape, shape_of
from .registry import CATALOG, get_handler

_SPECIAL_KINDS: dict[str, Any] = {"duration": Duration, "path": WorkdirPath}


def plugin_schema(category: Category, type: str) -> dict[str, Any]:
    """`{description, fields}`, derived from the plugin's docstring and its `Options`."""
    description = inspect.cleandoc(get_handler(category, type).__doc__ or "")
    model = CATALOG.options_of(category, type)
    if model is None:
        return {"description": description, "fields": {}}
    declared = {field.alias or name: field for name, field in model.model_fields.items()}
    fields = {name: _describe(field, shape_of(model).keys[name]) for name, field in declared.items()}
    return {"description": description, "fields": fields}


def _describe(field: FieldInfo, shape: Shape) -> dict[str, Any]:
    kind = _kind(field, shape)
    default = None if field.is_required() else field.get_default(call_default_factory=True)
    if kind == "duration" and isinstance(default, int | float):
        default = f"{default:g}s" if default else None
    if isinstance(default, tuple):
        default = default[0] if len(default) == 1 else list(default)
    described = {
        "type": kind,
        "required": field.is_required(),
        "default": default,
        "description": field.description,
        "enum": list(shape.choices) if kind == "enum" else None,
        "min": next((bound.ge for bound in field.metadata if hasattr(bound, "ge")), None),
        "max": next((bound.le for bound in field.metadata if hasattr(bound, "le")), None),
        "placeholder": field.examples[0] if field.examples else None,
    }
    return {key: value for key, value in described.items() if value is not None}


def _kind(field: FieldInfo, shape: Shape) -> str:
    for kind, annotation in _SPECIAL_KINDS.items():
        if get_args(annotation)[-1] in field.metadata or annotation in get_args(field.annotation):
            return kind
    if shape.choices:
        return "enum"
    if shape.text:
        return "string"
    if shape.flag:
        return "boolean"
    if shape.values or shape.model:
        return "json"
    return "number-or-list" if shape.items else "number"
