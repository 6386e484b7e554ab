"""All about one task, as HTML. The live view and the saved one both show this."""

from collections.abc import Container, Iterator
from html import escape

from ..engine.model.results import IN_STDOUT, NOT_HELD
from ..engine.model.state import TaskState
from ..engine.model.status import Status
from ..engine.values.rendering import describe
from ..spec.resolved import Task
from .looks import LOOKS, caption, usage_caption
from .plain import as_shown, one_line
from .values import display_html, is_figure, markdown, pre, sentence, table, value_html

_HEADINGS = {
    "command": "Command",
    "prompt": "Prompt",
    "python": "Function",
    "ask": "Question",
    "uses": "Pipeline",
    "notify": "Message",
}


def badge(look: str, text: str | None = None) -> str:
    """The inline colour is for an untrusted notebook, which drops style sheets."""
    style = f"color:{LOOKS[look].color};white-space:nowrap"
    return f'<b class="tg-badge" data-look="{look}" style="{style}">{escape(text or str(LOOKS[look]))}</b>'


def state_badge(task: TaskState, look: str | None = None) -> str:
    look = look or task.status.value
    return badge(look, caption(task, look))


def facts(task: TaskState, definition: Task | None, limit: int, without: Container[str] = ()) -> str:
    """What the task was asked and what it gave. `limit` bounds each piece of text."""
    return "".join(
        f'<div class="tg-fact"><div class="tg-label">{label}</div>{html}</div>'
        for label, html in _facts(task, definition, limit)
        if label not in without
    )


def output(task: TaskState, limit: int) -> dict[str, str]:
    """The ends of its streams, by label. An agent's answer is not shown twice."""
    streams = {"Output": as_shown(task.tail("stdout", limit)), "Errors": as_shown(task.tail("stderr", limit))}
    if task.update.normalized_output and streams["Output"].strip() == as_shown(task.update.normalized_output).strip():
        del streams["Output"]
    return {label: text for label, text in streams.items() if text.strip()}


def output_html(task: TaskState, limit: int) -> str:
    streams = output(task, limit).items()
    return "".join(
        f'<div class="tg-fact"><div class="tg-label">{label}</div>{pre(text)}</div>' for label, text in streams
    )


def has_object(task: TaskState) -> bool:
    """Whether it has a value that is more than its output."""
    held = task.result.held if task.result and task.status is Status.SUCCESS else None
    return held is not None and held is not IN_STDOUT and held is not NOT_HELD and not task.is_remote


def _facts(task: TaskState, definition: Task | None, limit: int) -> Iterator[tuple[str, str]]:
    update, result, mask = task.update, task.result, task.mask
    if update.reason:
        yield (
            "Note" if task.status is Status.SUCCESS else "Reason",
            f'<div class="tg-text">{sentence(update.reason[:limit])}</div>',
        )
    if update.note:
        yield "Reuse", f'<div class="tg-text">{sentence(update.note)}</div>'
    asked = update.detail or mask((result and result.detail) or (definition.text if definition else ""))
    if asked:
        yield (
            _HEADINGS[definition.kind] if definition else "Ran",
            pre(asked if len(asked) <= limit else f"{asked[:limit]} …"),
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
    elif has_object(task) and not _is_shown_elsewhere(task):
        yield "Value", value_html(task.value, mask)
    elif task.is_remote and result:
        yield "Value", escape(describe(result.held))
    if task.displays:
        yield "Shown", "".join(map(display_html, task.displays))
    if usage := update.usage and usage_caption(update.usage):
        yield "Usage", f"<div>{escape(usage)}</div>"


def _is_shown_elsewhere(task: TaskState) -> bool:
    """The value is just its outputs, or a figure, and its open figures are among what it showed."""
    value = task.value
    return value.keys() == task.outputs.keys() if isinstance(value, dict) else bool(task.displays) and is_figure(value)
