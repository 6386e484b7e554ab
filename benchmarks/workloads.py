"""Chains of steps over large values. `python -m benchmarks.workloads SIDE` runs the one in the current folder."""

import contextlib
import importlib
import sys
import tempfile
import time
from pathlib import Path

_HEAD = "import numpy as np, pandas as pd\nfrom typing import Any\n"
_ROWS = 4_000_000


def _chain(head: str, first: str, step: str, count: int = 4) -> str:
    """`{last}` is the number that an edit changes."""
    steps = [f"def s0() -> Any:\n    {first}"]
    for n in range(1, count + 1):
        factor = "{last}" if n == count else str(n)
        body = step.replace("PREVIOUS", f"s{n - 1}").replace("FACTOR", factor).replace("COLUMN", f"c{n}")
        steps.append(f"def s{n}(s{n - 1}: Any) -> Any:\n    {body}")
    return _HEAD + head + "\n".join(steps) + "\n"


_RANDOM = f"np.random.default_rng(0).random((10, {_ROWS}))"
WORKLOADS = {
    "table": _chain(
        "",
        f"return pd.DataFrame({_RANDOM}.T, columns=list('abcdefghij'), copy=False)",
        "return PREVIOUS.assign(COLUMN=PREVIOUS['a'] * FACTOR)",
    ),
    "text": _chain(
        "",
        "return pd.DataFrame(dict(a=np.arange(500_000), text=['row %d of the table' % n for n in range(500_000)]))",
        "return PREVIOUS.assign(COLUMN=PREVIOUS['text'].str[FACTOR:])",
    ),
    "Polars": _chain(
        "import polars as pl\n",
        f"return pl.DataFrame(dict(zip('abcdefghij', {_RANDOM})))",
        "return PREVIOUS.with_columns(COLUMN=pl.col('a') * FACTOR)",
    ),
    "forest": _chain(
        "from sklearn.ensemble import ExtraTreesRegressor\nX = np.random.default_rng(0).random((10_000, 5))\n",
        "return ExtraTreesRegressor(50, random_state=0).fit(X, X.sum(axis=1))",
        "return float(PREVIOUS.predict(X[:100]).sum() * FACTOR)",
        count=1,
    ),
    "dicts": _chain(
        "",
        "return [dict(id=n, name='n%d' % n, mass=n / 7) for n in range(1_000_000)]",
        "return sum(row['mass'] for row in PREVIOUS) * FACTOR",
        count=1,
    ),
}


def write_workload(name: str, folder: Path, last: int) -> None:
    (folder / "steps.py").write_text(WORKLOADS[name].replace("{last}", str(last)))


def _ours(steps, names):
    from tagma_nb import load_pipeline

    def run():
        tasks = [
            {"id": name, "python": f"{steps.__name__}:{name}", "depends_on": names[:index][-1:]}
            for index, name in enumerate(names)
        ]
        return load_pipeline({"cache": True, "tasks": tasks}).run()[names[-1]].value

    return run


def _joblib(steps, names):
    from joblib import Memory

    def run():
        memory, value = Memory("joblib", verbose=0), ()
        for name in names:
            value = (memory.cache(getattr(steps, name))(*value),)
        return value[0]

    return run


def _hamilton(steps, names):
    from hamilton import driver

    return lambda: driver.Builder().with_modules(steps).with_cache().build().execute([names[-1]])[names[-1]]


def _warm_up(side):
    """Each side imports and builds some things on first use. A step that does nothing keeps those out of the times."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("warm_up.py").write_text("def s0() -> int:\n    return 0\n")
        sys.path.insert(0, folder)
        side(importlib.import_module("warm_up"), ["s0"])()
        sys.path.remove(folder)


SIDES = {"ours": _ours, "joblib": _joblib, "Hamilton": _hamilton}

if __name__ == "__main__":
    sys.path.insert(0, ".")
    _warm_up(SIDES[sys.argv[1]])
    module = importlib.import_module("steps")
    work = SIDES[sys.argv[1]](module, sorted(name for name in vars(module) if name[0] == "s" and name[1:].isdigit()))
    started = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - started
    print(seconds, result if isinstance(result, float) else str(result["c4"][12345]).replace(" ", "_"))
