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
_ELSEWHERE = {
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

    Faulty keys are reported and then left out, so that later checks can look at the rest. None means that too
    little was left.
    """
    context = workdir and {"workdir": workdir}
    try:
        return model.model_validate(data, context=context)
    except ValidationError as error:
        faults = [(_written_path(data, fault), fault) for fault in error.errors()]
    if any(fault["type"] == "value_error" for _, fault in faults):  # It beats the misses of a union's other members.
        meant = {path for path, fault in faults if fault["type"] == "value_error"}
        faults = [(path, fault) for path, fault in faults if fault["type"] == "value_error" or path not in meant]
    for path, fault in dict(faults).items():
        problems.add((*where, *path), _explain(model, path, fault, problems))
    if not isinstance(data, dict) or not all(path for path, _ in faults):
        return None
    try:
        return model.model_validate(_without(data, [path for path, _ in faults]), context=context)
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


def _written_path(data: Any, fault: ErrorDetails) -> Where:
    """The fault's location, less the steps that shorthands and unions add to what was written."""
    path: list[str | int] = []
    step: Any
    for step in fault["loc"]:
        if (isinstance(data, dict) and step in data) or (isinstance(data, list) and isinstance(step, int)):
            data = data[step]
            path.append(step)
    return (*path, fault["loc"][-1]) if fault["type"] == "missing" else tuple(path)


def _explain(model: type[BaseModel], path: Where, fault: ErrorDetails, problems: Problems) -> str:
    kind, given = fault["type"], fault["input"]
    key = str(path[-1]) if path else ""
    around = shape_at(shape_of(model), path[:-1])
    if kind == "value_error":
        return str(fault["ctx"]["error"])
    if kind == "extra_forbidden":
        return f"`{key}` is not a key here.{_advice_on_key(key, given, list(around.keys), problems)}"
    if kind == "missing":
        declared = around.model.model_fields.get(key) if around.model else None
        return f"`{key}` is missing. {declared.description if declared and declared.description else 'Add it.'}"
    if kind == "literal_error" and (choices := shape_at(shape_of(model), path).choices):
        return f"`{given}` is not one of {listing(choices)}.{problems.hint(str(given), choices)}"
    if kind == "too_short":
        return "this is empty. Fill it in, or remove the key."
    if kind not in _EXPECTED:
        return f"{fault['msg'].replace('Input should', 'this must')}, not `{given!s:.80}`."
    if isinstance(given, dict | list):
        advice = " If it is text that holds `: ` or starts with `[` or `{`, put it in quotes." * (kind == "string_type")
        return f"this must be {_EXPECTED[kind]}, not a {'list' if isinstance(given, list) else 'mapping'}.{advice}"
    advice = " Is the space after a colon missing?" * (kind in ("model_type", "dict_type") and ":" in str(given))
    inner = shape_at(shape_of(model), path).model
    if required := [name for name, field in inner.model_fields.items() if field.is_required()] if inner else []:
        advice = advice or f" Write `{key}: {{{', '.join(f'{name}: ...' for name in required)}}}`."
    return f"this must be {_EXPECTED[kind]}, not `{given!s:.80}`.{advice}"


def _advice_on_key(key: str, value: object, known: list[str], problems: Problems) -> str:
    if _ELSEWHERE.get(key) in known:
        return f" Did you mean `{_ELSEWHERE[key]}`?"
    if key == "replies" and "driver" in known:
        return " It is an option of the driver: `driver: {type: scripted, replies: [...]}`."
    if value is None and ":" in key:
        return " Put a space after the colon."
    if hint := problems.hint(key, known):
        return hint
    if value is None:
        return " Inside `{...}` a comma ends a value, so text with a comma needs quotes."
    if "default" in known:
        return " To give a mapping as the value, write `{value: {...}}`."
    return f" Check its indentation. The keys here are {listing(known, 'and')}." if known else " It takes no options."
