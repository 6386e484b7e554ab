"""Finding a run's secrets before it starts."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...spec.models import Settings
from ...spec.resolved import Spec
from ...store.detection import marked_as_secret, passwords_in, secrets_within
from ...store.masking import Masker
from .plan import Plan
from .secret_uses import SecretUses, texts_of

_NOT_THE_USERS = re.compile(r"__\w+__|_+|_i*\d*|_[iod]h|In|Out")
"""Python's own globals, and IPython's history."""


def masker_for(
    plan: Plan,
    uses: SecretUses,
    outside: Mapping[str, Any],
    environment: Mapping[str, str],
    namespace: Mapping[str, Any],
) -> Masker:
    found = {*marked_as_secret(environment), *secrets_of_inputs(outside), *_among_globals(namespace)}
    for use in uses.of_inputs:
        found.update(use.secrets_in(outside.get(use.name)))
    for each in plan.with_children():
        found.update(_named_in_config(each.spec, environment))
        found.update(_in_python(each, namespace))
        found.update(
            password for task in each.spec.tasks if task.kind == "command" for password in passwords_in(task.text)
        )
        for settings in {id(task.settings): task.settings for task in each.spec.tasks}.values():
            found.update(_in_settings(settings, environment))
        for request in {id(task.request): task.request for task in each.tasks if task.request}.values():
            for server in request.mcp.values():
                found.update(marked_as_secret(server.env | server.headers))
    return Masker(found)


def secrets_of_inputs(inputs: Mapping[str, Any]) -> Iterator[str]:
    for name, value in inputs.items():
        yield from secrets_within(name, value, is_variable=True)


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
    yield from secrets_of_inputs(plan.variables)
    for matrix in filter(None, (task.config.matrix for task in plan.spec.tasks)):
        for key, listed in matrix.items():
            yield from (
                (text for each in listed for text in secrets_within(key, each))
                if isinstance(listed, list | tuple)
                else ()
            )
    for inputs in filter(None, (task.config.inputs for task in plan.spec.tasks)):
        yield from secrets_of_inputs({name: each.value for name, each in inputs.items()})
        yield from (text for each in inputs.values() if each.secret for text in texts_of([each.value, each.default]))


def _in_settings(settings: Settings, environment: Mapping[str, str]) -> Iterator[str]:
    fixed = {name: str(value) for name, value in (settings.env or {}).items() if not value.names}
    yield from marked_as_secret(fixed)
    yield from (fixed.get(name) or environment.get(name, "") for name in settings.secrets)


def _among_globals(names: Mapping[str, Any]) -> Iterator[str]:
    """Any function may read these. A tokenizer's `pad_token`, such as `<pad>` or `[PAD]`, is no secret."""
    own = {name: value for name, value in dict(names).items() if not _NOT_THE_USERS.fullmatch(name)}
    return (each for each in secrets_of_inputs(own) if each[0] not in "<[")
