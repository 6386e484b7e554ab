"""A pipeline or a finished run as output that needs no kernel, for a saved, untrusted or exported notebook."""

from collections.abc import Sequence
from concurrent.futures import Future, wait
from html import escape

from ..engine.model.state import RunState
from ..spec.durations import format_duration
from ..spec.resolved import Spec, Task
from .drawing import MARGIN, as_image, draw, size_of
from .geometry import Geometry
from .layout import Layout
from .looks import LOOKS, caption, elapsed, gated_steps, kind_of, look_of, run_look, status_counts, usage_caption
from .page import page
from .panel import badge
from .plain import one_line
from .task_rows import errors_of, more_note, task_rows
from .values import message_html, table

MAX_DRAWN_TASKS = 300
"""Above this many tasks, a graph is too small to read, and too large to save."""
_LAYOUT_TIMEOUT = 15
_MAX_ROWS = 60
_MAX_SVG_LENGTH = 200_000
_OPEN_ROW = (
    "const row = this.parentNode.querySelector(`[data-row='${event.target.dataset.task}']`)?.closest('tr');"
    "row?.querySelector('details')?.setAttribute('open', ''); row?.scrollIntoView({block: 'nearest'})"
)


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
    task_table = "" if svg else table(["Task", "Kind", "Does"], rows) + more_note(len(spec.tasks) - len(rows))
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
            table(["Task", "State", "Details"], task_rows(spec, state, shown), "tg-tasks"),
            more_note(len(spec.tasks) - len(shown)),
        ]
    )
    errors = next(filter(None, map(errors_of, state.failures.values())), "")
    return _bundle(html, run_text(spec, state, hints), svg, errors)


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


def _bundle(html: str, text: str, svg: str | None, errors: str = "") -> dict[str, str]:
    return {"text/html": page(html, f"{text}\n\n{errors}"), "text/plain": text} | (
        {"image/svg+xml": svg} if svg else {}
    )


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
        return '<p class="tg-muted">The graph is left out, to keep the notebook small.</p>', None
    image = as_image(svg, "The graph of the pipeline")
    if state is None:
        return f'<div class="tg-picture">{image}</div>', svg
    targets = "".join(_click_target(layout.result(), task.index) for task in _tasks_to_list(spec, state))
    return f'<div class="tg-picture" onclick="{_OPEN_ROW}">{image}{targets}</div>', svg


def _click_target(geometry: Geometry, index: int) -> str:
    box, (width, height) = geometry.nodes[index], size_of(geometry)
    left, top = (box.x + MARGIN) / width, (box.y + MARGIN) / height
    place = f"left:{left:.1%};top:{top:.1%};width:{box.width / width:.1%};height:{box.height / height:.1%}"
    return f'<span data-task="{index}" style="{place}"></span>'


def _tasks_to_list(spec: Spec, state: RunState) -> list[Task]:
    """Up to `_MAX_ROWS` tasks, in execution order. Failures and open gates take priority."""
    priority = [
        spec.references.index[task_id] for task_id in [*state.failures, *gated_steps(state)] if task_id in state.tasks
    ]
    chosen = list(dict.fromkeys([*priority[:_MAX_ROWS], *spec.order[:_MAX_ROWS]]))[:_MAX_ROWS]
    return [spec.tasks[index] for index in sorted(chosen, key=spec.ancestry.rank.__getitem__)]
