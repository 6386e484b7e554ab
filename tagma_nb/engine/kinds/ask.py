"""An `ask` task."""

from ...approvals.messages import form_of
from ..values.scope import filled_text
from .context import TaskContext
from .host import Question


async def run_ask(context: TaskContext) -> None:
    task, result = context.task, context.result
    result.detail = message = filled_text(task, context.scope.text)
    hidden = context.host.answers_to_hide()
    decision = await context.host.ask(
        Question(
            "question",
            message,
            task.config.timeout,
            form=form_of(task, hidden),
            notify=task.config.to,
            is_secret="" in hidden,
        )
    )
    result.held = decision.value
    result.outputs = {
        name: each.value if each.has("value") else decision.value[name] for name, each in task.outputs.items()
    }
