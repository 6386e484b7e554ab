"""Which tasks each loop holds, and how loops nest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .graph import Edges, reach, strong_components


@dataclass(frozen=True)
class Loop:
    """All the back edges to one head. They share a lap counter."""

    head: int
    body: frozenset[int]
    region: frozenset[int]
    """The head's strongly connected component. A new lap reruns the tasks in it that follow the head."""
    inner: tuple[int, ...]
    """The heads of the loops nested in this one. Their lap counters reset on each of its laps."""


def find_loops(
    tails: Mapping[int, Sequence[int]], dependencies: Edges, dependents: Edges, rank: Mapping[int, int]
) -> dict[int, Loop]:
    """The loops by head. `tails` maps each head to the tasks that have a back edge to it."""
    if not tails:
        return {}
    with_back_edges = [list(following) for following in dependents]
    for head, tasks in tails.items():
        for tail in tasks:
            with_back_edges[tail].append(head)
    regions = {task: region for region in map(frozenset, strong_components(with_back_edges)) for task in region}

    def between(head: int, ends: set[int]) -> frozenset[int]:
        before = reach(ends, dependencies, lambda task: task in regions[head] and rank[task] >= rank[head])
        return frozenset(reach([head], dependents, before.__contains__))

    loops: dict[int, Loop] = {}
    for head in sorted(tails, key=rank.__getitem__, reverse=True):
        body = between(head, set(tails[head]))
        # A loop that starts in this body and ends on a side branch is nested in it, and joins it.
        # One that ends beyond this loop's tails only overlaps it.
        while partly_outside := [loops[task].body for task in body if task in loops and not loops[task].body <= body]:
            beyond = reach(tails[head], dependents, regions[head].__contains__) - body
            nested = [other for other in partly_outside if other.isdisjoint(beyond)]
            if not nested:
                break
            body = between(head, set(body.union(*nested)))
        inner = tuple(task for task in body if task in loops and loops[task].body <= body)
        loops[head] = Loop(head, body, regions[head], inner)
    return loops
