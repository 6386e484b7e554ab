"""One attempt of a task or of an item: which it is, and its result so far."""

import os
from collections.abc import Container, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, Protocol

from msgspec import structs

from ...approvals import Decision
from ...approvals.messages import describe_decision
from ...process import in_thread
from ...process.observing import Observer
from ...spec.names import python_name
from ...spec.resolved import Task
from ...store.logger import Level
from ...store.masking import Masker
from ...store.streams import MAX_INLINE_BYTES
from ...store.values import SavedValue
from ..journal.entries import Passes, ToolTurn
from ..kinds.context import TaskContext
from ..kinds.host import InnerRun, Question
from ..model.events import TaskExpand, TaskUpdate, now
from ..model.fingerprint import Fingerprint
from ..model.joining import join_tasks
from ..model.results import Result
from ..model.state import TaskState
from ..model.status import Status
from ..model.step_id import StepId
from ..plan.plan import Plan
from ..reuse.accesses import Accesses
from ..reuse.arguments import Arguments
from ..reuse.hashing import hash_text
from ..reuse.reads import INHERITED, ITEM, LAP_BEFORE, UPSTREAM, TaskReads
from ..reuse.steering import Steering
from ..reuse.task_reuse import TaskReuse
from ..values.feedback import Feedback
from ..values.rendering import shorten
from ..values.scope import PipelineValues, Scope
from .consequences import if_rejected
from .gates import Gate, raise_unless_approved
from .pipeline_run import Caller, PipelineRun


class Reuse(Protocol):
    """What an attempt needs from its `StepReuse`."""

    shared: TaskReuse
    reads: TaskReads
    item: SavedValue | None
    fingerprint: Fingerprint
    accesses: Accesses


class Attempt:
    inner_tasks: dict[str, str] | None = None
    """For a `uses`, the step that gives each entry of its value."""
    files_at_gate: Mapping[str, str] = MappingProxyType({})
    """The versions of the files that it named when its gate opened."""
    does_work = False
    """False while it only admits the task, gathers its items or waits before a retry."""
    reuse: Reuse
    """Set once it begins its work."""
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
        """Of its item and those of the `uses` tasks around it."""
        if item is not None:
            self.items_hash += f"#{pipeline.items[task.index].names[item]};"
        self.scope = Scope(pipeline.values, self.plan.origins, self)
        self.result = Result()
        if item is not None:
            self.result.parameters = pipeline.items[task.index].parameters[item]
        self.context = TaskContext(self, pipeline.services.resources, self.scope)

    @property
    def is_from_earlier_run(self) -> bool:
        return bool(self.reused_update) or self.result.note == self.pipeline.services.resume_plan.reuse_note

    @property
    def keeps(self) -> bool:
        keep, caller = self.task.settings.keep, self.pipeline.caller
        return (caller is None or caller.keeps) if keep is None else keep

    @property
    def reads_unkept(self) -> bool:
        tasks = self.pipeline.spec.tasks
        return any(tasks[read.task].settings.keep is False for read in self.plan.reads if read.task >= 0)

    @property
    def items_outside_in(self) -> tuple[Any, ...]:
        outer = self.pipeline.caller.items if self.pipeline.caller else ()
        return outer if self.item is None else (*outer, self.special("item"))

    @cached_property
    def steering(self) -> Steering:
        return Steering(self.pipeline.services.baseline, self.result)

    @property
    def fingerprint(self) -> Fingerprint:
        return self.reuse.fingerprint

    @property
    def observer(self) -> Observer:
        return self.reuse.accesses

    @property
    def reads(self) -> TaskReads:
        return self.reuse.reads

    def restart_clock(self) -> None:
        self.result.started_at = now()

    def arguments(self) -> Arguments | None:
        reuse, copies = self.reuse, self.reuse.shared.copies
        values = (
            reuse.reads.mutable if reuse.item is None or reuse.item.is_immutable else [*reuse.reads.mutable, reuse.item]
        )
        if not values:
            return None
        is_quick = all(
            not each.is_volatile and (each.is_small or (each in copies and copies[each].is_shared)) for each in values
        )
        return Arguments(self.context, self.pipeline.plan, self.pipeline.services.baseline, copies, is_quick=is_quick)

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

    def saved_special(self, name: str) -> SavedValue | None:
        if name == "item":
            return None if self.item is None else self.pipeline.items[self.task.index].saved[self.item]
        feedback = self.feedback.laps.get(self.task.loop) if name == "previous" else None
        return feedback.results[0].saved if feedback else None

    def own_state(self) -> TaskState:
        return self.state.as_of(self.update(), self.result)

    def answers_to_hide(self) -> Container[str]:
        return self.pipeline.services.new_secrets.uses.answers_to_hide(self.pipeline.plan, self.task)

    def identity(self) -> str:
        return f"{self.pipeline.states[self.task.index].id} {self.passes} {self.items_hash}"

    def log(self, level: Level, message: str) -> None:
        self._bus.call_soon(self._bus.log, level, self.state.id, message)

    @property
    def needs_cost(self) -> bool:
        return self.pipeline.budget.is_limited or self.pipeline.services.resources.mode.needs_cost

    def note_turn(self, turn: ToolTurn) -> None:
        self._bus.commit(turn)

    def spend(self, dollars: float) -> None:
        self.pipeline.budget.spend(dollars)

    async def ask(self, question: Question) -> Decision:
        pipeline, step, items = self.pipeline, (self.task.index, self.item), self.pipeline.items.get(self.task.index)
        holds_slot = question.kind == "question" or question.call is not None
        if holds_slot:
            pipeline.slots.release(step)
        async with pipeline.services.gates.opening:
            subject = self.result.saved.ref.hash if self.result.saved else await pipeline.driver.subject_of(self)
        gate = Gate(
            question,
            self.context,
            self.passes,
            items.values if items else None,
            subject,
            pipeline.group.waiting_for_person(),
            if_rejected(pipeline, self.task, question, is_item=self.item is not None),
        )
        decision = await pipeline.services.gates.ask(gate)
        if question.kind == "question" and question.call is None:
            pipeline.services.new_secrets.in_answer(pipeline.plan, self.task, decision.value)
        await pipeline.slots.acquire_outer()
        if question.call is not None and decision.outcome in ("approved", "rejected"):
            await pipeline.slots.acquire(step)
            return decision
        if decision.outcome == "rejected" and question.kind != "lap":
            self.result.rejection = decision.reason or ""
        raise_unless_approved(question, decision)
        if decision.reason:
            verb = "answered" if question.kind == "question" else "approved"
            self.result.comment = describe_decision(verb, decision.actor, decision.reason)
        if holds_slot and self.plan.completions:  # Without checks it has no more work to do.
            await pipeline.slots.acquire(step)
        return decision

    async def run_pipeline(self, plan: Plan, outside: Mapping[str, Any], feedback: Feedback, call: int = 0) -> InnerRun:
        inner_ids = tuple(StepId.of_inner(self.state.id, task.id) for task in plan.spec.tasks)
        self._bus.emit(TaskExpand(self._bus.state.run_id, self.state.id, tasks=inner_ids))
        context, parts = self.context, self.reuse.fingerprint.parts
        inherited = [parts.get(label) for label in (UPSTREAM, ITEM, LAP_BEFORE, INHERITED)]
        added = sorted((name, context.env[name]) for name in self.task.settings.env or ())
        context_hash = hash_text(inherited, added, os.path.relpath(plan.spec.workdir, context.workdir))
        saved = await in_thread(self._saved_for_inner, outside)
        caller = Caller(
            self.pipeline,
            (self.task.index, self.item),
            self.state.id,
            self.passes,
            self.items_hash,
            self.items_outside_in,
            context.env,
            context_hash,
            self.keeps,
            call,
        )
        return await self.pipeline.driver.run_inner(
            plan, PipelineValues(plan.spec, outside, saved=saved), feedback, caller
        )

    def join(self, tasks: Mapping[str, TaskState]) -> None:
        self.inner_tasks = {name: state.id for name, state in tasks.items()}
        join_tasks(
            self.result,
            {name: state.result for name, state in tasks.items()},
            self.pipeline.services.baseline.saver.loader,
        )

    def _saved_for_inner(self, outside: Mapping[str, Any]) -> dict[str, SavedValue]:
        """An input that is handed on as it is keeps its snapshot."""
        baseline = self.pipeline.services.baseline
        sources = {python_name(name): each for name, each in self.plan.sources.items()}
        found = {}
        for name, value in outside.items():
            source = sources.get(name)
            saved = self.scope.saved(source) if source and not source.path else None
            is_same = saved and source and not saved.is_small and self.scope.original(source) is value
            found[name] = (saved if is_same else baseline.saved(value)) or baseline.saver.save(
                value, keep=False, is_variable=True
            )
        return found

    def start(self) -> None:
        self.result.status, self.result.started_at = Status.RUNNING, now()
        self.state.result = self.result
        self._bus.emit(self.update())

    def clear_result(self) -> None:
        """Go on running with an empty result, after a cached one has failed its checks."""
        earlier, self.result = self.result, Result()
        self.result.status, self.result.started_at = earlier.status, earlier.started_at
        self.result.comment, self.result.note = earlier.comment, earlier.note
        self.result.steering_seen, self.result.parameters = earlier.steering_seen, earlier.parameters
        self.state.result = self.result
        self.context = TaskContext(self, self.pipeline.services.resources, self.scope)

    def update(self, goes_back_to: int | None = None, *, is_final: bool = False) -> TaskUpdate:
        """The attempt's current state, as an event."""
        result, reused, tasks = self.result, self.reused_update, self.pipeline.spec.tasks
        head = None if goes_back_to is None else tasks[goes_back_to].id
        if reused and result.status is reused.status and result.reason == reused.reason:
            return structs.replace(reused, goes_back_to=head)
        fields = _text_fields(result, self.state.mask) if result.finished_at or is_final else {}
        if fields and not self.keeps:  # The journal and the log are made from events.
            fields = {
                name: text
                for name, text in fields.items()
                if name not in ("stdout", "normalized_output", "detail", "thinking")
            }
        elif "detail" in fields and self.reads_unkept:
            del fields["detail"]
        if result.note:
            fields["note"], fields["reused"] = self.state.mask(result.note), result.is_reused
        if result.route is not None:
            fields["route"] = tuple(tasks[index].id for index in sorted(result.route))
        if self.task.kind == "prompt":
            fields |= agent_fields(self.task) | ({"resolved_model": result.model} if result.model else {})
            if self.keeps and result.calls:
                fields["calls"] = result.calls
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
            is_transport_error=result.is_transport_error,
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
    for name, text in (("reason", reason), ("detail", result.detail), ("thinking", result.thinking)):
        if text:
            fields[name] = shorten(mask(text), MAX_INLINE_BYTES)
    if result.normalized_output is not None:
        fields["normalized_output"] = shorten(mask(result.normalized_output), 4 * MAX_INLINE_BYTES)
    return fields
