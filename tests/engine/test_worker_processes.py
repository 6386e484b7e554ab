import os
import subprocess
import sys
from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy
import pytest

from tagma_nb.engine.model.results import Result
from tagma_nb.engine.run import items
from tagma_nb.process.pool import core_count
from tests.support.waiting import is_alive, pids_in, until


def notebook(source):
    """Names as a notebook has them, which no worker can import."""
    names = {"__name__": "__main__"}
    exec(compile(source, "<cell>", "exec"), names)
    return names


@pytest.fixture
def in_worker(run):
    def in_worker(source, keys="", **options):
        return run(f"tasks: [{{python: f, executor: process, {keys}}}]", variables=notebook(source), **options)["f"]

    return in_worker


@pytest.fixture(autouse=True)
def in_workdir(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_workers_are_other_processes_stay_warm_and_use_one_thread(in_worker):
    source = "import os, numpy, threadpoolctl\ndef f(item): return numpy and os.getpid(), {each['num_threads'] for each in threadpoolctl.threadpool_info()}"
    first, second = (in_worker(source, "for_each: range(8)").value for _ in range(2))
    pids = {pid for pid, _ in first + second}
    assert os.getpid() not in pids and len(pids) <= core_count()
    assert all(threads == {1} for _, threads in first)


@pytest.mark.parametrize("executor", ["local", "process"])
def test_prints_plots_tracebacks_and_secrets_are_as_they_are_locally(run, tmp_path, monkeypatch, executor):
    monkeypatch.setenv("SERVICE_TOKEN", "tok-8f3a91c2d7")
    (tmp_path / "steps.py").write_text(
        "import os, sys\nimport matplotlib.pyplot as plt\ndef f():\n    print('key', os.environ['SERVICE_TOKEN'])\n"
        "    print('careful', file=sys.stderr)\n    plt.plot([1, 2])\n    return {}['missing']"
    )
    done = run(f"tasks: [{{python: 'steps:f', executor: {executor}}}]")["f"]
    assert (done.stdout, done.reason, type(done.exception)) == ("key ***\n", "KeyError: 'missing'", KeyError)
    assert (
        done.stderr.startswith("careful\nTraceback")
        and "return {}['missing']" in done.stderr
        and "tagma_nb" not in done.stderr
    )
    assert [sorted(each) for each in done.displays] == [["image/png", "text/plain"]]


def test_each_shown_plot_is_a_figure_of_its_own(in_worker):
    source = "def f():\n    import matplotlib.pyplot as plt\n    for n in range(2):\n        plt.plot([n]); plt.show()\n    plt.close()"
    assert len(in_worker(source).displays) == 2


def test_a_notebooks_class_comes_back_as_itself(run):
    names = notebook(
        "import dataclasses\nRATE = 2\n@dataclasses.dataclass\nclass Model:\n    n: int\n    def scaled(self): return self.n * RATE\n"
        "def first(): return Model(1)\nasync def second(first): return Model(first.scaled()), isinstance(first, Model)"
    )
    model, is_same_class = run("{executor: process, tasks: [first, second]}", variables=names)["second"].value
    names["RATE"] = 10
    assert (type(model), is_same_class, model.scaled()) == (names["Model"], True, 20)


@pytest.mark.parametrize("options", [{}, {"record": False}])
def test_each_item_has_a_private_copy_of_a_large_argument(run, options):
    def add(table, item):
        table += item
        return table[-1], table if item == 3 else None

    pipeline = "tasks: [table, {python: add, for_each: range(4), executor: process}]"
    values = run(pipeline, add, variables={"table": lambda: numpy.ones(10**6)}, **options)["add"].value
    assert [last for last, _ in values] == [1, 2, 3, 4] and values[3][1].sum() == 4 * 10**6
    assert values[3][1].flags.writeable


def test_altering_what_a_later_task_reads_fails_as_it_does_locally(run):
    functions = {"rows": lambda: [2, 1], "tidy": lambda rows: rows.sort(), "first": lambda rows, tidy: rows[0]}
    done = run("tasks: [rows, {python: tidy, executor: process}, first]", variables=functions)
    assert "it altered `rows` in place" in done["tidy"].reason


def test_a_change_to_a_global_that_another_task_reads_is_refused(run):
    names = notebook("found = []\ndef add(): found.append(1)\ndef count(add): return len(found)")
    assert "a worker has only a copy" in run("tasks: [{python: add, executor: process}, count]", variables=names).reason


def test_the_cache_sees_the_files_variables_and_modules_that_a_worker_uses(run, tmp_path, monkeypatch):
    module = "import os\nRATE = 1\ndef f(): return open('da' + 'ta'[0:] + str(1)).read() + os.environ['UN' + str(1)] + str(RATE * %s)"
    (tmp_path / "steps.py").write_text(module % 1)
    (tmp_path / "data1").write_text("a")
    monkeypatch.setenv("UN1", "x")

    def result():
        done = run("tasks: [{python: 'steps:f', executor: process, cache: true}]")["f"]
        return done.value, done.reused

    assert [result(), result()] == [("ax1", False), ("ax1", True)]
    (tmp_path / "data1").write_text("b")
    assert result() == ("bx1", False)
    monkeypatch.setenv("UN1", "y")
    assert result() == ("by1", False)
    (tmp_path / "steps.py").write_text(module % 2)
    assert result() == ("by2", False)
    sys.modules["steps"].RATE = 3
    assert result() == ("by6", False)


BUSY = "import os, subprocess, sys\ndef f():\n    child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'])\n    open('pids', 'w').write(f'{os.getpid()}\\n{child.pid}\\n')\n    while True: pass"


def test_a_timeout_ends_the_function_and_what_it_started(in_worker, tmp_path):
    assert in_worker(BUSY, "timeout: 2s").status == "timeout"
    assert not any(map(is_alive, pids_in(tmp_path / "pids", 2)))
    assert in_worker("def f(): return 1").value == 1


def test_cancel_ends_running_and_waiting_items(load, tmp_path):
    live = load("tasks: [{python: f, executor: process, for_each: range(50)}]").start(namespace=notebook(BUSY))
    pids = pids_in(tmp_path / "pids", 2)
    live.abort()
    assert live.wait(30).status == "aborted" and not any(map(is_alive, pids))


@pytest.mark.posix
@pytest.mark.parametrize(
    ("crash", "words"),
    [
        ("os.kill(os.getpid(), 9)", "too much memory"),
        ("ctypes.string_at(0)", "segmentation fault"),
        ("os._exit(3)", "exit code 3"),
    ],
)
def test_a_crash_fails_only_its_item(in_worker, crash, words):
    done = in_worker(
        f"import ctypes, os\ndef f(item): return {crash} if item == 1 else item", "for_each: range(5), max_failed: 1"
    )
    assert done.value == [0, None, 2, 3, 4] and words in done.items[1].reason


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (
            "import threading\nlock = threading.Lock()\ndef f(): return lock.locked()",
            "a global that it uses, cannot be pickled",
        ),
        ("def f(): return (n for n in [1])", "its value cannot be pickled"),
        ("def f(): raise SystemExit(2)", "SystemExit: 2"),
        (
            "class Odd(Exception):\n    def __init__(self, a, b): super().__init__(a)\ndef f(): raise Odd('one', 2)",
            "Odd: one",
        ),
    ],
)
def test_what_cannot_travel_fails_its_task_and_says_why(in_worker, source, words):
    assert words in in_worker(source).reason


@pytest.mark.posix
@pytest.mark.parametrize("ending", ["time.sleep(600)", "sys.exit()"])
def test_workers_end_with_their_parent(tmp_path, ending):
    script = f"{BUSY}\nimport tagma_nb, time\ntagma_nb.load_pipeline([{{'python': f, 'executor': 'process'}}]).start()\nwhile not os.path.exists('pids'): time.sleep(0.1)\ntime.sleep(0.1)\n{ending}"
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as parent:
        pids = pids_in(tmp_path / "pids", 2)
        if "sleep" in ending:
            parent.kill()
    until(lambda: not any(map(is_alive, pids)))


@pytest.mark.parametrize(
    ("cpu_seconds", "starts", "is_held"),
    [(0.75, [0, 0, 0, 0], True), (1.5, [0, 0, 0, 0], False), (0.3, [0, 0, 0, 0], False), (3, [0, 3, 6, 9], False)],
)
def test_the_gil_is_blamed_only_if_overlapping_items_kept_one_core_busy(monkeypatch, cpu_seconds, starts, is_held):
    def item(start):
        result, began = Result(), datetime(2027, 1, 1) + timedelta(seconds=start)
        result.cpu_seconds, result.started_at, result.finished_at = cpu_seconds, began, began + timedelta(seconds=3)
        return SimpleNamespace(result=result)

    monkeypatch.setattr(items, "core_count", lambda: 4)
    assert items.is_held_by_gil(list(map(item, starts))) is is_held


def test_a_method_that_changes_a_shared_global_fails_and_caches_nothing(run):
    source = "from sklearn.preprocessing import StandardScaler\nscaler = StandardScaler().fit([[0.], [2.]])\n"
    names = notebook(source + "def refit(): scaler.fit([[10.], [12.]])\ndef use(refit): return float(scaler.mean_[0])")
    assert (
        "changes the global `scaler`"
        in run("cache: true\nexecutor: process\ntasks: [refit, use]", variables=names).reason
    )
    assert run("cache: true\ntasks: [refit, use]", variables=names)["use"].value == 11


@pytest.mark.parametrize("generator", ["numpy.random.default_rng(0)", "random.Random(0)"])
def test_items_never_draw_from_copies_of_one_generator(in_worker, generator):
    task = in_worker(f"import numpy, random\nrng = {generator}\ndef f(item): return rng.random()", "for_each: [1, 2]")
    assert "would draw the same numbers" in task.reason


def test_a_deleted_variable_is_gone_for_later_tasks(in_worker, monkeypatch):
    monkeypatch.setenv("MODE", "fast")
    assert in_worker("import os\ndef f(): del os.environ['MODE']").status == "success" and "MODE" not in os.environ
