"""The details of one task as HTML, for both the live view and the static one."""

from collections.abc import Container, Iterator
from html import escape
from typing import Any

from ..engine.model.events import ToolCall
from ..engine.model.results import IN_STDOUT, NOT_HELD, Result
from ..engine.model.state import TaskState
from ..engine.model.status import FAILURES, UNFINISHED, Status
from ..engine.model.step_id import StepId
from ..engine.values.item_table import columns_of, item_rows, shown_value
from ..engine.values.previews import cell_text, is_figure, preview_of_saved
from ..engine.values.rendering import describe
from ..spec.resolved import Task
from ..store.masking import Masker
from ..store.values import LoadedOnUse
from .looks import LOOKS, caption, usage_caption
from .plain import clean_text, one_line
from .values import display_html, markdown, message_html, pre, saved_html, table, value_html

_MAX_ITEMS, _MAX_COLUMNS, _MAX_CALLS = 24, 10, 50
_HEADINGS = {
    "command": "Command",
    "prompt": "Prompt",
    "python": "Function",
    "ask": "Question",
    "uses": "Pipeline",
    "notify": "Message",
}


def badge(look: str, text: str | None = None) -> str:
    """The inline style is for an untrusted notebook, which strips style sheets. It reads in either theme."""
    style = f"color:#fff;background-color:{LOOKS[look].color};padding:1px 6px;white-space:nowrap"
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


def value_description(task: TaskState) -> str:
    """A few words on the task's value. Empty if it has none, or that is just its stdout."""
    result = task.result
    if result is None or task.status is not Status.SUCCESS or result.held is None or result.held is IN_STDOUT:
        return ""
    if result.held is not NOT_HELD:
        return task.mask(describe(result.held))
    description = preview_of_saved(result.saved, task.mask).description if result.saved else ""
    return "" if description == "None" else description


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
    if thinking := task.thinking.strip():
        latest = thinking if len(thinking) <= limit else f"… {thinking[-limit:]}"
        yield "Thinking", pre(clean_text(latest), "tg-muted")
    if task.calls:
        yield "Tool calls", table(("Tool", "Arguments", "Result"), map(_call_cells, task.calls[-_MAX_CALLS:]))
    if task.item_count and task.status not in UNFINISHED:
        yield "Items", _items_html(task)
    elif result and task.status is Status.SUCCESS and result.outputs:
        yield (
            "Outputs",
            table((), ((f"<code>{escape(name)}</code>", _output_html(result, name, mask)) for name in result.outputs)),
        )
    if update.normalized_output:
        is_scripted = update.resolved_driver == "scripted"
        yield "Answer (scripted)" if is_scripted else "Answer", markdown(update.normalized_output[: 2 * limit])
    elif task.is_remote:
        yield "Value", escape(value_description(task))
    elif result and not task.item_count and value_description(task) and not _is_shown_elsewhere(task, result):
        yield (
            "Value",
            saved_html(result.saved, mask)
            if result.saved and result.held is NOT_HELD
            else value_html(result.held, mask),
        )
    if task.displays:
        yield "Shown", "".join(map(display_html, task.displays))
    if usage := update.usage and usage_caption(update.usage):
        yield "Usage", f"<div>{escape(usage)}</div>"


def _call_cells(call: ToolCall) -> tuple[str, str, str]:
    result = badge("waiting") if call.result is None else pre(clean_text(call.result))
    failure = badge("failed") if call.is_error else ""
    return f"<code>{escape(call.tool)}</code>", pre(clean_text(call.arguments)), failure + result


def _items_html(task: TaskState) -> str:
    """The first items, and the first that failed."""
    items = task.items
    failed = [each for each in items[_MAX_ITEMS:] if each.status in FAILURES][: _MAX_ITEMS // 2]
    shown = items[: _MAX_ITEMS - len(failed)] + failed
    rows = item_rows(shown, lambda saved: shown_value(saved, task.mask))
    columns = [name for name in columns_of(rows) if any(row.get(name) is not None for row in rows)]
    columns = [name for position, name in enumerate(columns) if position < _MAX_COLUMNS or name in ("status", "reason")]

    def cell(row: dict[str, Any], name: str) -> str:
        text = "" if name == "reason" and not row[name] else cell_text(row[name]) if name in row else ""
        return badge(row[name]) if name == "status" else escape(one_line(task.mask(text), 60))

    cells = (
        [str(StepId(item.id).item), *(cell(row, name) for name in columns)]
        for item, row in zip(shown, rows, strict=True)
    )
    rest = f"{len(shown)} of {len(items):,} items. <code>to_frame()</code> has them all." * (len(shown) < len(items))
    grid = table(["", *(escape(task.mask(name)) for name in columns)], cells)
    return f'<div class="tg-scroll">{grid}</div><div class="tg-muted">{rest}</div>'


def _output_html(result: Result, name: str, mask: Masker) -> str:
    saved = result.saved_outputs.get(name)
    return (
        saved_html(saved, mask)
        if saved and isinstance(result.outputs, LoadedOnUse)
        else value_html(result.outputs[name], mask)
    )


def _is_shown_elsewhere(task: TaskState, result: Result) -> bool:
    """Whether another field already shows the value: a dict under Outputs, or a figure among the displays."""
    value, preview = result.held, result.saved and result.saved.ref.preview
    if value is NOT_HELD and result.saved and result.saved.is_small and not result.saved.why_gone():
        value = result.saved.load_plain()
    if isinstance(value, dict):
        return value.keys() == set(result.outputs)
    return bool(task.displays) and (is_figure(value) or bool(preview and preview.image))
