"""The scheduler's record of loops: their counts, which are about to go back, and which tasks wait for one to end."""

from collections import defaultdict
from collections.abc import Iterator

from ...spec.loops import Loop
from ...spec.resolved import Spec


class _Barrier:
    """A loop's body, or a whole region. A task outside that depends on a member waits until it is over."""

    __slots__ = ("members", "unfinished", "waiting", "wanted")

    def __init__(self, members: frozenset[int]) -> None:
        self.members = members
        self.unfinished = len(members)
        self.wanted = 0
        """How many loops with their head in here are about to go back."""
        self.waiting: dict[int, None] = {}


class Laps:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self.count = dict.fromkeys(spec.loops, 1)
        self.senders: dict[int, list[int]] = {}
        """For each loop that is about to go back, the tasks that asked."""
        self._barriers = {
            members: _Barrier(members) for loop in spec.loops.values() for members in (loop.body, loop.region)
        }
        self._regions = {task: region for region in {loop.region for loop in spec.loops.values()} for task in region}
        self._around: dict[int, list[_Barrier]] = defaultdict(list)
        for barrier in self._barriers.values():
            for task in barrier.members:
                self._around[task].append(barrier)

    def holds(self, task: int, *, despite_own_region: bool = False) -> bool:
        """Whether the task must wait for a loop. If so, `ended` hands it back when that loop is over."""
        for dependency in self._spec.tasks[task].dependencies:
            if despite_own_region and dependency in self.region_of(task):
                continue
            for barrier in self._around.get(dependency, ()):
                if (barrier.unfinished or barrier.wanted) and task not in barrier.members:
                    barrier.waiting[task] = None
                    return True
        return False

    def region_of(self, task: int) -> frozenset[int]:
        return self._regions.get(task, frozenset())

    def held(self) -> list[int]:
        return sorted(task for barrier in self._barriers.values() for task in barrier.waiting)

    def want(self, head: int, sender: int) -> None:
        if head not in self.senders:
            self._count_want(head, 1)
        self.senders.setdefault(head, []).append(sender)

    def ended(self, task: int) -> Iterator[int]:
        """Record the task's end. If that finishes a loop, yield the tasks that waited for the loop."""
        for barrier in self._around.get(task, ()):
            barrier.unfinished -= 1
            if not (barrier.unfinished or barrier.wanted):
                yield from barrier.waiting
                barrier.waiting = {}

    def due(self) -> list[Loop]:
        """The loops that want to go back, whose lap is over, and inside which no other loop wants to."""
        loops = (self._spec.loops[head] for head in self.senders)
        return [loop for loop in loops if (body := self._barriers[loop.body]).unfinished == 0 and body.wanted == 1]

    def go_back(self, loop: Loop, reset: list[int]) -> list[int]:
        """Start the next lap, in which these ended tasks run again. Returns those that sent it back."""
        senders = sorted(self.senders[loop.head])
        for task in reset:
            for barrier in self._around[task]:
                barrier.unfinished += 1
            for head, _ in self._spec.tasks[task].back_edges:
                if task in self.senders.get(head, ()):
                    self.senders[head].remove(task)
                    if not self.senders[head]:
                        del self.senders[head]
                        self._count_want(head, -1)
        self.count[loop.head] += 1
        for inner in loop.inner:
            self.count[inner] = 1
        return senders

    def _count_want(self, head: int, change: int) -> None:
        for barrier in self._around[head]:
            barrier.wanted += change
