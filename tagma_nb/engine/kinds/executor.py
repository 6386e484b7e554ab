"""Handing a task's work to its executor plugin."""

from collections.abc import Mapping
from typing import Any

from ...plugins import Call, Program
from .context import TaskContext


async def execute(context: TaskContext, work: Call | Program) -> Any:
    executor = context.plan.executor
    assert executor
    return await executor.call(executor.options, work, context)


def added_environment(context: TaskContext) -> Mapping[str, str]:
    """What the pipeline sets, and its secrets. For the rest, a worker has an environment of its own."""
    inherited, secrets = context.resources.environment, context.task.settings.secrets
    return {name: value for name, value in context.env.items() if name in secrets or inherited.get(name) != value}
