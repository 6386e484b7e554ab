"""The form of a task, a track or a pipeline, made from the models and the plugins' options."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args

from pydantic import BaseModel

from ..plugins.registry import CATALOG
from ..spec.models import Kind, PluginRef, TaskConfig
from ..spec.reader import YamlError
from ..spec.shapes import Shape, shape_of
from .splicing import EditError
from .syntax import data_of, inline

_PROSE = ("command", "prompt", "ask", "notify", "agent_profile", "message", "rubric")
_VERBATIM = (*_PROSE, "when", "route", "name", "check")
"""What is typed into these is the text itself, and not YAML."""
_COMMON = ("id", "depends_on", "trigger", "for_each")
_FOR_PROMPTS = ("driver", "model")


def form_of(model: type[BaseModel], keys: Mapping[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """`main` has the usual keys and those that are set, and `more` has the rest."""
    usual = (
        {*_COMMON, *(_FOR_PROMPTS if "prompt" in keys else ())}
        if model is TaskConfig
        else {"id", "name", *_FOR_PROMPTS}
    )
    has_kind = not keys.keys().isdisjoint(get_args(Kind))
    groups: dict[str, list[dict[str, Any]]] = {"main": [], "more": []}
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    for key in sorted(fields, key=lambda key: (key != "id", key not in get_args(Kind), key not in usual)):
        if key not in ("tasks", "tracks") and (key in keys or not (has_kind and key in get_args(Kind))):
            shape, description = shape_of(model).keys[key], fields[key].description
            groups["main" if key in keys or key in usual else "more"] += _fields(key, shape, description, keys.get(key))
    return groups


def parse_typed(name: str, typed: str, written: Any) -> Any:
    """The value of what was typed into a field, or None to remove its key. `written` is the value so far."""
    if not typed.strip():
        return None
    if name.rpartition(".")[2] in _VERBATIM and not isinstance(written, dict | list):
        return typed
    try:
        return data_of(f"value: {typed}")["value"]
    except YamlError:
        if typed.lstrip().startswith(("[", "{")):
            raise EditError(f"`{name}` cannot be read as YAML. Check its brackets, commas and quotes.") from None
        return typed


def _fields(key: str, shape: Shape, description: str | None, value: Any) -> Iterator[dict[str, Any]]:
    """A mapping with known keys gets a field for each of them. Several of them stay one field, of YAML."""
    inner = (shape.items or shape).model
    value = value[0] if inner and isinstance(value, list) and len(value) == 1 else value
    if inner and issubclass(inner, PluginRef) and not isinstance(value, list):
        written = value if isinstance(value, dict) else {"type": value}
        chosen = Shape(choices=tuple(CATALOG.names(inner.category)))
        yield _field(f"{key}.type" if isinstance(value, dict) else key, chosen, description, written.get("type"))
        if options := CATALOG.options_of(inner.category, str(written.get("type"))):
            yield from _inner_fields(key, options, written)
    elif inner and key in ("retry", "loop", "permissions") and isinstance(value, dict | None):
        yield from _inner_fields(key, inner, value or {})
    else:
        yield _field(key, shape, description, value)


def _inner_fields(key: str, model: type[BaseModel], written: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for name, field in model.model_fields.items():
        own = field.alias or name
        yield _field(f"{key}.{own}", shape_of(model).keys[own], field.description, written.get(own))


def _field(name: str, shape: Shape, description: str | None, value: Any) -> dict[str, Any]:
    key = name.rpartition(".")[2]
    is_text = isinstance(value, str) and key in _VERBATIM
    shown = "" if value is None else str(value) if is_text else inline(value)
    choices = shape.choices or (("true", "false") if shape.flag and not shape.model else ())
    field: dict[str, Any] = {
        "name": name,
        "required": False,
        "description": (description or "").replace("`", ""),
        "default": shown,
    }
    if choices:
        return field | {"enum": list(dict.fromkeys([*choices, *filter(None, [shown])]))}
    return field | {"type": "text"} if key in _PROSE or "\n" in shown else field
