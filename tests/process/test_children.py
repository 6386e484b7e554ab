import asyncio
import os
import sys
import time
import tracemalloc
from collections import namedtuple

import psutil
import pytest

from tagma_nb.engine.run import disk_guard
from tests.support.waiting import FAMILY, FAMILY_SIZE, is_alive, pids_in, until


def one(command, **fields):
    return {"tasks": [{"id": "a", "command": command, **fields}]}


def test_cancel_leaves_no_child_or_grandchild(load, tmp_path):
    run = load(one(FAMILY)).start()
    pids = pids_in(tmp_path / "pids", FAMILY_SIZE)
    run.abort()
    assert run.wait()["a"].status == "cancelled"
    assert not any(map(is_alive, pids))


def test_timeout_leaves_no_child_or_grandchild(run, tmp_path):
    assert run(one(FAMILY, timeout="1s"))["a"].status == "timeout"
    assert not any(map(is_alive, pids_in(tmp_path / "pids", FAMILY_SIZE)))


def test_a_background_child_serves_later_tasks_and_ends_with_the_run(run, tmp_path):
    done = run(
        "tasks:\n- {id: a, command: sleep 600 & echo $! > pids}\n- {id: b, command: kill -0 $(cat pids), depends_on: a}"
    )
    assert done.success
    assert not is_alive(pids_in(tmp_path / "pids", 1)[0])


def test_closing_the_loop_ends_the_run_and_its_children(load, tmp_path):
    async def leave_early():
        run = load(one(FAMILY)).start()
        return run, await asyncio.to_thread(pids_in, tmp_path / "pids", FAMILY_SIZE)

    run, pids = asyncio.run(leave_early())
    assert run.status == "aborted" and not any(map(is_alive, pids))


def test_input_is_empty_and_python_is_our_own(run):
    assert run(one('cat; python -c "import sys; print(sys.prefix)"'))["a"].value == sys.prefix


def test_odd_bytes_never_fail_a_task(run):
    assert run(one(r"printf 'caf\351 \303'; sleep 0.05; printf '\251'"))["a"].stdout == "caf\ufffd é"


def test_a_huge_line_stays_on_disk_and_is_whole_when_asked_for(run):
    tracemalloc.start()
    task = run(one("head -c 100000000 /dev/zero | tr '\\0' x"))["a"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000_000
    assert "bytes cut" in task.stdout[:100] and len(task.stdout) < 1_100_000
    assert len(task.value) == os.path.getsize(task.stdout_path) == 100_000_000
    os.remove(task.stdout_path)


def test_endless_output_is_stopped_before_the_disk_is_full(run, monkeypatch):
    monkeypatch.setattr(disk_guard, "_RESERVE", 4_000_000)
    monkeypatch.setattr(disk_guard.shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(1000))
    assert "fill the disk" in run(one("while :; do yes | head -c 500000; sleep 0.02; done")).reason


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [
        ("no-such-xyz", 127, "not found"),
        ({"argv": ["no-such-xyz"]}, 127, "cannot start"),
        ("kill -9 $$", 137, "killed"),
    ],
)
def test_exit_codes_are_explained(run, command, code, words):
    task = run(one(command))["a"]
    assert task.exit_code == code and words in task.reason


def test_a_loop_with_no_subprocess_support_or_process_descriptors(load, monkeypatch):
    class Bare(asyncio.SelectorEventLoop):
        def _make_subprocess_transport(self, *arguments, **options):
            raise NotImplementedError

        add_signal_handler = add_reader = _make_subprocess_transport

    async def main():
        return await load("tasks:\n- {id: a, command: echo hi}\n- {id: b, command: sleep 60, timeout: 100ms}").start()

    monkeypatch.delattr(os, "pidfd_open", raising=False)
    with asyncio.Runner(loop_factory=Bare) as loop:
        done = loop.run(main())
    assert (done["a"].value, done["b"].status) == ("hi", "timeout")


def test_a_loop_that_was_held_up_gives_no_false_timeout(load, tmp_path):
    async def main():
        run = load(one("touch began; sleep 0.1; touch ended", timeout="1s")).start()
        await asyncio.to_thread(until, (tmp_path / "began").exists)
        time.sleep(1.5)
        return await run

    assert asyncio.run(main()).success


def test_runs_leave_no_descriptors(run):
    source = (
        "hooks: {task_start: cat}\ntasks:\n- {id: a, command: echo a, completion: {type: output_check, check: cat}}"
    )
    run(source)
    before = psutil.Process().num_fds()
    for _ in range(10):
        run(source)
    assert until(lambda: psutil.Process().num_fds() <= before)


def test_only_the_last_command_counts_and_a_closed_pipe_is_no_failure(run):
    ended = run("tasks: [{id: a, command: 'false; echo done'}, {id: b, command: seq 1000000 | head -1}]")
    assert (ended["a"].value, ended["b"].value) == ("done", "1")


def test_dollars_and_braces_are_left_to_the_program(run, tmp_path):
    (tmp_path / "Bob's data.csv").write_text("first second\n")
    task = {"id": "a", "command": "awk '{print $1}' {{ inputs.path }}"}
    assert run({"tasks": [task]}, variables={"path": "Bob's data.csv"})["a"].value == "first"
