"""The part of a task's context that this package uses."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from ...spec.resolved import Task
from ..model.results import Result
from ..plan.plan import TaskPlan
from ..values.scope import Scope


class StepContext(Protocol):
    task: Task
    plan: TaskPlan
    scope: Scope
    result: Result

    @property
    def task_id(self) -> str: ...

    @property
    def workdir(self) -> Path: ...

    @property
    def cwd(self) -> Path: ...

    @property
    def env(self) -> Mapping[str, str]: ...

    def mask(self, text: str) -> str: ...

    def path(self, path: str) -> Path: ...

    def write(self, text: str, stream: str = "stdout") -> None: ...
