"""`executor: process`, against multiprocessing and joblib."""

import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import threading

import joblib
import numpy
import pandas
import psutil

from tagma_nb import load_pipeline

from .timing import heading, row, side_by_side

ITEMS = 200
COLD_START = """
import time, tagma_nb
def f(item): return item
def seconds(executor):
    began = time.perf_counter()
    assert tagma_nb.load_pipeline([{"python": f, "for_each": "range(8)", "executor": executor}]).run().success
    return time.perf_counter() - began
seconds("local")
print(seconds("process") - seconds("local"))
"""


def burn(item):
    return sum(number * number for number in range(item))


def table():
    return pandas.DataFrame(numpy.random.default_rng(0).random((3_750_000, 10)))


def column_mean(table, item):
    return table[item % 10].mean()


def ours(folder, function, items, **variables):
    task = {"python": function, "for_each": items, "executor": "process"}
    assert load_pipeline([task], folder).run(namespace=variables).success


def memory_added(work):
    """The peak over this process and its workers, in MB. A shared page counts once."""

    def total():
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return sum(each.memory_full_info().pss for each in processes)

    before, samples, is_done = total(), [], threading.Event()

    def sample():
        while not is_done.wait(0.02):
            samples.append(total())

    sampler = threading.Thread(target=sample)
    sampler.start()
    work()
    is_done.set()
    sampler.join()
    return (max(samples) - before) / 1e6


def workers(sizes):
    """on warm workers, unless it says otherwise. A ratio above 1 means that we are faster."""
    heading("Case", "Ours, s", "Peer ÷ ours")
    with multiprocessing.Pool() as pool:
        for label, items in (("16 items of 0.5 s", [10_000_000] * 16), ("100 items of 0.05 s", [1_000_000] * 100)):
            sides = {
                "ours": lambda folder, items=items: lambda: ours(folder, burn, items),
                "peer": lambda folder, items=items: lambda: pool.map(burn, items, 1),
            }
            times = side_by_side(sides, 5)
            row(
                f"{label}, against `multiprocessing.Pool`",
                f"{times['ours']:.2f}",
                f"{times['peer'] / times['ours']:.2f}",
            )

    data, parallel = table(), joblib.Parallel(n_jobs=-1)
    sides = {
        "ours": lambda folder: lambda: ours(folder, column_mean, list(range(ITEMS)), table=data),
        "peer": lambda folder: lambda: parallel(joblib.delayed(column_mean)(data, item) for item in range(ITEMS)),
    }
    times = side_by_side(sides, 5)
    row(
        f"{ITEMS} items over a 300 MB table, against `joblib.Parallel`",
        f"{times['ours']:.2f}",
        f"{times['peer'] / times['ours']:.2f}",
    )
    with tempfile.TemporaryDirectory() as folder:
        added = memory_added(sides["ours"](folder))
        starts = [float(subprocess.check_output([sys.executable, "-c", COLD_START], cwd=folder)) for _ in range(5)]
    print(
        f"\nThe table's items add {added:.0f} MB. Starting the workers adds {statistics.median(starts):.2f} s to a run."
    )


BENCHMARKS = {"workers": workers}
