"""The values behind names. Tasks, plugins, hooks and the dry run all get theirs from a `Scope`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from ...plugins import Expression, TaskError, Template, TriggerBlockedError
from ...spec.bindings import InputBinding, copy_containers
from ...spec.names import Origin
from ...spec.resolved import Spec, Task
from ...store.memories import Memory
from ...store.objects import ObjectGone
from ...store.values import SavedValue
from ..model.state import TaskState
from ..model.status import Status
from .commands import to_display
from .fields import MISSING, MissingField, follow_path
from .lookup import CONSTANTS, TaskNames
from .outputs import outputs_of, result_field
from .rendering import NotText, as_text


class PipelineValues(NamedTuple):
    """What all the tasks of one pipeline can read."""

    spec: Spec
    outside: Mapping[str, Any]
    """The pipeline's inputs and the notebook's variables."""
    states: Sequence[TaskState] = ()
    saved: Mapping[str, SavedValue] = MappingProxyType({})
    """`outside`, as it was when the pipeline started."""


class StepValues(Protocol):
    """What belongs to the step that is reading."""

    @property
    def task(self) -> Task: ...

    @property
    def plan(self) -> TaskNames: ...

    def special(self, name: str) -> Any:
        """`item`, `lap`, `attempt` or `previous`."""

    def saved_special(self, name: str) -> SavedValue | None:
        """`item` or `previous`."""

    def own_state(self) -> TaskState:
        """The task with the result of this attempt, which has not been published yet."""


class Scope:
    def __init__(self, pipeline: PipelineValues, origins: Mapping[str, Origin], step: StepValues | None = None) -> None:
        """A pipeline's hooks have no `step`."""
        self.pipeline = pipeline
        self.origins = origins
        self.step = step

    def __getitem__(self, name: str) -> Any:
        origin = self.origins[name]
        return self.follow(origin)[origin.path[0]] if origin.path else self.follow(origin)

    def with_origins(self, origins: Mapping[str, Origin]) -> "Scope":
        return Scope(self.pipeline, origins, self.step)

    def at(self, path: str) -> Any:
        """The value of a placeholder's dotted path."""
        name, *fields = path.split(".")
        if name not in self.origins:
            raise TaskError(
                f"`{name}` was not looked up before the run: declare the option that holds it as a Template"
            )
        origin = self.origins[name]
        if not fields:
            return self[name]
        if origin.kind == "value" and fields[0] in self.pipeline.spec.tasks[origin.task].outputs:
            origin, name = Origin("output", fields[0], origin.task), f"{name}.{fields.pop(0)}"
        try:
            return follow_path(self[name], fields, name) if origin.path else self._follow_path(origin, fields, name)
        except MissingField as error:
            raise TaskError(str(error)) from None

    def text(self, path: str) -> str:
        try:
            return as_text(self.at(path))
        except NotText as error:
            raise TaskError(f"`{path}` cannot fill a placeholder: {error}. Have a function turn it into text") from None

    def fill(self, template: str) -> str:
        return template.fill(self.text) if isinstance(template, Template) else template

    def evaluate(self, expression: Expression, key: str) -> Any:
        """`key` is where the expression was written, such as `when`."""
        values = CONSTANTS | {name: self[name] for name in expression.names if name in self.origins}
        try:
            return expression.evaluate(values)
        except (Exception, SystemExit) as error:
            raise TaskError(f"`{key}: {expression.strip()}` raised {type(error).__name__}: {error}") from error

    def follow(self, origin: Origin) -> Any:
        """Small data is a copy of what was saved. Only functions get a copy of the rest, as their arguments."""
        saved = self.saved(origin)
        return saved.load() if saved and saved.is_small and not saved.is_volatile else self.original(origin)

    def saved(self, origin: Origin) -> SavedValue | None:
        kind, step = origin.kind, self.step
        if kind == "outside":
            return self.pipeline.saved.get(origin.name)
        if kind == "special":
            return step.saved_special(origin.name) if step else None
        if kind not in ("value", "output") or (step and step.task.index == origin.task):
            return None
        state = self.pipeline.states[origin.task]
        if state.update.status is not Status.SUCCESS or state.result is None:
            return None
        return state.result.saved if kind == "value" else state.result.saved_outputs.get(origin.name)

    def source_of(self, name: str) -> Origin | None:
        """Where a name's value comes from, behind any input of the task's own."""
        origin = self.origins[name]
        return self.step.plan.sources[origin.name] if origin.kind == "binding" and self.step else origin

    def original(self, origin: Origin) -> Any:
        """The object itself."""
        if origin.kind == "outside":
            return self.pipeline.outside.get(origin.name)
        if origin.kind == "binding":
            return self.own_input(origin.name)
        if origin.kind == "memory":
            return Memory(origin.name, self.pipeline.spec.workdir)
        if origin.kind == "special":
            return self._special(origin.name)
        return self._result_of(origin)

    def own_input(self, name: str) -> Any:
        """One of the task's own `inputs`, with its default and its type applied."""
        assert self.step
        binding, source = (self.step.task.config.inputs or {})[name], self.step.plan.sources[name]
        value = self._from_source(name, binding, source) if source else copy_containers(binding.value)
        if value is MISSING or binding.is_missing(value) or not (source or binding.has("value")):
            if binding.required and not binding.has("default"):
                raise TriggerBlockedError(f"the input `{name}` is required, and has no value")
            value = copy_containers(binding.default)
        try:
            return None if value is None else binding.coerce(value)
        except ValueError as error:
            raise TriggerBlockedError(f"the input `{name}` {error}") from None

    def own_inputs(self) -> dict[str, Any]:
        assert self.step
        return {name: self.own_input(name) for name in self.step.task.config.inputs or ()}

    def _from_source(self, name: str, binding: InputBinding, source: Origin) -> Any:
        if not source.path:
            return self.follow(source)
        try:
            return self._follow_path(source, source.path, (binding.source or name).rsplit(".", len(source.path))[0])
        except MissingField as error:
            if binding.is_optional:
                return MISSING
            raise TaskError(f"the input `{name}` cannot be read: {error}") from None

    def _follow_path(self, origin: Origin, path: Sequence[str], name: str) -> Any:
        value = self.follow(origin)
        return None if value is None and self._has_no_value_yet(origin) else follow_path(value, path, name)

    def _has_no_value_yet(self, origin: Origin) -> bool:
        """A task that did not succeed, or `previous` in the first lap, gives None for each of its fields too."""
        if origin.kind == "binding" and self.step:
            source = self.step.plan.sources[origin.name]
            return source is not None and self._has_no_value_yet(source)
        return origin.is_special("previous") or (
            origin.task >= 0 and self._state(origin.task).status is not Status.SUCCESS
        )

    def _special(self, name: str) -> Any:
        assert self.step
        if name == "tasks":
            return _Tasks(self.pipeline.spec, self.step.task.track.id, self._state)
        return self.step.special(name)

    def _state(self, index: int) -> TaskState:
        step = self.step
        return step.own_state() if step and step.task.index == index else self.pipeline.states[index]

    def _result_of(self, origin: Origin) -> Any:
        task, state = self.pipeline.spec.tasks[origin.task], self._state(origin.task)
        result = state.result
        if origin.kind == "stream":
            fields = [
                result_field(each.result, origin.name) if each.result else None for each in state.items or [state]
            ]
            return fields[0] if state.item_count is None else fields[: state.item_count]
        if self.step and self.step.task is task:  # Its checks read its result before it counts as a success.
            if result is None or result.status not in (Status.RUNNING, Status.SUCCESS):
                return None
            return result.value if origin.kind == "value" else outputs_of(task, result).get(origin.name)
        if state.update.status is not Status.SUCCESS or result is None:
            return None
        if origin.kind == "value":
            return state.value
        try:
            return result.outputs[origin.name]
        except (KeyError, ObjectGone):
            raise TaskError(f"the output `{origin.name}` of `{state.label}` is gone. Rerun that task") from None


def filled_text(task: Task, text_of: Callable[[str], str]) -> str:
    """The task's command, prompt, question or message with its values filled in, for people to read."""
    config = task.config
    if config.command:
        return to_display(config.command, text_of)
    template = config.prompt or config.ask or config.notify
    return template.fill(text_of) if template else task.text


class _WholeTask:
    """A task as another reads it. A `TaskState` is for showing, so its texts are cut and masked."""

    def __init__(self, state: TaskState) -> None:
        self._state = state

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        result = self._state.result
        if result and name in ("stdout", "stderr", "normalized_output"):
            return result_field(result, name)
        found = getattr(self._state, name)
        if name == "tasks":
            return {step: _WholeTask(each) for step, each in found.items()}
        return list(map(_WholeTask, found)) if name in ("items", "history") else found

    def __repr__(self) -> str:
        return repr(self._state)


class _Tasks(Mapping[str, _WholeTask]):
    """`tasks.build`, `tasks.unit_test` or `tasks["ci.unit-test"]`."""

    def __init__(self, spec: Spec, track: str, state_of: Callable[[int], TaskState]) -> None:
        self._spec, self._track, self._state_of = spec, track, state_of

    def __getitem__(self, ref: str) -> _WholeTask:
        return _WholeTask(self._state_of(self._spec.find(self._full_id(ref) or ref, self._track).index))

    def __getattribute__(self, name: str) -> Any:
        """A task may be called `values` or `get`, so tasks come before methods."""
        if not name.startswith("_"):
            if self._full_id(name):
                return self[name]
            if not hasattr(Mapping, name):
                raise AttributeError(self._spec.references.explain_missing(name))
        return super().__getattribute__(name)

    def __iter__(self) -> Iterator[str]:
        return map(self._spec.ref_of, self._spec.tasks)

    def __len__(self) -> int:
        return len(self._spec.tasks)

    def _full_id(self, ref: str) -> str | None:
        references = self._spec.references
        return references.find(ref, self._track) or references.find(ref.replace("_", "-"), self._track)
