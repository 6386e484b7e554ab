"""What the scheduler is told, and what it tells the engine to do.

`task` is an index into the pipeline's tasks. `item` is an index into a `for_each` list, or None for the task itself.
"""

from typing import NamedTuple

from ..model.status import Status


class Outcome(NamedTuple):
    """How a piece of work ended."""

    status: Status
    attempt: int = 0
    """Zero if it was not an attempt, and so cannot be retried: a trigger failed, say."""
    back_edge: int | None = None
    """Which of the task's loops applies."""
    route: frozenset[int] | None = None
    lap_granted: bool = False


class Hold(NamedTuple):
    """The task is ready, and waits for `step`."""

    task: int


class Admit(NamedTuple):
    """Evaluate `when`, wait for the trigger, list the items. Answer with `admitted` or `ended`."""

    task: int


class Start(NamedTuple):
    """Make an attempt, which holds one of the `max_concurrency` slots. Answer with `ended`."""

    task: int
    item: int | None
    attempt: int


class Rejoin(NamedTuple):
    """An attempt that gave up its slot has one again."""

    task: int
    item: int | None


class BackOff(NamedTuple):
    """Wait before the next attempt. Answer with `backed_off`, or `ended` after an abort."""

    task: int
    item: int | None
    attempt: int
    seconds: float


class Gather(NamedTuple):
    """All the items have ended; make the task's result from them. Answer with `ended`."""

    task: int


class AskForLap(NamedTuple):
    """Ask a person for a lap past the limit. Answer with `ended`."""

    task: int
    outcome: Outcome


class Settle(NamedTuple):
    """Publish the result of this lap, and run its hooks. Answer with `released`."""

    task: int
    item: int | None
    status: Status
    reason: str | None = None
    """Set if the scheduler overruled the status."""
    goes_back_to: int | None = None


class Skip(NamedTuple):
    task: int
    reason: str
    for_failure: bool = False
    """If not, a route or a `when` has decided against it."""


class GoBack(NamedTuple):
    head: int
    lap: int
    senders: list[int]
    reset: list[int]


class Cancel(NamedTuple):
    """Stop all running work. Each piece must still be answered for with `ended`."""

    reason: str


class Finish(NamedTuple):
    stuck: tuple[int, ...] = ()
    """Tasks that could never start. If there are any, the run fails."""


Instruction = Hold | Admit | Start | Rejoin | BackOff | Gather | AskForLap | Settle | Skip | GoBack | Cancel | Finish
