"""A pipeline's graph as DOT and as Mermaid. Nodes have made-up ids, so no name can be read as syntax."""

import re
import unicodedata
from itertools import cycle

from ..spec.resolved import Spec, Task, Track
from .looks import kind_of, lap_labels
from .plain import one_line

PALETTE = ("#3b82f6", "#14b8a6", "#f59e0b", "#a855f7", "#ec4899", "#84cc16", "#06b6d4", "#f97316")
_LARGE = 400
_QUICK_LAYOUT = {"nslimit": "0.2", "nslimit1": "0.2", "mclimit": "0.1", "remincross": "false", "splines": "line"}


def track_colors(spec: Spec) -> dict[Track, str]:
    return {track: track.color or color for track, color in zip(spec.tracks, cycle(PALETTE))}


def shows_tracks(spec: Spec) -> bool:
    return "tracks" in spec.raw


def node_label(task: Task) -> str:
    return one_line(task.label, 32)


def to_dot(spec: Spec) -> str:
    import graphviz

    is_large = len(spec.tasks) > _LARGE
    graph = graphviz.Digraph(
        graph_attr={"rankdir": "LR", "nodesep": "0.25", "ranksep": "0.45", **(_QUICK_LAYOUT if is_large else {})},
        node_attr={"shape": "box", "style": "rounded", "fixedsize": "true", "height": "0.86", "fontname": "Helvetica"},
        edge_attr={"fontname": "Helvetica", "fontsize": "12", "arrowsize": "0.8"},
    )
    holders = dict.fromkeys(spec.tracks, graph)
    for index, (track, color) in enumerate(track_colors(spec).items() if shows_tracks(spec) else ()):
        style = {
            "label": graphviz.escape(one_line(track.name, 40)),
            "color": color,
            "style": "rounded",
            "labeljust": "l",
        }
        holders[track] = graphviz.Digraph(
            f"cluster_{index}", graph_attr=style | {"fontname": "Helvetica", "margin": "12"}
        )
    for task in spec.tasks:
        points = max(
            _width(node_label(task)) * 8.6,
            _width(kind_of(task)) * 6.2,
            150 if task.config.for_each is not None else 116,
        )
        holders[task.track].node(f"n{task.index}", graphviz.escape(node_label(task)), width=f"{(points + 24) / 72:.2f}")
    for holder in holders.values() if shows_tracks(spec) else ():
        graph.subgraph(holder)
    graph.edges((f"n{before}", f"n{task.index}") for task in spec.tasks for before in task.dependencies)
    for label in lap_labels(spec, None):
        # Written forwards and drawn backwards, so that it does not disturb the order of the tasks.
        ends = f"n{label.target}:s", f"n{label.source}:s"
        graph.edge(*ends, label.text, dir="back", style="dashed", weight="0", id=label.edge_id)
    return str(graph.source)


def to_mermaid(spec: Spec) -> str:
    def quoted(text: str) -> str:
        return '"' + re.sub(r"[^\w .,-]", lambda match: f"#{ord(match[0])};", text) + '"'

    nodes: dict[Track, list[str]] = {track: [] for track in spec.tracks}
    for task in spec.tasks:
        nodes[task.track].append(f"n{task.index}[{quoted(node_label(task))}]")
    lines = []
    for index, (track, own) in enumerate(nodes.items()):
        grouped = [f"subgraph t{index}[{quoted(one_line(track.name, 40))}]", *(f"  {node}" for node in own), "end"]
        lines += grouped if shows_tracks(spec) else own
    lines += [f"n{before} --> n{task.index}" for task in spec.tasks for before in task.dependencies]
    for label in lap_labels(spec, None):
        lines.append(f"n{label.source} -. {quoted(label.text)} .-> n{label.target}")
    return "flowchart LR\n" + "".join(f"  {line}\n" for line in lines)


def _width(text: str) -> float:
    """In average letters. The browser's font is not known here, so this errs on the wide side."""
    return sum(
        1.8 if unicodedata.east_asian_width(each) in "WF" else 1.35 if each.isupper() or each in "mw" else 1
        for each in text
    )
