"""Reading one run back from the journal."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path

import msgspec

from ...plugins import Usage
from ...spec.load import gc_paused
from ...spec.problems import TagmaError
from ...spec.resolved import Spec
from ...store.journal import Journal, RunRow
from ...store.masking import Masker
from ...store.plain import thaw
from ...store.streams import MAX_INLINE_BYTES, Stream
from ..model.events import ApprovalResolved, Event, RunEnd, TaskRetry, TaskUpdate, time_of
from ..model.results import IN_STDOUT, NOT_HELD, Result
from ..model.state import RunState
from ..model.status import RunStatus, Status
from .entries import Entry, ResultRecord, RunHeader, Send


@dataclass
class History:
    row: RunRow
    header: RunHeader
    """The last."""
    results: list[ResultRecord] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    """Those since the last header."""
    decisions: list[ApprovalResolved] = field(default_factory=list)
    sends: dict[str, Send] = field(default_factory=dict)

    def state(self, spec: Spec) -> RunState:
        """As the run now stands."""
        return self.fold(RunState(self.row.id, (task.id for task in spec.tasks), Masker()), self.to_the_end())

    def fold(self, state: RunState, events: Iterable[Event]) -> RunState:
        for event in events:
            if isinstance(event, TaskUpdate):
                record = self._by_ending.get((event.task_id, event.finished_at))
                state.step(event.task_id).result = restored(record) if record else None
            state.apply(event)
        return state

    @cached_property
    def _by_ending(self) -> dict[tuple[str, datetime | None], ResultRecord]:
        return {(each.update.task_id, each.update.finished_at): each for each in self.results}

    @property
    def spent(self) -> Usage:
        spent = self.header.spent
        for event in self.events:
            update = event.failed if isinstance(event, TaskRetry) else event
            if isinstance(update, TaskUpdate) and update.usage and not update.reused:
                spent += update.usage
        return spent

    def to_the_end(self) -> Iterator[Event]:
        yield from self.events
        if self.row.status != "running" and not (self.events and isinstance(self.events[-1], RunEnd)):
            at = max(filter(None, [self.header.at, *map(time_of, self.events)]))
            why = "its process ended" if self.row.status == "interrupted" else "the journal could not be written"
            yield RunEnd(self.row.id, RunStatus(self.row.status), reason=f"the run was cut short: {why}", at=at)


def read_history(journal: Journal, row: RunRow) -> History:
    history, results, sends = None, list[ResultRecord](), dict[str, Send]()
    for entry in _entries(journal, journal.batches(row)):
        if isinstance(entry, RunHeader):
            results = [results[index] for index in entry.kept]
            history = History(row, entry, results, [], history.decisions if history else [], sends)
        elif isinstance(entry, Send):
            sends[entry.key] = entry
        elif isinstance(entry, ResultRecord):
            results.append(entry)
            if history and entry.is_event:
                history.events.append(entry.update)
        elif history:
            history.events.append(entry)
            if isinstance(entry, ApprovalResolved):
                history.decisions.append(entry)
    assert history
    return history


def restored(record: ResultRecord) -> Result:
    """A result with all that was stored of it."""
    update, result = record.update, Result()
    result.status, result.reason, result.exit_code = update.status, update.reason, update.exit_code
    result.started_at, result.finished_at = update.started_at, update.finished_at
    result.conversation, result.cache_key, result.cached_at = update.conversation, record.cache_key, record.cached_at
    result.stdout = _stream(update.stdout_path, record.output_sizes[0], update.stdout)
    result.stderr = _stream(update.stderr_path, record.output_sizes[1], update.stderr)
    result.output_is_lost = record.output_has_secret or any(
        size and not stream for size, stream in zip(record.output_sizes, (result.stdout, result.stderr), strict=True)
    )
    if record.value is not None:
        result.held = thaw(record.value)
        result.normalized_output = None if update.normalized_output is None else result.held
    elif update.status is Status.SUCCESS:
        result.held = IN_STDOUT if record.value_is_output and not result.output_is_lost else NOT_HELD
    if record.outputs:
        result.outputs = {name: thaw(frozen) for name, frozen in record.outputs.items()}
    return result


def _stream(path: str | None, size: int, tail: str) -> Stream | None:
    if path and size <= MAX_INLINE_BYTES:
        return Stream(path, size, tail)
    with contextlib.suppress(OSError):
        if path and os.stat(path).st_size >= size:
            return Stream(path, size)
    return None


def _entries(journal: Journal, batches: Iterable[bytes]) -> Iterator[Entry]:
    decoder = msgspec.json.Decoder(list[Entry])
    try:
        for batch in batches:
            yield from decoder.decode(batch)
    except msgspec.DecodeError as error:
        raise journal.damaged(error) from None


class NoSuchRun(TagmaError, LookupError):
    pass


def history_of(workdir: Path, run_id: str) -> History:
    with Journal(workdir) as journal, gc_paused():
        return read_history(journal, stored_row(journal, run_id))


def stored_row(journal: Journal, run_id: str) -> RunRow:
    for row in journal.runs(run_id):
        return row
    raise NoSuchRun(f"the run `{run_id}` is no longer stored in {journal.workdir}.")
