"""A pipeline bound to one run's inputs, notebook and plugins."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from ...plugins import AsksModel, Permissions, Request, Tool
from ...spec.durations import parse_duration
from ...spec.names import Origin
from ...spec.resolved import Spec, Task
from ...spec.tools import ToolConfig
from ..model.step_id import StepId
from ..values.inputs import outside_values
from ..values.lookup import TaskNames
from .functions import Function


class Plugin(NamedTuple):
    name: str
    handler: Any
    call: Callable[..., Any]
    options: Any

    @property
    def timeout(self) -> float | None:
        """Its own time limit in seconds, if it has an option of that name."""
        limit = (
            self.options.get("timeout") if isinstance(self.options, dict) else getattr(self.options, "timeout", None)
        )
        return parse_duration(limit) if isinstance(limit, str) else limit


class BoundTool(NamedTuple):
    described: Tool
    config: ToolConfig
    function: Function | None = None
    convert: Callable[[Mapping[str, Any]], dict[str, Any]] = dict
    child: "Plan | None" = None


class TaskPlan(TaskNames):
    """One task with its names, its function and its plugins found."""

    function: Function | None = None
    trigger: Plugin | None = None
    driver: Plugin | None = None
    executor: Plugin | None = None
    completions: tuple[Plugin, ...] = ()
    middlewares: tuple[Plugin, ...] = ()
    asked: Mapping[int, Plugin] = MappingProxyType({})
    """The driver that each of its plugins asks, by the id of that plugin's options."""
    request: Request | None = None
    """All but the prompt and the session."""
    skills: tuple[Path, ...] = ()
    child: "Plan | None" = None
    tools: tuple[BoundTool, ...] = ()
    answer_class: Any = None

    @property
    def children(self) -> "list[Plan]":
        """The pipeline of a `uses`, or those among a prompt's tools."""
        return [self.child] if self.child else [each.child for each in self.tools if each.child]

    @property
    def callables(self) -> list[Any]:
        """All the code that it names."""
        functions = [self.function, *(each.function for each in self.tools)]
        return [*(each.call for each in functions if each), *([self.answer_class] if self.answer_class else ())]


@dataclass(eq=False)
class Plan:
    spec: Spec
    tasks: list[TaskPlan] = field(default_factory=list)
    variables: dict[str, Any] = field(default_factory=dict)
    """The notebook variables that it uses, as they were when the run started."""
    functions: dict[str, Function] = field(default_factory=dict)
    hook_origins: dict[str, Origin] = field(default_factory=dict)
    """For the placeholders in the pipeline's `env`, which its hooks run with."""
    unread_inputs: list[str] = field(default_factory=list)
    """The inputs that it was given, and neither declares nor reads."""
    known_inputs: list[str] = field(default_factory=list)
    """Those that it declares or reads, to suggest in place of a misspelt one."""
    wanted: set[int] | None = None
    """The tasks that `only` asks for, with all that they need. None means every task."""
    depth: int = 0

    @cached_property
    def has_executor(self) -> bool:
        return any(task.executor for task in self.tasks)

    @cached_property
    def readers(self) -> Mapping[tuple[int, str], list[tuple[int, Origin]]]:
        """Who reads a task's value or outputs, under its index and no name; or a variable, under -1 and its name."""
        found = defaultdict(list)
        for index, task in enumerate(self.tasks):
            for read in task.reads:
                if read.kind in ("value", "output", "outside") and read.task != index:
                    found[read.task, read.name if read.task < 0 else ""].append((index, read))
        return dict(found)

    def wants(self, task: Task) -> bool:
        return self.wanted is None or task.index in self.wanted

    def find_step(self, ref: str) -> "tuple[StepId, Plan, Task]":
        """The step that `task`, `task[2]` or `outer/inner` means, with its pipeline and task. Raises NoSuchTask."""
        step, plan, inner = "", self, self
        for name, item in StepId(ref).segments:
            plan = inner
            task = plan.spec.find(name)
            step = StepId.of_inner(step, task.id) if step else task.id
            step = step if item is None else StepId.of_item(step, item)
            inner = plan.tasks[task.index].child or plan
        return StepId(step), plan, task

    def with_children(self) -> "list[Plan]":
        plans = [self]
        for plan in plans:
            plans += {
                child: None
                for task in plan.tasks
                if task.child or task.tools
                for child in task.children
                if child not in plans
            }
        return plans

    def function_workdirs(self) -> list[Path]:
        """The folders that the run's functions import from, outermost first. Empty if it has no function."""
        inner = [plan.spec.code_dir for plan in self.with_children() if plan.functions]
        return list(dict.fromkeys([self.spec.workdir, *inner])) if inner else []

    def outside_values(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The pipeline's inputs, over the notebook's variables. Raises ValueError if one is missing or mistyped."""
        return outside_values(self.spec, self.variables, given)


def model_request(task: Task, options: AsksModel) -> Request:
    """The request of a plugin that asks a model."""
    model = options.model or (None if options.driver_ref() else task.settings.model)
    return Request("", model, permissions=Permissions.model_construct(read=False))
