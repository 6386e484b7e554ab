"""The part of a task's definition that bears on its result."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from ...spec.models import Settings, TaskConfig
from ...spec.resolved import Spec, Task
from .hashing import SCALARS, hash_text, hash_value
from .reach import ReachIndex

_NO_BEARING = {
    "id",
    "name",
    "timeout",
    "retry",
    "max_concurrency",
    "cache",
    "keep",
    "executor",
    "secrets",
    "rate_limit",
    "max_turns",
}
"""These may decide whether a task succeeds, but not what it gives if it does."""
_STEERING = {"when", "trigger", "activation", "for_each", "matrix", "max_failed", "route", "loop", "depends_on"}
"""These decide whether and when a task runs."""
_OWN = [key for key in TaskConfig.model_fields if key not in {*Settings.model_fields, "depends_on", "loop", "outputs"}]
_OWN_WORK = frozenset(_OWN) - _NO_BEARING - _STEERING
_AGENT_SETTINGS = [key for key in Settings.model_fields if key not in _NO_BEARING]


def bearing_fields(spec: Spec, task: Task) -> Iterator[tuple[str, Any]]:
    """All that is written about a task and bears on its result."""
    yield from ((key, getattr(task.config, key)) for key in _OWN if key not in _NO_BEARING)
    shared = Settings.model_fields if task.kind == "prompt" or task.config.completion else ("cwd", "env")
    yield from ((key, getattr(task.settings, key)) for key in shared if key not in _NO_BEARING)
    yield "outputs", task.outputs
    yield "depends_on", sorted(spec.tasks[index].id for index in task.dependencies)
    yield "loop", [(spec.tasks[head].id, way.after, way.when) for head, way in task.back_edges]


def definition_hash(task: Task) -> str:
    """Of what is written about the task's own work. An input's `from` counts by the value that it gives."""
    config, settings = task.config, task.settings
    own = [(key, as_written(getattr(config, key))) for key in sorted(_OWN_WORK & config.model_fields_set)]
    inherited = (
        _AGENT_SETTINGS
        if task.kind == "prompt" or config.completion
        else ("cwd", "env")
        if task.kind != "python"
        else ()
    )
    shared = [(key, as_written(value)) for key in inherited if (value := getattr(settings, key))]
    return hash_text(own, shared, as_written(task.outputs) if task.outputs else None)


def as_written(value: Any) -> Any:
    """As plain data whose `repr` is all of it. It has none of our own classes, so that a hash outlives a release."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, BaseModel):
        return {key: as_written(part) for key, part in value if key in value.model_fields_set}
    if isinstance(value, dict):
        return {key: as_written(part) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(as_written, value))
    if type(value) in SCALARS:
        return value
    hashed, reaches = hash_value(value), ReachIndex()
    return hashed.hash, [reaches.reach("", each, is_task=False).version for each in hashed.definitions]
