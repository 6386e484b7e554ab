"""The scheduler's account of loops: their counts, who wants to go back, and who waits for a loop to end."""

from collections import defaultdict
from collections.abc import Iterator

from ..spec.loops import Loop
from ..spec.resolved import Spec


class _Enclosure:
    """A loop's body, or a whole region. A task outside that depends on a member waits until it is over."""

    __slots__ = ("members", "unended", "waiting", "wanted")

    def __init__(self, members: frozenset[int]) -> None:
        self.members = members
        self.unended = len(members)
        self.wanted = 0
        """How many loops with their head in here are about to go back."""
        self.waiting: dict[int, None] = {}


class Laps:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self.count = dict.fromkeys(spec.loops, 1)
        self.senders: dict[int, list[int]] = {}
        """For each loop that is about to go back, the tasks that asked."""
        self._enclosures = {
            members: _Enclosure(members) for loop in spec.loops.values() for members in (loop.body, loop.region)
        }
        self._regions = {task: region for region in {loop.region for loop in spec.loops.values()} for task in region}
        self._around: dict[int, list[_Enclosure]] = defaultdict(list)
        for enclosure in self._enclosures.values():
            for task in enclosure.members:
                self._around[task].append(enclosure)

    def holds(self, task: int, *, despite_own_region: bool = False) -> bool:
        """Whether the task must wait for a loop. If so, `ended` hands it back when that loop is over."""
        for dependency in self._spec.tasks[task].dependencies:
            if despite_own_region and dependency in self.region_of(task):
                continue
            for enclosure in self._around.get(dependency, ()):
                if (enclosure.unended or enclosure.wanted) and task not in enclosure.members:
                    enclosure.waiting[task] = None
                    return True
        return False

    def region_of(self, task: int) -> frozenset[int]:
        return self._regions.get(task, frozenset())

    def held(self) -> list[int]:
        return sorted(task for enclosure in self._enclosures.values() for task in enclosure.waiting)

    def want(self, head: int, sender: int) -> None:
        if head not in self.senders:
            self._count_want(head, 1)
        self.senders.setdefault(head, []).append(sender)

    def ended(self, task: int) -> Iterator[int]:
        """Note the task's end, and give the tasks that waited for a loop which that ended."""
        for enclosure in self._around.get(task, ()):
            enclosure.unended -= 1
            if not (enclosure.unended or enclosure.wanted):
                yield from enclosure.waiting
                enclosure.waiting = {}

    def due(self) -> list[Loop]:
        """The loops that want to go back, whose lap is over, and inside which no other loop wants to."""
        loops = (self._spec.loops[head] for head in self.senders)
        return [loop for loop in loops if (body := self._enclosures[loop.body]).unended == 0 and body.wanted == 1]

    def go_back(self, loop: Loop, reset: list[int]) -> list[int]:
        """Start the next lap, in which these ended tasks run again. Gives those that sent it back."""
        senders = sorted(self.senders[loop.head])
        for task in reset:
            for enclosure in self._around[task]:
                enclosure.unended += 1
            for head, _ in self._spec.tasks[task].ways_back:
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
        for enclosure in self._around[head]:
            enclosure.wanted += change
