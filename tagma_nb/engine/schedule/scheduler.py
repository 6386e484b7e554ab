"""The one scheduler: a state machine with no I/O and no clock.

Each public method is told one thing that has happened, and returns the instructions that follow from it. Its work is
proportional to the edges that it touches.
"""

from collections import deque
from collections.abc import Callable, Container
from dataclasses import dataclass
from enum import Enum, auto

from ...spec.loops import Loop
from ...spec.resolved import Spec, Task
from ..model.status import FAILURES, RECOVERABLE, VERBS, AbortReason, Status
from .instructions import (
    Admit,
    AskForLap,
    BackOff,
    Cancel,
    Finish,
    Gather,
    GoBack,
    Hold,
    Instruction,
    Outcome,
    Rejoin,
    Settle,
    Skip,
    Start,
)
from .laps import Laps

_Step = tuple[int, int | None]


class _Phase(Enum):
    WAITING = auto()
    ACTIVE = auto()
    ENDED = auto()


class _Effect(Enum):
    """What a task's outcome means to its dependents."""

    GO = auto()
    SKIP = auto()
    FAIL = auto()
    HALT = auto()
    """The run is going back, so what follows has no result in this lap."""


WAITING, ACTIVE, ENDED = _Phase
GO, SKIP, FAIL, HALT = _Effect


@dataclass(slots=True)
class _Node:
    unmet: int
    """How many of its dependencies have not ended."""
    phase: _Phase = WAITING
    effect: _Effect = GO
    cause: str = ""
    """The failure or the decision upstream that this task's dependents are skipped for."""
    route: frozenset[int] | None = None
    has_result: bool = False


@dataclass(slots=True)
class _FanOut:
    items: int
    started: int = 0
    ended: int = 0


class Scheduler:
    def __init__(
        self,
        spec: Spec,
        wanted: Container[int] | None = None,
        *,
        stepping: bool = False,
        item_limit: Callable[[Task], int | None] = lambda task: None,
    ) -> None:
        """`item_limit` is for a task that sets no `max_concurrency`."""
        self._item_limit = item_limit
        self.abort_reason: AbortReason | None = None
        self.laps = Laps(spec)
        self._spec = spec
        self._wanted = wanted
        self._stepping = stepping
        self._nodes = [_Node(len(task.dependencies)) for task in spec.tasks]
        self._fan_outs: dict[int, _FanOut] = {}
        self._to_decide: deque[int] = deque()
        self._held: dict[int, None] = {}
        self._queue: deque[Start | Rejoin] = deque()
        self._in_slots: set[_Step] = set()
        self._rejoining: set[_Step] = set()
        self._active = 0
        self._why_aborted = ""
        self._is_finished = False
        self._out: list[Instruction] = []

    def begin(self) -> list[Instruction]:
        self._to_decide.extend(task.index for task in self._spec.tasks if not task.dependencies)
        return self._advance()

    def step(self, task: int | None = None) -> list[Instruction]:
        """Let a held task go: this one, or the one that has waited longest."""
        task = next(iter(self._held), None) if task is None else task
        if task in self._held:
            del self._held[task]
            self._open(self._spec.tasks[task])
        return self._advance()

    def stop_stepping(self) -> list[Instruction]:
        self._stepping = False
        held, self._held = self._held, {}
        for task in held:
            self._open(self._spec.tasks[task])
        return self._advance()

    def admitted(self, task: int, items: int | None = None) -> list[Instruction]:
        if items is None:
            self._queue.append(Start(task, None, 1))
        else:
            self._fan_outs[task] = _FanOut(items)
            self._queue_items(task)
        return self._advance()

    def ended(self, task: int, item: int | None, outcome: Outcome) -> list[Instruction]:
        definition = self._spec.tasks[task]
        self._rejoining.discard((task, item))
        if self.will_retry(definition, outcome):
            assert definition.config.retry
            retry = definition.config.retry
            doublings = min((outcome.attempt - 1) % retry.max_attempts, 60)
            self._in_slots.discard((task, item))
            self._out.append(BackOff(task, item, outcome.attempt + 1, retry.backoff * 2**doublings))
        elif item is not None:
            self._out.append(Settle(task, item, outcome.status))
        elif outcome.back_edge is None or self.abort_reason:
            self._settle(definition, outcome)
        else:
            self._consider_going_back(definition, outcome, outcome.back_edge)
        return self._advance()

    def backed_off(self, task: int, item: int | None, attempt: int) -> list[Instruction]:
        self._queue.append(Start(task, item, attempt))
        return self._advance()

    def paused(self, task: int, item: int | None) -> list[Instruction]:
        """An attempt is waiting for a person, so another may have its slot."""
        self._in_slots.discard((task, item))
        self._rejoining.discard((task, item))
        return self._advance()

    def unpaused(self, task: int, item: int | None) -> list[Instruction]:
        self._rejoining.add((task, item))
        self._queue.appendleft(Rejoin(task, item))
        return self._advance()

    def released(self, task: int, item: int | None) -> list[Instruction]:
        self._in_slots.discard((task, item))
        if item is None:
            self._active -= 1
            self._end(task)
        else:
            self._fan_outs[task].ended += 1
            self._queue_items(task)
        return self._advance()

    def abort(self, reason: AbortReason, why: str) -> list[Instruction]:
        self._abort(reason, why)
        return self._advance()

    def will_retry(self, task: Task, outcome: Outcome) -> bool:
        # A resumed task goes on counting its attempts, and gets `max_attempts` more each time it has used them all.
        retry = task.config.retry
        if retry is None or self.abort_reason or outcome.status not in RECOVERABLE:
            return False
        return outcome.attempt % retry.max_attempts != 0

    def is_at_limit(self, task: Task, back_edge: int) -> bool:
        head, edge = task.back_edges[back_edge]
        return self.laps.count[head] >= edge.max_laps

    def _advance(self) -> list[Instruction]:
        while not self._is_finished:
            while self._to_decide:
                self._decide(self._to_decide.popleft())
            if self._queue and not self.abort_reason:
                self._hand_out_slots()
            elif self._queue:
                self._drop_queued(self._queue.popleft())
                continue
            if self.laps.senders and not self.abort_reason and any(map(self._go_back, self.laps.due())):
                continue
            if self._active or not self._finish_or_unblock():
                break
        out, self._out = self._out, []
        return out

    def _decide(self, index: int, *, despite_own_region: bool = False) -> None:
        """Decide about a task whose dependencies have all ended."""
        node, task = self._nodes[index], self._spec.tasks[index]
        if node.phase is not WAITING or node.unmet:
            return
        if self._spec.loops:
            region = self.laps.region_of(index)
            if any(self._nodes[each].effect is HALT and each in region for each in task.dependencies):
                node.effect = HALT
                self._end(index)
                return
            if self.laps.holds(index, despite_own_region=despite_own_region):
                return
        causes: dict[_Effect, str] = {}
        for dependency in task.dependencies:
            before = self._nodes[dependency]
            if before.route is not None and before.effect is GO and index not in before.route:
                causes.setdefault(SKIP, f"the route of {self._name(dependency)} did not choose it")
            else:
                causes.setdefault(before.effect, before.cause)
        activation = task.config.activation
        if self._wanted is not None and index not in self._wanted:
            self._skip(index, SKIP, "the tasks that were asked for do not need it")
        elif FAIL in causes and activation != "always":
            self._skip(index, FAIL, causes[FAIL])
        elif SKIP in causes and (activation == "all" or (activation == "any" and GO not in causes)):
            self._skip(index, SKIP, causes[SKIP])
        else:
            node.phase = ACTIVE
            self._active += 1
            if self._stepping:
                self._held[index] = None
                self._out.append(Hold(index))
            else:
                self._open(task)

    def _open(self, task: Task) -> None:
        config = task.config
        if config.when is None and config.trigger is None and not config.has_items:
            self._queue.append(Start(task.index, None, 1))
        else:
            self._out.append(Admit(task.index))

    def _hand_out_slots(self) -> None:
        while self._queue and len(self._in_slots) < self._spec.config.max_concurrency:
            next_up = self._queue.popleft()
            step = next_up.task, next_up.item
            if type(next_up) is Start or step in self._rejoining:
                self._rejoining.discard(step)
                self._in_slots.add(step)
                self._out.append(next_up)

    def _drop_queued(self, queued: Start | Rejoin) -> None:
        """After an abort, end what waited for a slot."""
        if type(queued) is Start:
            status = Status.SKIPPED if queued.attempt == 1 else Status.CANCELLED
            self._nodes[queued.task].has_result |= queued.item is None
            self._out.append(Settle(queued.task, queued.item, status, self._why_aborted))

    def _queue_items(self, task: int) -> None:
        fan = self._fan_outs[task]
        definition = self._spec.tasks[task]
        limit = definition.config.max_concurrency or self._item_limit(definition) or self._spec.config.max_concurrency
        while fan.started < fan.items and fan.started - fan.ended < limit and not self.abort_reason:
            self._queue.append(Start(task, fan.started, 1))
            fan.started += 1
        if fan.ended == fan.started:
            del self._fan_outs[task]
            self._out.append(Gather(task))

    def _consider_going_back(self, task: Task, outcome: Outcome, back_edge: int) -> None:
        head, edge = task.back_edges[back_edge]
        if outcome.lap_granted or not self.is_at_limit(task, back_edge):
            node = self._nodes[task.index]
            node.effect, node.has_result = HALT, True
            self.laps.want(head, task.index)
            self._out.append(Settle(task.index, None, outcome.status, goes_back_to=head))
        elif edge.on_limit == "continue":
            self._settle(task, outcome)
        elif edge.on_limit == "ask":
            self._in_slots.discard((task.index, None))
            self._out.append(AskForLap(task.index, outcome))
        else:
            reason = f"it wanted another lap from {self._name(head)}, but `max_laps` is {edge.max_laps}"
            self._settle(task, Outcome(Status.FAILED), reason)

    def _settle(self, task: Task, outcome: Outcome, reason: str | None = None) -> None:
        node, status = self._nodes[task.index], outcome.status
        node.has_result = True
        self._out.append(Settle(task.index, None, status, reason))
        if status is Status.SUCCESS:
            node.effect, node.route = GO, outcome.route
        elif status not in FAILURES:
            node.effect, node.cause = SKIP, f"{self._name(task.index)} {VERBS[status]}"
        elif task.track.on_failure == "ignore":
            node.effect, node.route = GO, frozenset() if task.config.route else None
        else:
            node.effect, node.cause = FAIL, f"{self._name(task.index)} {VERBS[status]}"
            if task.track.on_failure == "stop_all":
                self._abort(AbortReason.STOP_ALL, f"the run was stopped because {node.cause}")

    def _skip(self, index: int, effect: _Effect, cause: str) -> None:
        node = self._nodes[index]
        node.effect, node.cause, node.has_result = effect, cause, True
        self._out.append(Skip(index, cause, effect is FAIL))
        if node.phase is not ENDED:
            self._end(index)

    def _end(self, index: int) -> None:
        self._nodes[index].phase = ENDED
        for dependent in self._spec.tasks[index].dependents:
            node = self._nodes[dependent]
            node.unmet -= 1
            if not node.unmet:
                self._to_decide.append(dependent)
        if self._spec.loops:
            self._to_decide.extend(self.laps.ended(index))

    def _go_back(self, loop: Loop) -> bool:
        """Start the loop's next lap, unless something that would be rerun is still running."""
        reset, seen = [loop.head], {loop.head}
        for index in reset:
            if self._nodes[index].phase is ACTIVE:
                return False
            for dependent in self._spec.tasks[index].dependents:
                if dependent in loop.region and dependent not in seen and self._nodes[dependent].phase is not WAITING:
                    seen.add(dependent)
                    reset.append(dependent)
        senders = self.laps.go_back(loop, reset)
        for index in reset:
            self._nodes[index] = _Node(self._nodes[index].unmet)
        for index in reset:
            for dependent in self._spec.tasks[index].dependents:
                self._nodes[dependent].unmet += 1
        self._to_decide.append(loop.head)
        self._out.append(GoBack(loop.head, self.laps.count[loop.head], senders, reset))
        return True

    def _abort(self, reason: AbortReason, why: str) -> None:
        if self.abort_reason or self._is_finished:
            return
        self.abort_reason, self._why_aborted = reason, why
        self._out.append(Cancel(why))
        self._queue.extend(Start(index, None, 1) for index in self._held)
        self._held.clear()
        for index, node in enumerate(self._nodes):
            if node.phase is not ACTIVE and not node.has_result:
                self._skip(index, FAIL, why)

    def _finish_or_unblock(self) -> bool:
        """Nothing is running. If two overlapping loops wait for each other, let one go on; otherwise finish."""
        if not self.abort_reason:
            for index in self.laps.held():
                if self._nodes[index].phase is WAITING:
                    self._decide(index, despite_own_region=True)
                    if self._nodes[index].phase is not WAITING:
                        return True
        self._is_finished = True
        stuck = [index for index, node in enumerate(self._nodes) if not node.has_result]
        self._out.append(Finish(tuple(stuck)))
        return False

    def _name(self, index: int) -> str:
        return f"`{self._spec.ref_of(self._spec.tasks[index])}`"
