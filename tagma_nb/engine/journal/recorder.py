"""Writing one run into the journal."""

import contextlib
import time
from collections.abc import Sequence

import msgspec

from ...approvals import ApprovalRequest, Decision
from ...store.folders import StoreError
from ...store.journal import FORMAT_1_SUBJECT, GateRow, Journal
from ..model.events import RunEnd
from ..model.state import RunState
from ..model.status import RunStatus
from .entries import Entry, RunHeader, encode

_TOTALS_INTERVAL_BYTES = 8 * 1024**2
_WHAT_IS_ASKED = ("task_id", "step", "kind", "message", "timeout_ms", "metadata", "detail", "values", "form")


class Recorder:
    """Its methods raise StoreError. After one has, nothing more is written: the journal stays true up to there."""

    def __init__(self, journal: Journal | None, state: RunState) -> None:
        self.pending: list[Entry] = []
        self._journal = journal
        self._state = state
        self._key = 0
        self._open_gates: set[str] = set()
        self._at_last_totals = state.usage, time.monotonic()
        self._bytes = 0

    @property
    def is_on(self) -> bool:
        return self._journal is not None

    def begin(self, entries: Sequence[Entry], rerun_of: str | None, label: str | None) -> None:
        if journal := self._journal:
            header = entries[-1]
            assert isinstance(header, RunHeader)
            name = header.definitions[0].name.encode(errors="replace").decode()
            with journal.transaction():
                self._key = journal.begin(self._state.run_id, name, header.at.timestamp(), rerun_of)
                journal.append(self._key, batch := encode(entries))
                if label:
                    journal.set_label(self._state.run_id, self._state.mask(label))
                if rerun_of:
                    journal.withdraw_gates(rerun_of)
            self._key, self._bytes = self._key + 1, len(batch)

    def prune(self, keep: int) -> set[str]:
        """Returns the runs whose logs must stay."""
        if not self._journal:
            return set()
        if keep:
            self._journal.prune(keep)
        return self._journal.waiting_runs()

    def commit(self) -> None:
        entries, self.pending = self.pending, []
        if entries and self._journal:
            batch = encode(entries)
            try:
                self._journal.check_exists()
                self._journal.append(self._key, batch)
                self._key += 1
                self._bytes += len(batch)
                if self._state.usage is not self._at_last_totals[0] or self._bytes > _TOTALS_INTERVAL_BYTES:
                    self._update_totals(RunStatus.RUNNING)
            except StoreError:
                self._give_up()
                raise

    def finish(self, end: RunEnd) -> None:
        if journal := self._journal:
            try:
                journal.check_exists()
                with journal.transaction():
                    journal.append(self._key, encode([*self.pending, end]))
                    self._update_totals(end.status)
                    journal.close_gates(end.run_id, self._open_gates if end.status is RunStatus.SUSPENDED else None)
            finally:
                self.close()

    def close(self) -> None:
        if self._journal:
            self._journal.close()
        self._journal, self.pending = None, []

    def open_gate(self, key: str, request: ApprovalRequest, subjects: Sequence[str]) -> Decision | None:
        """Put a gate in the inbox; or give the decision that was made on it while the run was not going.

        `subjects` say what it is about: first in the present format, then in any earlier one.
        """
        if not self._journal:
            return None
        with self._journal.transaction():
            earlier = self._journal.take_gate(self._state.run_id, key)
            decision = _decided_meanwhile(earlier, request) if earlier and earlier.subject in subjects else None
            if decision is None:
                self._journal.open_gate(self._state.run_id, key, encode(request), subjects[0])
                self._open_gates.add(key)
        return decision

    def has_gate_of_format_1(self) -> bool:
        gates = self._journal.gates(self._state.run_id) if self._journal else ()
        return any(gate.subject.startswith(FORMAT_1_SUBJECT) for gate in gates)

    def decisions(self) -> list[Decision]:
        """Those made from elsewhere, and not yet taken."""
        found = self._journal.decisions(self._state.run_id) if self._journal else []
        return [msgspec.json.decode(each, type=Decision) for each in found]

    def close_gate(self, key: str) -> Decision | None:
        """Returns the decision from elsewhere, if there was one: it came first."""
        if not self._journal:
            return None
        self._open_gates.discard(key)
        with self._journal.transaction():
            gate = self._journal.take_gate(self._state.run_id, key)
        return msgspec.json.decode(gate.decision, type=Decision) if gate and gate.decision else None

    def _update_totals(self, status: RunStatus) -> None:
        assert self._journal
        usage, moment = self._state.usage, time.monotonic()
        self._journal.update_totals(
            self._state.run_id, status, usage.cost_usd, moment - self._at_last_totals[1], self._bytes
        )
        self._at_last_totals, self._bytes = (usage, moment), 0

    def _give_up(self) -> None:
        with contextlib.suppress(StoreError):
            self._update_totals(RunStatus.FAILED)
        self.close()


def _decided_meanwhile(gate: GateRow, request: ApprovalRequest) -> Decision | None:
    """A decision holds only for what its maker was shown."""
    asked, again = (msgspec.json.decode(each, type=ApprovalRequest) for each in (gate.request, encode(request)))
    if any(getattr(asked, name) != getattr(again, name) for name in _WHAT_IS_ASKED):
        return None
    if gate.decision:
        return msgspec.structs.replace(msgspec.json.decode(gate.decision, type=Decision), approval_id=request.id)
    return Decision(request.id, "timeout") if asked.has_expired else None


def unrecorded(error: StoreError) -> StoreError:
    return StoreError(f"the run was stopped, and its last results are not recorded: {error}")
