"""The values behind a task's names, while it runs."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ..plugins import TaskError, TriggerBlockedError
from ..spec.bindings import fresh
from ..spec.names import Origin
from ..spec.text import Expression, Template
from ..store.memories import Memory
from .elsewhere import fetch_reads
from .outputs import result_field
from .plan import CONSTANTS
from .rendering import NotText, as_text
from .state import TaskState
from .status import Status

if TYPE_CHECKING:
    from .job import Job


class Scope:
    def __init__(self, job: "Job", origins: Mapping[str, Origin]) -> None:
        self._job = job
        self.origins = origins

    def __getitem__(self, name: str) -> Any:
        return self.follow(self.origins[name])

    def text(self, name: str) -> str:
        if name not in self.origins:
            raise TaskError(
                f"`{name}` was not looked up before the run: declare the option that holds it as a Template"
            )
        try:
            return as_text(self[name])
        except NotText as error:
            raise TaskError(f"`{name}` cannot fill a placeholder: {error}. Have a function turn it into text") from None

    def fill(self, template: str) -> str:
        return template.fill(self.text) if isinstance(template, Template) else template

    def evaluate(self, expression: Expression, field: str) -> Any:
        values = CONSTANTS | {name: self[name] for name in expression.names if name in self.origins}
        try:
            return expression.evaluate(values)
        except (Exception, SystemExit) as error:
            raise TaskError(f"`{field}: {expression.strip()}` raised {type(error).__name__}: {error}") from error

    async def compute(self, expression: Expression, field: str) -> Any:
        """Evaluate; and off the loop, if the expression may call a function of the user's."""
        if self._job.runner.has_values_elsewhere:
            await fetch_reads(self._job, map(self.origins.get, expression.names))
        if any(callable(self[name]) for name in expression.names if name in self.origins):
            return await self._job.off_loop(self.evaluate, expression, field)
        return self.evaluate(expression, field)

    async def holds(self, expression: Expression, field: str) -> bool:
        value = await self.compute(expression, field)
        try:
            return bool(value)
        except Exception as error:
            raise TaskError(f"`{field}: {expression.strip()}` is neither true nor false: {error}") from error

    def follow(self, origin: Origin) -> Any:
        job = self._job
        if origin.kind == "binding":
            return self.own_input(origin.name)
        if origin.kind == "outside":
            return job.execution.outside.get(origin.name)
        if origin.kind == "memory":
            return Memory(origin.name, job.workdir)
        if origin.kind == "special":
            return (
                _Tasks(job)
                if origin.name == "tasks"
                else getattr(job, origin.name if origin.name != "item" else "element")
            )
        if origin.task == job.task.index:
            return self._own_result(origin)
        state = job.execution.states[origin.task]
        if origin.kind == "stream":
            fields = [
                result_field(each.result, origin.name) if each.result else None for each in state.items or [state]
            ]
            return fields[0] if state.item_count is None else fields[: state.item_count]
        if state.update.status is not Status.SUCCESS or state.result is None:
            return None
        is_declared = origin.kind == "output" and origin.name in job.execution.spec.tasks[origin.task].outputs
        if is_declared and origin.name not in state.result.outputs:
            raise TaskError(f"the output `{origin.name}` of `{state.short_id}` was not kept. Rerun that task")
        return state.value if origin.kind == "value" else state.result.outputs.get(origin.name)

    def own_input(self, name: str) -> Any:
        binding = (self._job.task.config.inputs or {})[name]
        source = self._job.plan.sources[name]
        value = self.follow(source) if source else fresh(binding.value)
        is_absent = not (source or binding.has("value")) or binding.is_missing(value)
        if is_absent and binding.required and not binding.has("default"):
            raise TriggerBlockedError(f"the input `{name}` is required, and has no value")
        value = fresh(binding.default) if is_absent else value
        try:
            return None if value is None else binding.coerce(value)
        except ValueError as error:
            raise TriggerBlockedError(f"the input `{name}` {error}") from None

    def _own_result(self, origin: Origin) -> Any:
        job = self._job
        if job.result.status not in (Status.RUNNING, Status.SUCCESS):
            return None
        return job.result.value if origin.kind == "value" else job.outputs().get(origin.name)


class _Tasks(Mapping[str, TaskState]):
    """`tasks.build`, `tasks.unit_test` or `tasks["ci.unit-test"]`."""

    def __init__(self, job: "Job") -> None:
        self.__job = job

    def __getitem__(self, ref: str) -> TaskState:
        job = self.__job
        task = job.execution.spec.find(ref, job.task.track.id)
        state = job.execution.states[task.index]
        return state.as_of(job.update(), job.result) if task is job.task and job.item is None else state

    def __getattribute__(self, name: str) -> Any:
        """A task may be called `values` or `get`, so tasks come before methods."""
        if not name.startswith("_"):
            for ref in (name, name.replace("_", "-")):
                if self.__job.execution.spec.references.find(ref, self.__job.task.track.id):
                    return self[ref]
            if not hasattr(Mapping, name):
                raise AttributeError(self.__job.execution.spec.references.why_not(name))
        return super().__getattribute__(name)

    def __iter__(self) -> Iterator[str]:
        spec = self.__job.execution.spec
        return map(spec.short_id, spec.tasks)

    def __len__(self) -> int:
        return len(self.__job.execution.states)
