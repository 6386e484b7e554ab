"""A pipeline's graph as DOT and as Mermaid. Node ids are generated, so no task name is parsed as syntax."""

import re
import unicodedata
from itertools import cycle

from ..spec.resolved import Spec, Task, Track
from .looks import kind_of, lap_labels
from .plain import one_line

NODE_HEIGHT = 62
PALETTE = ("#3b82f6", "#14b8a6", "#f59e0b", "#a855f7", "#ec4899", "#84cc16", "#06b6d4", "#f97316")
_FAST_LAYOUT_THRESHOLD = 400
_FAST_LAYOUT = {"nslimit": "0.2", "nslimit1": "0.2", "mclimit": "0.1", "remincross": "false", "splines": "line"}


def track_colors(spec: Spec) -> dict[Track, str]:
    return {track: track.color or color for track, color in zip(spec.tracks, cycle(PALETTE))}


def shows_tracks(spec: Spec) -> bool:
    return "tracks" in spec.raw


def node_label(task: Task) -> str:
    return one_line(task.label, 32)


def node_width(task: Task) -> float:
    room_for_state = 184 if task.config.has_items else 116
    return max(text_width(node_label(task)) * 8.6, text_width(kind_of(task)) * 6.2, room_for_state) + 24


def to_dot(spec: Spec) -> str:
    import graphviz

    is_large = len(spec.tasks) > _FAST_LAYOUT_THRESHOLD
    graph = graphviz.Digraph(
        graph_attr={"rankdir": "LR", "nodesep": "0.25", "ranksep": "0.45", **(_FAST_LAYOUT if is_large else {})},
        node_attr={
            "shape": "box",
            "style": "rounded",
            "fixedsize": "true",
            "height": f"{NODE_HEIGHT / 72:.2f}",
            "fontname": "Helvetica",
        },
        edge_attr={"fontname": "Helvetica", "fontsize": "12", "arrowsize": "0.8"},
    )
    subgraphs = dict.fromkeys(spec.tracks, graph)
    for index, (track, color) in enumerate(track_colors(spec).items() if shows_tracks(spec) else ()):
        style = {
            "label": graphviz.escape(one_line(track.name, 40)),
            "color": color,
            "style": "rounded",
            "labeljust": "l",
        }
        subgraphs[track] = graphviz.Digraph(
            f"cluster_{index}", graph_attr=style | {"fontname": "Helvetica", "margin": "12"}
        )
    for task in spec.tasks:
        subgraphs[task.track].node(
            f"n{task.index}", graphviz.escape(node_label(task)), width=f"{node_width(task) / 72:.2f}"
        )
    for subgraph in subgraphs.values() if shows_tracks(spec) else ():
        graph.subgraph(subgraph)
    graph.edges((f"n{dependency}", f"n{task.index}") for task in spec.tasks for dependency in task.dependencies)
    for label in lap_labels(spec, None):
        # Declared forwards with a reversed arrow, so that it does not affect the ranking of the tasks.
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
    for index, (track, track_nodes) in enumerate(nodes.items()):
        grouped = [
            f"subgraph t{index}[{quoted(one_line(track.name, 40))}]",
            *(f"  {node}" for node in track_nodes),
            "end",
        ]
        lines += grouped if shows_tracks(spec) else track_nodes
    lines += [f"n{dependency} --> n{task.index}" for task in spec.tasks for dependency in task.dependencies]
    for label in lap_labels(spec, None):
        lines.append(f"n{label.source} -. {quoted(label.text)} .-> n{label.target}")
    return "flowchart LR\n" + "".join(f"  {line}\n" for line in lines)


def text_width(text: str) -> float:
    """Estimated width in average characters. It errs on the wide side, since the browser's font is unknown."""
    return sum(map(_character_width, text))


def _character_width(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF":
        return 1.8
    return 1.35 if character.isupper() or character in "mw" else 1
