"""Checking data against a model, in words that a pipeline's author can act on."""

import copy
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from .problems import Problems, Where, listing
from .shapes import shape_at, shape_of

M = TypeVar("M", bound=BaseModel)

_EXPECTED = {
    "string_type": "text",
    "bool_type": "`true` or `false`",
    "bool_parsing": "`true` or `false`",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "dict_type": "a mapping of `key: value` lines",
    "model_type": "a mapping of `key: value` lines",
    "list_type": "a list",
    "tuple_type": "a list",
}
# Words that other pipeline tools use for our keys.
_KEY_SYNONYMS = {
    "run": "command",
    "cmd": "command",
    "script": "command",
    "shell": "command",
    "needs": "depends_on",
    "deps": "depends_on",
    "after": "depends_on",
    "if": "when",
    "steps": "tasks",
    "jobs": "tasks",
    "function": "python",
    "approval": "trigger",
    "ports": "outputs",
}


def validate(model: type[M], data: Any, where: Where, problems: Problems, workdir: Path | None = None) -> M | None:
    """The data as a model.

    Invalid keys are reported and then dropped, so that later checks can look at the rest. Returns None if the
    rest is not valid either.
    """
    context = workdir and {"workdir": workdir}
    try:
        return model.model_validate(data, context=context)
    except ValidationError as invalid:
        errors = [(_written_path(data, error), error) for error in invalid.errors()]
    if any(error["type"] == "value_error" for _, error in errors):  # Prefer it to a union's type mismatches.
        value_error_paths = {path for path, error in errors if error["type"] == "value_error"}
        errors = [
            (path, error) for path, error in errors if error["type"] == "value_error" or path not in value_error_paths
        ]
    for path, error in dict(errors).items():
        problems.add((*where, *path), _explain(model, path, error, problems))
    if not isinstance(data, dict) or not all(path for path, _ in errors):
        return None
    try:
        return model.model_validate(_without(data, [path for path, _ in errors]), context=context)
    except ValidationError:
        return None


def _without(data: dict[str, Any], paths: list[Where]) -> dict[str, Any]:
    rest = copy.copy(data)
    for key, *inner in paths:
        declared = rest.get(key)  # type: ignore[arg-type]
        if key in ("inputs", "outputs") and inner and isinstance(declared, dict):
            rest[key] = {**declared, inner[0]: {}}  # The name stays, or each use of it would be reported too.
        else:
            rest.pop(key, None)  # type: ignore[arg-type]
    return rest


def _written_path(data: Any, error: ErrorDetails) -> Where:
    """The error's location, without the steps that shorthands and unions add to what was written."""
    path: list[str | int] = []
    step: Any
    for step in error["loc"]:
        if (isinstance(data, dict) and step in data) or (isinstance(data, list) and isinstance(step, int)):
            data = data[step]
            path.append(step)
    return (*path, error["loc"][-1]) if error["type"] == "missing" else tuple(path)


def _explain(model: type[BaseModel], path: Where, error: ErrorDetails, problems: Problems) -> str:
    kind, given = error["type"], error["input"]
    key = str(path[-1]) if path else ""
    parent = shape_at(shape_of(model), path[:-1])
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if kind == "extra_forbidden":
        return f"`{key}` is not a key here.{_unknown_key_hint(key, given, list(parent.keys), problems)}"
    if kind == "missing":
        declared = parent.model.model_fields.get(key) if parent.model else None
        return f"`{key}` is missing. {declared.description if declared and declared.description else 'Add it.'}"
    if kind == "literal_error" and (choices := shape_at(shape_of(model), path).choices):
        return f"`{given}` is not one of {listing(choices)}.{problems.hint(str(given), choices)}"
    if kind == "too_short":
        return "this is empty. Fill it in, or remove the key."
    if kind not in _EXPECTED:
        return f"{error['msg'].replace('Input should', 'this must')}, not `{given!s:.80}`."
    if isinstance(given, dict | list):
        hint = ""
        if kind == "string_type":
            hint = " If it is text that holds `: ` or starts with `[` or `{`, put it in quotes."
        return f"this must be {_EXPECTED[kind]}, not a {'list' if isinstance(given, list) else 'mapping'}.{hint}"
    inner = shape_at(shape_of(model), path).model
    required = [name for name, field in inner.model_fields.items() if field.is_required()] if inner else []
    hint = ""
    if kind in ("model_type", "dict_type") and ":" in str(given):
        hint = " Is the space after a colon missing?"
    elif required:
        hint = f" Write `{f'{key}: ' if key else ''}{{{', '.join(f'{name}: ...' for name in required)}}}`."
    return f"this must be {_EXPECTED[kind]}, not `{given!s:.80}`.{hint}"


def _unknown_key_hint(key: str, value: object, known: list[str], problems: Problems) -> str:
    if _KEY_SYNONYMS.get(key) in known:
        return f" Did you mean `{_KEY_SYNONYMS[key]}`?"
    if key == "replies" and "driver" in known:
        return " It is an option of the driver: `driver: {type: scripted, replies: [...]}`."
    if value is None and ":" in key:
        return " Put a space after the colon."
    if suggestion := problems.hint(key, known):
        return suggestion
    if value is None:
        return " Inside `{...}` a comma ends a value, so text with a comma needs quotes."
    if "default" in known:
        return " To give a mapping as the value, write `{value: {...}}`."
    return f" Check its indentation. The keys here are {listing(known, 'and')}." if known else " It takes no options."
