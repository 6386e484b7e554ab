"""A pipeline or a finished run as output that needs no kernel, for a saved, untrusted or exported notebook."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from html import escape

from ..engine.model.state import RunState, TaskState
from ..engine.model.status import FAILURES, Status
from ..spec.durations import format_duration
from ..spec.resolved import Spec, Task
from .drawing import as_image, draw
from .layout import Geometry, Layout
from .looks import LOOKS, caption, elapsed, gated_steps, kind_of, look_of, run_look, status_counts, usage_caption
from .panel import badge, fields_html, output_html, state_badge, value_description
from .plain import one_line
from .resources import stylesheet
from .values import message_html, table

MAX_DRAWN_TASKS = 300
"""Above this many tasks, a graph is too small to read, and too large to save."""
_LAYOUT_TIMEOUT = 15
_MAX_ROWS = 60
_MAX_PARTS = 6
_SUMMARY_LENGTH = 110
_TEXT_BYTES = 3000
_MAX_SVG_LENGTH = 200_000
_DETAILS_BYTES = 400_000


def wait_for_layout(spec: Spec) -> Future[Geometry] | None:
    if len(spec.tasks) > MAX_DRAWN_TASKS:
        return None
    layout = Layout(spec).result
    wait([layout], _LAYOUT_TIMEOUT)
    return layout


def pipeline_bundle(spec: Spec, layout: Future[Geometry] | None, notes: Sequence[str] = ()) -> dict[str, str]:
    size = "1 task" if len(spec.tasks) == 1 else f"{len(spec.tasks):,} tasks"
    picture, svg = _picture(spec, layout, None)
    rows = [
        [escape(spec.ref_of(task)), escape(kind_of(task)), escape(one_line(task.text, 80))]
        for task in spec.tasks[:_MAX_ROWS]
    ]
    task_table = "" if svg else table(["Task", "Kind", "Does"], rows) + _more_note(len(spec.tasks) - len(rows))
    html = (
        _heading(spec.name, [size])
        + picture
        + task_table
        + "".join(f'<p class="tg-muted">{message_html(note)}</p>' for note in notes)
    )
    return _bundle(html, "\n".join([f"{spec.name}: {size}", *notes]), svg)


def run_bundle(
    spec: Spec, state: RunState, layout: Future[Geometry] | None, hints: Sequence[str] = ()
) -> dict[str, str]:
    picture, svg = _picture(spec, layout, state)
    stats = [status_counts(state), format_duration(elapsed(state)), usage_caption(state.usage)]
    cause = state.first_cause()
    lines = [f"<b>First cause:</b> {message_html(one_line(cause, 600))}"] if cause else []
    lines += map(message_html, hints)
    banner = f'<div class="tg-cause" data-look="{run_look(state)}">{"<br>".join(lines)}</div>' if lines else ""
    shown = _tasks_to_list(spec, state)
    html = "".join(
        [
            _heading(state.mask(spec.name), stats, badge(run_look(state))),
            banner,
            f'<p class="tg-muted">{message_html(" ".join(state.notes))}</p>' if state.notes else "",
            picture,
            table(["Task", "State", "Details"], _rows(spec, state, shown), "tg-tasks"),
            _more_note(len(spec.tasks) - len(shown)),
        ]
    )
    return _bundle(html, run_text(spec, state, hints), svg)


def run_text(spec: Spec, state: RunState, hints: Sequence[str] = ()) -> str:
    gated, shown = gated_steps(state), _tasks_to_list(spec, state)
    width = max(len(spec.ref_of(task)) for task in shown)
    lines = [f"{state.mask(spec.name)}: {LOOKS[run_look(state)]} ({status_counts(state)})", *state.notes]
    for task in shown:
        task_state = state.tasks[task.id]
        line = f"  {spec.ref_of(task):{width}}  {caption(task_state, look_of(task_state, state, gated))}"
        if task_state.reason:
            line += f": {one_line(task_state.reason, 200)}"
        elif task_state.note and not task_state.reused:
            line += f", {one_line(task_state.note, 200)}"
        lines.append(line)
    if len(shown) < len(spec.tasks):
        lines.append(f"  ... and {len(spec.tasks) - len(shown):,} more")
    return "\n".join([*lines, *hints])


def page(html: str) -> str:
    """Wraps HTML with our styles. The `ignore` classes stop MathJax from treating dollar signs as maths."""
    style = f"<style>{stylesheet('looks.css', 'shared.css')}</style>"
    return f'<div class="tg tg-static tex2jax_ignore mathjax_ignore">{style}{html}</div>'


def _bundle(html: str, text: str, svg: str | None) -> dict[str, str]:
    return {"text/html": page(html), "text/plain": text} | ({"image/svg+xml": svg} if svg else {})


def _heading(name: str, stats: Sequence[str], status: str = "") -> str:
    text = escape(" · ".join(filter(None, stats)))
    title = f'<b class="tg-title">{escape(one_line(name, 80))}</b>'
    return f'<div class="tg-head">{title} {status} <span class="tg-muted">{text}</span></div>'


def _picture(spec: Spec, layout: Future[Geometry] | None, state: RunState | None) -> tuple[str, str | None]:
    if layout is None or len(spec.tasks) > MAX_DRAWN_TASKS or not layout.done():
        return "", None
    if error := layout.exception():
        return f'<p class="tg-muted">{message_html(str(error))}</p>', None
    svg = draw(spec, layout.result(), state, standalone=True)
    if len(svg) > _MAX_SVG_LENGTH:
        return "", None
    return f'<div class="tg-picture">{as_image(svg, "The graph of the pipeline")}</div>', svg


def _more_note(count: int) -> str:
    return f'<p class="tg-muted">… and {count:,} more.</p>' if count > 0 else ""


def _tasks_to_list(spec: Spec, state: RunState) -> list[Task]:
    """Up to `_MAX_ROWS` tasks, in execution order. Failures and open gates take priority."""
    priority = [
        spec.references.index[task_id] for task_id in [*state.failures, *gated_steps(state)] if task_id in state.tasks
    ]
    chosen = list(dict.fromkeys([*priority[:_MAX_ROWS], *spec.order[:_MAX_ROWS]]))[:_MAX_ROWS]
    return [spec.tasks[index] for index in sorted(chosen, key=spec.ancestry.rank.__getitem__)]


def _rows(spec: Spec, state: RunState, shown: list[Task]) -> Iterator[list[str]]:
    gated, first_failure = gated_steps(state), next(iter(state.failures), None)
    bytes_left = _DETAILS_BYTES
    details = {}
    for task in sorted(shown, key=lambda task: task.id not in state.failures):
        html = _details(state.tasks[task.id], task, is_open=task.id == first_failure) if bytes_left > 0 else ""
        details[task] = (
            html if len(html) <= bytes_left else message_html(one_line(state.tasks[task.id].reason or "", 200))
        )
        bytes_left -= len(details[task].encode())
    for task in shown:
        task_state = state.tasks[task.id]
        name = task.label if task.config.name else spec.ref_of(task)
        yield [
            escape(one_line(state.mask(name), 60)),
            state_badge(task_state, look_of(task_state, state, gated)),
            details[task],
        ]


def _details(task: TaskState, definition: Task | None, *, is_open: bool = False) -> str:
    already_in_summary = ("Reason", "Note") if len(task.reason or "") <= _SUMMARY_LENGTH else ()
    body = fields_html(task, definition, _TEXT_BYTES, already_in_summary) + output_html(task, _TEXT_BYTES)
    parts = sorted(task.items or (task.parts or {}).values(), key=lambda part: part.status not in FAILURES)
    if parts:
        rows = ([escape(part.label), state_badge(part), _details(part, None)] for part in parts[:_MAX_PARTS])
        body += table((), rows) + _more_note(len(parts) - _MAX_PARTS)
    if task.earlier:
        earlier = task.earlier[-_MAX_PARTS:]
        rows = (
            [f"lap {each.lap}, attempt {each.attempt}", state_badge(each), _details(each, None)] for each in earlier
        )
        body += f'<div class="tg-label">Earlier</div>{table((), rows)}{_more_note(len(task.earlier) - _MAX_PARTS)}'
    if not body or task.status is Status.SKIPPED:
        return message_html(one_line(task.reason or "", 200))
    tag = "<details open>" if is_open else "<details>"
    return f"{tag}<summary>{_summary(task, definition)}</summary>{body}</details>"


def _summary(task: TaskState, definition: Task | None) -> str:
    if task.reason:
        return message_html(one_line(task.reason, _SUMMARY_LENGTH))
    last_line = (task.update.normalized_output or task.update.stdout).rstrip().rpartition("\n")[2]
    result = last_line or value_description(task)
    text = one_line(result, _SUMMARY_LENGTH) or (
        one_line(task.mask(definition.text), _SUMMARY_LENGTH) if definition else "details"
    )
    if task.note and not task.reused:
        return f'{escape(text)} <span class="tg-muted">({message_html(one_line(task.note, _SUMMARY_LENGTH))})</span>'
    return escape(text)
