"""What a task's context needs from the attempt that it belongs to."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from ...approvals import Decision, FormField
from ...spec.resolved import Task
from ...store.logger import Level
from ..model.events import RunEnd
from ..model.results import Result
from ..model.state import TaskState
from ..plan.plan import Plan, TaskPlan
from ..values.feedback import Feedback
from ..values.scope import Scope


class Question(NamedTuple):
    """What a gate puts to a person."""

    kind: Literal["approval", "question", "lap"]
    message: str
    timeout: float = 0
    metadata: Mapping[str, Any] | None = None
    form: tuple[FormField, ...] = ()
    notify: str | None = None
    """The connection that is told when the gate opens."""


class InnerRun(NamedTuple):
    """How the pipeline inside a `uses` task ended."""

    end: RunEnd
    states: Sequence[TaskState]
    first_failure: TaskState | None


class Host(Protocol):
    task: Task
    plan: TaskPlan
    state: TaskState
    scope: Scope
    result: Result
    number: int
    """Which attempt this is, from 1."""

    @property
    def environment(self) -> Mapping[str, str]:
        """What its pipeline inherits."""

    @property
    def feedback(self) -> Feedback: ...

    @property
    def is_alone(self) -> bool:
        """Whether nothing else in its pipeline is running."""

    def identity(self) -> str:
        """Text that names this lap and item of the task, and is the same after a resume."""

    def log(self, level: Level, message: str) -> None:
        """This may be called from any thread."""

    def spend(self, dollars: float) -> None: ...

    async def ask(self, question: Question) -> Decision:
        """Returns a yes. Any other decision raises the TaskError that ends the task accordingly."""

    async def run_pipeline(self, plan: Plan, outside: Mapping[str, Any], feedback: Feedback) -> InnerRun: ...
