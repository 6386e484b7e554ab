"""The rows of a finished run's table, within a size that a notebook can hold. Errors are the last thing left out."""

import re
from collections.abc import Iterator
from html import escape

from ..engine.model.state import RunState, TaskState
from ..engine.model.status import FAILURES, Status
from ..spec.resolved import Spec, Task
from .looks import gated_steps, look_of
from .panel import fields_html, output_html, state_badge, value_description
from .plain import one_line
from .values import message_html, pre, table

_MAX_PARTS = 6
_SUMMARY_LENGTH = 110
_TEXT_BYTES = 3000
_DETAILS_BYTES = 400_000
_FIGURE = re.compile(r'<img alt="A figure"[^>]*>')
_LEFT_OUT = '<div class="tg-muted">{} is left out, to keep the notebook small. <code>run.show()</code> has it.</div>'
_FIGURE_LEFT_OUT = _LEFT_OUT.format("A figure")
_REST_LEFT_OUT = _LEFT_OUT.format("The rest")


def task_rows(spec: Spec, state: RunState, shown: list[Task]) -> Iterator[list[str]]:
    gated, details = gated_steps(state), _details_within_budget(state, shown)
    for task in shown:
        task_state, name = state.tasks[task.id], task.label if task.config.name else spec.ref_of(task)
        yield [
            f'<span data-row="{task.index}">{escape(one_line(state.mask(name), 60))}</span>',
            state_badge(task_state, look_of(task_state, state, gated)),
            details[task],
        ]


def more_note(count: int) -> str:
    return f'<p class="tg-muted">… and {count:,} more.</p>' if count > 0 else ""


def errors_of(task: TaskState, limit: int = _TEXT_BYTES) -> str:
    """What the task, or its first failed part, wrote to standard error."""
    failed = (each for each in task.walk() if each.status in FAILURES)
    return next(filter(None, (each.tail("stderr", limit).rstrip() for each in failed)), "")


def _details_within_budget(state: RunState, shown: list[Task]) -> dict[Task, str]:
    """Every task's text gets its room before any figure does, and failed tasks come first."""
    first_failure, room, details = next(iter(state.failures), None), _DETAILS_BYTES, {}
    for task in sorted(shown, key=lambda task: task.id not in state.failures):
        task_state, is_open = state.tasks[task.id], task.id == first_failure
        html = _details(task_state, task, is_open=is_open) if room > 0 else None
        if html is None or len(_FIGURE.sub("", html).encode()) > room:
            errors = errors_of(task_state, _TEXT_BYTES if room > 0 else _TEXT_BYTES // 6)
            html = _folded(task_state, task, (pre(errors) if errors else "") + _REST_LEFT_OUT, is_open=is_open)
        details[task] = html
        room -= len(_FIGURE.sub("", html).encode())

    def if_there_is_room(figure: re.Match[str]) -> str:
        nonlocal room
        if len(figure[0]) > room:
            return _FIGURE_LEFT_OUT
        room -= len(figure[0])
        return figure[0]

    return {task: _FIGURE.sub(if_there_is_room, html) for task, html in details.items()}


def _details(task: TaskState, definition: Task | None, *, is_open: bool = False) -> str:
    already_in_summary = ("Reason", "Note") if len(task.reason or "") <= _SUMMARY_LENGTH else ()
    body = fields_html(task, definition, _TEXT_BYTES, already_in_summary) + output_html(task, _TEXT_BYTES)
    parts = sorted(task.items or (task.parts or {}).values(), key=lambda part: part.status not in FAILURES)
    if parts:
        rows = ([escape(part.label), state_badge(part), _details(part, None)] for part in parts[:_MAX_PARTS])
        body += table((), rows) + more_note(len(parts) - _MAX_PARTS)
    if task.earlier:
        earlier = task.earlier[-_MAX_PARTS:]
        rows = (
            [f"lap {each.lap}, attempt {each.attempt}", state_badge(each), _details(each, None)] for each in earlier
        )
        body += f'<div class="tg-label">Earlier</div>{table((), rows)}{more_note(len(task.earlier) - _MAX_PARTS)}'
    if not body or task.status is Status.SKIPPED:
        return message_html(one_line(task.reason or "", 200))
    return _folded(task, definition, body, is_open=is_open)


def _folded(task: TaskState, definition: Task | None, body: str, *, is_open: bool) -> str:
    tag = "<details open>" if is_open else "<details>"
    return f"{tag}<summary>{_summary(task, definition)}</summary>{body}</details>"


def _summary(task: TaskState, definition: Task | None) -> str:
    if task.reason:
        return message_html(one_line(task.reason, _SUMMARY_LENGTH))
    answer = re.sub(r"(?m)^\s*(```.*|#+ )|\*\*", "", (task.update.normalized_output or "")[: 10 * _SUMMARY_LENGTH])
    result = answer.strip() or task.update.stdout.rstrip().rpartition("\n")[2] or value_description(task)
    text = one_line(result, _SUMMARY_LENGTH) or (
        one_line(task.mask(definition.text), _SUMMARY_LENGTH) if definition else "details"
    )
    if task.note and not task.reused:
        return f'{escape(text)} <span class="tg-muted">({message_html(one_line(task.note, _SUMMARY_LENGTH))})</span>'
    return escape(text)
