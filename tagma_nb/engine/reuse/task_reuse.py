"""What the attempts and items of one pass of a task share: its reads, its large arguments, and its cache entries."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from itertools import islice

from ...spec.resolved import Task
from ..journal.entries import ResultRecord, Verified
from ..model.events import now
from .accesses import Accesses
from .arguments import ItemCopies
from .baseline import Baseline
from .caching import TaskCache, changed_part, detailed_parts
from .naming import READS_FILES, fixed_strings, strings_of
from .reach import Reach
from .reads import TaskReads

_MAX_NAMED_FOR_ITEMS = 16
_MIN_CHECK_SECONDS = 2.0
MAX_NAMES_ON_LOOP = 64


class TaskReuse:
    """Apart from the constructor and `is_check_due`, its methods block."""

    def __init__(
        self, baseline: Baseline, cache: TaskCache | None, task: Task, reads: TaskReads, step: str, items: int | None
    ) -> None:
        self.reads, self._step = reads, step
        self._baseline, self._cache = baseline, cache
        self.copies = {
            each: ItemCopies(each) for each in reads.values if items and ItemCopies.is_worthwhile(each, items)
        }
        self.first_strings = [
            *islice(strings_of(reads.reaches, reads.values), MAX_NAMES_ON_LOOP),
            *(fixed_strings(task) if task.config.inputs else ()),
        ]
        """Enough of the texts that may name files to tell whether a thread is needed for them."""
        self.pending: list[tuple[str, ResultRecord]] = []
        """Entries for the cache. They are written once it is known that what they were made from held still."""
        self.was_altered = False
        """An item altered an argument that items shared, so all of them must run again with their own copies."""
        self.why_uncached = next(filter(None, map(_may_remember_files, reads.reaches)), None) if task.cache else None
        self._versions = [reach.version for reach in reads.reaches] if task.cache else []
        self._lock = threading.RLock()
        self._named: Accesses | None = None
        self._last_parts: Mapping[str, str] | None = None
        self._next_check = time.monotonic() + _MIN_CHECK_SECONDS

    def named(self, name: Callable[[Accesses], None]) -> Accesses:
        """The files that all the items name."""
        with self._lock:
            if self._named is None:
                name(accesses := Accesses(self._baseline.resources, self._baseline.mask))
                accesses.collapse(_MAX_NAMED_FOR_ITEMS)
                self._named = accesses
            return self._named

    def changed_since_cached(self, lap: int, parts: Mapping[str, str]) -> str | None:
        """What differs from the task's last use of the cache. Empty if nothing does, and None if there was none."""
        assert self._cache
        detailed = detailed_parts(self.reads, parts)
        with self._lock:
            if self._last_parts is None:
                self._last_parts = self._cache.swap_parts(self._step, lap, detailed)
        return (changed_part(detailed, self._last_parts) or "") if self._last_parts else None

    @property
    def has_work_to_check(self) -> bool:
        return bool(self.pending or self.copies or self._named)

    def is_check_due(self) -> bool:
        if not (self.pending or self.copies) or time.monotonic() < self._next_check:
            return False
        self._next_check = math.inf
        return True

    def check(self, *, is_last: bool) -> Verified | None:
        """Check the shared arguments, and write the pending entries. Returns the journal's entry, if one is due."""
        with self._lock:
            started, at, pending, self.pending = time.monotonic(), now(), self.pending, []
            self.was_altered |= not all([each.is_intact() for each in self.copies.values()])  # noqa: C419
            if pending and not self.was_altered:
                self.why_uncached = self.why_uncached or self._what_moved(pending)
                if self._cache and not self.why_uncached:
                    self._cache.write(pending)
            if is_last and self._named:
                self._named.finish()
            self._next_check = time.monotonic() + max(_MIN_CHECK_SECONDS, 10 * (time.monotonic() - started))
        return Verified(self._step, at) if self.copies and not self.was_altered else None

    def _what_moved(self, pending: list[tuple[str, ResultRecord]]) -> str | None:
        """A result that was made while something that it reads was changing belongs to neither version."""
        resources = self._baseline.resources
        for reach, version in zip(self.reads.reaches, self._versions, strict=True):
            moved = [label for label, each in reach.variables.items() if not each.is_tracked and each.refresh()]
            if reach.version != version:
                return f"`{moved[0]}` changed while it ran" if moved else "a global changed while it ran"
        for variable in self.reads.variables:
            variable.refresh()
        fingerprints = [record.fingerprint for _, record in pending if record.fingerprint]
        seen = {pair for each in fingerprints for pair in each.seen.items() if pair[0] not in each.written}
        for resource, version in seen:
            if resources.version(resource) != version:
                return f"{resources.describe(resource)} changed while it ran"
        return None


def _may_remember_files(reach: Reach) -> str | None:
    is_unsure = reach.remembers and any(map(READS_FILES.search, reach.names))
    return f"`{reach.remembers}` may remember a file as it was before this run" if is_unsure else None
