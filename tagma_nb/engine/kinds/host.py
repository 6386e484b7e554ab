"""What a task's context needs from the attempt that it belongs to."""

from collections.abc import Container, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from ...approvals import Decision, FormField
from ...process.observing import Observer
from ...spec.resolved import Task
from ...store.logger import Level
from ..journal.entries import ToolTurn
from ..model.events import RunEnd
from ..model.fingerprint import Fingerprint
from ..model.results import Result
from ..model.state import TaskState
from ..plan.plan import Plan, TaskPlan
from ..reuse.arguments import Arguments
from ..reuse.reads import TaskReads
from ..reuse.steering import Steering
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
    is_secret: bool = False
    call: int | None = None
    """For a gate in the middle of a prompt, the turn that it is about. A rejection then does not end the task."""
    values: Mapping[str, Any] | None = None
    """What to show, in place of the task's own values."""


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
    item: int | None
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

    @property
    def keeps(self) -> bool:
        """Whether its values may be stored."""

    @property
    def observer(self) -> Observer:
        """It is told of the files and environment variables that a function uses."""

    @property
    def steering(self) -> Steering: ...

    @property
    def reads(self) -> TaskReads: ...

    @property
    def reads_unkept(self) -> bool:
        """Whether it reads a task whose value stays off the disk."""

    def special(self, name: str) -> Any: ...

    def restart_clock(self) -> None:
        """Its duration leaves out the wait that has just ended."""

    def arguments(self) -> Arguments | None:
        """None if they are all immutable."""

    def join(self, tasks: Mapping[str, TaskState]) -> None:
        """Make the values of these inner tasks the result's value."""

    def answers_to_hide(self) -> Container[str]:
        """The fields of its form that are secrets. The name is empty for the whole answer."""

    def identity(self) -> str:
        """Text that names this lap and item of the task, and is the same after a resume."""

    def log(self, level: Level, message: str) -> None:
        """This may be called from any thread."""

    @property
    def fingerprint(self) -> Fingerprint: ...

    @property
    def needs_cost(self) -> bool:
        """Whether a budget depends on what its drivers report."""

    def note_turn(self, turn: ToolTurn) -> None:
        """Put it in the journal."""

    def spend(self, dollars: float) -> None: ...

    async def ask(self, question: Question) -> Decision:
        """Returns a yes. Any other decision raises the TaskError that ends the task accordingly."""

    async def run_pipeline(
        self, plan: Plan, outside: Mapping[str, Any], feedback: Feedback, call: int = 0
    ) -> InnerRun: ...
