"""The store and the cache, against `joblib.Memory` and Hamilton's cache."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from .timing import print_table
from .workloads import SIDES, WORKLOADS, write_workload

_ROOT = str(Path(__file__).parent.parent)
_ROUNDS = 7
_PEAK = """
print(time.perf_counter() - started, [line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line][0])
"""
_FAN_OUT = """
rows = %s
def look(item%s): return float(rows[item])
started = time.perf_counter()
assert load_pipeline("tasks: [{id: look, python: look, for_each: range(10000)}]").run().success
"""
_LAPS = """
def draw(): return os.urandom(100_000)
started = time.perf_counter()
"""
_LOOP = """tasks:
  - {id: a, python: draw, loop: {to: a, when: lap < 3000, max_laps: 3000}}
  - {id: z, depends_on: a, command: exit 1}
"""


def _python(folder, *arguments, path=_ROOT):
    environment = {
        **os.environ,
        "PYTHONPATH": path,
        "PYTHONDONTWRITEBYTECODE": "1",
        "HAMILTON_TELEMETRY_ENABLED": "false",
    }
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()[-2:]


def _first_and_edited(side, name):
    with tempfile.TemporaryDirectory() as temporary:
        folder, measured = Path(temporary), []
        for last in (4, 5):
            write_workload(name, folder, last)
            measured.append(_python(folder, "-m", "benchmarks.workloads", side))
            if last == 4:
                size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    return float(measured[0][0]), float(measured[1][0]), size / 1e6, [answer for _, answer in measured]


def reuse(sizes):
    """a first run, a run in a new process after the last step was edited, and the disk that the first takes"""
    rows = []
    for name in os.environ.get("WORKLOADS", " ".join(WORKLOADS)).split():
        measured = {side: [] for side in SIDES}
        for _ in range(_ROUNDS):
            for side, results in measured.items():
                if sum(each[0] for each in results) < 20:  # A few rounds show that a side is far behind.
                    results.append(_first_and_edited(side, name))
        assert len({str(results[0][3]) for results in measured.values()}) == 1, measured
        medians = {
            side: [statistics.median(each[at] for each in results) for at in range(3)]
            for side, results in measured.items()
        }
        for at, measure in enumerate(["first run, s", "after the edit, s", "disk, MB"]):
            ours, *peers = (each[at] for each in medians.values())
            rows.append(
                [
                    name,
                    measure,
                    *(f"{each:,.{0 if at == 2 else 2}f}" for each in (ours, *peers)),
                    f"{min(peers) / ours:.1f}",
                ]
            )
    print_table(["Workload", "Measure", "Ours", "joblib", "Hamilton", "Better peer ÷ ours"], rows)


def copies(sizes):
    """what private arguments and stored laps cost. Set BASELINE to a checkout of another release to compare with it"""

    def measure(path, *programs):
        head = "import os, time, numpy\nfrom tagma_nb import load_pipeline, resume\nimport tagma_nb.api.pipeline\n"
        with tempfile.TemporaryDirectory() as folder:
            return [list(map(float, _python(folder, "-c", head + each + _PEAK, path=path))) for each in programs][-1]

    run = f"{_LAPS}load_pipeline({_LOOP!r}).run()"
    arguments = {
        "an array of 100 MB": "numpy.ones(12_500_000)",
        "a list of 100 MB": "[n / 2 for n in range(3_000_000)]",
    }
    cases = {f"10,000 items over {what}": ([_FAN_OUT % (rows, ", rows")],) * 2 for what, rows in arguments.items()}
    cases["Resuming 3,000 laps of 100 kB, against running them"] = [run, f"{_LAPS}resume()"], [run]
    rows = []
    for case, (ours, plain) in cases.items():
        pairs = [(measure(_ROOT, *ours), measure(os.environ.get("BASELINE", _ROOT), *plain)) for _ in range(_ROUNDS)]
        (seconds, peak), (plain_seconds, plain_peak) = (
            [statistics.median(pair[side][at] for pair in pairs) for at in range(2)] for side in range(2)
        )
        rows.append(
            [case, f"{seconds:.2f}", f"{peak / 1024:.0f}", f"{seconds / plain_seconds:.2f}", f"{peak / plain_peak:.2f}"]
        )
    print_table(["Case", "Seconds", "Peak MB", "Time ÷ baseline", "Memory ÷ baseline"], rows)


BENCHMARKS = {"reuse": reuse, "copies": copies}
