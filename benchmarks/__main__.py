"""python -m benchmarks [NAME ...] [--sizes N ...]"""

import argparse
import os
import platform

from . import cluster, editor, limits, models, reuse, stored, throughput, view, workers

BENCHMARKS = {
    **throughput.BENCHMARKS,
    **limits.BENCHMARKS,
    **stored.BENCHMARKS,
    **reuse.BENCHMARKS,
    **view.BENCHMARKS,
    **workers.BENCHMARKS,
    **models.BENCHMARKS,
    **editor.BENCHMARKS,
    **cluster.BENCHMARKS,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(BENCHMARKS)}; by default all")
parser.add_argument("--sizes", nargs="+", type=int, default=[10, 1000, 10_000], metavar="N")
arguments = parser.parse_args()
print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, {os.cpu_count()} cores")
for name in arguments.names or BENCHMARKS:
    print(f"\n## {name}: {BENCHMARKS[name].__doc__}\n", flush=True)
    BENCHMARKS[name](arguments.sizes)
