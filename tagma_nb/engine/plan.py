"""A pipeline bound to one run's inputs, notebook and plugins."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..plugins import AsksModel, Permissions, Request
from ..spec.bindings import fresh
from ..spec.durations import parse_duration
from ..spec.names import Origin, python_name
from ..spec.resolved import Spec, Task
from ..store.masking import Masker
from .functions import Function

CONSTANTS = {"true": True, "false": False, "null": None, "yes": True, "no": False}
"""YAML's spellings, which people also type in expressions."""

_NONE: Mapping[Any, Any] = {}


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


class TaskPlan:
    # Most tasks need few of these, so the defaults live on the class.
    origins: Mapping[str, Origin] = _NONE
    """Where each name that the task uses comes from."""
    sources: Mapping[str, Origin | None] = _NONE
    """Where each of its own inputs looks."""
    check_origins: Mapping[str, Origin] = _NONE
    closing_origins: Mapping[str, Origin] = _NONE
    """For `route` and `loop.when`, where the task's own result comes first."""
    function: Function | None = None
    trigger: Plugin | None = None
    driver: Plugin | None = None
    executor: Plugin | None = None
    completions: tuple[Plugin, ...] = ()
    middlewares: tuple[Plugin, ...] = ()
    asked: Mapping[int, Plugin] = _NONE
    """The driver that each of its plugins asks, by the id of that plugin's options."""
    request: Request | None = None
    """All but the prompt and the session."""
    skills: tuple[Path, ...] = ()
    child: "Plan | None" = None
    mentions: frozenset[int] = frozenset()
    """The tasks whose states its expressions look at."""

    @property
    def reads(self) -> set[Origin]:
        named = (self.origins, self.sources, self.check_origins, self.closing_origins)
        found = {origin for origins in named for origin in origins.values() if origin}
        return found | {Origin(kind, task=task) for task in self.mentions for kind in ("value", "stream")}


@dataclass(eq=False)
class Plan:
    spec: Spec
    tasks: list[TaskPlan] = field(default_factory=list)
    variables: dict[str, Any] = field(default_factory=dict)
    """The notebook variables that it uses, as they were when the run started."""
    functions: dict[str, Function] = field(default_factory=dict)
    wanted: set[int] | None = None
    depth: int = 0

    def wants(self, task: Task) -> bool:
        return self.wanted is None or task.index in self.wanted

    def with_children(self) -> "list[Plan]":
        plans = [self]
        for plan in plans:
            plans += {task.child: None for task in plan.tasks if task.child and task.child not in plans}
        return plans

    def outside_values(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The pipeline's inputs, over the notebook's variables. Raises ValueError if one is missing or mistyped."""
        values = self.variables | {python_name(name): value for name, value in given.items()}
        faults = []
        for name, binding in (self.spec.config.inputs or {}).items():
            value = values.get(python_name(name))
            if python_name(name) not in values or (binding.is_missing(value) and binding.type):
                value = fresh(binding.value if binding.has("value") else binding.default)
            try:
                if binding.required and binding.is_missing(value):
                    raise ValueError("is required, and has no value")
                values[python_name(name)] = None if value is None else binding.coerce(value)
            except ValueError as error:
                faults.append(f"the input `{name}` {error}")
        if faults:
            raise ValueError("; ".join(faults))
        return values


class Bound(NamedTuple):
    """All that a run takes from its surroundings."""

    plan: Plan
    outside: dict[str, Any]
    """The pipeline's inputs and the notebook's variables."""
    environment: dict[str, str]
    mask: Masker


def asking(task: Task, options: AsksModel) -> Request:
    """The request of a plugin that asks a model."""
    model = options.model or (None if options.driver_ref() else task.settings.model)
    return Request("", model, permissions=Permissions.model_construct(read=False))
