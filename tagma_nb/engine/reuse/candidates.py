"""The results of a stored run that are in doubt. Each is compared with its task's fingerprint once that is known."""

from collections.abc import Callable, Iterable

from ...spec.resolved import Task
from ..journal.entries import Pass, ResultRecord
from ..journal.records import Restorer
from ..model.fingerprint import Fingerprint
from ..model.status import Status
from .caching import changed_part
from .invalidation import product_to_redo
from .resources import Resources

RERUN_ASKED = "a rerun of it was asked for"


class Candidates:
    def __init__(self, restorer: Restorer | None = None) -> None:
        self.restorer = restorer
        self.why_redone: dict[Pass, str] = {}
        """Where that is known before the run."""
        self.trusted: dict[Pass, ResultRecord] = {}
        """Results of format 1 have no fingerprint. These were dropped only because they follow a lost value."""
        self._latest: dict[Pass, ResultRecord] = {}
        self._by_key: dict[str, tuple[ResultRecord, bool]] = {}

    def __bool__(self) -> bool:
        return bool(self._latest or self.why_redone or self.trusted)

    def add(self, records: Iterable[ResultRecord], is_recent: Callable[[ResultRecord], bool]) -> list[ResultRecord]:
        """Only a pass's latest result counts, since what it did may have undone what an earlier one did.

        Returns those that can be reused.
        """
        self._latest |= {record.key: record for record in records if record.fingerprint}
        for record in self._latest.values():
            if record.fingerprint and record.update.status is Status.SUCCESS and not record.is_provisional:
                self._by_key[record.fingerprint.key] = record, is_recent(record)
        return [record for record, _ in self._by_key.values()]

    def had_succeeded(self, step: str) -> bool:
        record = self._latest.get(Pass(step, (0,)))
        return record is not None and record.update.status is Status.SUCCESS

    def has(self, fingerprint: Fingerprint) -> bool:
        return fingerprint.key in self._by_key

    def match(self, task: Task, fingerprint: Fingerprint, resources: Resources) -> ResultRecord | str:
        """The record, if its files and variables are as they were; or else what has changed. This blocks."""
        record, is_recent = self._by_key[fingerprint.key]
        assert record.fingerprint
        seen, written = record.fingerprint.seen, record.fingerprint.written
        if is_recent:
            changed = resources.first_change(seen)
        else:  # The run has written files since, so how it left them proves nothing.
            changed = next((each for each, was in seen.items() if resources.version(each) != was), None)
        if changed:
            return f"{resources.describe(changed, seen)} changed"
        for resource in written:
            if resource.startswith("var:") and resources.is_change_gone(resource):
                return f"its change to {resources.describe(resource)} is gone"
        return product_to_redo(resources, task, record.fingerprint, resources.version) or record

    def why_changed(self, key: Pass, fingerprint: Fingerprint) -> str | None:
        earlier = self._latest.get(key)
        if earlier is None or earlier.fingerprint is None or earlier.update.status is not Status.SUCCESS:
            return None
        return changed_part(fingerprint.parts, earlier.fingerprint.parts)
