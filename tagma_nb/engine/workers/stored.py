"""Arguments that reach a worker through the store."""

import pickle
from typing import Any, NamedTuple

from ...store.values import Loader, SavedParts, SavedScalar, SavedValue


class StoredArgument(NamedTuple):
    """An argument that the worker loads by itself. A large one is mapped from the store, and so is never copied."""

    saved: SavedValue
    if_altered: str | None = None
    """The task's error, if the function must not alter it."""
    may_return_it: bool = False
    """Altering it is then no error, unless the function returns nothing."""


def detached(saved: SavedValue) -> SavedValue:
    """A copy that can be pickled. This blocks. Raises ObjectGone."""
    no_loader: Any = None
    if isinstance(saved, SavedParts):
        return SavedParts(list(map(detached, saved.parts)), saved.keys, no_loader)
    if type(saved) is not SavedValue or saved.is_immutable or saved.is_shared:
        return SavedScalar(saved.ref, no_loader, saved.load())
    copy = SavedValue(saved.ref, no_loader)
    copy.definitions, copy.state_hash, copy.pickle_hashes = (
        saved.load_definitions(),
        saved.state_hash,
        saved.pickle_hashes,
    )
    if saved.pickled:
        buffers: list[Any] = list(map(pickle.PickleBuffer, saved.pickled.buffers))
        copy.pickled = saved.pickled._replace(buffers=buffers)
    return copy


def attach(saved: SavedValue, loader: Loader) -> SavedValue:
    saved.loader = loader
    for part in saved.parts if isinstance(saved, SavedParts) else ():
        attach(part, loader)
    return saved
