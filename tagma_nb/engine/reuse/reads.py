"""The parts of a fingerprint that are known before a task runs."""

import itertools
import pickle
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ...plugins import TaskError
from ...spec.graph import reach
from ...spec.names import Origin
from ...spec.problems import TagmaError
from ...spec.resolved import Task
from ...store.objects import hash_bytes
from ...store.plain import FROZEN_NONE
from ...store.values import SavedValue
from ..journal.entries import Passes
from ..model.fingerprint import Fingerprint
from ..model.results import Result
from ..model.state import TaskState
from ..model.status import Status
from ..model.step_id import StepId
from ..plan.known_values import NotKnownYet
from ..plan.plan import Plan, TaskPlan
from ..values.feedback import LapFeedback
from ..values.scope import Scope
from .absent import Absent
from .baseline import Baseline
from .hashing import hash_text, hash_value
from .reach import Reach
from .task_definitions import as_written, definition_hash
from .variable import Variable

UPSTREAM = "what ran upstream"
ITEM = "its item"
LAP_BEFORE = "the lap before"
INHERITED = "what it inherits from its `uses`"
_EMPTY = frozenset({hash_bytes(FROZEN_NONE), hash_bytes(pickle.dumps("", 5)), hash_bytes(b"")})
"""A task that gives nothing is there for its side effect, even if its value is read."""


class Position(NamedTuple):
    """Where in a run a task is."""

    step: str
    passes: Passes
    lap: int
    feedback: LapFeedback | None
    outer: str
    """The hash of what it inherits from the `uses` tasks around it."""


class TaskReads:
    """What one pass of a task reads, apart from its item. The items of a `for_each` share it."""

    def __init__(self, baseline: Baseline, plan: Plan, task: Task, scope: Scope, position: Position) -> None:
        self._baseline, self._scope, self._task = baseline, scope, task
        self.parts = {"its definition": baseline.definition_hash(task)}
        self.values: list[SavedValue] = []
        self.mutable: list[SavedValue] = []
        """Those of `values` that a function needs a copy of."""
        self.reaches: list[Reach] = []
        self.seeds = False
        self.drifting: list[Variable] = []
        self.written: list[Variable] = []
        """The variables that it changes and that tasks read."""
        self.variables: list[Variable] = []
        """Those that it reads and that tasks may change."""
        self.doubts: list[str] = []
        """What it reads that cannot be compared."""
        self._read_tasks: set[int] = set()
        self._step = position.step if "[" not in position.step else StepId(position.step).without_items
        bound = plan.tasks[task.index]
        if bound.function:
            self._add_function(task.config.python or "", bound.function.call)
        if bound.child:
            self.parts["the pipeline that it uses"] = hash_text(
                [_outline(baseline, each) for each in bound.child.with_children()]
            )
        if bound.tools or bound.answer_class:
            self._add_prompt_code(bound)
        if task.config.questions or any(each.approve for each in task.config.tools):
            self.doubts.append("what a person tells its model")
        for name, origin in work_origins(plan, task):
            self._add(name, origin, position.feedback)
        for index in sorted(bound.mentions - {task.index}):
            self.parts[f"the result of `{plan.spec.ref_of(plan.spec.tasks[index])}`"] = _result_hash(
                scope.pipeline.states[index]
            )
        if task.kind == "prompt" and task.settings.memories:
            self.doubts.append("its memory, which it may also write to")
        for expression in task.config.item_expressions:  # An item counts its own value, and not what made the list.
            listed = (scope.source_of(name) for name in expression.names if name in scope.origins)
            self._read_tasks.update(each.task for each in listed if each and each.task >= 0)
        if not self._read_tasks.issuperset(task.dependencies):
            self.parts[UPSTREAM] = self._upstream([each for each in task.dependencies if each not in self._read_tasks])
        if any(position.passes):
            self.parts["its lap"] = f"{position.lap} {position.passes}"
        if position.feedback and task.loop == task.index:
            self._add_feedback(position.feedback)
        if position.outer:
            self.parts[INHERITED] = position.outer

    def fingerprint(self, item: str | None = None) -> Fingerprint:
        parts = self.parts if item is None else {**self.parts, ITEM: item}
        return Fingerprint(hash_bytes(repr([self._step, parts]).encode(errors="surrogatepass")), parts)

    def _add_function(self, reference: str, function: Any) -> None:
        label = f"the function `{reference}`, or what it uses,"
        if isinstance(function, Absent):
            self.parts[label] = function.code
        else:
            self._add_reach(reached := self._baseline.reaches.reach(reference, function))
            self.parts[label] = reached.version

    def _add_prompt_code(self, bound: TaskPlan) -> None:
        self.parts["its tools, or its schema,"] = prompt_code_version(self._baseline, bound)
        for reached in filter(None, map(self._baseline.reach_of, bound.callables)):
            self._add_reach(reached)
        if bound.children:
            self.doubts.append("what the pipelines among its tools read")

    def _add_reach(self, reach: Reach) -> None:
        self.reaches.append(reach)
        self.variables += reach.tracked
        self.written += (each for each in reach.written if each.is_tracked)
        self.drifting += (each for each in reach.variables.values() if each.may_drift)
        self.doubts += reach.doubts
        self.seeds |= reach.seeds

    def _add(self, name: str, origin: Origin, feedback: LapFeedback | None) -> None:
        label, scope = f"`{name}`", self._scope
        saved = None if origin.is_special("item") else scope.saved(origin)
        if origin.kind == "memory":
            self.doubts.append("its memory, which it may also write to")
        elif saved:
            self._add_value(name, origin, saved)
        elif origin.is_special("tasks") and origin.path:
            self.parts[label] = self._input_hash(name)
        elif origin.is_special("tasks") and self._task.kind == "python":
            self.doubts.append("what its function reads from `tasks`")
            upstream = reach(self._task.dependencies, scope.pipeline.spec.dependencies)
            self.parts[label] = hash_text([_result_hash(scope.pipeline.states[index]) for index in sorted(upstream)])
        elif origin.is_special("previous") and feedback:
            self.parts[label] = hash_text(feedback.previous)
        elif origin.kind == "stream":
            self.parts[label] = _result_hash(scope.pipeline.states[origin.task], origin.name)
        elif origin.kind != "special":
            self.parts[label] = "nothing"

    def _add_value(self, name: str, origin: Origin, saved: SavedValue) -> None:
        label, baseline, binding = f"`{name}`", self._baseline, (self._task.config.inputs or {}).get(name)
        self.values.append(saved)
        self.parts[label] = saved.ref.hash
        if origin.task >= 0 and saved.ref.hash not in _EMPTY and not saved.ref.is_lazy:
            self._read_tasks.add(origin.task)
        if saved.is_immutable and saved.ref.is_plain:
            return
        self.mutable.append(saved)
        if origin.task >= 0 and self._task.kind == "python" and (saved.is_shared or (binding and binding.shared)):
            baseline.watch(saved, value_name(self._scope.pipeline.states[origin.task].id), self._scope.original(origin))
        if watcher := baseline.watcher_of(saved):
            self.variables.append(watcher)
            self.parts[label] = "tracked" if origin.kind == "outside" else saved.ref.hash
        elif origin.path and saved.is_small:
            self.parts[label] = self._input_hash(name)
        if not saved.ref.is_comparable:
            self.doubts.append(f"{label}, a {saved.ref.preview.description if saved.ref.preview else 'value'}")
        if origin.kind == "outside" and (reach := baseline.reach_of(self._scope.original(origin))):
            self._add_reach(reach)

    def _input_hash(self, name: str) -> str:
        try:
            return hash_value(self._scope.own_input(name)).hash
        except (TaskError, TagmaError, NotKnownYet):  # The attempt will fail for it, with the reason.
            return uuid.uuid4().hex

    def _add_feedback(self, feedback: LapFeedback) -> None:
        """The lap before is to a loop's head what a dependency is to a task."""
        values = [each.saved.ref.hash if each.saved else hash_text(each.held) for each in feedback.results]
        is_read = self._task.kind == "prompt" or ("`previous`" in self.parts and len(values) == 1)
        digests = (
            []
            if is_read and _EMPTY.isdisjoint(values)
            else [each.fingerprint and each.fingerprint.digest for each in feedback.results]
        )
        self.parts[LAP_BEFORE] = hash_text(
            digests, (values, feedback.comments) if self._task.kind == "prompt" else None
        )

    def _upstream(self, dependencies: list[int]) -> str:
        """A task that was skipped has no fingerprint, and passes on those of the tasks before it."""
        spec, _, states, _ = self._scope.pipeline
        found, pending = {}, dependencies
        while pending:
            state = states[index := pending.pop()]
            fingerprint = state.result and state.result.fingerprint
            found[spec.tasks[index].id] = state.status.value, fingerprint and fingerprint.digest
            if not fingerprint and state.status is not Status.SUCCESS:
                pending += (each for each in spec.tasks[index].dependencies if spec.tasks[each].id not in found)
        return hash_text(sorted(found.items()))


def prompt_code_version(baseline: Baseline, bound: TaskPlan) -> str:
    """Of a prompt's tools, with what the model is told of them, and of the class of its answer."""
    described = [
        (each.described, _code_version(baseline, each.function.call) if each.function else None) for each in bound.tools
    ]
    pipelines = [_outline(baseline, inner) for child in bound.children for inner in child.with_children()]
    return hash_text(described, pipelines, bound.answer_class and _code_version(baseline, bound.answer_class))


def _code_version(baseline: Baseline, code: Any, reference: str = "") -> str:
    return code.code if isinstance(code, Absent) else baseline.reaches.reach(reference, code).version


def _outline(baseline: Baseline, plan: Plan) -> object:
    return (
        [definition_hash(task) for task in plan.spec.tasks],
        as_written(plan.spec.config.inputs or {}),
        [_code_version(baseline, each.call, reference) for reference, each in plan.functions.items()],
        [saved.ref.hash for each in plan.variables.values() if (saved := baseline.saved(each))],
    )


def value_name(step: str) -> str:
    """Of the variable that tracks a task's value while it is shared."""
    return f"the value of {StepId(step).short}"


def work_origins(plan: Plan, task: Task) -> Iterator[tuple[str, Origin]]:
    """What a task's work and checks read, by name. What only decides whether it runs is left out."""
    spec, bound = plan.spec, plan.tasks[task.index]
    for name, origin in itertools.chain(bound.origins.items(), bound.check_origins.items()):
        if (
            origin.kind != "binding"
            and origin.task != task.index
            and (name not in bound.only_steering or name in bound.check_origins)
        ):
            yield name, origin
    yield from ((name, source) for name, source in bound.sources.items() if source)
    if task.kind == "prompt":
        commands = (spec.tasks[index] for index in task.dependencies if spec.tasks[index].kind == "command")
        yield from (
            (f"{each.config.id}.{name}", Origin("output", name, each.index))
            for each in commands
            for name in each.outputs
        )
    if task.continues is not None:
        yield "continue_from", Origin("value", task=task.continues)


def _result_hash(state: TaskState, field: str | None = None) -> str:
    """Of one field of a task's result, or of all that `tasks` shows of it."""
    found: list[object] = []
    for each in state.walk():
        result = each.result or Result()
        streams = {
            name: saved.ref.hash if (saved := result.saved_streams.get(name)) else getattr(each.update, name)
            for name in ("stdout", "stderr")
        }
        fields = {**streams, "exit_code": each.exit_code, "normalized_output": result.saved and result.saved.ref.hash}
        found.append((each.id, each.status.value, fields.get(field) if field else fields))
    return hash_text(sorted(found, key=repr))


def name_items(saved: Iterable[SavedValue]) -> list[str]:
    """An item is known by its value, since a later run may find it at another index. Equal ones are counted."""
    counters: dict[str, Iterator[int]] = defaultdict(itertools.count)
    return [f"{each.ref.hash[:16]} {next(counters[each.ref.hash])}" for each in saved]
