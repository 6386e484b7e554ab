"""A layout that fits a notebook's width: tasks in columns by depth, and the columns wrapped into rows like words.

Arrows that do not lead to the next column run in the gaps between the columns and in the channel under each row.
"""

import math
from collections import defaultdict
from statistics import fmean

from ..spec.resolved import Spec
from .dot import NODE_HEIGHT, node_width
from .geometry import Arrow, Box, Geometry, coordinates
from .looks import lap_labels

WIDTH = 890
_MARGIN, _COLUMN_GAP, _NODE_GAP = 22, 34, 12
_CHANNEL, _LOOP_CHANNEL = 30, 20
_LANES, _LANE_GAP, _ARROW_HEAD = 4, 4, 8
_MAX_COLUMN_SIZE = 40
_MAX_DROP = 2 * (NODE_HEIGHT + _NODE_GAP)
"""A short column is centred in its row, but not so far down that it starts off the screen."""
_COST_OF_SPLITTING = 1.7
"""Tasks of one depth read best in one column, so splitting them must make the picture this much shorter."""

Column = list[int]
Row = list[Column]


def wrapped_layout(spec: Spec) -> Geometry:
    widths, layers = [node_width(task) for task in spec.tasks], _layers(spec)
    largest = max(map(len, layers))

    def cost(size: int) -> float:
        height = sum(_height_of(row) + _CHANNEL for row in _rows(layers, widths, size))
        return height * (_COST_OF_SPLITTING if size < largest else 1)

    size = min(range(min(largest, _MAX_COLUMN_SIZE), 0, -1), key=cost)
    return _Placement(spec, _rows(layers, widths, size), widths).geometry()


def _layers(spec: Spec) -> list[Column]:
    """The tasks of each depth, by track and then beside what they depend on."""
    depths: dict[int, int] = {}
    layers: dict[int, Column] = defaultdict(list)
    for index in spec.order:
        depths[index] = max((depths[each] + 1 for each in spec.tasks[index].dependencies), default=0)
        layers[depths[index]].append(index)
    tracks, places = {track: number for number, track in enumerate(spec.tracks)}, dict[int, float]()

    def place(index: int) -> tuple[int, float, int]:
        task = spec.tasks[index]
        return tracks[task.track], fmean([places[each] for each in task.dependencies] or [0]), index

    for depth in range(len(layers)):
        layers[depth].sort(key=place)
        places |= {index: number - len(layers[depth]) / 2 for number, index in enumerate(layers[depth])}
    return [layers[depth] for depth in range(len(layers))]


def _rows(layers: list[Column], widths: list[float], column_size: int) -> list[Row]:
    rows: list[Row] = []
    room = 0.0
    for layer in layers:
        size = math.ceil(len(layer) / math.ceil(len(layer) / column_size))
        for column in (layer[start : start + size] for start in range(0, len(layer), size)):
            needed = max(widths[each] for each in column) + _COLUMN_GAP
            if needed > room:
                rows.append([])
                room = WIDTH - _MARGIN + _COLUMN_GAP / 2
            rows[-1].append(column)
            room -= needed
    return rows


def _height_of(row: Row) -> float:
    return max(map(len, row)) * (NODE_HEIGHT + _NODE_GAP) - _NODE_GAP


class _Placement:
    def __init__(self, spec: Spec, rows: list[Row], widths: list[float]) -> None:
        self._spec, self._channel = spec, _CHANNEL + (_LOOP_CHANNEL if spec.loops else 0)
        self._boxes: dict[int, Box] = {}
        self._cells: dict[int, tuple[int, int]] = {}
        """Each task's row and column."""
        self._bottoms: list[float] = []
        self._lanes: dict[int, int] = {}
        """The arrows of one task share a lane."""
        self._lowest = 0.0
        for row in rows:
            self._place(row, widths)

    def geometry(self) -> Geometry:
        arrows = [self._arrow(each, task.index) for task in self._spec.tasks for each in task.dependencies]
        arrows += [self._detour(each.source, each.target, is_back=True) for each in lap_labels(self._spec, None)]
        width = max(box.x + box.width for box in self._boxes.values()) + _MARGIN
        return Geometry(width, max(self._bottoms[-1], self._lowest), self._boxes, arrows, {})

    def _place(self, row: Row, widths: list[float]) -> None:
        left, top = float(_MARGIN), self._bottoms[-1] + self._channel if self._bottoms else 0
        for number, column in enumerate(row):
            width = max(widths[each] for each in column)
            first = top + min((_height_of(row) - _height_of([column])) / 2, _MAX_DROP)
            for place, index in enumerate(column):
                self._boxes[index] = Box(left, first + place * (NODE_HEIGHT + _NODE_GAP), width, NODE_HEIGHT)
                self._cells[index] = len(self._bottoms), number
            left += width + _COLUMN_GAP
        self._bottoms.append(top + _height_of(row))

    def _ends(self, source: int, target: int) -> tuple[complex, complex]:
        one, other = self._boxes[source], self._boxes[target]
        return complex(one.x + one.width, one.y + one.height / 2), complex(other.x, other.y + other.height / 2)

    def _arrow(self, source: int, target: int) -> Arrow:
        row, column = self._cells[source]
        if self._cells[target] != (row, column + 1):
            return self._detour(source, target, is_back=False)
        start, tip = self._ends(source, target)
        base, bend = tip - _ARROW_HEAD, _COLUMN_GAP / 2
        return Arrow(source, target, f"M{coordinates(start)}C{coordinates(start + bend, base - bend, base)}", base, tip)

    def _detour(self, source: int, target: int, *, is_back: bool) -> Arrow:
        start, tip = self._ends(source, target)
        lane = _LANES if is_back else self._lanes.setdefault(source, len(self._lanes) % _LANES)
        # Off the middle, so that it does not seem to lead to the task beside it.
        start, tip = (start + 22j, tip + 18j) if is_back else (start + 12j, tip)
        from_row, to_row = self._cells[source][0], self._cells[target][0]
        rows = (from_row, max(to_row - 1, from_row)) if to_row >= from_row else (from_row - 1, to_row)
        first, last = (self._bottoms[row] + 8 + lane * _LANE_GAP + (10 if is_back else 0) for row in rows)
        out, back_in, margin = start.real + 5 + lane * 2, tip.real - _ARROW_HEAD - 4 - lane * 2, -lane * 1.5
        by_margin = [complex(margin, first), complex(margin, last)] if first != last else []
        corners = [
            complex(out, start.imag),
            complex(out, first),
            *by_margin,
            complex(back_in, last),
            complex(back_in, tip.imag),
        ]
        self._lowest = max(self._lowest, first + 8, last + 8)
        base, label_at = tip - _ARROW_HEAD, (corners[1] + corners[2]) / 2 if is_back else None
        return Arrow(source, target, f"M{coordinates(start)}L{coordinates(*corners, base)}", base, tip, label_at)
