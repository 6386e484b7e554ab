"""Taking a part out of a value by a dotted path, such as `rows.0.text`."""

import inspect
from collections.abc import Mapping, Sequence, Sized
from itertools import islice
from typing import Any

from ...spec.problems import listing

_MOST_LISTED = 20
MISSING: Any = object()


class MissingField(LookupError):
    """The message says which field is missing, and lists those that exist."""


def follow_path(value: Any, path: Sequence[str], name: str) -> Any:
    """`name` is what messages call the value. Raises MissingField."""
    for step in path:
        part = get_field(value, step)
        if part is MISSING:
            raise MissingField(f"`{name}` has no field `{step}`. {_describe_fields(value)}")
        value, name = part, f"{name}.{step}"
    return value


def get_field(value: Any, key: str) -> Any:
    """A mapping's entry, a list's element or an object's attribute; or MISSING."""
    index = int(key) if key.removeprefix("-").isdecimal() else None
    # What has keys is asked for no attribute: of a pandas Series, `size` and `name` would be its own.
    if _has_keys(value):
        known = value if isinstance(value, Mapping) else value.keys()
        return next((value[each] for each in (key, index) if each is not None and each in known), MISSING)
    if index is not None and _is_indexed(value):
        return value[index] if -len(value) <= index < len(value) else MISSING
    found = MISSING if key.startswith("__") else getattr(value, key, MISSING)
    return MISSING if inspect.isroutine(found) else found


def _has_keys(value: object) -> bool:
    return callable(getattr(type(value), "keys", None))


def _is_indexed(value: object) -> bool:
    return isinstance(value, Sized) and hasattr(value, "__getitem__") and not isinstance(value, str | bytes)


def _describe_fields(value: Any) -> str:
    if value is None:
        return "It is None"
    if isinstance(value, str):
        return "It is text. To read JSON from a task's text, declare its `outputs`"
    if _has_keys(value):
        names = list(islice(value.keys(), _MOST_LISTED + 1))
    elif _is_indexed(value) and not hasattr(value, "_fields"):
        return f"Its indexes are 0 to {len(value) - 1:,}" if len(value) else "It is empty"
    else:
        own = getattr(value, "_fields", None) or getattr(value, "__dict__", None) or dir(value)
        names = [each for each in own if each[:1] != "_" and not inspect.isroutine(getattr(type(value), each, None))]
    if not names:
        return f"It is a {type(value).__name__} with no fields"
    more = ", and more" if len(names) > _MOST_LISTED else ""
    return f"Its fields are {listing(names[:_MOST_LISTED], 'and')}{more}"
