"""A real scheduler with two worker processes on loopback."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import distributed
import numpy
import pytest

from tagma_nb import resume
from tagma_nb.api.session import session
from tagma_nb.engine.kinds.context import TaskContext
from tests.support.waiting import FAMILY, FAMILY_SIZE, is_alive, pids_in, until

FUNCTIONS = """
import os, sys, threading, time, numpy, distributed
def pid(item): print("hello", item); time.sleep(0.2); return os.getpid()
def big(): print("made", file=open(made, "a")); return numpy.ones(1_000_000)
def total(big): return float(numpy.sum(big))
def each(item): return numpy.full(500_000, item)
def stacked(each): return [int(part[0]) for part in each]
def broken(): return 1 / 0
def lock(): return threading.Lock()
def big_lock(): return [numpy.ones(200_000), threading.Lock()]
def given(thing): return len(thing)
def slow(): time.sleep(600)
def secret(): print(os.environ["PIN"]); return len(os.environ["PIN"])
async def where(): return distributed.get_worker().address
def dies(attempt): return attempt > 1 or os._exit(1)
"""


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50, "resources": {"GPU": 1}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture
def names(tmp_path):
    names = {"__name__": "__main__", "made": str(tmp_path / "made")}
    exec(FUNCTIONS, names)
    return names


@pytest.fixture
def start(load, client, names):
    return lambda tasks, **options: load(f"executor: dask\ntasks: {tasks}").start(
        namespace=names, background=True, **options
    )


def test_functions_and_commands_run_on_the_workers(start, client, tmp_path):
    run = start("""[
      {id: pid, python: pid, for_each: range(4)},
      {id: where, python: where, executor: {type: dask, resources: {GPU: 1}}},
      {id: say, command: "echo {{inputs.where}} $X; pwd; head -c 9000000 /dev/zero >&2", env: {X: é}, depends_on: where},
      {id: here, python: pid, inputs: {item: 0}, executor: local}]""").wait()
    assert run.success, run.reason
    assert set(run["pid"].value) == set(client.run(os.getpid).values())
    assert (run["pid[2]"].stdout, run["here"].value) == ("hello 2\n", os.getpid())
    assert run["say"].value == f"{run['where'].value} é\n{tmp_path}"
    assert Path(run["say"].stderr_path).stat().st_size == 9_000_000


def test_large_values_stay_there_until_something_here_needs_them(start, names):
    names["thing"] = numpy.zeros(400_000)
    run = start("""[
      {id: big, python: big}, {id: total, python: total, depends_on: big},
      {id: each, python: each, for_each: [1, 2]}, {id: stacked, python: stacked, depends_on: each},
      {id: given, python: given, for_each: [1, 2]}]""").wait()
    assert (run["total"].value, run["stacked"].value, run["given"].value) == (1e6, [1, 2], [400_000] * 2)
    run._repr_mimebundle_()
    assert run.to_dict()["tasks"]["main.big"]["value"] == "<ndarray of 8 MB, on the workers>"
    again = run.rerun("total")
    assert (again["total"].value, again["big"].reused, run["big"].is_remote, run["each"].is_remote) == (
        1e6,
        True,
        True,
        True,
    )
    assert (run["big"].value.shape, run["each"].value[1][0]) == ((1_000_000,), 2)
    local = start(
        "[{id: big, python: big}, {id: total, python: total, depends_on: big, executor: local, when: big.size > 1}]"
    ).wait()
    assert local["total"].value == 1e6


def test_the_journal_works_as_it_does_locally(start, names, tmp_path):
    first = start(
        "[{id: big, python: big}, {id: total, python: total, depends_on: big}, {id: c, command: 'test -e ok && echo {{inputs.total}}', depends_on: total}]"
    ).wait()
    session.runs.clear()
    (tmp_path / "ok").touch()
    assert (resume(first.id, tmp_path, namespace=names)["c"].value, (tmp_path / "made").read_text()) == (
        "1000000.0",
        "made\n",
    )


@pytest.mark.parametrize(
    ("task", "said"),
    [
        ("python: broken", "ZeroDivisionError: division by zero"),
        ("python: lock", "its value cannot be pickled"),
        ("python: big_lock", "its value cannot be pickled"),
        ("python: given", "cannot go to a worker"),
        ("python: slow, timeout: 300ms", "timeout of 300 ms"),
        ("command: 'echo no >&2; exit 3'", "exit code 3: no"),
        ("command: {argv: [no-such-program]}", "cannot start `no-such-program`"),
        ("command: echo, cwd: missing", "the worker has no folder"),
        ("command: echo, executor: {type: dask, resources: {TPU: 1}}", "no Dask worker has the resources"),
    ],
)
def test_each_failure_says_why(start, names, task, said):
    names["thing"] = threading.Lock()
    assert said in start(f"[{{id: a, {task}}}]").wait()["a"].reason


def test_a_wait_in_dasks_queue_is_not_on_the_clock(start, client, tmp_path, monkeypatch):
    on_the_clock, clocked = TaskContext.on_the_clock, []

    async def noting(context, work):
        clocked.append(context.task_id)
        return await on_the_clock(context, work)

    monkeypatch.setattr(TaskContext, "on_the_clock", noting)
    threads = sum(client.nthreads().values())
    run = start(
        f"[{{id: a, command: until test -e go; do sleep 0.01; done, for_each: range({threads + 2}), timeout: 1h}}]"
    )
    until(lambda: sum("main.a" in str(key) for key in list(client.futures)) == threads + 2 and len(clocked) >= threads)
    assert len(clocked) == threads
    (tmp_path / "go").touch()
    assert run.wait().success and len(clocked) == threads + 2


def test_output_is_live_and_cancel_ends_the_whole_tree(start, client, tmp_path):
    run = start(f"""[{{id: a, command: "echo begun; {FAMILY}"}}, {{id: b, command: sleep 600, for_each: range(4)}}]""")
    pids = pids_in(tmp_path / "pids", FAMILY_SIZE)
    until(lambda: run["a"].stdout == "begun\n")
    run.abort()
    assert (run.wait()["a"].status, [pid for pid in pids if is_alive(pid)]) == ("cancelled", [])
    until(lambda: not any(client.processing().values()))


def test_secrets_travel_and_are_masked(start, client, monkeypatch):
    monkeypatch.setenv("PIN", "swordfish")
    run = start("[{id: a, python: secret, secrets: PIN}, {id: b, command: echo $PIN, secrets: PIN}]").wait()
    assert (run["a"].value, run["a"].stdout, run["b"].value, run["b"].stdout) == (9, "***\n", "swordfish", "***\n")
    assert not any(client.run(os.getenv, "PIN").values())


@pytest.mark.parametrize("retry", [1, 2])
def test_a_command_whose_worker_is_killed_is_never_repeated_unseen(start, tmp_path, retry):
    run = start(
        f"[{{id: a, command: 'echo $PPID $$ >> pids; test {{{{inputs.attempt}}}} = 2 || sleep 600', retry: {{max_attempts: {retry}}}}}]"
    )
    worker, shell = pids_in(tmp_path / "pids", 2)
    os.kill(worker, signal.SIGKILL)
    history = run.wait()["a"].history
    assert ("worker was lost" in history[0].reason, run.success) == (True, retry == 2)
    until(lambda: not is_alive(shell))
    assert len((tmp_path / "pids").read_text().splitlines()) == retry


def test_a_function_that_kills_its_worker_is_retried(start):
    assert start("[{id: dies, python: dies, retry: {max_attempts: 2}}]").wait()["dies"].attempt == 2


def test_a_lost_value_is_made_again_only_by_a_resume(start, client, tmp_path):
    run = start(
        "[{id: big, python: big}, {id: hold, ask: Go?, depends_on: big}, {id: total, python: total, depends_on: hold}]"
    )
    until(lambda: run.pending)
    [[holder]] = client.who_has([run["big"].result.held.handle]).values()
    os.kill(client.run(os.getpid)[holder], signal.SIGKILL)
    run.answer("hold", "yes")
    assert ("lost with its Dask worker" in run.wait().reason, (tmp_path / "made").read_text()) == (True, "made\n")
    assert (run.resume()["total"].value, (tmp_path / "made").read_text()) == (1e6, "made\n" * 2)


def test_each_lap_sends_a_large_value_as_it_then_is(start, names):
    exec(
        "weights = numpy.zeros(200_000)\ndef step(weights): weights += 1\ndef score(weights): return weights[0]", names
    )
    run = start(
        "[{id: step, python: step, executor: local, inputs: {weights: {shared: true}}}, {id: score, python: score, depends_on: step, loop: {to: step, when: lap < 3, max_laps: 3}}]"
    )
    assert run.wait()["score"].value == 3


def test_with_no_client_a_script_gets_a_cluster_that_ends_with_the_run(tmp_path):
    (tmp_path / "steps.py").write_text("import os\ndef pid(): return os.getpid(), bytes(2_000_000)")
    (tmp_path / "script.py").write_text("""
import psutil, tagma_nb
pid, data = tagma_nb.load_pipeline("{executor: dask, tasks: [{id: a, python: 'steps:pid'}]}").run()["a"].value
listening = [each for each in psutil.Process().net_connections() if each.status == "LISTEN"]
print(pid != psutil.Process().pid, psutil.pid_exists(pid) and psutil.Process(pid).status() != "zombie", len(data), listening)
""")
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("True False 2000000 []\n", "")
