"""A run's questions to people, and the answers that were given in advance."""

import contextlib
import getpass
import re
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, Literal

from ..approvals import ApprovalGateway, ApprovalRequest, Decision, FormField
from ..plugins import TaskError, TriggerBlockedError, TriggerTimeoutError
from ..spec.durations import format_duration
from ..spec.problems import TagmaError
from .events import ApprovalRequested, ApprovalResolved
from .job import Job
from .rendering import preview, shorten
from .state import short_id

if TYPE_CHECKING:
    from .runner import Runner

_LONGEST_SHOWN = 8000


def local_user() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return "someone"


class Gates:
    def __init__(
        self, runner: "Runner", gateway: ApprovalGateway, approved: Collection[str], answers: Mapping[str, Any]
    ) -> None:
        self._runner = runner
        self.gateway = gateway
        self._approved = approved
        self._answers = answers
        self.have_opened: set[str] = set()

    async def ask(
        self,
        job: Job,
        kind: Literal["approval", "question", "lap"],
        message: str,
        *,
        timeout: float = 0,
        metadata: Mapping[str, Any] | None = None,
        form: tuple[FormField, ...] = (),
    ) -> Decision:
        """Returns a yes. Any other decision raises the TaskError that ends the task accordingly."""
        runner, mask = self._runner, self._runner.mask
        outermost = job.execution.outermost_task(job.task)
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
            values=_values(job, kind),
            form=form,
        )
        self.have_opened |= {outermost.id, job.task_id}
        decision = self._given_in_advance(request)
        if decision is None:
            decision = await self._wait(job, request)
        else:
            runner.emit(ApprovalRequested(runner.id, request.task_id, request))
            self._record(request, decision)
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

    async def _wait(self, job: Job, request: ApprovalRequest) -> Decision:
        runner = self._runner
        decision = Decision(request.id, "aborted")
        runner.emit(ApprovalRequested(runner.id, request.task_id, request))
        try:
            with job.execution.waiting_for_person():
                decision = await self.gateway.request(request)
        finally:
            if not runner.is_abandoned:
                self._record(request, decision)
        return decision

    def _record(self, request: ApprovalRequest, decision: Decision) -> None:
        runner = self._runner
        comment = decision.reason and runner.mask(decision.reason)
        runner.emit(
            ApprovalResolved(
                runner.id, request.task_id, request.id, decision.outcome, decision.actor, comment, decision.decided_at
            )
        )


def _about_to_run(job: Job) -> str:
    text = job.task.text
    if job.task.config.for_each is None:
        with contextlib.suppress(TaskError, TagmaError):  # The attempt will fail for it, with the reason.
            text = job.resolved_text()
    return shorten(job.runner.mask(text), _LONGEST_SHOWN)


def _values(job: Job, kind: str) -> dict[str, str]:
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
    return {
        name: shorten(job.runner.mask(preview(value)), _LONGEST_SHOWN)
        for name, value in values.items()
        if not callable(value)
    }
