"""Where each name that a task uses comes from. This is decided once, before the run."""

import builtins
import inspect
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal

from ...spec.names import SPECIAL, Names, Need, Origin, Unresolved, matching_key, not_upstream, python_name
from ...spec.problems import Problems
from ...spec.resolved import Task

CONSTANTS = {"true": True, "false": False, "null": None, "yes": True, "no": False}
"""YAML's spellings, which people also type in expressions."""

_NONE: Mapping[Any, Any] = {}


class TaskNames:
    """The origins of one task's names."""

    # Most tasks need few of these, so the defaults live on the class.
    origins: Mapping[str, Origin] = _NONE
    """For its placeholders, parameters and expressions."""
    sources: Mapping[str, Origin | None] = _NONE
    """For each of its own `inputs`. None leaves the input to its `value` or `default`."""
    check_origins: Mapping[str, Origin] = _NONE
    """For its completion checks, where `value` is its own."""
    branch_origins: Mapping[str, Origin] = _NONE
    """For `route` and `loop.when`, where its own result comes first."""
    mentions: frozenset[int] = frozenset()
    """The tasks that it looks at through `tasks`."""
    only_steering: frozenset[str] = frozenset()
    """Those of `origins` that only its `when`, `for_each` or trigger uses."""

    @property
    def reads(self) -> set[Origin]:
        named = (self.origins, self.sources, self.check_origins, self.branch_origins)
        found = {origin._replace(path=()) for origins in named for origin in origins.values() if origin}
        return found | {Origin(kind, task=task) for task in self.mentions for kind in ("value", "stream")}


class Lookup:
    """Adds the run's inputs, the memories and the notebook's variables to the names that the pipeline offers."""

    def __init__(self, names: Names, given: Collection[str], namespace: Mapping[str, Any], problems: Problems) -> None:
        self.names, spec = names, names.spec
        self.given = {python_name(name) for name in given}
        self.declared = {python_name(name) for name in spec.config.inputs or ()}
        self.used_inputs: set[str] = set()
        """Those whose name a task has looked up, even if a nearer name came first."""
        self.variables: dict[str, Any] = {}
        """The notebook variables that were found, with the objects that they now stand for."""
        self._spec, self._namespace, self._problems = spec, namespace, problems

    def find(
        self,
        task: Task,
        name: str,
        *,
        own_result: Literal["first", "last"] | None = None,
        builtin: Literal["possible", "called"] | None = None,
        has_default: bool = False,
        own_inputs: bool = True,
    ) -> Origin | None:
        """None leaves the name to its built-in or its default. Raises Unresolved.

        `own_result` says where the task's own outputs and id rank, if they count at all. `builtin` says that the name
        is in an expression, and whether it is called there.
        """
        key = python_name(name)
        if key in self.given:
            self.used_inputs.add(key)
        if own_result == "last" and name == "value":
            return Origin("value", task=task.index)
        own = self.names.own_result(task, name) if own_result else None
        if own and own_result == "first":
            return own
        origin = self.names.find(task, name, own_inputs=own_inputs)
        if origin.kind != "outside":
            return origin
        is_builtin = bool(builtin) and (hasattr(builtins, name) or name in CONSTANTS)
        if found := own or self._input(key) or _memory(task.settings.memories, key):
            return found
        if not (is_builtin and builtin == "called"):
            if output := self.names.upstream_output(task, name):
                return output
            if self.names.infers and (offers := self.names.offering(task, name)):
                has_variable = key in self._namespace and set(offers).isdisjoint(self.names.tasks_named(name))
                self.names.needs.append(Need(task, name, offers, has_default or is_builtin or has_variable))
                return None
        if not is_builtin:
            self._refuse_task_id(task, name, has_default)
        if has_default or (is_builtin and key not in self._namespace):
            return None
        return self._variable(name, self.names.suggestions_for(task))

    def find_for_hook(self, name: str) -> Origin | None:
        """None means that only tasks have this name. Raises Unresolved."""
        key = python_name(name)
        if found := self._input(key) or _memory(self._spec.config.memories, key):
            return found
        task_names = (matching_key([*task.outputs, *(task.config.inputs or ())], key) for task in self._spec.tasks)
        if name in SPECIAL or self.names.tasks_named(name) or any(task_names):
            return None
        return self._variable(name, self.declared)

    def can_see(self, task: Task, name: str) -> bool:
        """Whether a placeholder with this name would be filled with data. Asking does not count as using it."""
        key = python_name(name)
        try:
            if self.names.find(task, name).kind != "outside" or self.names.upstream_output(task, name):
                return True
            if self.names.infers and self.names.offering(task, name):
                return True
        except Unresolved:  # Several tasks offer it.
            return True
        if key in self.given or key in self.declared or _memory(task.settings.memories, key):
            return True
        value = self._namespace.get(key, builtins)
        return not (key.startswith("_") or callable(value) or inspect.ismodule(value))

    def _input(self, key: str) -> Origin | None:
        if key not in self.given and key not in self.declared:
            return None
        self.used_inputs.add(key)
        return Origin("outside", key)

    def _refuse_task_id(self, task: Task, name: str, has_default: bool) -> None:
        """A notebook variable must not stand in for a task whose `depends_on` was forgotten."""
        for namesake in self.names.tasks_named(name):
            if namesake is task and python_name(name) in self._namespace and name != task.config.python:
                continue
            if not (has_default and (namesake is task or self.names.is_upstream(task, namesake))):
                raise Unresolved(not_upstream(self._spec, namesake, task))

    def _variable(self, name: str, known: Iterable[str]) -> Origin:
        key = python_name(name)
        if key not in self._namespace:
            public = (each for each in list(self._namespace) if not each.startswith("_"))
            hint = self._problems.hint(name, [*known, *self.given, *public])
            raise Unresolved(
                f"nothing is called `{name}`.{hint or ' Define it in the notebook, or give it as an input.'}"
            )
        self.variables[key] = self._namespace[key]
        return Origin("outside", key)


def _memory(memories: Iterable[str] | None, key: str) -> Origin | None:
    found = matching_key(memories or (), key)
    return Origin("memory", found) if found else None
