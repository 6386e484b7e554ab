"""The open gates of all a workdir's runs, to be answered from any process."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from ..approvals import AnswerError, ApprovalRequest, Decision, DecisionOutcome
from ..approvals.messages import local_user
from ..engine.journal.entries import encode
from ..engine.journal.history import history_of, read_history, stored_row
from ..engine.model.state import RunState
from ..engine.model.step_id import StepId
from ..engine.reuse.definitions import stored_spec
from ..spec.paths import existing_folder
from ..spec.problems import TagmaError, listing
from ..store.detection import marked_as_secret
from ..store.journal import GateRow, Journal, RunRow
from ..store.masking import Masker
from .hints import command_line, how_to_carry_on


class Inbox(list[ApprovalRequest]):
    """Oldest first. In a notebook it shows as cards with buttons."""

    def __init__(self, workdir: Path) -> None:
        self.workdir = workdir
        self.pipelines: dict[str | None, str] = defaultdict(str)
        """The name of each run's pipeline, by the run's id."""
        self.refresh()

    def refresh(self) -> None:
        self.clear()
        if Journal.exists(self.workdir):
            with Journal(self.workdir) as journal:
                self.extend(request for _, request in _open_gates(journal, None))
                self.pipelines.update({row.id: row.name for row in journal.runs()} if self else {})

    def decide(
        self, request: ApprovalRequest, outcome: DecisionOutcome, comment: str | None = None, value: Any = None
    ) -> str:
        """Returns what comes next, as a sentence. Raises TagmaError if the gate is no longer open."""
        return self.decide_all(request.run_id, [Decision(request.id, outcome, reason=comment, value=value)])

    def decide_all(self, run_id: str | None, decisions: Sequence[Decision]) -> str:
        """Like `decide`, for gates of one run. If an answer does not fit, none is recorded."""
        with Journal(self.workdir) as journal:
            decided = _decide(journal, run_id, decisions)
            if not decided:
                asked = [f"`{_step_of(each)}`" for each in self if each.id == decisions[0].approval_id]
                raise TagmaError(f"{asked[0] if asked else 'that gate'} has been decided already, or no longer waits.")
            [run] = journal.runs(run_id)
        request, decision = decided[0]
        what_next = self._what_next(run, request)
        if len(decided) > 1:
            return f"{len(decided):,} rows of `{StepId(request.row_of).short}` are answered. {what_next}"
        verbs = {"aborted": "stopped", "rejected": "sent back" if request.sends_back else "rejected"}
        how = verbs.get(decision.outcome) or ("answered" if request.kind == "question" else "approved")
        return f"`{_step_of(request)}` is {how}. {what_next}"

    def accept_rest(self, run_id: str, ref: str, comment: str | None = None) -> str:
        rows = [each for each in self if each.run_id == run_id and each.row_of and StepId(each.row_of).matches(ref)]
        if not rows:
            raise TagmaError(f"`{ref}` has no open rows in {run_id}. Only an `ask` with `for_each` has rows.")
        return self.decide_all(run_id, with_defaults(rows, comment))

    def find(self, run_id: str, ref: str) -> ApprovalRequest:
        """The gate of a run at `task`, `track.task`, `task[2]` or `outer/inner`."""
        own = [request for request in self if request.run_id == run_id]
        found = [each for each in own if StepId(each.asked_by).matches(ref)] or [
            each for each in own if StepId(each.task_id).matches(ref)
        ]
        if len(found) == 1:
            return found[0]
        others = listing(map(_step_of, (found or own)[:10]), "and") if own else ""
        if found:
            raise TagmaError(f"`{ref}` has several gates open. Name one of {others}.")
        raise TagmaError(
            f"`{ref}` has no open gate in {run_id}: it has been decided, or has not been reached. "
            + (f"Open there: {others}." if own else "That run has none open.")
        )

    def _what_next(self, run: RunRow, answered: ApprovalRequest) -> str:
        return "The run goes on." if run.status == "running" else f"Now {self._way_on(run)} carries on."

    def _way_on(self, run: RunRow) -> str:
        header = history_of(self.workdir, run.id).header
        if header.cell and run.status == "suspended":
            return how_to_carry_on(stored_spec(header.definitions[0], self.workdir), run.id)
        return command_line(self.workdir, "resume", run.id)

    def state_of(self, run_id: str) -> RunState:
        history = history_of(self.workdir, run_id)
        return history.state(stored_spec(history.header.definitions[0], self.workdir))

    def __repr__(self) -> str:
        from ..views.listings import inbox_text

        return inbox_text(self, self.pipelines, command_line(self.workdir, "approve", "RUN", "TASK"))

    def _repr_mimebundle_(self, **_: object) -> Any:
        from ..views.inbox import InboxWidget

        return InboxWidget(self).bundle({"text/plain": repr(self)})


def inbox(workdir: str | os.PathLike[str] = ".") -> Inbox:
    """Every open gate, in runs that are live, suspended or interrupted."""
    return Inbox(existing_folder(workdir))


def decide_stored(
    workdir: Path, run_id: str, step: str, outcome: DecisionOutcome, comment: str | None, value: Any
) -> bool:
    with Journal(workdir) as journal:
        found = [request for _, request in _open_gates(journal, run_id) if step in (request.task_id, request.step)]
        return bool(found and _decide(journal, run_id, [Decision(found[0].id, outcome, reason=comment, value=value)]))


def with_defaults(rows: Iterable[ApprovalRequest], comment: str | None) -> list[Decision]:
    """The decisions that accept these rows as they stand. Raises AnswerError if one has a blank."""
    decisions = []
    for row in rows:
        try:
            decisions.append(Decision(row.id, "approved", local_user(), comment, row.check(None)))
        except AnswerError as error:
            raise AnswerError(f"`{_step_of(row)}` has no default to accept: {error} Answer that row first.") from None
    return decisions


def _step_of(request: ApprovalRequest) -> str:
    return StepId(request.asked_by).short


def _open_gates(journal: Journal, run_id: str | None) -> Iterator[tuple[GateRow, ApprovalRequest]]:
    for gate in journal.gates(run_id):
        try:
            request = msgspec.json.decode(gate.request, type=ApprovalRequest)
        except msgspec.DecodeError as error:
            raise journal.damaged(error) from None
        if gate.decision is None and not request.has_expired:
            yield gate, request


def _decide(
    journal: Journal, run_id: str | None, decisions: Iterable[Decision]
) -> list[tuple[ApprovalRequest, Decision]]:
    """Returns those whose gates were still open."""
    gates = {request.id: (gate, request) for gate, request in _open_gates(journal, run_id)}
    secrets_of, checked = functools.cache(functools.partial(_secrets_of, journal)), []
    for given in (each for each in decisions if each.approval_id in gates):
        gate, request = gates[given.approval_id]
        answer = request.check(given.value) if given.outcome == "approved" else None
        mask = secrets_of(gate.run_id) if given.reason or answer else Masker()
        is_hidden = answer is not None and (request.secret or any(each.secret for each in request.form))
        if is_hidden or mask.data(answer) != Masker().data(answer):
            raise AnswerError("this answer holds a secret, and would be stored. Resume the run, and answer it there.")
        comment = mask(given.reason or "") or None
        checked.append((gate, request, Decision(request.id, given.outcome, local_user(), comment, answer)))
    with journal.transaction():
        return [(request, decision) for gate, request, decision in checked if journal.decide(gate, encode(decision))]


def _secrets_of(journal: Journal, run_id: str) -> Masker:
    """The run's secrets, as far as this process knows them."""
    definitions = read_history(journal, stored_row(journal, run_id)).header.definitions
    tasks = (task for each in definitions for task in stored_spec(each, journal.workdir).tasks)
    declared = {name for task in tasks for name in task.settings.secrets}
    return Masker([*marked_as_secret(os.environ), *(os.environ.get(name, "") for name in declared)])
