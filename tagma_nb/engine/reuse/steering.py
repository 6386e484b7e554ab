"""The files and variables that a task's `when`, `for_each`, `route` and `loop` read."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from ...plugins import Expression
from ...process.observing import install, observed
from ..model.results import Result
from ..values.scope import Scope
from .accesses import Accesses
from .baseline import Baseline
from .naming import ASKS_IF_THERE, strings_of

T = TypeVar("T")

_QUOTED = re.compile(r"""(["'])(.+?)\1""")


class Steering:
    """Its methods block."""

    def __init__(self, baseline: Baseline, result: Result) -> None:
        install()
        self._baseline, self._result = baseline, result
        self._accesses = Accesses(baseline.resources, baseline.mask)

    def evaluate(self, scope: Scope, expression: Expression, key: str) -> Any:
        baseline = self._baseline
        origins = [origin for name in expression.names if name in scope.origins and (origin := scope.source_of(name))]
        values = [saved for origin in origins if (saved := scope.saved(origin))]
        reaches = [
            reach for each in origins if each.kind == "outside" and (reach := baseline.reach_of(scope.original(each)))
        ]
        watched = [
            *filter(None, map(baseline.watcher_of, values)),
            *(each for reach in reaches for each in reach.tracked),
        ]
        self._accesses.watch(watched, (each for reach in reaches for each in reach.written if each.is_tracked))
        if ASKS_IF_THERE & {*re.findall(r"\w+", expression), *(name for reach in reaches for name in reach.names)}:
            quoted = [text for _, text in _QUOTED.findall(expression)]
            strings = [*quoted, *strings_of(reaches, values)]
            self._accesses.name_strings(strings, counts_absent=lambda text: True)
        return self.call(scope.evaluate, expression, key)

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            return observed(self._accesses, function, *arguments)
        finally:
            self._accesses.finish()
            if self._accesses.seen:
                self._result.steering_seen = {**self._accesses.seen, **self._result.steering_seen}
