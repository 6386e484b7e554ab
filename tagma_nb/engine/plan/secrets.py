"""Finding a run's secrets before it starts."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from ...plugins import TaskError
from ...spec.models import Settings
from ...spec.names import Origin, python_name
from ...spec.resolved import Spec
from ...store.masking import Masker, marked_as_secret
from ..values.scope import PipelineValues, Scope
from .plan import Plan

_SHORTEST_PYTHON_KEY = 16
"""A shorter Python variable called `key` is more likely to be a column's name."""


def masker_for(
    plan: Plan, outside: Mapping[str, Any], environment: Mapping[str, str], namespace: Mapping[str, Any]
) -> Masker:
    found = {*marked_as_secret(environment), *marked_as_secret(outside, _SHORTEST_PYTHON_KEY)}
    found.update(_among_globals(namespace))
    for each in plan.with_children():
        found.update(_named_in_config(each.spec, environment))
        found.update(_in_python(each, namespace))
        for settings in {id(task.settings): task.settings for task in each.spec.tasks}.values():
            found.update(_in_settings(settings, PipelineValues(each.spec, outside), environment))
        for request in {id(task.request): task.request for task in each.tasks if task.request}.values():
            for server in request.mcp.values():
                found.update(marked_as_secret(server.env | server.headers))
    return Masker(found)


def _named_in_config(spec: Spec, environment: Mapping[str, str]) -> Iterator[str]:
    """The addresses of connections, and the keys that sign webhooks."""
    triggers = (task.config.trigger.options for task in spec.tasks if task.config.trigger)
    variables = [
        *(spec.config.connections or {}).values(),
        *(entry.secret_env for entry in spec.config.start_on),
        *(options.get("secret_env") for options in triggers),
    ]
    return (environment.get(name, "") for name in variables if name)


def _in_python(plan: Plan, namespace: Mapping[str, Any]) -> Iterator[str]:
    """In the modules of its functions, in the variables that it reads, and in its tasks' fixed inputs."""
    modules = (getattr(function.call, "__globals__", namespace) for function in plan.functions.values())
    for names in {id(each): each for each in modules if each is not namespace}.values():
        yield from _among_globals(names)
    yield from marked_as_secret(plan.variables, _SHORTEST_PYTHON_KEY)
    for inputs in filter(None, (task.config.inputs for task in plan.spec.tasks)):
        yield from marked_as_secret({name: each.value for name, each in inputs.items()}, _SHORTEST_PYTHON_KEY)


def _in_settings(settings: Settings, values: PipelineValues, environment: Mapping[str, str]) -> Iterator[str]:
    """In `env` and `secrets`, as far as they are known before any task has run."""
    fixed = {name: str(value) for name, value in (settings.env or {}).items() if not value.names}
    yield from marked_as_secret(fixed)
    yield from (fixed.get(name) or environment.get(name, "") for name in settings.secrets)
    for variable, template in (settings.env or {}).items():
        scope = Scope(values, {name: Origin("outside", python_name(name)) for name in template.names})
        for path in template.paths:
            with contextlib.suppress(TaskError):  # The value is a task's, or the task will fail for it.
                given = scope.at(path)
                is_declared = variable in settings.secrets and isinstance(given, str)
                yield from [given] if is_declared else marked_as_secret({variable: given})


def _among_globals(names: Mapping[str, Any]) -> Iterator[str]:
    """Any function may read these. A tokenizer's `pad_token`, such as `<pad>` or `[PAD]`, is no secret."""
    return (each for each in marked_as_secret(dict(names), _SHORTEST_PYTHON_KEY) if each[0] not in "<[")
