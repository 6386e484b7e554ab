"""CPU-bound functions on Dask, against threads."""

import distributed

from tagma_nb import load_pipeline

from .timing import heading, row, side_by_side

BURN = "def burn(item):\n    return sum(number * number for number in range(30_000_000))"


def dask(sizes):
    """eight items of pure Python, each over a second long. A ratio above 1 means that Dask is faster."""
    namespace = {"__name__": "__main__"}
    exec(BURN, namespace)

    def side(executor):
        def prepare(folder):
            def work():
                text = f"tasks: [{{id: burn, python: burn, for_each: range(8), executor: {executor}}}]"
                assert load_pipeline(text, folder).run(namespace=namespace).success

            return work

        return prepare

    heading("Cluster", "Threads ÷ Dask")
    sides = {"threads": side("local"), "dask": side("dask")}
    times = side_by_side(sides, 1)
    row("Started and stopped by the run", f"{times['threads'] / times['dask']:.2f}")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster):
        times = side_by_side(sides, 1)
    row("The notebook's own", f"{times['threads'] / times['dask']:.2f}")


BENCHMARKS = {"dask": dask}
