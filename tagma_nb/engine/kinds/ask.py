"""An `ask` task."""

import contextlib
from typing import Any

from msgspec.structs import replace

from ...approvals import AnswerError, FormField
from ...approvals.messages import form_of
from ..values.fields import MissingField, follow_path
from ..values.json_text import last_json
from ..values.rendering import NotText, as_json, as_plain
from ..values.scope import filled_text
from .context import TaskContext
from .host import Question


async def run_ask(context: TaskContext) -> None:
    task, result = context.task, context.result
    result.detail = message = filled_text(task, context.scope.text)
    hidden = context.host.answers_to_hide()
    form = form_of(task, hidden)
    if context.host.item is not None:
        form = tuple(_with_default_from(context.host.special("item"), each, context) for each in form)
    question = Question(
        "question", message, task.config.timeout, form=form, notify=task.config.to, is_secret="" in hidden
    )
    decision = await context.host.ask(question)
    result.held = decision.value
    result.outputs = {
        name: each.value if each.has("value") else decision.value[name] for name, each in task.outputs.items()
    }


def _with_default_from(item: Any, field: FormField, context: TaskContext) -> FormField:
    """The part of the item that the output's `from` names, or else the part that has the output's name."""
    source = context.task.outputs[field.name].source or ""
    path = source.split(".")[1:] if source.partition(".")[0] == "item" else [field.name]
    with contextlib.suppress(MissingField, NotText, AnswerError):
        found = follow_path(last_json(item) or item if path and isinstance(item, str) else item, path, "item")
        if as_json(found) not in ("null", "NaN") and not (field.secret or context.resources.mask.finds(as_json(found))):
            return replace(field, default=field.check(as_plain(found)), required=False)
    return field
