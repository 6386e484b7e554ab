"""Carrying out the scheduler's instructions for one pipeline, and feeding it what comes of them."""

import asyncio
import contextlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ..plugins import TaskError
from ..process import settle, wait_out
from ..spec.durations import format_duration
from ..spec.resolved import Task
from . import life
from .events import Conversation, LapStart, RunEnd, TaskExpand, TaskReady, TaskRetry, TaskUpdate, now
from .feedback import SentBack
from .hooks import Hooks
from .instructions import (
    Admit,
    AskForLap,
    BackOff,
    Cancel,
    Ending,
    Finish,
    Gather,
    GoBack,
    Hold,
    Instruction,
    Rejoin,
    Settle,
    Skip,
    Start,
)
from .job import Job, agent_fields
from .lanes import Lanes, Work
from .plan import Plan
from .recording.entries import Passes
from .recording.ledger import Ledger
from .scheduler import Scheduler
from .state import TaskState
from .status import FAILURES, UNENDED, AbortReason, RunStatus, Status

if TYPE_CHECKING:
    from .runner import Runner

_COST_GRACE = 0.25
_Key = tuple[int, int | None]


class Execution:
    failure_to_repair: str | None = None
    """What went wrong when the `uses` task around this pipeline was last tried."""
    conversations: Mapping[str, Conversation] = {}
    """Those that its prompts carry on, by step."""
    repeats: tuple[object, list[int]] = None, []
    """The list that a `notify` last went through, and for each element how many equal ones come before it."""

    def __init__(self, runner: "Runner", plan: Plan, outside: Mapping[str, Any], parent: Job | None = None) -> None:
        self.runner = runner
        self.plan = plan
        self.spec = plan.spec
        self.outside = outside
        """The pipeline's inputs and the notebook's variables."""
        self.environment: Mapping[str, str] = parent.env if parent else runner.environment
        self.scheduler = Scheduler(plan.spec, plan.wanted, stepping=runner.options.step and not parent)
        self.states = [
            runner.state.steps[f"{parent.task_id}/{task.id}" if parent else task.id] for task in plan.spec.tasks
        ]
        self.passes = [0] * len(self.states)
        """How many results of each task loops have put behind it."""
        self.outer_passes: Passes = parent.passes if parent else ()
        self.outer_elements: str = parent.elements_mark if parent else ""
        self.ledger: Ledger = Ledger(
            runner, parent.execution.ledger.parts_of(parent) if parent else runner.heritage.memo
        )
        self.hooks = Hooks(self)
        self.elements: dict[int, list[Any]] = {}
        self.sent_back: dict[int | None, SentBack] = {}
        self.why_cancelled: str | None = None
        self.jobs: dict[_Key, Job] = {}
        self._parent = parent
        self._lanes = Lanes(self._carry_out, self._on_idle, runner.fail)
        self._rejoining: dict[_Key, asyncio.Future[None]] = {}
        self._has_lent_place = False
        self._place_regained: asyncio.Future[None] | None = None
        self._fault: str | None = None
        self._cost = 0.0 if parent else runner.heritage.spent.cost_usd or 0.0

    @property
    def status_of_stopped(self) -> Status:
        return Status.TIMEOUT if self.scheduler.abort_reason is AbortReason.TIMEOUT else Status.CANCELLED

    @property
    def is_alone(self) -> bool:
        """Whether only one piece of work is in hand."""
        return len(self._lanes) == 1

    def inner(self, plan: Plan, outside: Mapping[str, Any], parent: Job) -> "Execution":
        return Execution(self.runner, plan, outside, parent)

    async def run(self) -> RunEnd:
        """From the first hook to the last. If this is cancelled, the pipeline is aborted and wound up first."""
        whole = asyncio.create_task(self._run())
        try:
            return await asyncio.shield(whole)
        except asyncio.CancelledError:
            why = self._parent.execution.why_cancelled if self._parent else "the run's event loop was closed"
            if self.runner.is_abandoned:
                self.abandon(why or "")
            else:
                self.abort(AbortReason.EXTERNAL, why or "the task around it ran out of time")
            await wait_out(whole)
            raise

    def abort(self, reason: AbortReason, why: str) -> None:
        instructions = self.scheduler.abort(reason, why)
        if instructions and not self._lanes.have_begun:
            self._cancel(why)  # The `pipeline_start` hook is stopped now, and the tasks are skipped after it.
        self.tell(instructions)

    def abandon(self, why: str) -> None:
        """Stop all work and decide nothing more: a resume takes it from here."""
        self._cancel(why)
        self._lanes.finish()

    def spend(self, dollars: float) -> None:
        self._cost += dollars
        if dollars and self.spec.config.max_cost_usd:
            # A driver that is just returning keeps the answer that it paid for; one that goes on is stopped.
            self.runner.call_soon(self.runner.loop.call_later, _COST_GRACE, self._check_cost)
        if self._parent:
            self._parent.execution.spend(dollars)

    def _check_cost(self) -> None:
        limit = self.spec.config.max_cost_usd
        if limit and self._cost >= limit:
            self.abort(AbortReason.COST, f"the run has cost ${self._cost:.4f}, and `max_cost_usd` is {limit:g}")
        if self._parent:
            self._parent.execution._check_cost()

    def hurry(self) -> None:
        """Stop even the hooks that an abort lets finish."""
        self._lanes.cancel(hooks_too=True)

    def tell(self, instructions: list[Instruction]) -> None:
        self._lanes.spread(instructions)

    def outermost_task(self, task: Task) -> Task:
        return self._parent.execution.outermost_task(self._parent.task) if self._parent else task

    def first_failure(self) -> TaskState | None:
        """A rejection comes before other failures, so that a `uses` task is not retried over it."""
        failed = (state for state in self.states if state.status in FAILURES)
        return min(
            failed, key=lambda state: (state.status is not Status.BLOCKED, state.finished_at or now()), default=None
        )

    def pause(self, job: Job) -> None:
        self.tell(self.scheduler.paused(job.task.index, job.item))

    async def unpause(self, job: Job) -> None:
        place = self._rejoining[job.task.index, job.item] = asyncio.get_running_loop().create_future()
        self.tell(self.scheduler.unpaused(job.task.index, job.item))
        await place

    def waiting_for_person(self) -> contextlib.AbstractContextManager[None]:
        return self._lanes.waiting()

    async def come_back_from_gate(self) -> None:
        """An inner pipeline that gave up its task's place while it waited takes one again before it goes on."""
        if self._parent and self._has_lent_place:
            self._has_lent_place = False
            self._place_regained = asyncio.ensure_future(self._regain_place(self._parent))
        if self._place_regained:
            await asyncio.shield(self._place_regained)

    async def _regain_place(self, parent: Job) -> None:
        await parent.execution.come_back_from_gate()
        await parent.execution.unpause(parent)

    def _on_idle(self, is_idle: bool) -> None:
        """All that is in hand waits for people, or no longer does."""
        if self._parent is None:
            self.runner.on_idle(is_idle)
            return
        if is_idle and not self._has_lent_place:
            self._has_lent_place = True
            self._parent.execution.pause(self._parent)
        self._parent.execution._lanes.count_waiting(1 if is_idle else -1)

    async def _run(self) -> RunEnd:
        refusal = await self._lanes.cancellable(self.hooks.before_pipeline()) if not self.why_cancelled else None
        if refusal is None:
            if self._parent is None:
                self.runner.announce(list(map(self._announce, self.spec.tasks)))
                if not self.runner.heritage.is_complete:
                    self._check_cost()
            await self._run_tasks()
        if self._place_regained:
            self._place_regained.cancel()
        failure = self.first_failure()
        reason = refusal or self._fault or self.why_cancelled
        if self.runner.is_abandoned:
            return RunEnd(self.runner.id, RunStatus.SUSPENDED)
        status = (
            RunStatus.ABORTED
            if self.scheduler.abort_reason
            else RunStatus.FAILED
            if reason or failure
            else RunStatus.SUCCESS
        )
        end = RunEnd(self.runner.id, status, self.scheduler.abort_reason, reason)
        cause = reason or (failure.account if failure else None)
        await self._lanes.cancellable(self.hooks.after_pipeline(end, cause, was_blocked=bool(refusal)), is_hook=True)
        return RunEnd(self.runner.id, status, self.scheduler.abort_reason, reason)

    async def _run_tasks(self) -> None:
        limit = self.spec.config.timeout
        why = f"the pipeline ran past its timeout of {format_duration(limit)}"
        timer = asyncio.get_running_loop().call_later(limit, self.abort, AbortReason.TIMEOUT, why) if limit else None
        try:
            await self._lanes.run(self.scheduler.begin)
        finally:
            if timer:
                timer.cancel()

    def _announce(self, task: Task) -> TaskUpdate:
        agent = agent_fields(task) if task.kind == "prompt" else {}
        name = self.runner.mask(task.name)
        return TaskUpdate(self.runner.id, task.id, Status.WAITING, track_id=task.track.id, task_name=name, **agent)

    def _carry_out(self, instructions: list[Instruction]) -> Iterator[tuple[Work, bool]]:
        """Do what can be done at once. Yield the rest, each with whether it is a hook."""
        for instruction in instructions:
            if self.runner.is_abandoned:
                return
            match instruction:
                case Start():
                    yield self._attempt(instruction), False
                case Settle():
                    job = self._publish(instruction)
                    if job.item is None and not job.recalled and self.hooks.follow(instruction.status):
                        yield self._run_hooks(job), True
                    else:
                        instructions += self.scheduler.released(instruction.task, instruction.item)
                case GoBack():
                    self._go_back(instruction)
                case Admit(task):
                    yield self._admit(self._job(task, None)), False
                case Gather(task):
                    yield self._gather(self.jobs[task, None]), False
                case BackOff():
                    yield self._back_off(instruction), False
                case AskForLap(task, ending):
                    yield self._ask_for_lap(self.jobs[task, None], ending), False
                case Skip():
                    self._skip(instruction)
                case Hold(task):
                    self.runner.emit(TaskReady(self.runner.id, self.states[task].id))
                case Rejoin(task, item):
                    settle(self._rejoining.pop((task, item)), None)
                case Cancel(reason):
                    self._cancel(reason)
                case Finish(stuck):
                    if stuck:
                        self._fault = f"the run can make no progress: `{self.states[stuck[0]].id}` can never start"
                    self._lanes.finish()

    def _cancel(self, why: str) -> None:
        if self.why_cancelled is None:
            self.why_cancelled = why
            self._lanes.cancel()

    def _job(self, task: int, item: int | None, attempt: int = 1) -> Job:
        job = Job(self, self.spec.tasks[task], item, attempt)
        if earlier := self.jobs.get((task, item)):
            job.result.comment, job.result.note = (
                earlier.result.comment,
                None if earlier.is_attempt else earlier.result.note,
            )
        self.jobs[task, item] = job
        return job

    async def _admit(self, job: Job) -> list[Instruction]:
        index = job.task.index
        if ending := self.ledger.recall(job):
            return self.scheduler.ended(index, None, ending)
        await life.guarded(job, life.admit(job))
        if job.result.status is not Status.WAITING:
            self.elements.pop(index, None)
            return self.scheduler.ended(index, None, await life.conclude(job, 0))
        if index not in self.elements:
            return self.scheduler.admitted(index)
        job.begin()
        self.runner.emit(TaskExpand(self.runner.id, job.task_id, items=len(self.elements[index])))
        return self.scheduler.admitted(index, len(self.elements[index]))

    async def _attempt(self, start: Start) -> list[Instruction]:
        job = self._job(*start)
        job.is_attempt = True
        if self.ledger.memo and (ending := self.ledger.recall(job)):
            return self.scheduler.ended(start.task, start.item, ending)
        await life.guarded(job, life.attempt(job))
        if job.result.usage:
            self._check_cost()
        return self._ended(job, await life.conclude(job, job.attempt))

    async def _gather(self, job: Job) -> list[Instruction]:
        life.gather(job)
        return self._ended(job, await life.conclude(job, 0))

    def _ended(self, job: Job, ending: Ending) -> list[Instruction]:
        return self.scheduler.ended(job.task.index, job.item, self.ledger.as_recorded(job, ending))

    async def _back_off(self, back_off: BackOff) -> list[Instruction]:
        task, item, attempt, seconds = back_off
        failed = self.jobs[task, item]
        failed.state.result = failed.result
        self.ledger.note_retry(failed, TaskRetry(self.runner.id, failed.task_id, failed.update(), seconds))
        job = self._job(task, item, attempt)
        await life.guarded(job, asyncio.sleep(seconds))
        if job.result.status is Status.WAITING:
            return self.scheduler.rested(task, item, attempt)
        return self.scheduler.ended(task, item, await life.conclude(job, 0))

    async def _ask_for_lap(self, job: Job, ending: Ending) -> list[Instruction]:
        assert ending.way_back is not None
        head, way = job.task.ways_back[ending.way_back]
        used = (
            f"{self.scheduler.laps.count[head]} laps from `{self.states[head].short_id}` (`max_laps` is {way.max_laps})"
        )
        self.ledger.note(job)

        async def ask() -> None:
            try:
                await self.runner.gates.ask(
                    job, "lap", f"`{job.state.short_id}` wants to go back after {used}. One more?"
                )
            except TaskError as refusal:
                raise TaskError(f"it wanted to go back after {used}; one more was {refusal}") from None
            job.result.lap_granted = True

        await life.guarded(job, ask())
        return self.scheduler.ended(
            job.task.index,
            None,
            ending._replace(lap_granted=True) if job.result.lap_granted else Ending(job.result.status),
        )

    async def _run_hooks(self, job: Job) -> list[Instruction]:
        with contextlib.suppress(asyncio.CancelledError):
            job.commit()
            await self.hooks.after_task(job)
        return self.scheduler.released(job.task.index, None)

    def _skip(self, skip: Skip) -> None:
        job = Job(self, self.spec.tasks[skip.task])
        job.result.end(Status.SKIPPED, skip.reason)
        job.result.finished_at, job.state.result = now(), job.result
        self.ledger.publish_skip(job, is_decided=not skip.for_failure and self.plan.wants(job.task))

    def _publish(self, verdict: Settle) -> Job:
        job = self.jobs.pop((verdict.task, verdict.item), None) or Job(
            self, self.spec.tasks[verdict.task], verdict.item
        )
        result = job.result
        result.finished_at = result.finished_at or now()
        job.state.result = result
        if verdict.reason:
            self.ledger.note(job)
            result.end(verdict.status, verdict.reason + f"; before that, {result.reason}" * bool(result.reason))
            self.runner.emit(job.update())
        else:
            self.ledger.publish(job, job.update(verdict.goes_back_to))
        return job

    def _go_back(self, go_back: GoBack) -> None:
        self.sent_back[go_back.head] = SentBack([self.states[sender] for sender in go_back.senders])
        for inner in self.spec.loops[go_back.head].inner:
            self.sent_back.pop(inner, None)
        for task in go_back.reset:
            self.passes[task] += self.states[task].status not in UNENDED  # Whether the others are reset is a race.
        reset = [self.states[task].id for task in go_back.reset]
        self.runner.emit(LapStart(self.runner.id, self.states[go_back.head].id, go_back.lap, reset))
