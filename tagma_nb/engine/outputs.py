"""Reading a task's declared outputs from what it gave."""

import json
import re
from collections.abc import Mapping
from typing import Any

from ..plugins import TaskError
from ..spec.bindings import Binding
from ..spec.names import stream_field
from ..spec.problems import did_you_mean
from ..store.streams import Stream
from .results import Result

_ABSENT: Any = object()
_OBJECT_START = re.compile(r'\{\s*(?:"|\})')
_decoder = json.JSONDecoder()


def read_outputs(declared: Mapping[str, Binding], result: Result) -> dict[str, Any]:
    """Raises TaskError, naming each output that is missing or mistyped."""
    holder = _ABSENT
    outputs, faults = {}, []
    for name, binding in declared.items():
        key = (binding.source or name).removeprefix("json.")
        if binding.has("value"):
            value = binding.value
        elif field := stream_field(binding.source):
            value = result_field(result, field)
        else:
            if holder is _ABSENT:
                holder = last_json_object(value) if isinstance(value := result.value, str) else value
            value = holder.get(key, _ABSENT) if isinstance(holder, Mapping) else getattr(holder, key, _ABSENT)
        if value is _ABSENT or binding.is_missing(value):
            if not binding.has("default"):
                faults.append(f"the output `{name}` is missing: {_why_missing(key, holder, result)}")
                continue
            value = binding.default
        try:
            outputs[name] = None if value is None else binding.coerce(value)
        except ValueError as error:
            faults.append(f"the output `{name}` {error}")
    if faults:
        raise TaskError("; ".join(faults))
    return outputs


def result_field(result: Result, field: str) -> Any:
    value = getattr(result, field)
    return value.text() if isinstance(value, Stream) else "" if value is None and field.startswith("std") else value


def last_json_object(text: str) -> dict[str, Any] | None:
    """The last whole JSON object in the text that is not part of another."""
    found = None
    position = 0
    while start := _OBJECT_START.search(text, position):
        decoded, position = _decode_at(text, start.start())
        if decoded is not None:
            found = decoded
    return found


def _decode_at(text: str, start: int) -> tuple[dict[str, Any] | None, int]:
    """The object that begins here, if one does, and where to look next.

    It is decoded from a window that grows, since each of the decoder's errors costs a pass over all the text before it.
    """
    size = 256
    while True:
        window = text[start : start + size]
        try:
            found, length = _decoder.raw_decode(window)
            return found, start + length
        except json.JSONDecodeError as error:
            ran_out = error.pos > len(window) - 16 or error.msg.startswith("Unterminated")
            if not ran_out or len(window) < size:
                return None, start + max(error.pos, 1)  # What lies before the fault is part of a broken object.
        except (RecursionError, ValueError):
            return None, start + len(window)
        size *= 4


def _why_missing(key: str, holder: object, result: Result) -> str:
    if isinstance(holder, Mapping):
        return (
            f"`{key}` is null"
            if key in holder
            else f"there is no key `{key}`.{did_you_mean(key, map(str, holder))}".rstrip(".")
        )
    if isinstance(result.value, str):
        return f'the text has no JSON object. End it with one, like {{"{key}": ...}}'
    return f"the value, a {type(holder).__name__}, has no `{key}`. Return a dict that has it"
