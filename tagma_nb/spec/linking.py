"""Joining tasks by their dependencies and their loops."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from .graph import Ancestry, References, cycles, reverse, topological_order
from .loops import find_loops
from .problems import Problems, Where
from .resolved import Spec, Task

_MAX_CYCLE_SHOWN = 12


def link(spec: Spec, problems: Problems, *, is_final: bool) -> Spec:
    """Fill in the tasks' edges. Unless `is_final`, a loop is left open if an inferred edge may yet close it."""
    tasks = spec.tasks
    for task in tasks:
        needed = [_resolve_ref(ref, task, ("depends_on",), spec.references, problems) for ref in task.config.depends_on]
        if task.config.continue_from:
            task.continues = _resolve_ref(
                task.config.continue_from, task, ("continue_from",), spec.references, problems
            )
            needed.append(task.continues)
        needed += spec.inferred.get(task.index, ())
        task.dependencies = tuple([index for index in dict.fromkeys(needed) if index is not None])
    dependencies = [task.dependencies for task in tasks]
    dependents = reverse(dependencies)
    for task, following in zip(tasks, dependents, strict=True):
        task.dependents = tuple(following)
    order = topological_order(dependencies, dependents)
    spec = replace(spec, order=order, ancestry=Ancestry(dependencies, order))
    if len(order) == len(tasks):
        return _link_loops(spec, problems, is_final=is_final)
    for cycle in cycles(dependents):
        problems.add(*_explain_cycle(spec, cycle))
    return spec


def _explain_cycle(spec: Spec, cycle: Sequence[int]) -> tuple[Where, str]:
    tasks, head = spec.tasks, spec.tasks[cycle[0]]
    steps = [tasks[index].id for index in cycle]
    if len(steps) > _MAX_CYCLE_SHOWN:
        steps[_MAX_CYCLE_SHOWN - 2 : -2] = ["..."]
    lead = f"these tasks wait for each other in a cycle: {' → '.join(steps)}."
    loop = f"`loop: {{to: {head.config.id}, max_laps: 3}}`"
    reasons = [
        f"`{spec.ref_of(tasks[later])}` needs `{spec.ref_of(tasks[earlier])}` for {why}"
        for earlier, later in pairwise(cycle)
        if (why := spec.inferred.get(later, {}).get(earlier))
    ]
    if not reasons:
        return (*head.where, "depends_on"), f"{lead} Remove one dependency. To repeat them, give the last one {loop}."
    return head.where, (
        f"{lead} {'; '.join(reasons[:_MAX_CYCLE_SHOWN])}. Rename one of these. "
        f"To repeat them, give the last one {loop}, and read its value as `previous`."
    )


def _resolve_ref(ref: str, task: Task, key: Where, references: References, problems: Problems) -> int | None:
    full_id = references.find(ref, task.track.id)
    if full_id is None:
        problems.add((*task.where, *key), references.explain_missing(ref, problems.hint))
        return None
    return references.index[full_id]


def _link_loops(spec: Spec, problems: Problems, *, is_final: bool) -> Spec:
    tasks, ancestry = spec.tasks, spec.ancestry
    tails: dict[int, list[int]] = defaultdict(list)
    for task in tasks:
        for position, back_edge in enumerate(task.config.loop):
            can_be_rejected = task.config.trigger or (task.kind == "ask" and not task.config.has_items)
            if back_edge.after == "rejection" and not can_be_rejected:
                problems.add(
                    (*task.where, "loop", position, "after"),
                    "nobody can reject this task as a whole. Give it `trigger: manual`, or put the loop on an `ask`.",
                )
            head = _resolve_ref(back_edge.to, task, ("loop", position, "to"), spec.references, problems)
            if head is None:
                continue
            if head == task.index or ancestry.is_upstream(head, task.index):
                task.back_edges += ((head, back_edge),)
                tails[head].append(task.index)
            elif is_final or ancestry.is_upstream(task.index, head) or not any(map(_may_read_names, tasks)):
                problems.add(
                    (*task.where, "loop", position, "to"),
                    f"a loop goes back, but `{back_edge.to}` is not upstream of `{task.config.id}`. "
                    "Add it to `depends_on`.",
                )
    if not tails:
        return spec
    loops = find_loops(tails, spec.dependencies, [task.dependents for task in tasks], ancestry.rank)
    for loop in sorted(loops.values(), key=lambda loop: (-len(loop.body), ancestry.rank[loop.head])):
        for index in loop.body:
            tasks[index].loop = index if index in loops else loop.head
    return replace(spec, loops=loops)


def _may_read_names(task: Task) -> bool:
    config = task.config
    return bool(config.python or config.inputs or config.when or config.item_expressions or "{{" in task.text)
