"""A run's questions to people, and the answers that were given in advance."""

import asyncio
import contextlib
import shlex
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from ...approvals import ApprovalGateway, ApprovalRequest, Decision
from ...approvals.messages import describe_decision, local_user
from ...plugins import TaskError, TriggerBlockedError, TriggerTimeoutError
from ...spec.durations import format_duration
from ...spec.names import Origin
from ...spec.problems import TagmaError
from ...store.folders import StoreError
from ..journal.entries import Passes
from ..kinds.context import TaskContext
from ..kinds.host import Question
from ..kinds.notify import Notifier
from ..model.descriptions import approve_arguments
from ..model.events import ApprovalRequested, ApprovalResolved
from ..model.step_id import StepId
from ..plan.prepared import PreparedRun
from ..values.rendering import preview, shorten
from ..values.scope import filled_text
from .event_bus import EventBus

T = TypeVar("T")

_LONGEST_SHOWN = 8000
_POLL_SECONDS = 0.1


class IfRejected(NamedTuple):
    text: str
    sends_back: bool = False


class Gate(NamedTuple):
    """A question, and the step that asks it."""

    question: Question
    context: TaskContext
    passes: Passes
    items: list[Any] | None
    """The list that a `for_each` will go through once it is approved."""
    subject: str
    """The hash of what is to be approved, which a request shows only in part."""
    waiting: contextlib.AbstractContextManager[None]
    """Entered for as long as nobody has answered."""
    if_rejected: IfRejected


class Gates:
    def __init__(self, prepared: PreparedRun, bus: EventBus, notifier: Notifier) -> None:
        self.gateway = prepared.options.get("gateway") or ApprovalGateway()
        self.have_opened: set[str] = set()
        self.opening = asyncio.Lock()
        """Keeps gates in the order in which they were reached, which answers from a pipe rely on."""
        self.stay_open = False
        """Set when the run is suspended, so that its gates can still be answered in the inbox."""
        self._approved, self._answers = prepared.approved, prepared.answers
        self._bus, self._recorder, self._notifier = bus, bus.recorder, notifier
        self._is_polling = False
        self._notified: set[tuple[str, Passes]] = set()

    @cached_property
    def _has_gate_of_format_1(self) -> bool:
        return self._in_journal(self._recorder.has_gate_of_format_1)

    async def ask(self, gate: Gate) -> Decision:
        question, context = gate.question, gate.context
        values = _values_to_judge(gate) if question.values is None else question.values
        request = self._request(gate, values)
        self.have_opened |= {request.task_id, request.asked_by}
        key = f"{context.task_id} {question.kind} {'.'.join(map(str, gate.passes))}"
        key += "" if question.call is None else f" turn {question.call}"
        in_advance = self._given_in_advance(request)
        subjects = [gate.subject]
        if self._has_gate_of_format_1:
            from ..reuse.format_1.journal import gate_subject

            subjects.append(await context.in_thread(gate_subject, values.values()))
        decision = self._in_journal(self._recorder.open_gate, key, request, subjects) or in_advance
        asker = context.scope.pipeline.states[context.task.index].id, gate.passes
        if question.notify and not decision and asker not in self._notified:
            self._notified.add(asker)  # The items of a question are one table.
            await self._notify(context, question.notify, request)
        self._bus.emit(ApprovalRequested(context.run_id, request.task_id, request))
        return self._close(key, request, decision) if decision else await self._wait(gate, key, request)

    def has_answer(self, step_id: str) -> bool:
        """Whether one was given in advance."""
        return any(StepId(each).without_items.short in self._answers for each in (step_id, StepId(step_id).root))

    def open_requests(self, task_id: str) -> list[ApprovalRequest]:
        """Those of a task, or of an item or inner task, oldest first."""
        requests = list(self._bus.state.gates.values())
        return [each for each in requests if task_id in (each.task_id, each.step) and self.gateway.is_open(each.id)]

    def _request(self, gate: Gate, values: Mapping[str, Any]) -> ApprovalRequest:
        question, context, mask = gate.question, gate.context, self._bus.state.mask
        root = StepId(context.task_id).root
        return ApprovalRequest(
            run_id=context.run_id,
            task_id=root,
            track_id=root.partition(".")[0],
            step=context.task_id if context.task_id != root else None,
            kind=question.kind,
            message=mask(question.message),
            timeout_ms=question.timeout * 1000,
            metadata=mask.data(dict(question.metadata)) if question.metadata else None,
            detail=_about_to_run(context) if question.kind == "approval" and question.call is None else None,
            values={name: shorten(mask(preview(value)), _LONGEST_SHOWN) for name, value in values.items()},
            form=question.form,
            secret=question.is_secret,
            follows=tuple(
                context.scope.pipeline.states[index].id for index in context.task.dependencies if question.call is None
            ),
            if_rejected=mask(gate.if_rejected.text),
            sends_back=gate.if_rejected.sends_back,
        )

    def _given_in_advance(self, request: ApprovalRequest) -> Decision | None:
        """A lap past the limit is never granted in advance, since that loop would have no bound."""
        actor = f"{local_user()}, in advance"
        for ref in (StepId(each).without_items.short for each in (request.asked_by, request.task_id)):
            if request.kind == "approval" and ref in self._approved:
                return Decision(request.id, "approved", actor)
            if request.kind == "question" and ref in self._answers:
                return Decision(request.id, "approved", actor, value=request.check(self._answers[ref]))
        return None

    async def _notify(self, context: TaskContext, connection: str, request: ApprovalRequest) -> None:
        """A message that fails does not close the gate, which can be answered all the same."""
        how = shlex.join(["tagma", *approve_arguments(request)])
        text = f"{StepId(request.asked_by).short} waits for you: {request.message}\n{how}"
        try:
            await self._notifier.send_once(context, connection, text, "gate")
        except TaskError as error:
            context.result.add_note(note := f"its gate's message was not sent: {error}")
            context.log("warn", note)

    async def _wait(self, gate: Gate, key: str, request: ApprovalRequest) -> Decision:
        decision = Decision(request.id, "aborted")
        if self._recorder.is_on and not self._is_polling:
            self._is_polling = True
            self._bus.loop.call_later(_POLL_SECONDS, self._poll)
        try:
            with gate.waiting:
                decision = await self.gateway.request(request)
        finally:
            if not self.stay_open:
                decision = self._close(key, request, decision)
        return decision

    def _poll(self) -> None:
        """Pass on the decisions that other processes have put into the journal."""
        self._is_polling = bool(self._bus.state.gates) and self._recorder.is_on
        if self._is_polling:
            self._bus.loop.call_later(_POLL_SECONDS, self._poll)
            with contextlib.suppress(asyncio.CancelledError):
                for each in self._in_journal(self._recorder.decisions):
                    self.gateway.resolve(
                        each.approval_id, each.outcome, actor=each.actor, reason=each.reason, value=each.value
                    )

    def _close(self, key: str, request: ApprovalRequest, decision: Decision) -> Decision:
        state = self._bus.state
        decision = self._in_journal(self._recorder.close_gate, key) or decision
        comment = decision.reason and state.mask(decision.reason)
        self._bus.emit(
            ApprovalResolved(
                state.run_id,
                request.task_id,
                request.id,
                decision.outcome,
                decision.actor,
                comment,
                decision.decided_at,
            )
        )
        return decision

    def _in_journal(self, act: Callable[..., T], *arguments: object) -> T:
        try:
            return act(*arguments)
        except StoreError as error:
            self._bus.fail_unrecorded(error)


def raise_unless_approved(question: Question, decision: Decision) -> None:
    if decision.outcome == "timeout":
        raise TriggerTimeoutError(f"nobody answered in {format_duration(question.timeout)}")
    if decision.outcome == "rejected":
        raise TriggerBlockedError(describe_decision("rejected", decision.actor, decision.reason))
    if decision.outcome == "aborted" and decision.actor:
        raise TriggerBlockedError(describe_decision("stopped", decision.actor, decision.reason))
    if decision.outcome == "aborted":
        raise TriggerBlockedError(describe_decision("the request was aborted", None, decision.reason))


def _about_to_run(context: TaskContext) -> str:
    text = context.task.text
    if not context.task.config.has_items:
        with contextlib.suppress(TaskError, TagmaError):  # The attempt will fail for it, with the reason.
            text = filled_text(context.task, context.scope.text)
    return shorten(context.mask(text), _LONGEST_SHOWN)


def _values_to_judge(gate: Gate) -> dict[str, Any]:
    """A question's own text already shows the values in its placeholders, so only its `inputs` are added."""
    kind, task, scope, result = gate.question.kind, gate.context.task, gate.context.host.scope, gate.context.result
    values: dict[str, Any] = {}
    if kind == "lap":
        with contextlib.suppress(TagmaError):
            values[task.config.id] = result.reason or result.value
    else:
        origins = {name: Origin("binding", name) for name in task.config.inputs or ()}
        if kind == "approval":
            origins |= {name: origin for name, origin in scope.origins.items() if name not in ("item", "tasks")}
        for name, origin in origins.items():
            with contextlib.suppress(TaskError, TagmaError):  # The attempt will fail for it, with the reason.
                values[name] = scope.follow(origin)
    if kind == "approval" and gate.items is not None:
        values["for each of"] = gate.items
    return {name: value for name, value in values.items() if not callable(value)}
