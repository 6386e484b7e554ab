"""Masking the secrets that come into being during a run, before anything records them."""

import contextlib
from typing import Any

from ...plugins import TaskError
from ...spec.resolved import Task
from ...store.detection import marked_as_secret, secrets_within
from ...store.streams import MAX_INLINE_BYTES
from ..model.results import IN_STDOUT, Result
from ..plan.plan import Plan
from ..plan.prepared import PreparedRun
from ..plan.secret_uses import SecretUse
from ..values.outputs import outputs_of

_MOST_GUESSES = 100
"""A task that gives more than this is giving data, such as the rows of a table of passwords."""


class NewSecrets:
    def __init__(self, prepared: PreparedRun) -> None:
        self._plan, self._mask, self.uses = prepared.plan, prepared.mask, prepared.secret_uses
        self._guesses = 0

    def in_variable(self, name: str, value: str) -> None:
        """An environment variable is being set, on any thread."""
        plans = self._plan.with_children()
        is_declared = any(name in task.settings.secrets for plan in plans for task in plan.spec.tasks)
        self._mask.add([*marked_as_secret({name: value}), *([value] if is_declared else ())])

    def in_answer(self, plan: Plan, task: Task, answer: Any) -> None:
        self._mask.add(self.uses.in_answer(plan, task, answer))

    def in_result(self, plan: Plan, task: Task, result: Result) -> None:
        uses = self.uses.of_results.get((plan, task.index))
        for use in uses or ():
            self._mask.add(use.secrets_in(_value_for(use, task, result)))
        is_output = result.held is IN_STDOUT
        if self._guesses < _MOST_GUESSES and (
            not is_output or (result.stdout and 0 < result.stdout.size <= MAX_INLINE_BYTES)
        ):
            self._guess(task.config.id, result.value if is_output else result.held)
            with contextlib.suppress(TaskError):  # The task is about to fail for it.
                self._guess("", dict(outputs_of(task, result)) if task.outputs else None)

    def in_failure(self, plan: Plan, task: Task, result: Result) -> None:
        """A command may print its outputs and then fail."""
        for use in self.uses.of_results.get((plan, task.index), ()):
            if use.name:
                self._mask.add(use.secrets_in(_value_for(use, task, result)))

    def _guess(self, name: str, value: Any) -> None:
        if value is not None and (found := set(secrets_within(name, value)) - self._mask.secrets):
            self._guesses += len(found)
            self._mask.add(found)


def _value_for(use: SecretUse, task: Task, result: Result) -> Any:
    with contextlib.suppress(TaskError):  # The task is about to fail for it.
        return outputs_of(task, result).get(use.name) if use.name else result.value
    return result.value if isinstance(result.value, str) else None
