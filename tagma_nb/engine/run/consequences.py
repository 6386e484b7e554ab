"""What rejecting a gate will do, in words for the person who decides."""

from ...spec.graph import reach
from ...spec.problems import plural
from ...spec.resolved import Task
from ..kinds.host import Question
from .gates import IfRejected
from .pipeline_run import PipelineRun


def if_rejected(pipeline: PipelineRun, task: Task, question: Question, *, is_item: bool) -> IfRejected:
    if question.call is not None:
        return IfRejected("Reject tells the model so, with your comment, and it goes on.")
    spec, ending = pipeline.spec, _ending(pipeline, task)
    for index, (head, edge) in enumerate(task.back_edges if question.kind != "lap" and not is_item else ()):
        if edge.after != "rejection":
            continue
        if pipeline.scheduler.is_at_limit(task, index) and edge.on_limit != "ask":
            return IfRejected(f"This is the last lap, so Reject {ending}.")
        condition = f", if `{edge.when.strip()}`" if edge.when else ""
        where = (
            f"`{spec.ref_of(spec.tasks[head])}` for lap {pipeline.scheduler.laps.count[head] + 1} of {edge.max_laps}"
        )
        return IfRejected(f"Send back takes your comment to {where}{condition}. Stop {ending}.", sends_back=True)
    return IfRejected(f"Reject {ending}.")


def _ending(pipeline: PipelineRun, task: Task) -> str:
    spec, ends = pipeline.spec, f"ends `{pipeline.spec.ref_of(task)}`"
    if task.track.on_failure == "stop_all":
        return f"{ends} and stops the {'pipeline that it is in' if pipeline.caller else 'whole run'}"
    if task.track.on_failure == "ignore":
        return f"{ends}, and the tasks after it still run"
    onward = [each.dependents for each in spec.tasks]
    skipped = reach(task.dependents, onward, lambda index: spec.tasks[index].config.activation != "always")
    return f"{ends} and skips {plural(len(skipped), 'task')} after it" if skipped else ends
