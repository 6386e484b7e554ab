"""Nothing outlives its run, and nothing runs beside its own resume."""

import asyncio
import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from tagma_nb import resume
from tagma_nb.store.folders import prune_logs
from tests.support.waiting import is_alive, pids_in, until

SLEEP = "echo $$ >> pids; sleep 600 & echo $! >> pids; wait"
STARTERS = {
    "run": f"subprocess.run({SLEEP!r}, shell=True)",
    "own environment": f"subprocess.run({SLEEP!r}, shell=True, env={{'PATH': os.defpath}})",
    "system": f"os.system({SLEEP!r})",
    "thread": f"concurrent.futures.ThreadPoolExecutor().submit(subprocess.run, {SLEEP!r}, shell=True).result()",
    "worker": "concurrent.futures.ProcessPoolExecutor(1).submit(nap).result()",
    "in a loop": f"[subprocess.run({SLEEP!r}, shell=True) for _ in range(9)]",
}
MODULE = """
import concurrent.futures, os, subprocess, time
def nap():
    open('pids', 'w').write(f'{os.getpid()} {os.getpid()}')
    time.sleep(600)
def f(): %s
"""
ONE = "tasks: [{id: t, python: 'starts:f'%s}]"


@pytest.fixture(autouse=True)
def in_workdir(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    sys.modules.pop("starts", None)


def command_line(text, **options):
    with open("p.yaml", "w") as file:
        file.write(text)
    return subprocess.Popen(
        [sys.executable, "-m", "tagma_nb", "run", "p.yaml"],
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **options,
    )


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("how", ["abort", "timeout", "kill"])
@pytest.mark.parametrize("starter", STARTERS)
def test_the_processes_of_a_function_end_with_it(load, tmp_path, starter, how):
    (tmp_path / "starts.py").write_text(MODULE % STARTERS[starter])
    if how == "kill":
        with command_line(ONE % "") as process:
            pids = pids_in(tmp_path / "pids", 2)
            process.kill()
        assert until(lambda: not any(map(is_alive, pids)))
        return
    run = load(ONE % (", timeout: 1500ms" if how == "timeout" else "")).start(background=True)
    pids_in(tmp_path / "pids", 2)
    if how == "abort":
        run.abort()
    assert run.wait()["t"].status == {"abort": "cancelled", "timeout": "timeout"}[how]
    assert not any(map(is_alive, pids_in(tmp_path / "pids", 2)))


def test_a_server_that_a_function_returns_is_left_to_the_notebook(run):
    def serve():
        return subprocess.Popen(["sleep", "600"])

    with run("tasks: [{id: s, python: serve}, {id: c, command: sleep 600 &}]", serve)["s"].value as server:
        assert server.poll() is None
        server.kill()


def test_a_daemon_ends_with_a_run_that_succeeds(run):
    done = run("tasks: [{id: a, command: 'setsid sleep 600 & echo $!; sleep 0.2'}]")
    assert (done.success, is_alive(int(done["a"].value))) == (True, False)


@pytest.mark.parametrize("again", ["resume", "rerun"])
def test_a_cancelled_function_never_runs_beside_its_next_call(load, again):
    calls, may_end = [], threading.Event()

    class Work:
        def __reduce__(self):
            return str, ()

        def __call__(self):
            calls.append("start")
            may_end.wait(30)
            calls.append("end")

    first = load("tasks: [{id: t, python: work}]").start(namespace={"work": Work()}, background=True)
    until(lambda: calls)
    first.abort()
    first.wait()
    second = first.resume(background=True) if again == "resume" else first.rerun("t", background=True)
    until(lambda: "Waiting for" in second["t"].stderr)
    may_end.set()
    assert (second.wait().success, calls) == (True, ["start", "end"] * 2)


def test_a_cancelled_function_does_not_print_after_its_run(load, capsys):
    has_begun, may_print, has_printed = (threading.Event() for _ in range(3))

    def work():
        has_begun.set()
        may_print.wait(30)
        print("late")
        has_printed.set()

    run = load("tasks: [{id: t, python: work}]").start(namespace={"work": work}, background=True)
    has_begun.wait(30)
    run.abort()
    run.wait()
    may_print.set()
    assert (has_printed.wait(30), capsys.readouterr().out) == (True, "")


def test_a_command_that_ignores_the_polite_signal_does_not_overlap_its_resume(tmp_path):
    text = """tasks: [{id: a, command: 'trap "" TERM; for n in $(seq 30); do echo $$ >> pids; sleep 0.05; done'}]"""
    with command_line(text) as process:
        pids_in(tmp_path / "pids", 1)
        process.kill()
    assert resume().success
    assert len(list(itertools.groupby(pids_in(tmp_path / "pids", 1)))) == 2


def test_an_async_function_that_blocks_hears_one_interrupt(tmp_path):
    (tmp_path / "starts.py").write_text("import time\nasync def f(): open('go', 'w'); time.sleep(600)")
    with command_line(ONE % "", stderr=subprocess.DEVNULL) as process:
        until((tmp_path / "go").exists)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 1


@pytest.mark.parametrize("where", ["its own thread", "the main thread's loop", "another thread's loop"])
def test_an_async_function_that_blocks_times_out(load, where):
    can_be_stopped, never = where != "another thread's loop", threading.Event()

    async def block():
        never.wait(600 if can_be_stopped else 0.5)

    pipeline = load("tasks: [{id: t, python: block, timeout: 100ms}]")

    async def on_this_loop():
        return await pipeline.start(namespace={"block": block})

    if where == "its own thread":
        done = pipeline.run(namespace={"block": block})
    elif can_be_stopped:
        done = asyncio.run(on_this_loop())
    else:
        with ThreadPoolExecutor() as pool:
            done = pool.submit(asyncio.run, on_this_loop()).result()
    never.set()
    assert done["t"].status == "timeout"


def test_an_interrupt_during_input_is_no_crash(tmp_path):
    (tmp_path / "starts.py").write_text("def f(): open('go', 'w'); return input()")
    with command_line(ONE % "", stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        until((tmp_path / "go").exists)
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), b"Fatal" in process.stderr.read()) == (1, False)


@pytest.mark.parametrize("force", [False, True])
def test_only_forcing_stops_the_clean_up_hook(load, tmp_path, force):
    hook = "touch begun; until [ -e go ]; do sleep 0.02; done; touch cleaned"
    run = load(f"hooks: {{pipeline_error: {hook!r}}}\ntasks: [{{id: a, command: sleep 600}}]").start(background=True)
    until(lambda: run["a"].status == "running")
    run.abort()
    until((tmp_path / "begun").exists)
    run.abort(force=force)
    if not force:
        time.sleep(0.1)
        (tmp_path / "go").touch()
    assert (run.wait().status, (tmp_path / "cleaned").exists()) == ("aborted", not force)


def test_subscribing_to_an_ended_run_leaves_no_thread(run):
    run("tasks: [{id: a, command: echo}]").subscribe(print)
    assert until(lambda: all(each.name != "tagma-listener" for each in threading.enumerate()))


def test_processes_that_prune_at_once_neither_fail_nor_leave_folders(tmp_path):
    for number in range(600):
        (folder := tmp_path / f".tagma/logs/run_{number:04}").mkdir(parents=True)
        (folder / ".owner").touch()
    with ProcessPoolExecutor(3, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(prune_logs, [tmp_path] * 6, [1] * 6, ["run_"] * 6))
    assert os.listdir(tmp_path / ".tagma/logs") == ["run_0599"]


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_worker_can_start_processes_from_its_own_threads(load, tmp_path):
    (tmp_path / "starts.py").write_text("""
import concurrent.futures, multiprocessing, subprocess
def work(_): return concurrent.futures.ThreadPoolExecutor().submit(subprocess.check_output, 'echo').result()
def f():
    with multiprocessing.get_context('fork').Pool(1) as pool: return pool.map(work, [1])
""")
    assert load(ONE % ", timeout: 30s").run()["t"].value == [b"\n"]


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("kind", ["Thread", "Process"])
def test_a_timeout_spares_a_pool_that_another_task_uses(load, tmp_path, kind):
    (tmp_path / "starts.py").write_text(f"""
import concurrent.futures, os, subprocess, time
POOL = concurrent.futures.{kind}PoolExecutor(1)
def wait_for(name):
    while not os.path.exists(name): time.sleep(0.01)
def first(): POOL.submit(int).result(); wait_for('done')
def second(): wait_for('timed-out'); return POOL.submit(subprocess.check_output, 'echo').result()
""")
    done = load("""
    tasks:
      - {id: a, python: 'starts:first', timeout: 1s}
      - {id: mark, command: touch timed-out, depends_on: a, activation: always}
      - {id: b, python: 'starts:second'}
    """).run()
    (tmp_path / "done").touch()
    sys.modules["starts"].POOL.shutdown()
    assert (done["a"].status, done["b"].value) == ("timeout", b"\n")
