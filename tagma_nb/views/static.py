"""A pipeline or an ended run as output that needs no kernel: for a saved or untrusted notebook, or an export."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from html import escape

from ..engine.model.state import RunState, TaskState
from ..engine.model.status import FAILURES, Status
from ..engine.values.rendering import describe
from ..spec.durations import format_duration
from ..spec.resolved import Spec, Task
from .drawing import as_image, draw
from .layout import Geometry, Layout
from .looks import LOOKS, caption, elapsed, gated_steps, kind_of, look_of, run_look, tally, usage_caption
from .panel import badge, facts, has_object, output_html, state_badge
from .plain import one_line
from .resources import stylesheet
from .values import sentence, table

MOST_DRAWN = 300
"""Past this many tasks a picture is too small to read, and too large to save."""
_LAYOUT_PATIENCE = 15
_MOST_ROWS = 60
_MOST_PARTS = 6
_GIST = 110
_TEXT_BYTES = 3000
_LARGEST_PICTURE = 200_000
_DETAILS_BYTES = 400_000


def wait_for_layout(spec: Spec) -> Future[Geometry] | None:
    if len(spec.tasks) > MOST_DRAWN:
        return None
    layout = Layout(spec).result
    wait([layout], _LAYOUT_PATIENCE)
    return layout


def pipeline_bundle(spec: Spec, layout: Future[Geometry] | None, notes: Sequence[str] = ()) -> dict[str, str]:
    size = f"{len(spec.tasks):,} task{'s' * (len(spec.tasks) != 1)}"
    picture, svg = _picture(spec, layout, None)
    rows = [
        [escape(spec.ref_of(task)), escape(kind_of(task)), escape(one_line(task.text, 80))]
        for task in spec.tasks[:_MOST_ROWS]
    ]
    listed = "" if svg else table(["Task", "Kind", "Does"], rows) + _more(len(spec.tasks) - len(rows))
    html = (
        _heading(spec.name, [size])
        + picture
        + listed
        + "".join(f'<p class="tg-muted">{sentence(note)}</p>' for note in notes)
    )
    return _bundle(html, "\n".join([f"{spec.name}: {size}", *notes]), svg)


def run_bundle(
    spec: Spec, state: RunState, layout: Future[Geometry] | None, advice: Sequence[str] = ()
) -> dict[str, str]:
    picture, svg = _picture(spec, layout, state)
    figures = [tally(state), format_duration(elapsed(state)), usage_caption(state.usage)]
    cause = state.first_cause()
    lines = [f"<b>First cause:</b> {sentence(one_line(cause, 600))}"] if cause else []
    lines += map(sentence, advice)
    banner = f'<div class="tg-cause" data-look="{run_look(state)}">{"<br>".join(lines)}</div>' * bool(lines)
    shown = _most_telling(spec, state)
    html = "".join(
        [
            _heading(state.mask(spec.name), figures, badge(run_look(state))),
            banner,
            f'<p class="tg-muted">{sentence(" ".join(state.notes))}</p>' * bool(state.notes),
            picture,
            table(["Task", "State", "Details"], _rows(spec, state, shown), "tg-tasks"),
            _more(len(spec.tasks) - len(shown)),
        ]
    )
    return _bundle(html, run_text(spec, state, advice), svg)


def run_text(spec: Spec, state: RunState, advice: Sequence[str] = ()) -> str:
    gated, shown = gated_steps(state), _most_telling(spec, state)
    width = max(len(spec.ref_of(task)) for task in shown)
    lines = [f"{state.mask(spec.name)}: {LOOKS[run_look(state)]} ({tally(state)})", *state.notes]
    for task in shown:
        own = state.tasks[task.id]
        said = own.reason or (not own.reused and own.note)
        reason = f"{':' if own.reason else ','} {one_line(said, 200)}" if said else ""
        lines.append(f"  {spec.ref_of(task):{width}}  {caption(own, look_of(own, state, gated))}{reason}")
    if len(shown) < len(spec.tasks):
        lines.append(f"  ... and {len(spec.tasks) - len(shown):,} more")
    return "\n".join([*lines, *advice])


def page(html: str) -> str:
    """The ignore classes keep MathJax away from dollar signs."""
    style = f"<style>{stylesheet('looks.css', 'shared.css')}</style>"
    return f'<div class="tg tg-static tex2jax_ignore mathjax_ignore">{style}{html}</div>'


def _bundle(html: str, text: str, svg: str | None) -> dict[str, str]:
    return {"text/html": page(html), "text/plain": text} | ({"image/svg+xml": svg} if svg else {})


def _heading(name: str, figures: Sequence[str], status: str = "") -> str:
    said = escape(" · ".join(filter(None, figures)))
    title = f'<b class="tg-title">{escape(one_line(name, 80))}</b>'
    return f'<div class="tg-head">{title} {status} <span class="tg-muted">{said}</span></div>'


def _picture(spec: Spec, layout: Future[Geometry] | None, state: RunState | None) -> tuple[str, str | None]:
    if layout is None or len(spec.tasks) > MOST_DRAWN or not layout.done():
        return "", None
    if error := layout.exception():
        return f'<p class="tg-muted">{sentence(str(error))}</p>', None
    svg = draw(spec, layout.result(), state, standalone=True)
    if len(svg) > _LARGEST_PICTURE:
        return "", None
    return f'<div class="tg-picture">{as_image(svg, "The graph of the pipeline")}</div>', svg


def _more(count: int) -> str:
    return f'<p class="tg-muted">… and {count:,} more.</p>' if count > 0 else ""


def _most_telling(spec: Spec, state: RunState) -> list[Task]:
    """As many tasks as fit, in running order. Failures and open gates are never the ones left out."""
    pressing = [
        spec.references.index[task_id] for task_id in [*state.failures, *gated_steps(state)] if task_id in state.tasks
    ]
    chosen = list(dict.fromkeys([*pressing[:_MOST_ROWS], *spec.order[:_MOST_ROWS]]))[:_MOST_ROWS]
    return [spec.tasks[index] for index in sorted(chosen, key=spec.ancestry.rank.__getitem__)]


def _rows(spec: Spec, state: RunState, shown: list[Task]) -> Iterator[list[str]]:
    gated, first_failure = gated_steps(state), next(iter(state.failures), None)
    room = _DETAILS_BYTES
    details = {}
    for task in sorted(shown, key=lambda task: task.id not in state.failures):
        html = _details(state.tasks[task.id], task, is_open=task.id == first_failure) if room > 0 else ""
        details[task] = html if len(html) <= room else sentence(one_line(state.tasks[task.id].reason or "", 200))
        room -= len(details[task].encode())
    for task in shown:
        own = state.tasks[task.id]
        name = task.label if task.config.name else spec.ref_of(task)
        yield [escape(one_line(state.mask(name), 60)), state_badge(own, look_of(own, state, gated)), details[task]]


def _details(task: TaskState, definition: Task | None, *, is_open: bool = False) -> str:
    said_in_gist = ("Reason", "Note") if len(task.reason or "") <= _GIST else ()
    body = facts(task, definition, _TEXT_BYTES, said_in_gist) + output_html(task, _TEXT_BYTES)
    parts = sorted((task.parts or {}).values(), key=lambda part: part.status not in FAILURES)
    if parts:
        rows = ([escape(part.label), state_badge(part), _details(part, None)] for part in parts[:_MOST_PARTS])
        body += table((), rows) + _more(len(parts) - _MOST_PARTS)
    if task.earlier:
        earlier = task.earlier[-_MOST_PARTS:]
        rows = (
            [f"lap {each.lap}, attempt {each.attempt}", state_badge(each), _details(each, None)] for each in earlier
        )
        body += f'<div class="tg-label">Earlier</div>{table((), rows)}{_more(len(task.earlier) - _MOST_PARTS)}'
    if not body or task.status is Status.SKIPPED:
        return sentence(one_line(task.reason or "", 200))
    return f"<details{' open' * is_open}><summary>{_gist(task, definition)}</summary>{body}</details>"


def _gist(task: TaskState, definition: Task | None) -> str:
    if task.reason:
        return sentence(one_line(task.reason, _GIST))
    last_line = (task.update.normalized_output or task.update.stdout).rstrip().rpartition("\n")[2]
    said = last_line or (task.mask(describe(task.value)) if has_object(task) else "")
    why = (
        f' <span class="tg-muted">({sentence(one_line(task.note, _GIST))})</span>'
        if task.note and not task.reused
        else ""
    )
    return (
        escape(one_line(said, _GIST) or (one_line(task.mask(definition.text), _GIST) if definition else "details"))
        + why
    )
