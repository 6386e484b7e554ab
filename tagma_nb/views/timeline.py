"""A run against time: what ran when, what waited for a person, and which path decided its length."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from html import escape
from typing import NamedTuple

from ..engine.model.state import RunState, TaskState
from ..engine.model.step_id import StepId
from ..spec.durations import format_duration
from ..spec.resolved import Spec
from .looks import LOOKS, elapsed
from .plain import one_line
from .resources import stylesheet

_MOST_ROWS = 40
_MOST_BARS = 60
_MOST_LANES = 6
_ROW, _AXIS, _LABELS, _WIDTH = 26, 22, 150, 860


class Span(NamedTuple):
    task_id: str
    status: str
    """Or `gate`, for a wait for a person."""
    start: float
    """In seconds from the run's start."""
    end: float


class Timeline:
    def __init__(self, spec: Spec, state: RunState) -> None:
        self._spec, self._state = spec, state
        self._clock = state.clock
        self.length = max(elapsed(state), 0.001)
        self.spans = sorted(self._spans(), key=lambda span: span.start)
        """Every lap and attempt that ran, and every wait at a gate. What was reused is not here."""

    @property
    def critical_path(self) -> list[str]:
        """The tasks of the chain that ended last, each of which waited for the one before it."""
        return list(dict.fromkeys(span.task_id for span in self._critical))

    def svg(self) -> str:
        """As wide as its place on the page. Its labels hang out to the left."""
        by_task = defaultdict(list)
        for span in self.spans:
            by_task[span.task_id].append(span)
        critical = set(self._critical)
        longest = sorted(
            by_task, key=lambda task: -sum((each.end - each.start) * (1 + (each in critical)) for each in by_task[task])
        )
        chosen = set(longest[:_MOST_ROWS])
        shown = [task for task in by_task if task in chosen]
        height = _AXIS + _ROW * len(shown)
        rows = (self._row(task, by_task[task], critical, _AXIS + _ROW * row) for row, task in enumerate(shown))
        more = f"{len(by_task) - len(shown):,} shorter tasks are not shown" * (len(by_task) > len(shown))
        content = "".join([*self._axis(height), *rows, _key(height + 20, more)])
        size = f'width="100%" height="{height + (46 if more else 28)}"'
        return f'<svg class="tg-graph tg-timeline" role="img" aria-label="Timeline" {size}>{content}</svg>'

    def standalone_svg(self) -> str:
        inner = self.svg()
        height = int(inner.partition('height="')[2].partition('"')[0]) + 8
        inner = inner.replace('width="100%"', f'x="{_LABELS}" y="8" width="{_WIDTH - _LABELS - 24}"', 1)
        css = stylesheet("looks.css", "graph.css")
        paper = f'<style>{css}</style><rect width="100%" height="100%" rx="8" fill="#fff"/>'
        size = f'viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}" height="{height}"'
        return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{paper}{inner}</svg>'

    def __repr__(self) -> str:
        path = self.critical_path
        names = [*(StepId(each).short for each in path[:12]), *["…"] * (len(path) > 12)]
        return f"{format_duration(self.length)}; critical path: {' → '.join(names) or 'none'}"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from .drawing import as_image
        from .static import page

        picture = as_image(self.standalone_svg(), f"Timeline. {self!r}")
        return {"text/html": page(f'<div class="tg-picture">{picture}</div>'), "text/plain": repr(self)}

    def _spans(self) -> Iterator[Span]:
        for task in self._state.tasks.values():
            for each in [*task.earlier, task]:
                if span := self._span_of(each):
                    yield span
        still_open = ((each.task_id, each.created_at, self._clock) for each in list(self._state.gates.values()))
        for task_id, opened, closed in [*self._state.waits, *still_open]:
            yield Span(task_id, "gate", self._at(opened), self._at(closed))

    def _span_of(self, task: TaskState) -> Span | None:
        update = task.update
        if update.started_at is None or self._state.started_at is None or update.started_at < self._state.started_at:
            return None
        return Span(
            task.id, update.status.value, self._at(update.started_at), self._at(update.finished_at or self._clock)
        )

    def _at(self, moment: datetime) -> float:
        return min((moment - (self._state.started_at or moment)).total_seconds(), self.length)

    @cached_property
    def _critical(self) -> list[Span]:
        spec, by_task = self._spec, defaultdict(list)
        for span in sorted(self.spans, key=lambda span: (span.end, span.start)):
            by_task[spec.references.index[span.task_id]].append(span)
        senders = defaultdict(list)
        for task in spec.tasks if spec.loops else ():
            for head, _ in task.back_edges:
                senders[head].append(task.index)
        path = [max(self.spans, key=lambda span: span.end)] if self.spans else []
        for span in path:
            index = spec.references.index[span.task_id]
            before = (by_task[each] for each in (index, *spec.tasks[index].dependencies, *senders[index]))
            latest = (
                spans[at - 1] for spans in before if (at := bisect_right(spans, span.start, key=lambda each: each.end))
            )
            if waited_for := max(
                (each for each in latest if each.start < span.start), key=lambda each: each.end, default=None
            ):
                path.append(waited_for)
        return path[::-1]

    def _axis(self, height: int) -> Iterator[str]:
        steps = (0.001, 0.005, 0.02, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 300, 900, 3600, 6 * 3600, 86400)
        step = next((each for each in steps if self.length / each < 6), self.length / 4)
        for count in range(int(self.length / step) + 1):
            x = f"{100 * count * step / self.length:.2f}%"
            yield f'<line x1="{x}" x2="{x}" y1="{_AXIS - 4}" y2="{height}"/>'
            yield f'<text class="tg-tick" x="{x}" y="12">{format_duration(count * step) if count else 0}</text>'

    def _row(self, task_id: str, spans: list[Span], critical: set[Span], top: int) -> str:
        task = self._spec.find(task_id)
        is_critical = not critical.isdisjoint(spans)
        name = escape(one_line(self._state.mask(task.label if task.config.name else self._spec.ref_of(task)), 17))
        label = f'<text class="tg-task{" tg-critical" * is_critical}" x="-10" y="{top + 17}">{name}</text>'
        waits = [each for each in spans if each.status == "gate"]
        work = [each for each in spans if each.status != "gate"]
        bars = [
            self._bar(span, top + 4, 18, is_critical=span in critical) for span in [*_merged(work), *_merged(waits)]
        ]
        return f'<g data-task="{task.index}">{label}{"".join(bars)}{"".join(self._parts(task_id, top))}</g>'

    def _parts(self, task_id: str, top: int) -> Iterator[str]:
        """A few items or inner tasks are drawn inside their task's bar, so that their overlap shows."""
        parts = self._state.tasks[task_id].parts or {}
        spans = list(filter(None, map(self._span_of, parts.values()))) if len(parts) <= _MOST_BARS else []
        lanes: list[list[Span]] = []
        for span in sorted(spans, key=lambda span: span.start):
            free = next((lane for lane in lanes if lane[-1].end <= span.start), None)
            free.append(span) if free else lanes.append([span])
        for row, lane in enumerate(lanes[:_MOST_LANES]):
            thickness = 14 / min(len(lanes), _MOST_LANES)
            yield from (
                self._bar(span, top + 6 + row * thickness, thickness - 0.8, css_class="tg-part") for span in lane
            )

    def _bar(self, span: Span, top: float, height: float, *, is_critical: bool = False, css_class: str = "") -> str:
        left, width = 100 * span.start / self.length, max(100 * (span.end - span.start) / self.length, 0.4)
        word = "waited for a person" if span.status == "gate" else LOOKS[span.status].word
        title = escape(f"{StepId(span.task_id).short}: {word}, {format_duration(span.end - span.start)}")
        place = f'x="{left:.2f}%" width="{width:.2f}%" y="{top:.1f}" height="{height:.1f}"'
        look = f'class="tg-bar {"tg-critical" * is_critical}{css_class}" data-look="{span.status}"'
        bar = f'<rect {look} {place} rx="2"><title>{title}</title></rect>'
        if css_class or width < 4 or (self._state.tasks[span.task_id].parts and span.status != "gate"):
            return bar
        said = LOOKS[span.status].symbol + f" {format_duration(span.end - span.start)}" * (width > 16)
        return f'{bar}<text class="tg-inside" x="{left:.2f}%" dx="4" y="{top + 13:.1f}">{said}</text>'


def _merged(spans: list[Span]) -> list[Span]:
    """Thousands of laps would be thinner than a pixel, so neighbours become one."""
    size = -(-len(spans) // _MOST_BARS)
    if size <= 1:
        return spans
    groups = (spans[at : at + size] for at in range(0, len(spans), size))
    return [group[-1]._replace(start=group[0].start) for group in groups]


def _key(y: int, more: str) -> str:
    swatch = f'y="{y - 10}" width="18" height="12" rx="2"'
    return (
        f'<rect class="tg-bar tg-critical" data-look="success" x="-110" {swatch}/>'
        f'<text x="-86" y="{y}">critical path</text>'
        f'<rect class="tg-bar" data-look="gate" x="14" {swatch}/><text x="38" y="{y}">◆ waiting for a person</text>'
        f'<text x="-110" y="{y + 18}">{more}</text>'
    )
