"""The graph as SVG. Graphviz gives the positions and we draw, so that the live view can restyle it in place."""

import base64
from collections.abc import Callable, Iterator
from html import escape
from typing import Any

from ..engine.model.state import RunState
from ..spec.resolved import Spec, Task
from .dot import node_label, track_colors
from .layout import Geometry
from .looks import caption, gated_steps, kind_of, lap_labels, look_of
from .plain import one_line
from .resources import stylesheet

_MARGIN = 8


def draw(spec: Spec, geometry: Geometry, state: RunState | None = None, *, standalone: bool = False) -> str:
    """`standalone` gives it its own styles and background, for use as an image."""
    _, _, width, height = _numbers(geometry["bb"])
    mask: Callable[[str], str] = state.mask if state else str
    gated = gated_steps(state) if state else set()
    lap_texts = {label.edge_id: label.text for label in lap_labels(spec, state)}
    objects = {each["_gvid"]: each for each in geometry["objects"]}
    clusters, nodes = [], []
    colors = list(track_colors(spec).items())
    for each in objects.values():
        if each["name"].startswith("cluster_"):
            track, color = colors[int(each["name"].removeprefix("cluster_"))]
            clusters.append(_cluster(each, height, one_line(mask(track.name), 40), color))
        else:
            task = spec.tasks[int(each["name"][1:])]
            look = look_of(state.tasks[task.id], state, gated) if state else "plan"
            status = (
                caption(state.tasks[task.id], look)
                if state
                else one_line(task.text, int(float(each["width"]) * 10.5) - 3)
            )
            nodes.append((task.index, _node(each, height, task, look, mask(node_label(task)), status)))
    edges = [_edge(each, height, objects, lap_texts) for each in geometry.get("edges", ())]
    parts = [*clusters, *edges, *(node for _, node in sorted(nodes))]
    return framed(
        "tg-graph", width, height, "".join(parts), stylesheet("looks.css", "graph.css") if standalone else None
    )


def framed(css_class: str, width: float, height: float, content: str, css: str | None) -> str:
    wide, tall = round(width) + 2 * _MARGIN, round(height) + 2 * _MARGIN
    if css:
        paper = f'<rect x="{-_MARGIN}" y="{-_MARGIN}" width="{wide}" height="{tall}" rx="8" fill="#fff"/>'
        content = f"<style>{css}</style>{paper}{content}"
    size = f'viewBox="{-_MARGIN} {-_MARGIN} {wide} {tall}" width="{wide}" height="{tall}"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" class="{css_class}" {size}>{content}</svg>'


def as_image(svg: str, description: str) -> str:
    """An untrusted notebook drops inline SVG, but keeps an image."""
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    return f'<img alt="{escape(description)}" style="max-width:100%;height:auto" src="{source}">'


def _numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


def _cluster(cluster: dict[str, Any], height: float, name: str, color: str) -> str:
    left, bottom, right, top = _numbers(cluster["bb"])
    return (
        f'<g class="tg-track" style="color:{color}">'
        f'<rect x="{left:.0f}" y="{height - top:.0f}" width="{right - left:.0f}" height="{top - bottom:.0f}" rx="12"/>'
        f'<text x="{left + 12:.0f}" y="{height - top + 21:.0f}">{escape(name)}</text></g>'
    )


def _node(node: dict[str, Any], height: float, task: Task, look: str, label: str, status: str) -> str:
    x, y = _numbers(node["pos"])
    wide, tall = float(node["width"]) * 72, float(node["height"]) * 72
    return (
        f'<g class="tg-node" data-task="{task.index}" data-look="{look}" '
        f'transform="translate({x - wide / 2:.0f} {height - y - tall / 2:.0f})">'
        f'<rect width="{wide:.0f}" height="{tall:.0f}" rx="9"/>'
        f'<text class="tg-kind" x="12" y="15">{escape(one_line(kind_of(task), 60))}</text>'
        f'<text class="tg-name" x="12" y="34">{escape(label)}</text>'
        f'<text class="tg-state" x="12" y="52">{escape(status)}</text></g>'
    )


def _edge(edge: dict[str, Any], height: float, objects: dict[int, Any], lap_texts: dict[str, str]) -> str:
    def points(words: list[str]) -> Iterator[complex]:
        for word in words:
            x, y = _numbers(word.lstrip("se,"))
            yield complex(x, height - y)

    def spelt(*some: complex) -> str:
        return " ".join(f"{point.real:.0f},{point.imag:.0f}" for point in some)

    words = edge.get("pos", "").split(";")[0].split()
    if len(words) < 3:
        return ""
    tip, *curve = points(words)
    base = curve[0] if words[0].startswith("s") else curve[-1]
    across = (tip - base) * 0.42j
    arrow = spelt(tip, base + across, base - across)
    shape = f'<path d="M{spelt(curve[0])}C{spelt(*curve[1:])}"/><polygon points="{arrow}"/>'
    if edge_id := edge.get("id"):  # Only back edges have ids.
        (label,) = points([edge["lp"]])
        position = f'x="{label.real:.0f}" y="{label.imag + 3:.0f}"'
        text = f'<text {position} data-back-edge="{edge_id}">{lap_texts[edge_id]}</text>'
        return f'<g class="tg-edge tg-back">{shape}{text}</g>'
    ends = (objects[edge[end]]["name"][1:] for end in ("tail", "head"))
    return '<g class="tg-edge" data-from="{}" data-to="{}">{}</g>'.format(*ends, shape)
