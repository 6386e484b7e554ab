"""Carrying out the scheduler's instructions for one pipeline, and telling it what came of them."""

import asyncio
import contextlib
from collections.abc import Iterator

from msgspec import structs

from ...plugins import TaskError
from ...process import wait_out
from ...spec.durations import format_duration
from ...spec.resolved import Task
from ..journal.entries import Pass
from ..kinds.host import InnerRun, Question
from ..model.events import LapStart, RunEnd, RunStart, TaskExpand, TaskReady, TaskRetry, TaskUpdate, now
from ..model.status import UNFINISHED, AbortReason, RunStatus, Status
from ..plan.plan import Plan
from ..reuse.prior import PriorResults
from ..schedule.instructions import (
    Admit,
    AskForLap,
    BackOff,
    Cancel,
    Finish,
    Gather,
    GoBack,
    Hold,
    Instruction,
    Outcome,
    Rejoin,
    Settle,
    Skip,
    Start,
)
from ..values.feedback import Feedback, LapFeedback
from ..values.scope import PipelineValues
from . import lifecycle
from .attempt import Attempt, agent_fields
from .checkpoint import Checkpoint
from .hooks import Hooks
from .pipeline_run import Caller, PipelineRun
from .slots import StepKey
from .step_reuse import StepReuse
from .task_group import Work


class Execution:
    def __init__(self, pipeline: PipelineRun, prior_results: PriorResults) -> None:
        pipeline.driver = self
        self._pipeline, self._scheduler, self._states = pipeline, pipeline.scheduler, pipeline.states
        self._services, self._bus = pipeline.services, pipeline.services.bus
        self._run_id = self._bus.state.run_id
        self._hooks = Hooks(pipeline)
        self._checkpoint = Checkpoint(pipeline.services, prior_results)
        self._attempts: dict[StepKey, Attempt] = {}
        """The latest attempt of each step whose result has not been published."""
        self._deadlock: str | None = None

    async def run(self) -> RunEnd:
        """From the first hook to the last. If this is cancelled, the pipeline is aborted and cleaned up first."""
        pipeline, whole = self._pipeline, asyncio.create_task(self._run())
        try:
            return await asyncio.shield(whole)
        except asyncio.CancelledError:
            why = pipeline.caller.pipeline.why_cancelled if pipeline.caller else "the run's event loop was closed"
            if self._services.is_abandoned:
                pipeline.abandon(why or "")
            else:
                pipeline.abort(AbortReason.EXTERNAL, why or "the task around it ran out of time")
            await wait_out(whole)
            raise

    async def run_inner(self, plan: Plan, values: PipelineValues, feedback: Feedback, caller: Caller) -> InnerRun:
        inner = PipelineRun(self._services, plan, values, feedback, caller)
        end = await Execution(inner, self._checkpoint.parts_of(Pass(caller.step_id, caller.passes))).run()
        return InnerRun(end, inner.states, inner.first_failure())

    async def subject_of(self, attempt: Attempt) -> str:
        return await StepReuse(attempt).subject()

    async def _run(self) -> RunEnd:
        pipeline, group = self._pipeline, self._pipeline.group
        refusal = None if pipeline.why_cancelled else await group.cancellable(self._hooks.before_pipeline())
        if refusal is None:
            if pipeline.caller is None:
                self._announce()
            await self._run_tasks()
        pipeline.slots.close()
        self._services.unchecked += pipeline.fan_outs.values()
        if self._services.is_abandoned:
            return RunEnd(self._run_id, RunStatus.SUSPENDED)
        failure, reason = pipeline.first_failure(), refusal or self._deadlock or pipeline.why_cancelled
        status = RunStatus.FAILED if reason or failure else RunStatus.SUCCESS
        if self._scheduler.abort_reason:
            status = RunStatus.ABORTED
        end = RunEnd(self._run_id, status, self._scheduler.abort_reason, reason)
        cause = reason or (failure.explanation if failure else None)
        await group.cancellable(self._hooks.after_pipeline(end, cause, was_blocked=bool(refusal)), is_hook=True)
        return structs.replace(end, at=now())

    def _announce(self) -> None:
        def waiting(task: Task) -> TaskUpdate:
            agent, name = agent_fields(task) if task.kind == "prompt" else {}, self._bus.state.mask(task.name)
            return TaskUpdate(self._run_id, task.id, Status.WAITING, track_id=task.track.id, task_name=name, **agent)

        plan, tasks = self._services.resume_plan, list(map(waiting, self._pipeline.spec.tasks))
        self._bus.emit(RunStart(self._run_id, tasks, rerun_of=plan.rerun_of, notes=plan.notes, spent=plan.spent))
        if not plan.is_complete:
            self._pipeline.budget.enforce()

    async def _run_tasks(self) -> None:
        pipeline, limit = self._pipeline, self._pipeline.spec.config.timeout
        why = f"the pipeline ran past its timeout of {format_duration(limit)}"
        timer = self._bus.loop.call_later(limit, pipeline.abort, AbortReason.TIMEOUT, why) if limit else None
        try:
            await pipeline.group.run(self._scheduler.begin(), self._carry_out)
        finally:
            if timer:
                timer.cancel()

    def _carry_out(self, instructions: list[Instruction]) -> Iterator[Work]:
        """Do what can be done at once, and yield the rest."""
        for instruction in instructions:
            if self._services.is_abandoned:
                return
            match instruction:
                case Start():
                    yield Work(self._perform(instruction))
                case Settle():
                    attempt = self._publish(instruction)
                    if (
                        attempt.item is None
                        and not attempt.is_from_earlier_run
                        and self._hooks.any_after(instruction.status)
                    ):
                        yield Work(self._run_hooks(attempt), is_hook=True)
                    else:
                        instructions += self._scheduler.released(instruction.task, instruction.item)
                case GoBack():
                    self._go_back(instruction)
                case Admit(task):
                    yield Work(self._admit(self._new_attempt(task, None)))
                case Gather(task):
                    yield Work(self._gather(self._attempts[task, None]))
                case BackOff():
                    yield Work(self._back_off(instruction))
                case AskForLap(task, outcome):
                    yield Work(self._ask_for_lap(self._attempts[task, None], outcome))
                case Skip():
                    self._skip(instruction)
                case Hold(task):
                    self._bus.emit(TaskReady(self._run_id, self._states[task].id))
                case Rejoin(task, item):
                    self._pipeline.slots.grant((task, item))
                case Cancel(reason):
                    self._pipeline.cancel(reason)
                case Finish(stuck):
                    if stuck:
                        self._deadlock = f"the run can make no progress: `{self._states[stuck[0]].id}` can never start"
                    self._pipeline.group.finish()

    def _new_attempt(self, task: int, item: int | None, number: int = 1) -> Attempt:
        attempt = Attempt(self._pipeline, self._pipeline.spec.tasks[task], item, number)
        if earlier := self._attempts.get((task, item)):  # Keep what its gate added to it.
            attempt.result.comment, attempt.result.steering_seen = earlier.result.comment, earlier.result.steering_seen
            attempt.result.note = None if earlier.does_work else earlier.result.note
        self._attempts[task, item] = attempt
        return attempt

    async def _admit(self, attempt: Attempt) -> list[Instruction]:
        index, items = attempt.task.index, self._pipeline.items
        if outcome := self._checkpoint.restore(attempt):
            return self._scheduler.ended(index, None, outcome)
        await lifecycle.guarded(attempt, lifecycle.admit(attempt, self._hooks))
        if attempt.result.status is not Status.WAITING:
            items.pop(index, None)
            return self._scheduler.ended(index, None, await lifecycle.conclude(attempt))
        if index not in items:
            return self._scheduler.admitted(index)
        attempt.start()
        return self._start_items(attempt)

    def _start_items(self, attempt: Attempt) -> list[Instruction]:
        count = len(self._pipeline.items[attempt.task.index].values)
        self._bus.emit(TaskExpand(self._run_id, attempt.state.id, items=count))
        return self._scheduler.admitted(attempt.task.index, count)

    async def _perform(self, start: Start) -> list[Instruction]:
        attempt = self._new_attempt(*start)
        attempt.does_work = True
        if self._checkpoint.memo and (outcome := self._checkpoint.restore(attempt)):
            return self._scheduler.ended(start.task, start.item, outcome)
        await lifecycle.guarded(attempt, lifecycle.perform(attempt, self._hooks))
        vars(attempt).pop("reuse", None)  # The two refer to each other, and would wait for the garbage collector.
        if attempt.result.usage:
            self._pipeline.budget.enforce()
        return await self._conclude(attempt)

    async def _gather(self, attempt: Attempt) -> list[Instruction]:
        must_repeat = await lifecycle.must_repeat_items(attempt)
        if must_repeat and not self._pipeline.why_cancelled:
            lifecycle.start_fan_out(attempt, shares_arguments=False)
            return self._start_items(attempt)
        lifecycle.gather(attempt, must_repeat=must_repeat)
        return await self._conclude(attempt)

    async def _conclude(self, attempt: Attempt) -> list[Instruction]:
        return self._scheduler.ended(attempt.task.index, attempt.item, await lifecycle.conclude(attempt))

    async def _back_off(self, back_off: BackOff) -> list[Instruction]:
        task, item, number, seconds = back_off
        failed = self._attempts[task, item]
        failed.state.result = failed.result
        self._checkpoint.note_retry(failed, TaskRetry(self._run_id, failed.state.id, failed.update(), seconds))
        attempt = self._new_attempt(task, item, number)
        await lifecycle.guarded(attempt, asyncio.sleep(seconds))
        if attempt.result.status is Status.WAITING:
            return self._scheduler.backed_off(task, item, number)
        return self._scheduler.ended(task, item, await lifecycle.conclude(attempt))

    async def _ask_for_lap(self, attempt: Attempt, outcome: Outcome) -> list[Instruction]:
        assert outcome.back_edge is not None
        head, edge = attempt.task.back_edges[outcome.back_edge]
        laps = (
            f"{self._scheduler.laps.count[head]} laps from `{self._states[head].label}` (`max_laps` is {edge.max_laps})"
        )
        self._checkpoint.note(attempt)

        async def ask() -> None:
            try:
                await attempt.ask(Question("lap", f"`{attempt.state.label}` wants to go back after {laps}. One more?"))
            except TaskError as refusal:
                raise TaskError(f"it wanted to go back after {laps}; one more was {refusal}") from None
            attempt.result.lap_granted = True

        await lifecycle.guarded(attempt, ask())
        outcome = outcome._replace(lap_granted=True) if attempt.result.lap_granted else Outcome(attempt.result.status)
        return self._scheduler.ended(attempt.task.index, None, outcome)

    async def _run_hooks(self, attempt: Attempt) -> list[Instruction]:
        with contextlib.suppress(asyncio.CancelledError):
            await self._hooks.after_task(attempt)
        return self._scheduler.released(attempt.task.index, None)

    def _skip(self, skip: Skip) -> None:
        attempt = Attempt(self._pipeline, self._pipeline.spec.tasks[skip.task])
        attempt.result.end(Status.SKIPPED, skip.reason)
        attempt.result.finished_at, attempt.state.result = now(), attempt.result
        self._checkpoint.publish_skip(
            attempt, is_decided=not skip.for_failure and self._pipeline.plan.wants(attempt.task)
        )

    def _publish(self, settle: Settle) -> Attempt:
        attempt = self._attempts.pop((settle.task, settle.item), None)
        if attempt is None:  # An abort dropped it from the queue.
            attempt = Attempt(self._pipeline, self._pipeline.spec.tasks[settle.task], settle.item)
        result = attempt.state.result = attempt.result
        result.finished_at = result.finished_at or now()
        if settle.reason:
            self._checkpoint.note(attempt)
            result.end(
                settle.status, f"{settle.reason}; before that, {result.reason}" if result.reason else settle.reason
            )
            self._bus.emit(attempt.update())
        else:
            self._checkpoint.publish(attempt, attempt.update(settle.goes_back_to))
        return attempt

    def _go_back(self, go_back: GoBack) -> None:
        pipeline, states = self._pipeline, self._states
        pipeline.feedback.laps[go_back.head] = LapFeedback([states[sender] for sender in go_back.senders])
        for inner in pipeline.spec.loops[go_back.head].inner:
            pipeline.feedback.laps.pop(inner, None)
        for task in go_back.reset:
            if (
                states[task].status not in UNFINISHED
            ):  # Timing decides whether the others are reset, so they do not count.
                pipeline.passes[task] += 1
        reset = [states[task].id for task in go_back.reset]
        self._bus.emit(LapStart(self._run_id, states[go_back.head].id, go_back.lap, reset))
