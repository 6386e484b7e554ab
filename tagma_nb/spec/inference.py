"""The edges that follow from the names that tasks read."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from .graph import Ancestry, reverse, topological_order
from .names import Need, matching_key, python_name
from .problems import listing
from .resolved import Inferred, Spec, Task


def infer_edges(spec: Spec, needs: Sequence[Need], describe: Callable[[Need], str]) -> tuple[Inferred, list[Need]]:
    """The edges, and the needs that several tasks could meet. A cycle is left for `link` to explain."""
    edges: dict[int, dict[int, str]] = defaultdict(dict)

    def add(chosen: Iterable[Need]) -> Ancestry:
        for need in chosen:
            edges[need.task.index].setdefault(need.offers[0].index, describe(need))
        dependencies = [(*task.dependencies, *edges.get(task.index, ())) for task in spec.tasks]
        return Ancestry(dependencies, topological_order(dependencies, reverse(dependencies)))

    ancestry = add(filter(_is_certain, needs))
    rest = [
        need._replace(
            offers=tuple(each for each in need.offers if not ancestry.is_upstream(need.task.index, each.index))
        )
        for need in needs
        if not _is_certain(need)
    ]
    if single := [need for need in rest if len(need.offers) == 1]:
        ancestry = add(single)
    if len(ancestry.rank) == len(spec.tasks):
        edges = {index: _without_implied(spec, spec.tasks[index], own, ancestry) for index, own in edges.items()}
    return dict(edges), [need for need in rest if len(need.offers) > 1]


def explain_ambiguity(spec: Spec, need: Need, what: str) -> str:
    first = need.offers[0]
    output = matching_key(first.outputs, python_name(need.name))
    source = f"{spec.ref_of(first)}.{output}" if output else spec.ref_of(first)
    return (
        f"{what} is ambiguous: {listing(map(spec.ref_of, need.offers[:5]), 'and')} each offer it. "
        f"Say which, with `inputs: {{{need.name}: {{from: {source}}}}}`."
    )


def _is_certain(need: Need) -> bool:
    return len(need.offers) == 1 and not need.is_optional


def _without_implied(spec: Spec, task: Task, own: dict[int, str], ancestry: Ancestry) -> dict[int, str]:
    """A `route` and `activation: any` go by direct edges, so for them only reading a value must not make one."""

    def would_steer(source: Task) -> bool:
        route, ref = source.config.route, task.config.id
        is_left_out = route is not None and f"{ref}'" not in route and f'{ref}"' not in route
        return is_left_out or task.config.activation == "any"

    direct = [*task.dependencies, *own]
    return {
        index: why
        for index, why in own.items()
        if not (would_steer(spec.tasks[index]) and any(ancestry.is_upstream(index, each) for each in direct))
    }
