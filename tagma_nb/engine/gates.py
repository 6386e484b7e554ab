"""A run's questions to people, and the answers that were given in advance."""

import asyncio
import contextlib
import getpass
import re
import shlex
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from ..approvals import ApprovalGateway, ApprovalRequest, Decision, FormField
from ..plugins import TaskError, TriggerBlockedError, TriggerTimeoutError
from ..spec.durations import format_duration
from ..spec.problems import TagmaError
from ..store.folders import StoreError
from .digests import loose_digest
from .events import ApprovalRequested, ApprovalResolved
from .job import Job
from .kinds.notify import send_once
from .recording.recorder import unrecorded
from .rendering import is_table, preview, shorten
from .state import short_id

if TYPE_CHECKING:
    from .runner import Runner

T = TypeVar("T")

_LONGEST_SHOWN = 8000
_POLL_SECONDS = 0.1


def local_user() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return "someone"


def answering_words(request: ApprovalRequest) -> list[str]:
    """The arguments of the `tagma` command that says yes to it."""
    return [
        "approve",
        request.run_id or "",
        short_id(request.step or request.task_id),
        *["ANSWER"] * (request.kind == "question"),
    ]


class Gates:
    def __init__(
        self, runner: "Runner", gateway: ApprovalGateway, approved: Collection[str], answers: Mapping[str, Any]
    ) -> None:
        self._runner = runner
        self.gateway = gateway
        self._approved = approved
        self._answers = answers
        self.have_opened: set[str] = set()
        self._is_polling = False

    async def ask(
        self,
        job: Job,
        kind: Literal["approval", "question", "lap"],
        message: str,
        *,
        timeout: float = 0,
        metadata: Mapping[str, Any] | None = None,
        form: tuple[FormField, ...] = (),
        notify: str | None = None,
    ) -> Decision:
        """Returns a yes. Any other decision raises the TaskError that ends the task accordingly."""
        runner, mask = self._runner, self._runner.mask
        outermost = job.execution.outermost_task(job.task)
        values = _values(job, kind)
        request = ApprovalRequest(
            run_id=runner.id,
            task_id=outermost.id,
            track_id=outermost.track.id,
            step=job.task_id if job.task_id != outermost.id else None,
            kind=kind,
            message=mask(message),
            timeout_ms=timeout * 1000,
            metadata=mask.data(dict(metadata)) if metadata else None,
            detail=_about_to_run(job) if kind == "approval" else None,
            values={name: shorten(mask(preview(value)), _LONGEST_SHOWN) for name, value in values.items()},
            form=form,
        )
        self.have_opened |= {outermost.id, job.task_id}
        place = f"{job.task_id} {kind} {'.'.join(map(str, job.passes))}"
        in_advance = self._given_in_advance(request)
        data = [value for value in values.values() if is_table(value) or isinstance(value, str | list | tuple | dict)]
        subject = await job.off_loop(loose_digest, data) if data and not in_advance else ""
        decision = self._in_journal(runner.recorder.open_gate, place, request, subject) or in_advance
        if notify and not decision:
            await _tell(job, notify, request)
        runner.emit(ApprovalRequested(runner.id, request.task_id, request))
        decision = self._close(place, request, decision) if decision else await self._wait(job, place, request)
        await job.execution.come_back_from_gate()

        said = f": {decision.reason}" if decision.reason else ""
        by = f" by {decision.actor}" if decision.actor else ""
        if decision.outcome == "approved":
            if decision.reason:
                job.result.comment = f"{'answered' if kind == 'question' else 'approved'}{by}{said}"
            return decision
        if decision.outcome == "timeout":
            raise TriggerTimeoutError(f"nobody answered in {format_duration(timeout)}")
        raise TriggerBlockedError(
            f"rejected{by}{said}" if decision.outcome == "rejected" else f"the request was aborted{said}"
        )

    def open_requests(self, task_id: str) -> list[ApprovalRequest]:
        """Those of a task, or of an item or inner task, oldest first."""
        requests = list(self._runner.state.gates.values())
        return [each for each in requests if task_id in (each.task_id, each.step) and self.gateway.is_open(each.id)]

    def _given_in_advance(self, request: ApprovalRequest) -> Decision | None:
        """A lap past the limit is never granted in advance, since that loop would have no bound."""
        refs = [short_id(re.sub(r"\[\d+\]", "", each)) for each in (request.step, request.task_id) if each]
        actor = f"{local_user()}, in advance"
        for ref in refs:
            if request.kind == "approval" and ref in self._approved:
                return Decision(request.id, "approved", actor)
            if request.kind == "question" and ref in self._answers:
                return Decision(request.id, "approved", actor, value=request.check(self._answers[ref]))
        return None

    async def _wait(self, job: Job, place: str, request: ApprovalRequest) -> Decision:
        decision = Decision(request.id, "aborted")
        if self._runner.recorder.is_on and not self._is_polling:
            self._is_polling = True
            self._runner.loop.call_later(_POLL_SECONDS, self._poll)
        try:
            with job.execution.waiting_for_person():
                decision = await self.gateway.request(request)
        finally:
            if not self._runner.is_abandoned:
                decision = self._close(place, request, decision)
        return decision

    def _poll(self) -> None:
        """Pass on the decisions that other processes have put into the journal."""
        runner = self._runner
        self._is_polling = bool(runner.state.gates) and runner.recorder.is_on
        if self._is_polling:
            runner.loop.call_later(_POLL_SECONDS, self._poll)
            with contextlib.suppress(asyncio.CancelledError):
                for each in self._in_journal(runner.recorder.decisions):
                    self.gateway.resolve(
                        each.approval_id, each.outcome, actor=each.actor, reason=each.reason, value=each.value
                    )

    def _close(self, place: str, request: ApprovalRequest, decision: Decision) -> Decision:
        runner = self._runner
        decision = self._in_journal(runner.recorder.close_gate, place) or decision
        comment = decision.reason and runner.mask(decision.reason)
        runner.emit(
            ApprovalResolved(
                runner.id, request.task_id, request.id, decision.outcome, decision.actor, comment, decision.decided_at
            )
        )
        return decision

    def _in_journal(self, act: Callable[..., T], *arguments: object) -> T:
        try:
            return act(*arguments)
        except StoreError as error:
            self._runner.fail(unrecorded(error))
            raise asyncio.CancelledError from None


async def _tell(job: Job, connection: str, request: ApprovalRequest) -> None:
    """A message that fails does not close the gate: it can be answered all the same."""
    step = short_id(request.step or request.task_id)
    how = shlex.join(["tagma", *answering_words(request)])
    try:
        await send_once(job, connection, f"{step} waits for you: {shorten(request.message, 2000)}\n{how}", "gate")
    except TaskError as error:
        job.result.add_note(f"its gate's message was not sent: {error}")
        job.log("warn", f"its gate's message was not sent: {error}")


def _about_to_run(job: Job) -> str:
    text = job.task.text
    if job.task.config.for_each is None:
        with contextlib.suppress(TaskError, TagmaError):  # The attempt will fail for it, with the reason.
            text = job.resolved_text()
    return shorten(job.runner.mask(text), _LONGEST_SHOWN)


def _values(job: Job, kind: str) -> dict[str, Any]:
    """What the person is to judge. A question's own text already shows the values in it."""
    values: dict[str, Any] = {}
    with contextlib.suppress(TaskError, TagmaError):
        if kind == "lap":
            values[job.task.config.id] = job.result.reason or job.result.value
        else:
            values |= {name: job.scope.own_input(name) for name in job.task.config.inputs or ()}
        if kind == "approval":
            values |= {name: job.scope[name] for name in job.plan.origins if name not in ("item", "tasks")}
            if job.task.index in job.execution.elements:
                values["for each of"] = job.execution.elements[job.task.index]
    return {name: value for name, value in values.items() if not callable(value)}
