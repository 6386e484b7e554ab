"""Reusing a cached task's result, and storing it. When in doubt, the task runs."""

import pickle
from collections.abc import Awaitable, Callable
from typing import Any, TypedDict

import msgspec

from ..plugins import TaskError
from ..spec.problems import TagmaError
from ..store.cache import Cache
from .cache_keys import files, key_parts
from .digests import Unknowable, digest
from .events import Conversation, now
from .job import Job
from .results import IN_STDOUT, Result
from .state import is_within

_NEVER = {
    "ask": "a question is never cached",
    "uses": "a pipeline is not cached as a whole; put `cache` on the tasks inside it",
    "notify": "a message is never cached",
}


class Stored(TypedDict):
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


async def through_cache(
    job: Job, prompt: str | None, work: Callable[[], Awaitable[None]], check_again: Callable[[], Awaitable[None]]
) -> None:
    cache, result = Cache(job.runner.root.spec.workdir), job.result
    if job.task.kind in _NEVER:
        result.add_note(f"ran: {_NEVER[job.task.kind]}")
        return await work()
    try:
        parts = await job.off_loop(key_parts, job, prompt)
    except (Unknowable, OSError) as doubt:
        result.add_note(f"ran, and is not cached: there is no telling whether this has changed: {doubt}")
        return await work()
    key = digest(sorted(parts.items()), "")
    stored, why = await job.off_loop(_look_up, job, cache, key, parts)
    if stored:
        _restore(job, stored, key)
        try:
            await check_again()
            return result.add_note("reused from the cache")
        except TaskError as error:
            why = f"with its cached result, {error}"
            job.start_afresh()
    job.result.add_note(f"ran: {why}")
    await work()
    if obstacle := await job.off_loop(_store, job, cache, key, parts):
        job.result.add_note(f"it is not cached: {obstacle}")
    return None


def read_stored(cache: Cache, key: str) -> Any:
    data = cache.read(key)
    try:
        return pickle.loads(data) if data else None
    except Exception:  # It may be of a class that has since been renamed.
        return None


def _look_up(job: Job, cache: Cache, key: str, parts: dict[str, str]) -> tuple[Stored | None, str]:
    assert job.task.config.cache
    if (forced := job.runner.heritage.forced) and is_within(job.task_id, forced):
        return None, "a rerun of it was asked for"
    stored = read_stored(cache, key)
    if stored is None:
        last = read_stored(cache, _key_of_last(job)) or {}
        changed = [label for label in {**parts, **last} if parts.get(label) != last.get(label)]
        if not last or not changed:
            return None, "its cached result could not be read" if last else "nothing was cached for it"
        return None, f"{changed[0]} changed"
    found = files(job, job.task.config.cache.produces)
    for name, was in stored["produced"].items():
        if found.get(name) != was:
            return None, f"`{name}`, which it produces, {'was changed' if name in found else 'is gone'}"
    cache.write(_key_of_last(job), pickle.dumps(parts, 5))
    return stored, ""


def _restore(job: Job, stored: Stored, key: str) -> None:
    result = job.result
    job.write(stored["stdout"])
    job.write(stored["stderr"], "stderr")
    result.held = IN_STDOUT if stored["value_is_output"] else stored["value"]
    result.exit_code, result.normalized_output = stored["exit_code"], stored["normalized_output"]
    result.conversation = msgspec.json.decode(stored["conversation"], type=Conversation | None)
    result.tool_calls, result.displays = stored["tool_calls"], stored["displays"]
    result.cache_key, result.cached_at, result.is_from_cache = key, stored["at"], True


def _store(job: Job, cache: Cache, key: str, parts: dict[str, str]) -> str | None:
    """Gives what kept it from being stored, if anything did."""
    assert job.task.config.cache
    result = job.result
    try:
        stored = _as_stored(result, files(job, job.task.config.cache.produces, must_match=True))
    except (Unknowable, OSError, TagmaError) as error:
        return f"it should produce {error}"
    try:
        data = pickle.dumps(stored, 5)
    except Exception as error:
        return f"its value cannot be pickled ({error})"
    if job.runner.mask.finds_in_bytes(data):
        return "its result holds a secret"
    try:
        cache.write(key, data)
        cache.write(_key_of_last(job), pickle.dumps(parts, 5))
    except TagmaError as error:
        return str(error)
    result.cache_key, result.cached_at = key, stored["at"]
    job.runner.has_cached = True
    return None


def _as_stored(result: Result, produced: dict[str, str]) -> Stored:
    return Stored(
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


def _key_of_last(job: Job) -> str:
    """Where the parts of the task's last key are kept."""
    return f"last-{digest([job.runner.root.spec.name, job.task_id, job.lap], '')}"
