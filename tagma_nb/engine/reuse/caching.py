"""Reusing a cached task's result, and storing it. When in doubt, the task runs."""

import pickle
from typing import Any, NamedTuple, TypedDict

import msgspec

from ...spec.problems import TagmaError
from ...spec.resolved import Spec
from ...store.cache import Cache
from ...store.masking import Masker
from ..model.events import Conversation, now
from ..model.results import IN_STDOUT, Result
from ..model.step_id import StepId
from ..plan.plan import Plan
from .cache_keys import CachedStep, files, key_parts
from .digests import Unknowable, digest

_NEVER = {
    "ask": "a question is never cached",
    "uses": "a pipeline is not cached as a whole; put `cache` on the tasks inside it",
    "notify": "a message is never cached",
}


class CacheEntry(TypedDict):
    """Built-in types only, apart from the value, so that it can be read by any later release."""

    at: str
    value: Any
    value_is_output: bool
    stdout: str
    stderr: str
    exit_code: int | None
    normalized_output: str | None
    conversation: bytes
    tool_calls: tuple[str, ...]
    displays: tuple[Any, ...]
    produced: dict[str, str]


class CacheKey(NamedTuple):
    key: str
    parts: dict[str, str]
    last_key: str
    """Where the parts of the task's last key are stored."""


class TaskCache:
    """One run's use of the cache. Its methods block."""

    def __init__(self, spec: Spec, mask: Masker, forced: str | None) -> None:
        self._cache, self._name, self._mask, self._forced = Cache(spec.workdir), spec.name, mask, forced
        self.has_grown = False

    def restore(self, step: CachedStep, pipeline: Plan, lap: int, prompt: str | None) -> CacheKey | None:
        """Fill in the result from the cache, or note why the task must run. None means that it cannot be cached."""
        if step.task.kind in _NEVER:
            step.result.add_note(f"ran: {_NEVER[step.task.kind]}")
            return None
        try:
            parts = key_parts(step, pipeline, lap, prompt)
        except (Unknowable, OSError) as doubt:
            step.result.add_note(f"ran, and is not cached: there is no telling whether this has changed: {doubt}")
            return None
        lookup = CacheKey(
            digest(sorted(parts.items()), ""), parts, f"last-{digest([self._name, step.task_id, lap], '')}"
        )
        if self._forced and StepId(step.task_id).is_within(self._forced):
            stored, why = None, "a rerun of it was asked for"
        else:
            stored, why = _look_up(step, self._cache, lookup)
        if stored:
            _restore(step, stored, lookup.key)
        else:
            step.result.add_note(f"ran: {why}")
        return lookup

    def store(self, step: CachedStep, lookup: CacheKey) -> None:
        if obstacle := _store(step, self._cache, lookup, self._mask):
            step.result.add_note(f"it is not cached: {obstacle}")
        else:
            self.has_grown = True

    def prune(self) -> None:
        self._cache.prune()


def read_stored(cache: Cache, key: str) -> Any:
    data = cache.read(key)
    try:
        return pickle.loads(data) if data else None
    except Exception:  # It may be of a class that has since been renamed.
        return None


def _look_up(step: CachedStep, cache: Cache, lookup: CacheKey) -> tuple[CacheEntry | None, str]:
    assert step.task.config.cache
    key, parts, last_key = lookup
    stored = read_stored(cache, key)
    if stored is None:
        last = read_stored(cache, last_key) or {}
        changed = [label for label in {**parts, **last} if parts.get(label) != last.get(label)]
        if not last or not changed:
            return None, "its cached result could not be read" if last else "nothing was cached for it"
        return None, f"{changed[0]} changed"
    found = files(step, step.task.config.cache.produces)
    for name, was in stored["produced"].items():
        if found.get(name) != was:
            return None, f"`{name}`, which it produces, {'was changed' if name in found else 'is gone'}"
    cache.write(last_key, pickle.dumps(parts, 5))
    return stored, ""


def _restore(step: CachedStep, stored: CacheEntry, key: str) -> None:
    result = step.result
    step.write(stored["stdout"])
    step.write(stored["stderr"], "stderr")
    result.held = IN_STDOUT if stored["value_is_output"] else stored["value"]
    result.exit_code, result.normalized_output = stored["exit_code"], stored["normalized_output"]
    result.conversation = msgspec.json.decode(stored["conversation"], type=Conversation | None)
    result.tool_calls, result.displays = stored["tool_calls"], stored["displays"]
    result.cache_key, result.cached_at, result.is_from_cache = key, stored["at"], True


def _store(step: CachedStep, cache: Cache, lookup: CacheKey, mask: Masker) -> str | None:
    """Returns what kept it from being stored, if anything did."""
    assert step.task.config.cache
    result, (key, parts, last_key) = step.result, lookup
    try:
        stored = _as_stored(result, files(step, step.task.config.cache.produces, must_match=True))
    except (Unknowable, OSError, TagmaError) as error:
        return f"it should produce {error}"
    try:
        data = pickle.dumps(stored, 5)
    except Exception as error:
        return f"its value cannot be pickled ({error})"
    if mask.finds_in_bytes(data):
        return "its result holds a secret"
    try:
        cache.write(key, data)
        cache.write(last_key, pickle.dumps(parts, 5))
    except TagmaError as error:
        return str(error)
    result.cache_key, result.cached_at = key, stored["at"]
    return None


def _as_stored(result: Result, produced: dict[str, str]) -> CacheEntry:
    return CacheEntry(
        at=now().isoformat(),
        value=None if result.held is IN_STDOUT else result.held,
        value_is_output=result.held is IN_STDOUT,
        stdout=result.stdout.text() if result.stdout else "",
        stderr=result.stderr.text() if result.stderr else "",
        exit_code=result.exit_code,
        normalized_output=result.normalized_output,
        conversation=msgspec.json.encode(result.conversation),
        tool_calls=result.tool_calls,
        displays=result.displays,
        produced=produced,
    )
