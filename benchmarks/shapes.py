"""Graphs, as the dependencies of each task, and as our pipelines."""

import random


def chain(size):
    return [[index - 1] if index else [] for index in range(size)]


def wide(size):
    return [[], *[[0]] * (size - 2), list(range(1, size - 1))]


def layers(size):
    """Each task needs two tasks of the layer before, which is about as wide as the graph is deep."""
    chance, width = random.Random(size), max(round(size**0.5), 2)
    starts = (index // width * width for index in range(size))
    return [chance.sample(range(start - width, start), 2) if start else [] for start in starts]


GRAPHS = {"chain": chain, "wide": wide, "layers": layers}
SHAPES = [*GRAPHS, "loop", "fan-out"]


def pipeline_text(shape, size, action):
    if shape == "loop":
        return f"tasks:\n  - id: t\n    {action}\n    loop: {{to: t, when: lap < {size}, max_laps: {size}}}\n"
    if shape == "fan-out":
        return f"tasks:\n  - id: t\n    {action}\n    for_each: range({size})\n"
    return "tasks:\n" + "".join(
        f"  - id: t{index}\n    {action}\n"
        + f"    depends_on: [{', '.join(f't{each}' for each in needs)}]\n" * bool(needs)
        for index, needs in enumerate(GRAPHS[shape](size))
    )


def nothing(*arguments):
    return None
