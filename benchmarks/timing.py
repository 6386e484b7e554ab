import gc
import statistics
import tempfile
import time
from pathlib import Path


def side_by_side(sides, rounds):
    """The median seconds of each side. They take turns, so that a busy moment falls on all alike.

    A side is given an empty folder, does there what is not to be timed, and returns the work that is.
    """
    times = {name: [] for name in sides}
    for _ in range(rounds):
        for name, prepare in sides.items():
            with tempfile.TemporaryDirectory() as folder:
                work = prepare(Path(folder))
                gc.collect()
                began = time.perf_counter()
                work()
                times[name].append(time.perf_counter() - began)
    return {name: statistics.median(taken) for name, taken in times.items()}


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(*cells):
    row(*cells)
    row(*["---"] * len(cells))


def print_table(headings, rows):
    heading(*headings)
    for cells in rows:
        row(*cells)
