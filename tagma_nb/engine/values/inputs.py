"""A pipeline's own inputs."""

from collections.abc import Mapping
from typing import Any

from ...spec.bindings import copy_containers
from ...spec.names import python_name
from ...spec.resolved import Spec


def outside_values(spec: Spec, variables: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The pipeline's inputs, over the notebook's variables. Raises ValueError if one is missing or mistyped."""
    values = {**variables, **{python_name(name): value for name, value in given.items()}}
    errors = []
    for name, binding in (spec.config.inputs or {}).items():
        value = values.get(python_name(name))
        if python_name(name) not in values or (binding.is_missing(value) and binding.type):
            value = copy_containers(binding.value if binding.has("value") else binding.default)
        try:
            if binding.required and binding.is_missing(value):
                raise ValueError("is required, and has no value")
            values[python_name(name)] = None if value is None else binding.coerce(value)
        except ValueError as error:
            errors.append(f"the input `{name}` {error}")
    if errors:
        raise ValueError("; ".join(errors))
    return values
