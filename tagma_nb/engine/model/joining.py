"""The value of a `for_each` or of a `uses`, which is made from those of its parts."""

import uuid
from collections.abc import Collection, Mapping, Sequence

from ...plugins import Elsewhere
from ...store.objects import hash_bytes
from ...store.plain import FROZEN_NONE
from ...store.values import LoadedOnUse, Loader, SavedParts, SavedValue, ValueRef
from .results import IN_STDOUT, NOT_HELD, Result
from .status import FAILURES, Status


def join_items(result: Result, items: Sequence[Result], outputs: Collection[str], loader: Loader) -> None:
    """An item that has failed gives None, also for each output."""
    nothing = _nothing(loader, outputs)
    items = [nothing if each.status in FAILURES else each for each in items]
    _join(result, items, None, loader)
    result.saved_outputs = {
        name: SavedParts([item.saved_outputs.get(name) or _gone(loader) for item in items], None, loader)
        for name in outputs
    }
    result.outputs = LoadedOnUse(result.saved_outputs)


def join_tasks(result: Result, tasks: Mapping[str, Result | None], loader: Loader) -> None:
    """A task that has not succeeded gives None."""
    nothing = _nothing(loader)
    parts = [each if each and each.status is Status.SUCCESS else nothing for each in tasks.values()]
    _join(result, parts, list(tasks), loader)


def _join(result: Result, parts: Sequence[Result], keys: list[str] | None, loader: Loader) -> None:
    result.saved = SavedParts([part.saved or _gone(loader) for part in parts], keys, loader)
    has_remote = any(part.is_remote for part in parts)
    if not has_remote and any(part.held is NOT_HELD or part.held is IN_STDOUT for part in parts):
        result.held = NOT_HELD
    elif keys is None:
        held = [part.held if part.is_remote else part.value for part in parts]
        result.held = Elsewhere.gathered(held) if has_remote else held
    else:
        result.held = {key: part.value for key, part in zip(keys, parts, strict=True)}
    if result.fingerprint and not result.fingerprint.inner:
        digests = " ".join(part.fingerprint.digest for part in parts if part.fingerprint)
        result.fingerprint.inner = hash_bytes(digests.encode())


def _nothing(loader: Loader, outputs: Collection[str] = ()) -> Result:
    result = Result()
    result.saved = SavedValue(ValueRef(hash_bytes(FROZEN_NONE), FROZEN_NONE), loader)
    result.saved_outputs = dict.fromkeys(outputs, result.saved)
    return result


def _gone(loader: Loader) -> SavedValue:
    return SavedValue(ValueRef(uuid.uuid4().hex, why_not_stored="it is not plain data", is_comparable=False), loader)
