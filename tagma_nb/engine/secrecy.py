"""Finding a run's secrets before it starts."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..spec.names import python_name
from ..store.masking import Masker, marked_as_secret
from .plan import Plan

_SHORTEST_PYTHON_KEY = 16


def masker_for(
    plan: Plan, outside: Mapping[str, Any], environment: Mapping[str, str], namespace: Mapping[str, Any]
) -> Masker:
    found = {*marked_as_secret(environment), *marked_as_secret(outside, _SHORTEST_PYTHON_KEY)}
    found.update(_among_globals(namespace))
    for each in plan.with_children():
        config = each.spec.config
        triggers = (task.config.trigger.options for task in each.spec.tasks if task.config.trigger)
        signing = [
            *(entry.secret_env for entry in config.start_on),
            *(options.get("secret_env") for options in triggers),
        ]
        found.update(environment.get(name or "", "") for name in [*(config.connections or {}).values(), *signing])
        homes = (getattr(function.call, "__globals__", namespace) for function in each.functions.values())
        for home in {id(home): home for home in homes if home is not namespace}.values():
            found.update(_among_globals(home))
        found.update(marked_as_secret(each.variables, _SHORTEST_PYTHON_KEY))
        for settings in {id(task.settings): task.settings for task in each.spec.tasks}.values():
            own = {name: str(value) for name, value in (settings.env or {}).items() if not value.names}
            found.update(
                marked_as_secret(own), (own.get(name) or environment.get(name, "") for name in settings.secrets)
            )
            for name, value in (settings.env or {}).items():
                for given in (outside.get(python_name(each)) for each in value.names):
                    is_declared = name in settings.secrets and isinstance(given, str)
                    found.update([str(given)] if is_declared else marked_as_secret({name: given}))
        for request in {id(task.request): task.request for task in each.tasks if task.request}.values():
            for server in request.mcp.values():
                found.update(marked_as_secret(server.env | server.headers))
        for task in each.spec.tasks:
            if task.config.inputs:
                found.update(
                    marked_as_secret(
                        {name: given.value for name, given in task.config.inputs.items()}, _SHORTEST_PYTHON_KEY
                    )
                )
    return Masker(found)


def _among_globals(names: Mapping[str, Any]) -> Iterator[str]:
    """Any function may read these. A tokenizer's `pad_token`, such as `<pad>` or `[PAD]`, is no secret."""
    return (each for each in marked_as_secret(dict(names), _SHORTEST_PYTHON_KEY) if each[0] not in "<[")
