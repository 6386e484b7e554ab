"""Where the run goes after a task: back along a `loop`, or on to the dependents that its `route` chooses."""

from ...plugins import TaskError
from ...spec.names import python_name
from ...spec.problems import listing
from ...spec.resolved import Spec, Task
from ..kinds.context import TaskContext
from ..model.status import Status
from ..schedule.scheduler import Scheduler
from ..values.rendering import describe
from .expressions import evaluate, is_true


async def choose_branch(context: TaskContext, scheduler: Scheduler) -> None:
    """Set the result's `back_edge` and `route`."""
    task, result = context.task, context.result
    scope = context.scope.with_origins(context.plan.branch_origins)
    after = "success" if result.status is Status.SUCCESS else "failure"
    if result.rejection is not None:
        after = "rejection"
    back_edge, goes_on = None, True
    for index, (_, edge) in enumerate(task.back_edges):
        if edge.after == after and (edge.when is None or await is_true(context, scope, edge.when)):
            back_edge, goes_on = index, edge.on_limit == "continue" and scheduler.is_at_limit(task, index)
            break
    if goes_on and task.config.route and after == "success":
        result.route = _route(scope.pipeline.spec, task, await evaluate(context, scope, task.config.route, "route"))
    result.back_edge = back_edge


def _route(spec: Spec, task: Task, chosen: object) -> frozenset[int]:
    ids = [chosen] if isinstance(chosen, str) else [] if chosen is None else chosen
    if not isinstance(ids, list | tuple | set | frozenset) or not all(isinstance(each, str) for each in ids):
        raise TaskError(f"`route` must give a task's id or a list of ids, not {describe(chosen)}")
    dependents = [spec.tasks[index] for index in task.dependents]
    own_track_last = sorted(dependents, key=lambda each: each.track is task.track)
    known = {
        name: each.index for each in own_track_last for name in (python_name(each.config.id), each.config.id, each.id)
    }
    for unknown in (each for each in ids if each not in known):
        names = [each.config.id for each in dependents]
        choices = f"Its dependents are {listing(names, 'and')}" if names else "It has none"
        raise TaskError(f"`route` gave `{unknown}`, which is not a direct dependent. {choices}")
    return frozenset(known[each] for each in ids)
