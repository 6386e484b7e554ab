"""The details of one task as HTML, for both the live view and the static one."""

from collections.abc import Container, Iterator
from html import escape

from ..engine.model.results import IN_STDOUT, NOT_HELD
from ..engine.model.state import TaskState
from ..engine.model.status import Status
from ..engine.values.rendering import describe
from ..spec.resolved import Task
from .looks import LOOKS, caption, usage_caption
from .plain import clean_text, one_line
from .values import display_html, is_figure, markdown, message_html, pre, table, value_html

_HEADINGS = {
    "command": "Command",
    "prompt": "Prompt",
    "python": "Function",
    "ask": "Question",
    "uses": "Pipeline",
    "notify": "Message",
}


def badge(look: str, text: str | None = None) -> str:
    """The inline colour is for an untrusted notebook, which strips style sheets."""
    style = f"color:{LOOKS[look].color};white-space:nowrap"
    return f'<b class="tg-badge" data-look="{look}" style="{style}">{escape(text or str(LOOKS[look]))}</b>'


def state_badge(task: TaskState, look: str | None = None) -> str:
    look = look or task.status.value
    return badge(look, caption(task, look))


def fields_html(task: TaskState, definition: Task | None, limit: int, exclude: Container[str] = ()) -> str:
    """The task's inputs and results as labelled fields. `limit` caps each text, and `exclude` names labels to omit."""
    return "".join(
        f'<div class="tg-fact"><div class="tg-label">{label}</div>{html}</div>'
        for label, html in _fields(task, definition, limit)
        if label not in exclude
    )


def output_tails(task: TaskState, limit: int) -> dict[str, str]:
    """The tails of stdout and stderr, by label. Stdout is omitted if it only repeats an agent's answer."""
    streams = {"Output": clean_text(task.tail("stdout", limit)), "Errors": clean_text(task.tail("stderr", limit))}
    if task.update.normalized_output and streams["Output"].strip() == clean_text(task.update.normalized_output).strip():
        del streams["Output"]
    return {label: text for label, text in streams.items() if text.strip()}


def output_html(task: TaskState, limit: int) -> str:
    streams = output_tails(task, limit).items()
    return "".join(
        f'<div class="tg-fact"><div class="tg-label">{label}</div>{pre(text)}</div>' for label, text in streams
    )


def has_object_value(task: TaskState) -> bool:
    """Whether the task's value is a Python object in this process, and not just its stdout."""
    held = task.result.held if task.result and task.status is Status.SUCCESS else None
    return held is not None and held is not IN_STDOUT and held is not NOT_HELD and not task.is_remote


def _fields(task: TaskState, definition: Task | None, limit: int) -> Iterator[tuple[str, str]]:
    update, result, mask = task.update, task.result, task.mask
    if update.reason:
        yield (
            "Note" if task.status is Status.SUCCESS else "Reason",
            f'<div class="tg-text">{message_html(update.reason[:limit])}</div>',
        )
    if update.note:
        yield "Reuse", f'<div class="tg-text">{message_html(update.note)}</div>'
    source = update.detail or mask((result and result.detail) or (definition.text if definition else ""))
    if source:
        yield (
            _HEADINGS[definition.kind] if definition else "Ran",
            pre(source if len(source) <= limit else f"{source[:limit]} …"),
        )
    if inputs := update.inputs or (result and result.inputs):
        yield (
            "Inputs",
            table((), ((f"<code>{escape(name)}</code>", escape(one_line(text, 200))) for name, text in inputs.items())),
        )
    if task.outputs:
        rows = ((f"<code>{escape(name)}</code>", value_html(value, mask)) for name, value in task.outputs.items())
        yield "Outputs", table((), rows)
    if update.normalized_output:
        is_scripted = update.resolved_driver == "scripted"
        yield "Answer (scripted)" if is_scripted else "Answer", markdown(update.normalized_output[: 2 * limit])
    elif has_object_value(task) and not _is_shown_elsewhere(task):
        yield "Value", value_html(task.value, mask)
    elif task.is_remote and result:
        yield "Value", escape(describe(result.held))
    if task.displays:
        yield "Shown", "".join(map(display_html, task.displays))
    if usage := update.usage and usage_caption(update.usage):
        yield "Usage", f"<div>{escape(usage)}</div>"


def _is_shown_elsewhere(task: TaskState) -> bool:
    """Whether another field already shows the value: a dict under Outputs, or a figure among the displays."""
    value = task.value
    return value.keys() == task.outputs.keys() if isinstance(value, dict) else bool(task.displays) and is_figure(value)
