"""Task references and graph algorithms. Nothing recurses, so depth has no limit."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from .problems import did_you_mean, listing

Edges = Sequence[Sequence[int]]
"""For each task, the indexes of its neighbours."""


class References:
    """Resolves `task` or `track.task` to a full id."""

    def __init__(self, full_ids: Iterable[str]) -> None:
        self.index = {full_id: index for index, full_id in enumerate(full_ids)}
        self._by_short_id: dict[str, list[str]] = defaultdict(list)
        for full_id in self.index:
            self._by_short_id[full_id.partition(".")[2]].append(full_id)

    def find(self, ref: str, track: str | None = None) -> str | None:
        if "." in ref:
            return ref if ref in self.index else None
        if (own := f"{track}.{ref}") in self.index and track is not None:
            return own
        matches = self._by_short_id.get(ref, ())
        return matches[0] if len(matches) == 1 else None

    def explain_missing(self, ref: str, hint: Callable[[str, Iterable[str]], str] = did_you_mean) -> str:
        """The message for a reference that `find` could not resolve."""
        if matches := self._by_short_id.get(ref):
            return f"several tracks have a task `{ref}`. Write {listing(matches[:5])}."
        if "," in ref:
            return f"no task is called `{ref}`. For several, write a list: `[{ref}]`."
        known = self.index if "." in ref else self._by_short_id
        return f"no task is called `{ref}`.{hint(ref, chain(self._by_short_id.get(ref.partition('.')[2], ()), known))}"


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
    """The nodes reachable from `starts`, including them, through nodes for which `within` is true."""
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
    """One closed path, such as `[a, b, a]`, through each strongly connected component that has a cycle."""
    paths = []
    for component in strong_components(dependents):
        task = min(component)
        if len(component) > 1 or task in dependents[task]:
            walked: dict[int, int] = {}
            while task not in walked:
                walked[task] = len(walked)
                task = next(dependent for dependent in dependents[task] if dependent in component)
            paths.append([*list(walked)[walked[task] :], task])
    return paths


class Ancestry:
    """Answers whether one task is upstream of another. Caches results, so that long chains take linear time."""

    def __init__(self, dependencies: Edges, order: Sequence[int]) -> None:
        self._dependencies = dependencies
        self.rank = {task: position for position, task in enumerate(order)}
        self._known_descendants: dict[int, set[int]] = defaultdict(set)
        self._direct: dict[int, frozenset[int]] = {}

    def is_direct(self, ancestor: int, descendant: int) -> bool:
        needed = self._dependencies[descendant]
        if len(needed) < 16:
            return ancestor in needed
        if descendant not in self._direct:
            self._direct[descendant] = frozenset(needed)
        return ancestor in self._direct[descendant]

    def is_upstream(self, ancestor: int, descendant: int) -> bool:
        if self.is_direct(ancestor, descendant):
            return True
        known, floor = self._known_descendants[ancestor], self.rank.get(ancestor, 0)
        frontier, seen = [descendant], {descendant}
        while frontier:
            for task in self._dependencies[frontier.pop()]:
                if task == ancestor or task in known:
                    known.add(descendant)
                    return True
                if task not in seen and self.rank.get(task, floor) >= floor:
                    seen.add(task)
                    frontier.append(task)
        return False
