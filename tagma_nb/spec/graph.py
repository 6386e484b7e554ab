"""References between tasks, and the order that they make. Nothing recurses, so depth has no limit."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from .problems import did_you_mean, listing

Edges = Sequence[Sequence[int]]
"""For each task, the indexes of its neighbours."""


class References:
    """Finds the task that `task` or `track.task` means."""

    def __init__(self, full_ids: Iterable[str]) -> None:
        self.index = {full_id: index for index, full_id in enumerate(full_ids)}
        self._namesakes: dict[str, list[str]] = defaultdict(list)
        for full_id in self.index:
            self._namesakes[full_id.partition(".")[2]].append(full_id)

    def find(self, ref: str, track: str | None = None) -> str | None:
        if "." in ref:
            return ref if ref in self.index else None
        if (own := f"{track}.{ref}") in self.index and track is not None:
            return own
        namesakes = self._namesakes.get(ref, ())
        return namesakes[0] if len(namesakes) == 1 else None

    def why_not(self, ref: str, hint: Callable[[str, Iterable[str]], str] = did_you_mean) -> str:
        """Why `find` gave None."""
        if namesakes := self._namesakes.get(ref):
            return f"several tracks have a task `{ref}`. Write {listing(namesakes[:5])}."
        if "," in ref:
            return f"no task is called `{ref}`. For several, write a list: `[{ref}]`."
        known = self.index if "." in ref else self._namesakes
        return f"no task is called `{ref}`.{hint(ref, chain(self._namesakes.get(ref.partition('.')[2], ()), known))}"


def reverse(edges: Edges) -> list[list[int]]:
    flipped: list[list[int]] = [[] for _ in edges]
    for task, neighbours in enumerate(edges):
        for neighbour in neighbours:
            flipped[neighbour].append(task)
    return flipped


def topological_order(dependencies: Edges, dependents: Edges) -> list[int]:
    """Tasks in the order in which they become ready. Those on or after a cycle are left out."""
    unmet = [len(needed) for needed in dependencies]
    order = [task for task, count in enumerate(unmet) if not count]
    for task in order:
        for dependent in dependents[task]:
            unmet[dependent] -= 1
            if not unmet[dependent]:
                order.append(dependent)
    return order


def reach(starts: Iterable[int], edges: Edges, within: Callable[[int], bool] = lambda task: True) -> set[int]:
    """The starts, and all that the edges lead to from them without leaving `within`."""
    found = set(starts)
    frontier = list(found)
    while frontier:
        for neighbour in edges[frontier.pop()]:
            if neighbour not in found and within(neighbour):
                found.add(neighbour)
                frontier.append(neighbour)
    return found


def strong_components(edges: Edges) -> list[set[int]]:
    """The groups of tasks that can all reach each other (Kosaraju's algorithm)."""
    finished: list[int] = []
    seen = [False] * len(edges)
    stack = [(-1, iter(range(len(edges))))]
    while stack:
        unseen = next((task for task in stack[-1][1] if not seen[task]), None)
        if unseen is None:
            finished.append(stack.pop()[0])
        else:
            seen[unseen] = True
            stack.append((unseen, iter(edges[unseen])))
    flipped, components = reverse(edges), []
    unplaced = set(range(len(edges)))
    for task in reversed(finished):
        if task in unplaced:
            components.append(reach([task], flipped, unplaced.__contains__))
            unplaced -= components[-1]
    return components


def cycles(dependents: Edges) -> list[list[int]]:
    """One closed path, such as `[a, b, a]`, through each knot in the graph."""
    paths = []
    for knot in strong_components(dependents):
        task = min(knot)
        if len(knot) > 1 or task in dependents[task]:
            walked: dict[int, int] = {}
            while task not in walked:
                walked[task] = len(walked)
                task = next(dependent for dependent in dependents[task] if dependent in knot)
            paths.append([*list(walked)[walked[task] :], task])
    return paths


class Ancestry:
    """Answers whether one task is upstream of another, remembering enough that long chains stay linear."""

    def __init__(self, dependencies: Edges, order: Sequence[int]) -> None:
        self._dependencies = dependencies
        self.rank = {task: position for position, task in enumerate(order)}
        self._known_below: dict[int, set[int]] = defaultdict(set)
        self._direct: dict[int, frozenset[int]] = {}

    def is_direct(self, above: int, below: int) -> bool:
        needed = self._dependencies[below]
        if len(needed) < 16:
            return above in needed
        if below not in self._direct:
            self._direct[below] = frozenset(needed)
        return above in self._direct[below]

    def is_upstream(self, above: int, below: int) -> bool:
        if self.is_direct(above, below):
            return True
        known, floor = self._known_below[above], self.rank.get(above, 0)
        frontier, seen = [below], {below}
        while frontier:
            for task in self._dependencies[frontier.pop()]:
                if task == above or task in known:
                    known.add(below)
                    return True
                if task not in seen and self.rank.get(task, floor) >= floor:
                    seen.add(task)
                    frontier.append(task)
        return False
