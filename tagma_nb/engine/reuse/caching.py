"""Looking a fingerprint up in the cache, and saying why it is not there."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from ...store.cache import Cache
from ...store.values import SavedValue
from ..journal.entries import ResultRecord, encode
from ..journal.records import Restorer
from ..model.fingerprint import Fingerprint
from ..model.results import Result
from ..model.step_id import StepId
from .baseline import Baseline
from .hashing import hash_text
from .reads import ITEM, TaskReads
from .resources import Resources

NEVER_CACHED = {
    "uses": "a pipeline is not cached as a whole; put `cache` on the tasks inside it",
    "notify": "a message is never cached",
}
_decoder = msgspec.json.Decoder(ResultRecord)


class CacheLookup(NamedTuple):
    """The record and its result; or why there is none."""

    hit: tuple[ResultRecord, Result] | None = None
    why_missed: str | None = None


class TaskCache:
    """One run's use of the cache. Its methods block."""

    def __init__(self, baseline: Baseline, pipeline_name: str) -> None:
        self._cache, self._objects, self._resources = Cache(baseline.objects), baseline.objects, baseline.resources
        self._restorer, self._name = Restorer(baseline.saver.loader), pipeline_name
        self._hits: list[int] = []

    def look_up(self, key: str, seen: Mapping[str, str]) -> CacheLookup:
        """`seen` has the versions that are known already."""
        why = None
        for number, data in self._cache.read(key):
            record = _decoder.decode(data)
            result = self._restorer.result(record)
            assert record.fingerprint
            stale = self._why_stale(record.fingerprint, seen) or _why_gone(result)
            if stale is None:
                self._hits.append(number)
                if objects := record.objects:
                    self._objects.keep(objects)
                return CacheLookup((record, result))
            why = why or stale
        return CacheLookup(why_missed=why)

    def write(self, entries: Iterable[tuple[str, ResultRecord]]) -> None:
        self._cache.write(
            (key, record.fingerprint.digest if record.fingerprint else "", encode(record)) for key, record in entries
        )

    def swap_parts(self, step: str, lap: int, parts: Mapping[str, str], *, is_dry: bool = False) -> Mapping[str, str]:
        """Returns the parts of the task's fingerprint when it last used the cache, and stores these instead."""
        name = hash_text(self._name, StepId(step).without_items, lap)
        last, now = self._cache.last_seen(name), encode(parts)
        if last != now and not is_dry:
            self._cache.set_last_seen(name, now)
        return msgspec.json.decode(last, type=dict[str, str]) if last else {}

    def close(self) -> None:
        if self._hits:
            self._cache.keep(self._hits)

    def _why_stale(self, fingerprint: Fingerprint, known: Mapping[str, str]) -> str | None:
        resources = self._resources
        for resource, was in fingerprint.seen.items():
            if (known[resource] if resource in known else resources.version(resource)) != was:
                return f"{resources.describe(resource, fingerprint.seen)} changed"
        return changed_product(resources, fingerprint.written, resources.version)


def changed_product(resources: Resources, written: Mapping[str, str], version: Callable[[str], str]) -> str | None:
    for resource, was in written.items():
        if resource.startswith("env:") and version(resource) != was:
            return f"{resources.describe(resource)}, which it sets, is not as it left it"
        if resource.startswith("path:") and (now := version(resource)) != was:
            return f"{resources.describe(resource)}, which it produces, {'was changed' if now else 'is gone'}"
    return None


def changed_part(now: Mapping[str, str], before: Mapping[str, str]) -> str | None:
    """The first label that both have with different hashes, or else the first that only one has."""
    changed = [label for label in {**now, **before} if now.get(label) != before.get(label)]
    label = next((each for each in changed if each in now and each in before), changed[0] if changed else None)
    return label and f"{label} changed"


def detailed_parts(reads: TaskReads, parts: Mapping[str, str]) -> dict[str, str]:
    """With each thing that its function reaches under a label of its own."""
    reached = [pair for reach in reads.reaches for pair in list(reach.versions.items())[1:]]
    return {f"`{label}`, which its function uses,": version for label, version in reached} | {
        label: each for label, each in parts.items() if label != ITEM
    }


def saved_values(result: Result) -> Iterator[SavedValue]:
    yield from filter(None, [result.saved, *result.saved_outputs.values(), *result.saved_streams.values()])


def _why_gone(result: Result) -> str | None:
    why = next(filter(None, (saved.why_gone() for saved in saved_values(result))), None)
    return why and f"its cached value is gone, because {why}"
