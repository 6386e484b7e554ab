"""The graph as SVG. The layout only gives positions: we write the markup, so the live view can restyle it."""

import base64
from collections.abc import Callable, Mapping
from html import escape

from ..engine.model.state import RunState
from ..spec.resolved import Spec
from .dot import node_label, shows_tracks, track_colors
from .geometry import Arrow, Box, Geometry, coordinates
from .looks import LapLabel, caption, gated_steps, kind_of, lap_labels, look_of
from .plain import one_line
from .resources import stylesheet

MARGIN = 8


def draw(spec: Spec, geometry: Geometry, state: RunState | None = None, *, standalone: bool = False) -> str:
    """Returns the graph's SVG. `standalone` embeds the styles and a background, for use as an image."""
    mask: Callable[[str], str] = state.mask if state else str
    gated = gated_steps(state) if state else set()
    laps, colors = {(label.source, label.target): label for label in lap_labels(spec, state)}, track_colors(spec)
    tracks = [(spec.tracks[index], box) for index, box in geometry.tracks.items()]
    parts = [_track(box, one_line(mask(track.name), 40), colors[track]) for track, box in tracks]
    parts += [_edge(each, laps) for each in geometry.arrows]
    for task in spec.tasks:
        box, kind, stripe = geometry.nodes[task.index], kind_of(task), None
        if state:
            look = look_of(state.tasks[task.id], state, gated)
            status = caption(state.tasks[task.id], look)
        else:
            look, status = "plan", one_line(task.text, int(box.width / 6.9) - 3)
        if shows_tracks(spec) and not tracks:
            kind, stripe = f"{mask(task.track.name)} · {kind}", colors[task.track]
        parts.append(_node(box, task.index, look, (kind, mask(node_label(task)), status), stripe))
    return _svg(*size_of(geometry), "".join(parts), standalone=standalone)


def size_of(geometry: Geometry) -> tuple[int, int]:
    return round(geometry.width) + 2 * MARGIN, round(geometry.height) + 2 * MARGIN


def _svg(width: int, height: int, content: str, *, standalone: bool) -> str:
    if standalone:
        background = f'<rect x="{-MARGIN}" y="{-MARGIN}" width="{width}" height="{height}" rx="8" fill="#fff"/>'
        content = f"<style>{stylesheet('looks.css', 'graph.css')}</style>{background}{content}"
    size = f'viewBox="{-MARGIN} {-MARGIN} {width} {height}" width="{width}" height="{height}"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" class="tg-graph" {size}>{content}</svg>'


def as_image(svg: str, description: str) -> str:
    """Wraps the SVG in an `<img>`, since an untrusted notebook strips inline SVG."""
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    return f'<img alt="{escape(description)}" style="max-width:100%;height:auto" src="{source}">'


def _track(box: Box, name: str, color: str) -> str:
    return (
        f'<g class="tg-track" style="color:{color}">'
        f'<rect x="{box.x:.0f}" y="{box.y:.0f}" width="{box.width:.0f}" height="{box.height:.0f}" rx="12"/>'
        f'<text x="{box.x + 12:.0f}" y="{box.y + 21:.0f}">{escape(name)}</text></g>'
    )


def _node(box: Box, index: int, look: str, lines: tuple[str, str, str], stripe: str | None) -> str:
    kind, label, status = lines
    mark = f'<path d="M5,9V{box.height - 9:.0f}" stroke="{stripe}" stroke-width="4"/>' if stripe else ""
    return (
        f'<g class="tg-node" data-task="{index}" data-look="{look}" transform="translate({box.x:.0f} {box.y:.0f})">'
        f'<rect width="{box.width:.0f}" height="{box.height:.0f}" rx="9"/>{mark}'
        f'<text class="tg-kind" x="12" y="15">{escape(one_line(kind, int((box.width - 20) / 5.6)))}</text>'
        f'<text class="tg-name" x="12" y="34">{escape(label)}</text>'
        f'<text class="tg-state" x="12" y="52">{escape(status)}</text></g>'
    )


def _edge(arrow: Arrow, laps: Mapping[tuple[int, int], LapLabel]) -> str:
    half_width = (arrow.tip - arrow.base) * 0.42j
    head = coordinates(arrow.tip, arrow.base + half_width, arrow.base - half_width)
    shape = f'<path d="{arrow.path}"/><polygon points="{head}"/>'
    if arrow.label_at is None:
        return f'<g class="tg-edge" data-from="{arrow.source}" data-to="{arrow.target}">{shape}</g>'
    label, position = (
        laps[arrow.source, arrow.target],
        f'x="{arrow.label_at.real:.0f}" y="{arrow.label_at.imag + 4:.0f}"',
    )
    return (
        f'<g class="tg-edge tg-back">{shape}<text {position} data-back-edge="{label.edge_id}">{label.text}</text></g>'
    )
