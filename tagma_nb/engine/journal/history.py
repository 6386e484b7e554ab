"""Reading one run back from the journal."""

import functools
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from ...approvals import ApprovalRequest, Decision
from ...plugins import Usage
from ...plugins.modules import import_from
from ...spec.garbage import gc_paused
from ...spec.problems import TagmaError
from ...spec.resolved import Spec
from ...store.journal import GateRow, Journal, RunRow
from ...store.masking import Masker
from ...store.objects import ObjectStore
from ...store.values import loader_for
from ..model.descriptions import describe_event
from ..model.events import ApprovalResolved, Event, RunEnd, TaskExpand, TaskRetry, TaskUpdate, time_of
from ..model.state import RunState
from ..model.status import RunStatus
from ..model.step_id import StepId
from .entries import Entry, Left, ResultRecord, RunHeader, Send, ToolTurn, Verified
from .records import Restorer


class RunSession(NamedTuple):
    """A run from its start, or from a resume, up to the next resume."""

    header: RunHeader
    events: list[Event]


@dataclass
class History:
    row: RunRow
    workdir: Path
    sessions: list[RunSession] = field(default_factory=list)
    results: list[ResultRecord] = field(default_factory=list)
    """Those that the last header kept, and those since."""
    all_results: list[ResultRecord] = field(default_factory=list)
    decisions: list[ApprovalResolved] = field(default_factory=list)
    sends: dict[str, Send] = field(default_factory=dict)
    turns: dict[tuple[str, int], ToolTurn] = field(default_factory=dict)
    left: dict[str, str] = field(default_factory=dict)
    """The version in which the run's own tasks left each resource."""
    decided_meanwhile: list[ApprovalResolved] = field(default_factory=list)
    """The decisions in the inbox that the run has not yet taken."""

    @property
    def header(self) -> RunHeader:
        return self.sessions[-1].header

    def state(self, spec: Spec) -> RunState:
        """As the run now stands."""
        state = self.fold(RunState(self.row.id, (task.id for task in spec.tasks), Masker()), self.to_the_end())
        for each in self.decided_meanwhile:
            state.gates.pop(each.request_id, None)
            state.notes += (f"The gate of `{StepId(each.task_id).short}` has been {describe_event(each)}.",)
        return state

    def fold(self, state: RunState, events: Iterable[Event]) -> RunState:
        for event in events:
            if isinstance(event, TaskUpdate):
                record, step = self._by_ending.get((event.task_id, event.finished_at)), state.step(event.task_id)
                step.result = self._restorer.result(record) if record else None
                if record and step.result:
                    self._restorer.join(record, step.result, step)
            state.apply(event)
        return state

    @cached_property
    def _by_ending(self) -> dict[tuple[str, datetime | None], ResultRecord]:
        return {(each.update.task_id, each.update.finished_at): each for each in self.all_results}

    @cached_property
    def _restorer(self) -> Restorer:
        objects = ObjectStore(self.workdir, self.row.id)
        import_module = functools.partial(import_from, (self.workdir / self.header.definitions[0].code_dir).resolve())
        return Restorer(loader_for(objects, vars(sys.modules["__main__"]), import_module))

    @property
    def spent(self) -> Usage:
        spent = self.header.spent
        for event in self.sessions[-1].events:
            update = event.failed if isinstance(event, TaskRetry) else event
            if isinstance(update, TaskUpdate) and update.usage and not update.reused:
                spent += update.usage
        return spent

    def to_the_end(self) -> Iterator[Event]:
        """The events since the last header, and an end even if the run never wrote one."""
        events = self.sessions[-1].events
        yield from events
        if self.row.status != "running" and not (events and isinstance(events[-1], RunEnd)):
            at = max(filter(None, [self.header.at, *map(time_of, events)]))
            why = "its process ended" if self.row.status == "interrupted" else "the journal could not be written"
            yield RunEnd(self.row.id, RunStatus(self.row.status), reason=f"the run was cut short: {why}", at=at)


def read_history(journal: Journal, row: RunRow) -> History:
    history, events = History(row, journal.workdir), list[Event]()
    provisional: dict[str | None, list[ResultRecord]] = defaultdict(list)
    for entry in _entries(journal, journal.batches(row)):
        if isinstance(entry, ResultRecord):
            history.results.append(entry)
            history.all_results.append(entry)
            if entry.is_event:
                events.append(entry.update)
            if entry.fingerprint and not entry.update.reused:
                history.left |= entry.fingerprint.written
            if entry.is_provisional:
                provisional[StepId(entry.update.task_id).parent].append(entry)
        elif isinstance(entry, RunHeader):
            history.results = [history.results[index] for index in entry.kept]
            history.left = dict(entry.left)
            events = []
            history.sessions.append(RunSession(entry, events))
            provisional.clear()
        elif isinstance(entry, Send):
            history.sends[entry.key] = entry
        elif isinstance(entry, ToolTurn):
            history.turns[entry.attempt, entry.number] = entry
        elif isinstance(entry, Left):
            history.left |= entry.versions
        elif isinstance(entry, Verified):
            for record in provisional[entry.step]:
                record.is_provisional = (record.update.finished_at or entry.at) > entry.at
            provisional[entry.step] = [record for record in provisional[entry.step] if record.is_provisional]
        else:
            events.append(entry)
            if isinstance(entry, ApprovalResolved):
                history.decisions.append(entry)
            elif isinstance(entry, TaskExpand):  # Its items start over, and no later check speaks for those before.
                provisional.pop(entry.task_id, None)
    history.decided_meanwhile = [_resolution(gate) for gate in journal.gates(row.id) if gate.decision]
    return history


def _resolution(gate: GateRow) -> ApprovalResolved:
    request = msgspec.json.decode(gate.request, type=ApprovalRequest)
    decision = msgspec.json.decode(gate.decision or b"", type=Decision)
    return ApprovalResolved(
        gate.run_id,
        request.asked_by,
        request.id,
        decision.outcome,
        decision.actor,
        decision.reason,
        decision.decided_at,
    )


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
