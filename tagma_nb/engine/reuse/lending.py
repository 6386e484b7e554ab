"""The values that a run did not store, which it lends to its resume for as long as it is in memory."""

import copy
from typing import Any

from ...plugins import Elsewhere
from ...store.values import Loader, SavedValue
from ..model.state import RunState
from .caching import saved_values
from .hashing import hash_value


def unstored_values(earlier: RunState | None, loader: Loader) -> dict[str, SavedValue]:
    """By hash, those that are still as their tasks left them."""
    tasks = earlier.tasks.values() if earlier else ()
    results = (state.result for task in tasks for state in task.walk_history() if state.result)
    unstored = (saved for result in results for saved in saved_values(result) if saved.ref.why_not_stored)
    return {saved.ref.hash: each for saved in unstored if (each := _lent(saved, loader))}


def _lent(saved: SavedValue, loader: Loader) -> SavedValue | None:
    original = saved.original
    if saved.why_gone() or (isinstance(original, Elsewhere) and not original.is_available):
        return None
    if saved.is_shared and hash_value(original).hash != saved.state_hash:
        return None
    lent = saved if saved.is_single_use else copy.copy(saved)
    lent.is_volatile = False
    lent.definitions = [_as_defined_now(each, loader) for each in saved.definitions or ()]
    return lent


def _as_defined_now(definition: Any, loader: Loader) -> Any:
    """Running a cell again makes a new class, which `isinstance` tells from the old one."""
    module = getattr(definition, "__module__", "")
    name = f"{'' if module in ('__main__', 'builtins') else module}:{getattr(definition, '__qualname__', '')}"
    return (isinstance(definition, type) and loader.find(name)) or definition
