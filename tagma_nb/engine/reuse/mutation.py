"""Whether a function has altered its copy of a value, and not merely used it."""

import contextlib
import functools
from typing import Any

from ...process.figures import figure_bundle
from ...store.definitions import is_definition
from ...store.values import SavedValue
from ..values.previews import is_figure
from .hashing import hash_pickle, hash_value

_ONLY_COUNT_THEIR_USE = frozenset({"KDTree", "BallTree"})


def is_altered(value: Any, saved: SavedValue) -> bool:
    with contextlib.suppress(Exception):  # It may have been given a part that cannot be pickled.
        if hash_pickle(value) == list(saved.pickle_hashes or saved.ref.objects):
            return False
    # Some objects pickle differently once they have been loaded, so a difference is confirmed on a fresh copy.
    return hash_value(value).hash != saved.state_hash and _differs(value, saved.load(), set()) is True


def _differs(now: Any, before: Any, visiting: set[int]) -> bool | None:
    """None if they differ only in what an object fills in as it is used."""
    kind = type(now)
    if id(now) in visiting:
        return None
    if hash_value(now).hash == hash_value(before).hash:
        return False
    if kind is not type(before):
        return True
    if kind.__name__ in _ONLY_COUNT_THEIR_USE:
        return None
    if is_figure(now):  # Drawing one changes much inside it.
        return figure_bundle(now.figure) != figure_bundle(before.figure) or None
    if kind is dict and list(now) == list(before):
        found = [_differs(now[key], before[key], visiting | {id(now)}) for key in now]
    elif kind in (list, tuple) and len(now) == len(before):
        found = [_differs(*pair, visiting | {id(now)}) for pair in zip(now, before, strict=True)]
    elif hasattr(now, "__dict__") and not (hasattr(kind, "shape") or isinstance(now, dict | list | set)):
        names = vars(now).keys() | vars(before).keys()
        found = [
            None
            if _is_cache(now, before, name)
            else _differs(vars(now).get(name), vars(before).get(name), visiting | {id(now)})
            for name in names
        ]
    else:
        return True
    # If no part explains the difference, it is in state that Python does not show.
    return None if None in found and True not in found else kind not in (dict, list, tuple) or True in found


def _is_cache(now: Any, before: Any, name: str) -> bool:
    """A cached property; or a private attribute of a library's object that is a cache by its name, or was empty."""
    if isinstance(getattr(type(now), name, None), functools.cached_property):
        return name not in vars(before)
    is_private = name.startswith("_") and not is_definition(type(now))
    return is_private and ("cache" in name or (vars(before).get(name) is None and vars(now).get(name) is not None))
