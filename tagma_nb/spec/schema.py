"""The language as a JSON Schema, for editors."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from .models import PipelineConfig, PluginRef
from .workflow import Workflow


def json_schema(options: Mapping[type[PluginRef], Mapping[str, type[BaseModel] | None]]) -> dict[str, Any]:
    """`options` maps each known plugin to its options model. Unknown plugins are accepted with any options."""
    models: list[type[BaseModel]] = [
        PipelineConfig,
        Workflow,
        *(model for known in options.values() for model in known.values() if model),
    ]
    refs, schema = models_json_schema([(model, "validation") for model in dict.fromkeys(models)])
    definitions = schema["$defs"]
    for definition in definitions.values():
        _accept_unquoted_text(definition)
    del definitions["TaskConfig"]["required"]
    definitions["TaskConfig"]["anyOf"] = [{"required": ["id"]}, {"required": ["python"]}]
    for ref, known in options.items():
        definition = definitions[ref.__name__]
        definition["properties"]["type"]["examples"] = list(known)
        for name, model in known.items():
            if model:
                own = refs[model, "validation"]
                definitions[own["$ref"].rpartition("/")[2]]["properties"]["type"] = {"type": "string"}
                is_named = {"properties": {"type": {"const": name}}}
                definition.setdefault("allOf", []).append({"if": is_named, "then": own})

    def wrapped(key: str, model: type[BaseModel]) -> dict[str, Any]:
        return {"properties": {key: refs[model, "validation"]}, "additionalProperties": False}

    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Tagma pipeline",
        "type": "object",
        "if": {"required": ["pipeline"]},
        "then": wrapped("pipeline", PipelineConfig),
        "else": {
            "if": {"required": ["workflow"]},
            "then": wrapped("workflow", Workflow),
            "else": refs[PipelineConfig, "validation"],
        },
        "$defs": definitions,
    }


def _accept_unquoted_text(node: Any) -> None:
    """Editors parse `command: true` and `PY: 3.10` as a boolean and a number. We read them as text, so allow both."""
    if isinstance(node, dict):
        if node.get("type") == "string" and not node.keys() & {"enum", "const"}:
            node["type"] = ["string", "number", "boolean"]
        elif node.get("type") == "boolean":
            del node["type"]
            node["enum"] = [True, False, "yes", "no", "on", "off"]
        for part in node.values():
            _accept_unquoted_text(part)
    elif isinstance(node, list):
        for part in node:
            _accept_unquoted_text(part)
