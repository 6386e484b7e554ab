"""An `ask` task."""

from ...approvals import FormField
from ...spec.resolved import Task
from ..job import Job


async def run_ask(job: Job) -> None:
    question = job.resolved_text()
    job.execution.pause(job)
    decision = await job.runner.gates.ask(
        job, "question", question, timeout=job.task.config.timeout, form=form_of(job.task), notify=job.task.config.to
    )
    job.result.held = decision.value
    job.result.outputs = {
        name: each.value if each.has("value") else decision.value[name] for name, each in job.task.outputs.items()
    }
    if job.plan.completions:
        await job.execution.unpause(job)


def form_of(task: Task) -> tuple[FormField, ...]:
    return tuple(
        FormField(name, each.type, each.enum, each.json_schema, each.description, not each.has("default"), each.default)
        for name, each in task.outputs.items()
        if not each.has("value")
    )
