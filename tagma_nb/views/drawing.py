"""The graph as SVG. Graphviz only computes positions: we write the markup, so the live view can restyle it."""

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
    """Returns the graph's SVG. `standalone` embeds the styles and a background, for use as an image."""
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
            continue
        task = spec.tasks[int(each["name"][1:])]
        if state:
            look = look_of(state.tasks[task.id], state, gated)
            status = caption(state.tasks[task.id], look)
        else:
            look, status = "plan", one_line(task.text, int(float(each["width"]) * 10.5) - 3)
        nodes.append((task.index, _node(each, height, task, look, mask(node_label(task)), status)))
    edges = [_edge(each, height, objects, lap_texts) for each in geometry.get("edges", ())]
    content = "".join([*clusters, *edges, *(node for _, node in sorted(nodes))])
    return _svg(round(width) + 2 * _MARGIN, round(height) + 2 * _MARGIN, content, standalone=standalone)


def _svg(width: int, height: int, content: str, *, standalone: bool) -> str:
    if standalone:
        background = f'<rect x="{-_MARGIN}" y="{-_MARGIN}" width="{width}" height="{height}" rx="8" fill="#fff"/>'
        content = f"<style>{stylesheet('looks.css', 'graph.css')}</style>{background}{content}"
    size = f'viewBox="{-_MARGIN} {-_MARGIN} {width} {height}" width="{width}" height="{height}"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" class="tg-graph" {size}>{content}</svg>'


def as_image(svg: str, description: str) -> str:
    """Wraps the SVG in an `<img>`, since an untrusted notebook strips inline SVG."""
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
    node_width, node_height = float(node["width"]) * 72, float(node["height"]) * 72
    return (
        f'<g class="tg-node" data-task="{task.index}" data-look="{look}" '
        f'transform="translate({x - node_width / 2:.0f} {height - y - node_height / 2:.0f})">'
        f'<rect width="{node_width:.0f}" height="{node_height:.0f}" rx="9"/>'
        f'<text class="tg-kind" x="12" y="15">{escape(one_line(kind_of(task), 60))}</text>'
        f'<text class="tg-name" x="12" y="34">{escape(label)}</text>'
        f'<text class="tg-state" x="12" y="52">{escape(status)}</text></g>'
    )


def _edge(edge: dict[str, Any], height: float, objects: dict[int, Any], lap_texts: dict[str, str]) -> str:
    # Points are complex numbers, so that multiplying by 1j rotates a vector.
    def points(tokens: list[str]) -> Iterator[complex]:
        for token in tokens:
            x, y = _numbers(token.lstrip("se,"))
            yield complex(x, height - y)

    def coordinates(*vertices: complex) -> str:
        return " ".join(f"{point.real:.0f},{point.imag:.0f}" for point in vertices)

    tokens = edge.get("pos", "").split(";")[0].split()
    if len(tokens) < 3:
        return ""
    tip, *curve = points(tokens)
    base = curve[0] if tokens[0].startswith("s") else curve[-1]
    half_width = (tip - base) * 0.42j
    arrow = coordinates(tip, base + half_width, base - half_width)
    shape = f'<path d="M{coordinates(curve[0])}C{coordinates(*curve[1:])}"/><polygon points="{arrow}"/>'
    if edge_id := edge.get("id"):  # Only back edges have ids.
        (label,) = points([edge["lp"]])
        position = f'x="{label.real:.0f}" y="{label.imag + 3:.0f}"'
        text = f'<text {position} data-back-edge="{edge_id}">{lap_texts[edge_id]}</text>'
        return f'<g class="tg-edge tg-back">{shape}{text}</g>'
    ends = (objects[edge[end]]["name"][1:] for end in ("tail", "head"))
    return '<g class="tg-edge" data-from="{}" data-to="{}">{}</g>'.format(*ends, shape)
