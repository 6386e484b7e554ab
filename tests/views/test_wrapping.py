"""The layout that needs no Graphviz."""

import itertools
import re

from hypothesis import given
from hypothesis import strategies as st

from tagma_nb import load_pipeline
from tagma_nb.views import layout
from tagma_nb.views.wrapping import WIDTH, wrapped_layout


@given(st.lists(st.sets(st.integers(0, 60), max_size=3), min_size=1, max_size=40), st.integers(1, 20))
def test_boxes_fit_the_width_and_no_box_or_detour_crosses_another_box(needs, name_length):
    names = [f"t{index}{'x' * (index * 7 % name_length)}" for index in range(len(needs))]
    tasks = [
        {"id": name, "command": "echo", "depends_on": sorted({names[each % index] for each in own if index})}
        for index, (name, own) in enumerate(zip(names, needs, strict=True))
    ]
    tasks[-1]["loop"] = {"to": (tasks[-1]["depends_on"] or names[-1:])[0], "max_laps": 2}
    geometry = wrapped_layout(load_pipeline({"tasks": tasks}).spec)
    boxes = [(box.x, box.y, box.x + box.width, box.y + box.height) for box in geometry.nodes.values()]

    def overlap(one, other):
        return one[0] < other[2] - 1 and other[0] < one[2] - 1 and one[1] < other[3] - 1 and other[1] < one[3] - 1

    assert geometry.width <= WIDTH + 10 and len(geometry.arrows) == sum(len(each["depends_on"]) for each in tasks) + 1
    assert not any(overlap(*pair) for pair in itertools.combinations(boxes, 2))
    for arrow in (each for each in geometry.arrows if "L" in each.path):
        points = [(int(x), int(y)) for x, y in re.findall(r"(-?\d+),(-?\d+)", arrow.path)]
        for (x, y), (to_x, to_y) in itertools.pairwise(points):
            assert not any(overlap((min(x, to_x), min(y, to_y), max(x, to_x), max(y, to_y)), box) for box in boxes)


def test_with_no_graphviz_the_graph_is_still_drawn_and_names_its_tracks(load, monkeypatch):
    monkeypatch.setattr(layout.shutil, "which", lambda name: None)
    monkeypatch.setattr(layout.importlib.util, "find_spec", lambda name: None)
    svg = load("tracks: [{id: alone, tasks: [{id: without_dot, command: echo}]}]").to_svg()
    assert "without_dot" in svg and "alone · command" in svg
