"""Reading a task's declared outputs from its value or its text."""

import json
import re
from collections.abc import Mapping
from typing import Any

from ...plugins import TaskError
from ...spec.bindings import Binding, copy_containers
from ...spec.names import stream_field
from ...spec.problems import did_you_mean, listing, plural
from ...spec.resolved import Task
from ..model.results import Result
from .fields import MISSING, get_field

_OBJECT_START = re.compile(r'\{\s*"[^"\n]{0,1000}"\s*:')
_BRACE = re.compile(r"[{}]")
_decoder = json.JSONDecoder()


def read_outputs(declared: Mapping[str, Binding], result: Result) -> dict[str, Any]:
    """Raises TaskError, naming each output that is missing or mistyped."""
    container = MISSING
    outputs, errors = {}, []
    for name, binding in declared.items():
        key = (binding.source or name).removeprefix("json.")
        if binding.has("value"):
            value = copy_containers(binding.value)
        elif field := stream_field(binding.source):
            value = result_field(result, field)
        else:
            if container is MISSING:
                container = last_json_object(value) if isinstance(value := result.value, str) else value
                if isinstance(container, json.JSONDecodeError):
                    raise TaskError(f"the output `{name}` cannot be read: the last JSON object is broken. {container}")
                container = _by_position(declared, container)
            value = get_field(container, key)
        if value is MISSING or binding.is_missing(value):
            if not binding.has("default"):
                errors.append(f"the output `{name}` is missing: {_why_missing(key, container, result)}")
                continue
            value = copy_containers(binding.default)
        try:
            outputs[name] = None if value is None else binding.coerce(value)
        except ValueError as error:
            errors.append(f"the output `{name}` {error}")
    if errors:
        raise TaskError("; ".join(errors))
    return outputs


def _by_position(declared: Mapping[str, Binding], value: Any) -> Any:
    """A tuple or a list as a mapping, if the outputs are plain names that it does not have itself."""
    is_sequence = isinstance(value, tuple) or (isinstance(value, list) and len(declared) > 1)
    if not is_sequence or any(
        binding.source or binding.has("value") or binding.has("default") or get_field(value, name) is not MISSING
        for name, binding in declared.items()
    ):
        return value
    if len(value) != len(declared):
        raise TaskError(
            f"it returned {plural(len(value), 'value')} for {plural(len(declared), 'output')}, "
            f"{listing(declared, 'and')}. Return one for each, in that order"
        )
    return dict(zip(declared, value, strict=True))


def outputs_of(task: Task, result: Result) -> Mapping[str, Any]:
    """The task's declared outputs, read on first use. Raises TaskError."""
    if task.outputs and not result.outputs:
        result.outputs = read_outputs(task.outputs, result)
    return result.outputs


def result_field(result: Result, field: str) -> Any:
    if field.startswith("std"):
        return result.text_of(field)
    return (
        result.value
        if field == "normalized_output" and result.normalized_output is not None
        else getattr(result, field)
    )


def last_json_object(text: str) -> dict[str, Any] | json.JSONDecodeError | None:
    """The text's last JSON object that is not part of another; or, if that one is broken, what is wrong with it."""
    found: dict[str, Any] | json.JSONDecodeError | None = None
    position, braces_close = 0, True
    while start := _OBJECT_START.search(text, position):
        found, position = _decode_at(text, start.start())
        if not isinstance(found, dict):
            end = _closing_brace(text, start.start()) if braces_close else None
            braces_close = end is not None
            position = end or text.find("\n", start.start()) + 1 or len(text)
    return found


def _decode_at(text: str, start: int) -> tuple[dict[str, Any] | json.JSONDecodeError, int]:
    """Decode from a growing window, since each decoding error costs a pass over all the text before it."""
    size = 256
    while True:
        window = text[start : start + size]
        try:
            found, length = _decoder.raw_decode(window)
            return found, start + length
        except json.JSONDecodeError as error:
            ran_out = error.pos > len(window) - 16 or error.msg.startswith("Unterminated")
            if not ran_out or len(window) < size:
                return error, start
        except (RecursionError, ValueError):
            return json.JSONDecodeError("it is too large or too deep", "", 0), start
        size *= 4


def _closing_brace(text: str, start: int) -> int | None:
    depth = 0
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.end()
    return None


def _why_missing(key: str, container: object, result: Result) -> str:
    if isinstance(container, Mapping):
        return (
            f"`{key}` is null"
            if key in container
            else f"there is no key `{key}`.{did_you_mean(key, map(str, container))}".rstrip(".")
        )
    if isinstance(result.value, str):
        return f'the text has no JSON object. End it with one, like {{"{key}": ...}}'
    return f"the value, a {type(container).__name__}, has no `{key}`. Return a dict that has it"
