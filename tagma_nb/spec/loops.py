"""Which tasks each loop holds, and how loops nest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .graph import Edges, reach, strong_components


@dataclass(frozen=True)
class Loop:
    """All the ways back to one head. They share a count of laps."""

    head: int
    body: frozenset[int]
    region: frozenset[int]
    """Every task that shares a cycle with the head. Going back reruns what follows the head in here."""
    inner: tuple[int, ...]
    """The heads of the loops that this one strictly contains. They count afresh when it goes back."""


def find_loops(
    senders: Mapping[int, Sequence[int]], dependencies: Edges, dependents: Edges, rank: Mapping[int, int]
) -> dict[int, Loop]:
    """The loops by head, given the tasks that go back to each head."""
    if not senders:
        return {}
    with_back_edges = [list(following) for following in dependents]
    for head, tasks in senders.items():
        for sender in tasks:
            with_back_edges[sender].append(head)
    regions = {task: region for region in map(frozenset, strong_components(with_back_edges)) for task in region}

    def between(head: int, ends: set[int]) -> frozenset[int]:
        before = reach(ends, dependencies, lambda task: task in regions[head] and rank[task] >= rank[head])
        return frozenset(reach([head], dependents, before.__contains__))

    loops: dict[int, Loop] = {}
    for head in sorted(senders, key=rank.__getitem__, reverse=True):
        body = between(head, set(senders[head]))
        # A loop that starts in this body and ends on a side branch is nested in it, and joins it.
        # One that ends beyond this loop's senders only overlaps it.
        while sticking_out := [loops[task].body for task in body if task in loops and not loops[task].body <= body]:
            beyond = reach(senders[head], dependents, regions[head].__contains__) - body
            nested = [other for other in sticking_out if other.isdisjoint(beyond)]
            if not nested:
                break
            body = between(head, set(body.union(*nested)))
        inner = tuple(task for task in body if task in loops and loops[task].body <= body)
        loops[head] = Loop(head, body, regions[head], inner)
    return loops
