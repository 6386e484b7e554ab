"""Evaluating `when`, `for_each` and `route` without blocking the loop."""

from pathlib import PurePath
from types import ModuleType
from typing import Any

from ...plugins import Expression, TaskError
from ...spec.names import Origin
from ..kinds.context import TaskContext
from ..values.remote import fetch_reads
from ..values.scope import Scope


async def evaluate(context: TaskContext, scope: Scope, expression: Expression, key: str) -> Any:
    """An expression that may call a function of the user's, or read what tasks change, is evaluated on a thread."""
    origins = [scope.origins[name] for name in expression.names if name in scope.origins]
    await fetch_reads(scope.pipeline, context.plan, origins)
    if expression.calls("open") or not all(_is_fixed_data(scope, origin) for origin in origins):
        return await context.in_thread(context.host.steering.evaluate, scope, expression, key)
    return scope.evaluate(expression, key)


def _is_fixed_data(scope: Scope, origin: Origin) -> bool:
    saved = scope.saved(origin)
    if saved and saved.is_volatile:
        return False
    value = scope.follow(origin)
    return not (callable(value) or isinstance(value, ModuleType | PurePath))


async def is_true(context: TaskContext, scope: Scope, condition: Expression) -> bool:
    value = await evaluate(context, scope, condition, "when")
    try:
        return bool(value)
    except Exception as error:
        raise TaskError(f"`when: {condition.strip()}` is neither true nor false: {error}") from error
