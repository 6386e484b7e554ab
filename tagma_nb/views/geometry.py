"""Where a graph's boxes and arrows go. The origin is at the top left, and a point is a complex number."""

from collections.abc import Iterator
from typing import Any, NamedTuple


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Arrow(NamedTuple):
    source: int
    target: int
    path: str
    """SVG path data, up to the base of the head."""
    base: complex
    tip: complex
    label_at: complex | None = None
    """Only a loop's back edge has a label."""


class Geometry(NamedTuple):
    width: float
    height: float
    nodes: dict[int, Box]
    """By task index."""
    arrows: list[Arrow]
    tracks: dict[int, Box]
    """By track index. Empty if the tracks have no boxes."""


def coordinates(*points: complex) -> str:
    return " ".join(f"{point.real:.0f},{point.imag:.0f}" for point in points)


def from_graphviz(graph: dict[str, Any]) -> Geometry:
    """From Graphviz's JSON output, whose origin is at the bottom left."""
    _, _, width, height = _numbers(graph["bb"])
    nodes, tracks, task_of = {}, {}, {}
    for each in graph["objects"]:
        if each["name"].startswith("cluster_"):
            left, bottom, right, top = _numbers(each["bb"])
            tracks[int(each["name"].removeprefix("cluster_"))] = Box(left, height - top, right - left, top - bottom)
        else:
            (x, y), size = _numbers(each["pos"]), (float(each["width"]) * 72, float(each["height"]) * 72)
            task_of[each["_gvid"]] = index = int(each["name"][1:])
            nodes[index] = Box(x - size[0] / 2, height - y - size[1] / 2, *size)
    return Geometry(width, height, nodes, list(_arrows(graph.get("edges", []), task_of, height)), tracks)


def _arrows(edges: list[dict[str, Any]], task_of: dict[int, int], height: float) -> Iterator[Arrow]:
    def point(token: str) -> complex:
        x, y = _numbers(token.lstrip("se,"))
        return complex(x, height - y)

    for edge in edges:
        if len(tokens := edge.get("pos", "").split(";")[0].split()) >= 3:
            tip, *curve = map(point, tokens)
            path, tail, head = (
                f"M{coordinates(curve[0])}C{coordinates(*curve[1:])}",
                task_of[edge["tail"]],
                task_of[edge["head"]],
            )
            if "lp" in edge:  # A back edge is declared forwards, with its arrow reversed.
                yield Arrow(head, tail, path, curve[0], tip, point(edge["lp"]))
            else:
                yield Arrow(tail, head, path, curve[-1], tip)


def _numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]
