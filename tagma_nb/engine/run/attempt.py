"""One attempt of a task or of an item: which it is, and its result so far."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from msgspec import structs

from ...approvals import Decision
from ...approvals.messages import describe_decision
from ...spec.resolved import Task
from ...store.logger import Level
from ...store.masking import Masker
from ...store.streams import MAX_INLINE_BYTES
from ..journal.entries import Passes
from ..kinds.context import TaskContext
from ..kinds.host import InnerRun, Question
from ..model.events import TaskExpand, TaskUpdate, now
from ..model.glances import glance
from ..model.results import Result
from ..model.state import TaskState
from ..model.status import Status
from ..model.step_id import StepId
from ..plan.plan import Plan
from ..values.feedback import Feedback
from ..values.rendering import shorten
from ..values.scope import Scope
from .gates import Gate, raise_unless_approved
from .pipeline_run import Caller, PipelineRun


class Attempt:
    does_work = False
    """False while it only admits the task, gathers its items or waits before a retry."""
    is_recomputing = False
    """True when recomputing an unsaved value. Skips `when` and the trigger."""
    reused_update: TaskUpdate | None = None
    """Its recorded result, if it does not run."""

    def __init__(self, pipeline: PipelineRun, task: Task, item: int | None = None, number: int = 1) -> None:
        self.pipeline, self.task, self.item, self.number = pipeline, task, item, number
        self.plan = pipeline.plan.tasks[task.index]
        self._bus, caller, state = pipeline.services.bus, pipeline.caller, pipeline.states[task.index]
        self.state = state if item is None else self._bus.state.step(StepId.of_item(state.id, item))
        self.lap = 1 if task.loop is None else pipeline.scheduler.laps.count[task.loop]
        self.passes: Passes = (*(caller.passes if caller else ()), pipeline.passes[task.index])
        self.items_hash = caller.items_hash if caller else ""
        """Of its item and those of the `uses` tasks around it, taken now since a function may alter its item."""
        if item is not None:
            self.items_hash += f"{glance(self.special('item'))};"
        self.scope = Scope(pipeline.values, self.plan.origins, self)
        self.result = Result()

    @cached_property
    def context(self) -> TaskContext:
        return TaskContext(self, self.pipeline.services.resources, self.scope)

    @property
    def environment(self) -> Mapping[str, str]:
        return self.pipeline.environment

    @property
    def feedback(self) -> Feedback:
        return self.pipeline.feedback

    @property
    def is_alone(self) -> bool:
        return len(self.pipeline.group) == 1

    def special(self, name: str) -> Any:
        if name == "item":
            return None if self.item is None else self.pipeline.items[self.task.index].values[self.item]
        if name == "previous":
            feedback = self.feedback.laps.get(self.task.loop)
            return feedback.previous if feedback else None
        return self.lap if name == "lap" else self.number

    def own_state(self) -> TaskState:
        return self.state.as_of(self.update(), self.result)

    def identity(self) -> str:
        """An item is known by its value, since a resume may find it at another index."""
        identity = f"{self.pipeline.states[self.task.index].id} {self.passes} {self.items_hash}"
        return (
            identity
            if self.item is None
            else f"{identity} {self.pipeline.items[self.task.index].occurrences[self.item]}"
        )

    def log(self, level: Level, message: str) -> None:
        self._bus.call_soon(self._bus.log, level, self.state.id, message)

    def spend(self, dollars: float) -> None:
        self.pipeline.budget.spend(dollars)

    async def ask(self, question: Question) -> Decision:
        pipeline, step, items = self.pipeline, (self.task.index, self.item), self.pipeline.items.get(self.task.index)
        holds_slot = question.kind == "question"
        if holds_slot:
            pipeline.slots.release(step)
        gate = Gate(
            question, self.context, self.passes, items.values if items else None, pipeline.group.waiting_for_person()
        )
        decision = await pipeline.services.gates.ask(gate)
        await pipeline.slots.acquire_outer()
        raise_unless_approved(question, decision)
        if decision.reason:
            verb = "answered" if question.kind == "question" else "approved"
            self.result.comment = describe_decision(verb, decision.actor, decision.reason)
        if holds_slot and self.plan.completions:  # Without checks it has no more work to do.
            await pipeline.slots.acquire(step)
        return decision

    async def run_pipeline(self, plan: Plan, outside: Mapping[str, Any], feedback: Feedback) -> InnerRun:
        inner_ids = tuple(StepId.of_inner(self.state.id, task.id) for task in plan.spec.tasks)
        self._bus.emit(TaskExpand(self._bus.state.run_id, self.state.id, tasks=inner_ids))
        step = self.task.index, self.item
        caller = Caller(self.pipeline, step, self.state.id, self.passes, self.items_hash, self.context.env)
        return await self.pipeline.run_inner(plan, outside, feedback, caller)

    def start(self) -> None:
        self.result.status, self.result.started_at = Status.RUNNING, now()
        self.state.result = self.result
        self._bus.emit(self.update())

    def clear_result(self) -> None:
        """Go on running with an empty result, after a cached one has failed its checks."""
        earlier, self.result = self.result, Result()
        self.result.status, self.result.started_at = earlier.status, earlier.started_at
        self.result.comment, self.result.note = earlier.comment, earlier.note
        self.state.result = self.result
        del self.context

    def update(self, goes_back_to: int | None = None) -> TaskUpdate:
        """The attempt's current state, as an event."""
        result, reused, tasks = self.result, self.reused_update, self.pipeline.spec.tasks
        head = None if goes_back_to is None else tasks[goes_back_to].id
        if reused and result.status is reused.status and result.reason == reused.reason:
            return structs.replace(reused, goes_back_to=head)
        fields = _text_fields(result, self.state.mask) if result.finished_at else {}
        if result.note:
            fields["note"], fields["reused"] = self.state.mask(result.note), result.is_from_cache
        if result.route is not None:
            fields["route"] = tuple(tasks[index].id for index in sorted(result.route))
        if self.task.kind == "prompt":
            fields |= agent_fields(self.task)
        return TaskUpdate(
            self._bus.state.run_id,
            self.state.id,
            result.status,
            self.lap,
            self.number,
            result.started_at,
            result.finished_at,
            exit_code=result.exit_code,
            conversation=result.conversation,
            tool_calls=result.tool_calls,
            usage=result.usage,
            inputs=result.inputs,
            goes_back_to=head,
            **fields,
        )


def agent_fields(task: Task) -> dict[str, Any]:
    settings = task.settings
    assert settings.driver and settings.permissions
    return {
        "resolved_driver": settings.driver.type,
        "resolved_model": settings.model,
        "resolved_permissions": dict(settings.permissions),
    }


def _text_fields(result: Result, mask: Masker) -> dict[str, Any]:
    """The texts of a finished result, masked and cut to the length that an event carries."""
    fields: dict[str, Any] = {}
    for name, stream in (("stdout", result.stdout), ("stderr", result.stderr)):
        if stream and stream.size:
            fields[name], fields[f"{name}_path"] = stream.tail(MAX_INLINE_BYTES, mask), stream.path
    reason = ". ".join(filter(None, [result.reason, result.caveat, result.comment]))
    for name, text in (("reason", reason), ("detail", result.detail)):
        if text:
            fields[name] = shorten(mask(text), MAX_INLINE_BYTES)
    if result.normalized_output is not None:
        fields["normalized_output"] = shorten(mask(result.normalized_output), 4 * MAX_INLINE_BYTES)
    return fields
