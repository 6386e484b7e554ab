"""The keys that make a task run for many items: `for_each`, `matrix` and `max_failed`."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from .fields import Id
from .limits import MAX_ITEMS
from .text import Expression


def _items(value: object) -> object:
    if isinstance(value, dict):
        raise ValueError("this takes a list, or an expression that gives one; this is a mapping.")
    if isinstance(value, list) and len(value) == 1 and re.fullmatch(r".+ for \w+ in \S*[\w)]( if .+)?", str(value[0])):
        raise ValueError(f'YAML read this as a list of one text. To make it Python, quote it: `"[{value[0]}]"`.')
    return value


Items = Annotated[list[Any] | Expression, BeforeValidator(_items)]


def check_matrix(lists: Mapping[str, Any]) -> Mapping[str, Any]:
    """Raises ValueError if there would be no combination, or too many. An expression counts as one value."""
    if not lists:
        raise ValueError("the matrix is empty. List values under each name, as in `{depth: [2, 4, 8]}`.")
    sizes = {name: 1 if isinstance(values, Expression) else len(values) for name, values in lists.items()}
    for name in (name for name, size in sizes.items() if not size):
        raise ValueError(f"`{name}` has no values, so the matrix has no combination. Give it some, or remove it.")
    if (count := math.prod(sizes.values())) > MAX_ITEMS:
        raise ValueError(
            f"the matrix has {count:,} combinations, past the limit of {MAX_ITEMS:,}. "
            "Take fewer values, or run a sample of them with `for_each`."
        )
    return lists


def combinations(lists: Mapping[str, Sequence[Any]]) -> Iterable[dict[str, Any]]:
    """The last key changes fastest."""
    return (dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values()))


Matrix = Annotated[dict[Id, Items], AfterValidator(check_matrix)]


def _count_or_share(value: object) -> object:
    share = re.fullmatch(r"(\d+(?:\.\d+)?) ?%", value) if isinstance(value, str) else None
    if not (float(share[1]) <= 100 if share else type(value) is int and value >= 0):
        raise ValueError(f"this must be a count such as `1`, or a share such as `10%`, not `{value}`.")
    return value


MaxFailed = Annotated[int | str, BeforeValidator(_count_or_share)]


def allowed_failures(max_failed: int | str | None, items: int) -> int:
    """A share is rounded down."""
    return items * Fraction(max_failed.rstrip(" %")) // 100 if isinstance(max_failed, str) else max_failed or 0
