"""Reading a task's declared outputs from its value or its text."""

import json
from collections.abc import Mapping
from typing import Any

from ...plugins import TaskError
from ...spec.bindings import Binding, copy_containers
from ...spec.names import stream_field
from ...spec.problems import did_you_mean, listing, plural
from ...spec.resolved import Task
from ..model.results import Result
from .fields import MISSING, get_field
from .json_text import last_json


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
                value = result.value
                container = (
                    _from_text(declared, key, value) if isinstance(value, str) else _by_position(declared, value)
                )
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


def _from_text(declared: Mapping[str, Binding], key: str, text: str) -> Any:
    """A list is the value of a task's only output, unless it just wraps the object that has the outputs."""
    found = last_json(text)
    if isinstance(found, json.JSONDecodeError):
        raise TaskError(f"the output `{key}` cannot be read: the last JSON object is broken. {found}")
    if not isinstance(found, list):
        return found
    if with_key := [each for each in found if isinstance(each, dict) and key in each]:
        if len(found) > 1:
            raise TaskError(
                f"the output `{key}` cannot be read: the text ends with a list of {len(found):,} objects, and not one"
            )
        return with_key[0]
    return {key: found} if len(declared) == 1 else None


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
