"""A Gantt chart of a run: when each task ran, the waits at gates, and the critical path."""

import math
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
from ..spec.graph import reach
from ..spec.resolved import Spec
from .dot import text_width
from .looks import LOOKS, elapsed
from .page import page
from .plain import one_line
from .resources import stylesheet

_MAX_ROWS = 40
_MAX_BARS = 60
_MAX_LANES = 6
_ROW_HEIGHT = 26
_AXIS_HEIGHT = 22
_MIN_LABEL_WIDTH = 120
_LONGEST_LABEL = 36
_WIDTH = 860


class Span(NamedTuple):
    task_id: str
    status: str
    """A task status, or `gate` for time spent waiting for a person."""
    start: float
    """In seconds from the run's start."""
    end: float


class Timeline:
    def __init__(self, spec: Spec, state: RunState) -> None:
        self._spec, self._state = spec, state
        self._clock = state.clock
        self.length = max(elapsed(state), 0.001)
        self.spans = sorted(self._spans(), key=lambda span: span.start)
        """Every lap and attempt that ran, and every wait at a gate. Reused results are excluded."""

    @property
    def critical_path(self) -> list[str]:
        """The ids of the chain of tasks that finished last. Each waited for the one before it."""
        return list(dict.fromkeys(span.task_id for span in self._critical_spans))

    def svg(self) -> str:
        """Fills its container's width. The task labels overflow to the left."""
        content, height = self._draw()
        margin = self._label_width
        return _svg(content, f'style="margin-left:{margin}px;width:calc(100% - {margin + 30}px)"', height)

    def standalone_svg(self) -> str:
        content, height = self._draw()
        chart = _svg(content, f'x="{self._label_width}" y="8" width="{_WIDTH - self._label_width - 30}"', height)
        css = stylesheet("looks.css", "graph.css")
        background = '<rect width="100%" height="100%" rx="8" fill="#fff"/>'
        size = f'viewBox="0 0 {_WIDTH} {height + 8}" width="{_WIDTH}" height="{height + 8}"'
        return f'<svg xmlns="http://www.w3.org/2000/svg" {size}><style>{css}</style>{background}{chart}</svg>'

    def _draw(self) -> tuple[str, int]:
        """Returns the chart's elements and its height."""
        by_task = defaultdict(list)
        for span in self.spans:
            by_task[span.task_id].append(span)
        critical = set(self._critical_spans)

        def weight(task_id: str) -> float:
            """Time on the critical path counts double in choosing which tasks to show."""
            return sum((span.end - span.start) * (2 if span in critical else 1) for span in by_task[task_id])

        chosen = set(sorted(by_task, key=weight, reverse=True)[:_MAX_ROWS])
        shown = [task for task in by_task if task in chosen]
        height = _AXIS_HEIGHT + _ROW_HEIGHT * len(shown)
        rows = (
            self._row(task, by_task[task], critical, _AXIS_HEIGHT + _ROW_HEIGHT * row) for row, task in enumerate(shown)
        )
        hidden_count = len(by_task) - len(shown)
        footnote = f"{hidden_count:,} shorter tasks are not shown" if hidden_count else ""
        content = "".join([*self._axis(height), *rows, _legend(height + 20, footnote)])
        return content, height + (46 if footnote else 28)

    def __repr__(self) -> str:
        path = self.critical_path
        names = [StepId(each).short for each in path[:12]]
        if len(path) > 12:
            names.append("…")
        return f"{format_duration(self.length)}; critical path: {' → '.join(names) or 'none'}"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from .drawing import as_image

        picture = as_image(self.standalone_svg(), f"Timeline. {self!r}")
        return {"text/html": page(f'<div class="tg-picture">{picture}</div>', repr(self)), "text/plain": repr(self)}

    def _spans(self) -> Iterator[Span]:
        for task in self._state.tasks.values():
            for each in [*task.earlier, task]:
                if span := self._span_of(each):
                    yield span
        still_open = ((each.task_id, each.created_at, self._clock) for each in list(self._state.gates.values()))
        for task_id, opened, closed in [*self._state.waits, *still_open]:
            yield Span(task_id, "gate", self._offset(opened), self._offset(closed))

    def _span_of(self, task: TaskState) -> Span | None:
        update = task.update
        if update.started_at is None or self._state.started_at is None or update.started_at < self._state.started_at:
            return None
        return Span(
            task.id,
            update.status.value,
            self._offset(update.started_at),
            self._offset(update.finished_at or self._clock),
        )

    def _offset(self, moment: datetime) -> float:
        return min((moment - (self._state.started_at or moment)).total_seconds(), self.length)

    @cached_property
    def _critical_spans(self) -> list[Span]:
        spec, by_task = self._spec, defaultdict(list)
        for span in sorted(self.spans, key=lambda span: (span.end, span.start)):
            by_task[spec.references.index[span.task_id]].append(span)
        back_edge_sources = defaultdict(list)
        for task in spec.tasks if spec.loops else ():
            for target, _ in task.back_edges:
                back_edge_sources[target].append(task.index)
        # A task that was skipped or reused has no span, so the search goes on to what it depends on.
        passed_over = [() if task.index in by_task else task.dependencies for task in spec.tasks]
        path = [max(self.spans, key=lambda span: span.end)] if self.spans else []
        for span in path:  # Walks backwards: the loop appends each span's predecessor.
            index = spec.references.index[span.task_id]
            before = reach([*spec.tasks[index].dependencies, *back_edge_sources[index]], passed_over)
            candidates = (by_task[each] for each in (index, *before))
            latest = (
                spans[at - 1]
                for spans in candidates
                if (at := bisect_right(spans, span.start, key=lambda each: each.end))
            )
            if predecessor := max(
                (each for each in latest if each.start < span.start), key=lambda each: each.end, default=None
            ):
                path.append(predecessor)
        return path[::-1]

    def _axis(self, height: int) -> Iterator[str]:
        steps = (0.001, 0.005, 0.02, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 300, 900, 3600, 6 * 3600, 86400)
        step = next((each for each in steps if self.length / each < 6), self.length / 4)
        for count in range(int(self.length / step) + 1):
            x = f"{100 * count * step / self.length:.2f}%"
            yield f'<line x1="{x}" x2="{x}" y1="{_AXIS_HEIGHT - 4}" y2="{height}"/>'
            yield f'<text class="tg-tick" x="{x}" y="12">{format_duration(count * step) if count else 0}</text>'

    def _label(self, task_id: str) -> str:
        task = self._spec.find(task_id)
        return one_line(self._state.mask(task.label if task.config.name else self._spec.ref_of(task)), _LONGEST_LABEL)

    @cached_property
    def _label_width(self) -> int:
        longest = max((text_width(self._label(each)) for each in {span.task_id for span in self.spans}), default=0)
        return max(round(longest * 8.6) + 14, _MIN_LABEL_WIDTH)

    def _row(self, task_id: str, spans: list[Span], critical: set[Span], top: int) -> str:
        task = self._spec.find(task_id)
        is_critical = not critical.isdisjoint(spans)
        classes = "tg-task tg-critical" if is_critical else "tg-task"
        label = f'<text class="{classes}" x="-10" y="{top + 17}">{escape(self._label(task_id))}</text>'
        waits = [each for each in spans if each.status == "gate"]
        work = [each for each in spans if each.status != "gate"]
        bars = [
            self._bar(span, top + 4, 18, is_critical=span in critical) for span in [*_merged(work), *_merged(waits)]
        ]
        return f'<g data-task="{task.index}">{label}{"".join(bars)}{"".join(self._part_bars(task_id, top))}</g>'

    def _part_bars(self, task_id: str, top: int) -> Iterator[str]:
        """Draws items or inner tasks in lanes inside their task's bar, to show their overlap."""
        parts = self._state.tasks[task_id].parts or {}
        spans = list(filter(None, map(self._span_of, parts.values()))) if len(parts) <= _MAX_BARS else []
        lanes: list[list[Span]] = []
        for span in sorted(spans, key=lambda span: span.start):
            free = next((lane for lane in lanes if lane[-1].end <= span.start), None)
            if free:
                free.append(span)
            else:
                lanes.append([span])
        for row, lane in enumerate(lanes[:_MAX_LANES]):
            thickness = 14 / min(len(lanes), _MAX_LANES)
            yield from (self._bar(span, top + 6 + row * thickness, thickness - 0.8, is_part=True) for span in lane)

    def _bar(self, span: Span, top: float, height: float, *, is_critical: bool = False, is_part: bool = False) -> str:
        left, width = 100 * span.start / self.length, max(100 * (span.end - span.start) / self.length, 0.4)
        word = "waited for a person" if span.status == "gate" else LOOKS[span.status].word
        title = escape(f"{StepId(span.task_id).short}: {word}, {format_duration(span.end - span.start)}")
        geometry = f'x="{left:.2f}%" width="{width:.2f}%" y="{top:.1f}" height="{height:.1f}"'
        classes = "tg-bar"
        if is_critical:
            classes += " tg-critical"
        if is_part:
            classes += " tg-part"
        bar = f'<rect class="{classes}" data-look="{span.status}" {geometry} rx="2"><title>{title}</title></rect>'
        if is_part or width < 4 or (self._state.tasks[span.task_id].parts and span.status != "gate"):
            return bar
        label = LOOKS[span.status].symbol
        if width > 16:
            label += f" {format_duration(span.end - span.start)}"
        return f'{bar}<text class="tg-inside" x="{left:.2f}%" dx="4" y="{top + 13:.1f}">{label}</text>'


def _merged(spans: list[Span]) -> list[Span]:
    """Merges neighbouring spans, since thousands of laps would each be thinner than a pixel."""
    size = math.ceil(len(spans) / _MAX_BARS)
    if size <= 1:
        return spans
    groups = (spans[at : at + size] for at in range(0, len(spans), size))
    return [group[-1]._replace(start=group[0].start) for group in groups]


def _svg(content: str, placement: str, height: int) -> str:
    attributes = f'class="tg-graph tg-timeline" role="img" aria-label="Timeline" {placement} height="{height}"'
    return f"<svg {attributes}>{content}</svg>"


def _legend(y: int, footnote: str) -> str:
    swatch = f'y="{y - 10}" width="18" height="12" rx="2"'
    return (
        f'<rect class="tg-bar tg-critical" data-look="success" x="-110" {swatch}/>'
        f'<text x="-86" y="{y}">critical path</text>'
        f'<rect class="tg-bar" data-look="gate" x="14" {swatch}/><text x="38" y="{y}">◆ waiting for a person</text>'
        f'<text x="-110" y="{y + 18}">{footnote}</text>'
    )
