"""Which inputs and results will be used as secrets. They must be masked from the moment that they exist."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ...plugins import Expression
from ...spec.names import Names, Origin, Unresolved, python_name
from ...spec.resolved import NoSuchTask, Task
from ...store.detection import is_password_name, is_secret_name, marked_as_secret, passwords_in
from ..values.fields import MISSING, get_field
from .plan import Plan

_SHORTEST_PART = 6
"""Of a secret that is put together from several values, a shorter one is no secret, like a port's number."""


class SecretUse(NamedTuple):
    name: str
    """Of an input or an output; empty for a task's value."""
    path: tuple[str, ...] = ()
    variable: str | None = None
    """The environment variable whose name suggests a secret. None if it is declared as one."""
    is_part: bool = False

    def secrets_in(self, value: Any) -> Iterator[str]:
        value = _at(value, self.path)
        is_part = self.is_part or isinstance(value, Mapping | list | tuple)
        for text in texts_of(value):
            if self.variable:
                yield from marked_as_secret({self.variable: text})
            elif len(text) >= _SHORTEST_PART or not is_part:
                yield from (text, *passwords_in(text))


class SecretUses:
    def __init__(self, plan: Plan) -> None:
        self.of_results: dict[tuple[Plan, int], set[SecretUse]] = defaultdict(set)
        """By pipeline and task."""
        self.of_inputs = self._collect(plan)

    def answers_to_hide(self, plan: Plan, task: Task) -> set[str]:
        """The fields of an `ask` that are secrets. The name is empty for the whole answer."""
        named = {name for name in task.outputs if is_password_name(name)}
        if not task.outputs and is_password_name(task.config.id):
            named.add("")
        return named | {use.name for use in self.of_results.get((plan, task.index), ())}

    def in_answer(self, plan: Plan, task: Task, answer: Any) -> Iterator[str]:
        for name in self.answers_to_hide(plan, task):
            yield from texts_of(answer.get(name) if name and isinstance(answer, Mapping) else answer)

    def _collect(self, plan: Plan) -> set[SecretUse]:
        """Returns the uses of its inputs."""
        inputs = {SecretUse(python_name(name)) for name, each in (plan.spec.config.inputs or {}).items() if each.secret}
        for task, bound in zip(plan.spec.tasks, plan.tasks, strict=True):
            for name in (name for name, each in task.outputs.items() if each.secret):
                self.of_results[plan, task.index].add(SecretUse(name))
            own = {python_name(name): name for name in task.config.inputs or ()}
            uses = [(_origin_of(plan, task, use.name), use) for use in _in_env(task)]
            uses += [
                (Origin("binding", name), SecretUse(name))
                for name, each in (task.config.inputs or {}).items()
                if each.secret
            ]
            inner = self._collect(bound.child) if bound.child else ()
            uses += [(Origin("binding", own[use.name]), use) for use in inner if use.name in own]
            for origin, use in uses:
                inputs.update(self._trace(plan, task, origin, use))
        return inputs

    def _trace(self, plan: Plan, task: Task, origin: Origin | None, use: SecretUse) -> Iterator[SecretUse]:
        """Note the use at the task that makes the value, or yield it if that is an input."""
        origin = _source_of(plan, task, origin.name) if origin and origin.kind == "binding" else origin
        if origin is None:
            return
        use = use._replace(name=origin.name, path=(*origin.path, *use.path))
        if origin.kind == "outside":
            yield use
        elif origin.is_special("item"):
            listed = task.config.for_each
            if task.config.matrix and use.path:
                listed, use = task.config.matrix.get(use.path[0]), use._replace(path=use.path[1:])
            for name in {*listed.names} & {listed.strip()} if isinstance(listed, Expression) else ():
                yield from self._trace(plan, task, _origin_of(plan, task, name), use)
        elif origin.task >= 0:
            self._note(plan, plan.spec.tasks[origin.task], use if origin.kind == "output" else use._replace(name=""))

    def _note(self, plan: Plan, task: Task, use: SecretUse) -> None:
        child, path = plan.tasks[task.index].child, use.path
        if child and (path := (use.name, *path) if use.name else path):
            source = task.outputs[path[0]].source if path[0] in task.outputs else None
            ref, *rest = (*(source or path[0]).removeprefix("json.").split("."), *path[1:])
            with contextlib.suppress(NoSuchTask):
                self._note(child, child.spec.find(ref), use._replace(name="", path=tuple(rest)))
        elif not use.name and path and path[0] in task.outputs:
            use = use._replace(name=path[0], path=path[1:])
        self.of_results[plan, task.index].add(use)


def texts_of(value: Any) -> Iterator[str]:
    """All the texts in a value. A number counts too, since a PIN may be one."""
    if isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from texts_of(part)
    elif isinstance(value, bytes):
        yield value.decode(errors="surrogateescape")
    elif isinstance(value, str) or type(value) is int:
        yield str(value)


def _origin_of(plan: Plan, task: Task, name: str) -> Origin | None:
    """A task that `only` leaves out is not bound, but what it would use as a secret is still one."""
    if plan.wants(task):
        return plan.tasks[task.index].origins.get(name)
    with contextlib.suppress(Unresolved):
        origin = (names := Names(plan.spec)).find(task, name)
        return (origin.kind == "outside" and names.upstream_output(task, name)) or origin
    return None


def _source_of(plan: Plan, task: Task, name: str) -> Origin | None:
    if plan.wants(task):
        return plan.tasks[task.index].sources[name]
    with contextlib.suppress(Unresolved):
        return Names(plan.spec).of_binding(task, name, (task.config.inputs or {})[name])
    return None


def _in_env(task: Task) -> Iterable[SecretUse]:
    for variable, template in (task.settings.env or {}).items():
        is_declared = variable in task.settings.secrets
        for name, *path in (each.split(".") for each in template.paths if is_declared or is_secret_name(variable)):
            is_part = bool(template.fill(lambda _: "").strip()) or len(template.paths) > 1
            yield SecretUse(name, tuple(path), None if is_declared else variable, is_part)


def _at(value: Any, path: tuple[str, ...]) -> Any:
    """A list of items has the field in each."""
    if not path:
        return value
    if (part := get_field(value, path[0])) is not MISSING:
        return _at(part, path[1:])
    return [_at(each, path) for each in value] if isinstance(value, list | tuple) else None
