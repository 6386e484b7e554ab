"""Running a task's `completion` checks."""

from collections.abc import Iterable
from typing import Any

from ...plugins import TaskError, Verdict
from ...store.streams import Stream
from ..model.results import IN_STDOUT, Result
from ..plan.plan import Plugin
from ..values.rendering import as_text
from .context import TaskContext


class _Produced:
    """What a check sees of a result."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self.exit_code, self.normalized_output = result.exit_code, result.normalized_output

    @property
    def value(self) -> Any:
        return self._result.value

    @property
    def text(self) -> str | Stream:
        return (self._result.stdout or "") if self._result.held is IN_STDOUT else as_text(self.value)


async def run_checks(context: TaskContext, checks: Iterable[Plugin]) -> None:
    """Raises TaskError for the first that does not pass."""
    context.stream("stdout").end()  # What a check prints is not part of the task's value.
    checking = TaskContext(context.host, context.resources, context.scope.with_origins(context.plan.check_origins))
    for check in checks:
        verdict = await checking.call_with_limit(check, _Produced(context.result))
        if isinstance(verdict, str) or verdict is None:
            raise TaskError(f"the check `{check.name}` must return True, False or a Verdict, not {verdict!r:.80}")
        passed, feedback = Verdict(*verdict) if isinstance(verdict, tuple) else Verdict(bool(verdict))
        if not passed:
            raise TaskError(f"the check `{check.name}` did not pass" + (f": {feedback}" if feedback else ""))
