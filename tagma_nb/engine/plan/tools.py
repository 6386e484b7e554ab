"""Describing a prompt's tools, and the schema of its answer."""

import inspect
import re
import typing
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any

import pydantic

from ...plugins import Tool
from ...spec.bindings import Binding, InputBinding
from ...spec.names import Unresolved
from ...spec.resolved import Spec
from ...spec.tools import ToolConfig
from .functions import Function

ASK_PERSON = Tool(
    "ask_person",
    "Put one question to the person that you work for, and wait for the answer. Ask only what you cannot find out.",
    {"type": "object", "properties": {"question": {"type": "string"}}, "required": ["question"]},
)


def tool_name(config: ToolConfig) -> str:
    own = PurePath(config.uses).stem if config.uses else re.findall(r"\w+", config.python or "")[-1]
    return re.sub(r"[^\w-]", "_", config.name or own, flags=re.ASCII)[:64]


def function_tool(config: ToolConfig, function: Function) -> tuple[Tool, Callable[[Mapping[str, Any]], dict[str, Any]]]:
    """With what converts a call's arguments, and raises pydantic's ValidationError. Raises Unresolved."""
    try:
        described = getattr(function.call, "func", function.call)
        hints = typing.get_type_hints(described, include_extras=True) if inspect.isroutine(described) else {}
        fields: dict[str, Any] = {  # The aliases let a parameter have any name, such as `json`.
            f"p{index}": (
                hints.get(each.name, Any),
                pydantic.Field(... if each.default is each.empty else None, alias=each.name),
            )
            for index, each in enumerate(function.parameters)
        }
        model = pydantic.create_model("arguments", __config__=pydantic.ConfigDict(extra="forbid"), **fields)
        schema = model.model_json_schema()
    except (pydantic.PydanticUserError, NameError, TypeError) as error:
        why = str(error).partition("\n")[0].partition(". ")[0]
        raise Unresolved(
            f"a model cannot fill the parameters of `{config.python}`: {why}. Annotate them with plain types."
        ) from None
    for each in function.parameters:
        own = schema["properties"][each.name]
        own.pop("title", None)
        if own.pop("default", ...) is None and type(each.default) in (str, int, float, bool):
            own["default"] = each.default
    del schema["title"]

    def convert(arguments: Mapping[str, Any]) -> dict[str, Any]:
        checked = model.model_validate(arguments)
        return {
            each.name: getattr(checked, f"p{index}")
            for index, each in enumerate(function.parameters)
            if each.name in arguments
        }

    return Tool(tool_name(config), config.description or inspect.getdoc(described) or "", schema), convert


def offered_inputs(spec: Spec) -> dict[str, InputBinding]:
    """Those that a model may set."""
    return {name: each for name, each in (spec.config.inputs or {}).items() if not (each.has("value") or each.secret)}


def pipeline_tool(config: ToolConfig, spec: Spec) -> Tool:
    return Tool(
        tool_name(config), config.description or f"Runs the pipeline {spec.name}.", _object_schema(offered_inputs(spec))
    )


def answer_schema(outputs: Mapping[str, Binding], answer_class: Any) -> dict[str, Any] | None:
    """None if an output is read from the prose around the JSON."""
    if is_model_class(answer_class):
        return dict(answer_class.model_json_schema())
    asked = {(each.source or name): each for name, each in outputs.items() if not each.has("value")}
    if not asked or any(each.source and not each.source.startswith("json.") for each in asked.values()):
        return None
    return _object_schema({key.removeprefix("json."): each for key, each in asked.items()})


def is_model_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, pydantic.BaseModel)


def _object_schema(bindings: Mapping[str, Binding]) -> dict[str, Any]:
    def schema_of(binding: Binding) -> dict[str, Any]:
        own: dict[str, Any] = {} if binding.type in (None, "json", "enum") else {"type": binding.type}
        if binding.enum:
            own = {"type": "string", **own, "enum": list(map(binding.coerce, binding.enum))}
        return own | ({"description": binding.description} if binding.description else {}) | (binding.json_schema or {})

    return {
        "type": "object",
        "properties": {name: schema_of(each) for name, each in bindings.items()},
        "required": [name for name, each in bindings.items() if not each.has("default")],
        "additionalProperties": False,
    }
