"""CPU-bound functions on Dask, against threads."""

import multiprocessing

import distributed

from tagma_nb import load_pipeline

from .timing import heading, row, side_by_side


def burn(item):
    return sum(number * number for number in range(20_000_000))


def bare_pool(folder):
    """The most that this machine's cores give."""

    def work():
        with multiprocessing.Pool() as pool:
            pool.map(burn, range(8), 1)

    return work


def dask(sizes):
    """eight items of pure Python, each about a second long. A ratio above 1 means that Dask is faster."""

    def side(executor):
        def prepare(folder):
            def work():
                text = f"tasks: [{{id: burn, python: burn, for_each: range(8), executor: {executor}}}]"
                assert load_pipeline(text, folder).run(namespace={"burn": burn}).success

            return work

        return prepare

    times = side_by_side({"threads": side("local"), "started": side("dask"), "pool": bare_pool}, 3)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster):
        running = side_by_side({"threads": side("local"), "dask": side("dask")}, 3)
    heading("Threads ÷ a running cluster", "÷ one that the run starts", "÷ multiprocessing.Pool")
    ratios = running["threads"] / running["dask"], times["threads"] / times["started"], times["threads"] / times["pool"]
    row(*(f"{ratio:.2f}" for ratio in ratios))


BENCHMARKS = {"dask": dask}
