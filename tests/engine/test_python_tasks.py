import asyncio
import gc
import logging
import sys
import threading
import weakref

import pandas as pd
import pytest

from tagma_nb import load_pipeline
from tagma_nb.engine.kinds import abandoned
from tagma_nb.engine.kinds.context import TaskContext
from tagma_nb.engine.kinds.supervision import within
from tagma_nb.plugins import TriggerTimeoutError


def test_objects_pass_as_equal_copies_and_functions_run_off_the_loop(run):
    table = pd.DataFrame({"n": range(3)})

    def make():
        return table

    def use(make, /, *, unfilled=5):
        return make is not table and make.equals(table), unfilled, threading.current_thread().name

    done = run("tasks: [{id: make, python: make}, {id: use, python: use, depends_on: make}]", make, use)
    assert done["make"].value is table and done["use"].value == (True, 5, "tagma-worker")


def test_a_function_is_looked_up_at_each_run_and_variables_are_bound_at_its_start(load):
    pipeline, notebook = load("tasks: [{id: a, python: f, trigger: manual}]"), {"f": lambda n: n, "n": 1}
    first = pipeline.start(namespace=notebook, approve=True)
    notebook |= {"f": lambda n: -n, "n": 2}
    assert (first.wait()["a"].value, pipeline.run(namespace=notebook, approve=True)["a"].value) == (1, -2)


def test_an_edited_module_takes_effect_and_each_workdir_has_its_own(tmp_path):
    values = []
    for folder, number in [("x", 1), ("x", 2), ("y", 3)]:
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "helper.py").write_text(f"N = {number}")
        if not (tmp_path / folder / "steps.py").exists():
            (tmp_path / folder / "steps.py").write_text("from helper import N\ndef f(): return N")
        values.append(load_pipeline("tasks: [{id: a, python: 'steps:f'}]", tmp_path / folder).run()["a"].value)
    assert values == [1, 2, 3] and not any(str(tmp_path) in entry for entry in sys.path)


def test_a_traceback_starts_in_the_users_code_and_the_exception_is_kept(run):
    def boom():
        price = 7
        raise KeyError(price)

    task = run("tasks: [{id: a, python: boom}]", boom)["a"]
    assert task.reason == "KeyError: 7" and "in boom" in task.stderr.splitlines()[1]
    assert task.exception.__traceback__.tb_frame.f_locals["price"] == 7


@pytest.mark.parametrize("error", [SystemExit(2), KeyboardInterrupt(), StopIteration(), TimeoutError()])
def test_whatever_a_function_raises_fails_only_its_task(run, error):
    def plain():
        raise error

    async def awaited():
        raise error

    done = run(
        "tasks: [{id: a, python: plain, timeout: 1m}, {id: b, python: awaited}, {id: c, command: ls}]", plain, awaited
    )
    assert [task.status for task in done.tasks.values()] == ["failed", "failed", "success"]


def test_logging_set_up_earlier_goes_to_the_task_too(run, capsys):
    logger = logging.Logger("mine")
    logger.addHandler(logging.StreamHandler())

    def talk():
        logger.warning("inside")

    assert run("tasks: [{id: a, python: talk}]", talk)["a"].stderr == "inside\n"
    logger.warning("outside")
    assert capsys.readouterr().err == "outside\n"


def test_a_timed_out_thread_is_discarded_and_never_has_its_retry_beside_it(run, monkeypatch):
    retry_is_waiting, calls = threading.Event(), []
    wait = abandoned.AbandonedCalls.wait

    async def note_and_wait(self, context):
        retry_is_waiting.set()
        await wait(self, context)

    def slow(attempt):
        calls.append(f"begin {attempt}")
        retry_is_waiting.wait()
        calls.append(f"end {attempt}")
        return attempt

    monkeypatch.setattr(abandoned.AbandonedCalls, "wait", note_and_wait)
    monkeypatch.setattr(TaskContext, "on_the_clock", first_attempt_times_out_once(lambda: calls))
    task = run("tasks: [{id: a, python: slow, timeout: 1h, retry: {max_attempts: 2}}]", slow)["a"]
    assert (task.value, calls) == (2, ["begin 1", "end 1", "begin 2", "end 2"])
    assert task.history[0].status == "timeout" and "cannot be killed" in task.history[0].reason


def first_attempt_times_out_once(has_begun):
    """A stand-in for the task's clock, which runs out at an event and not at a time."""

    async def on_the_clock(context, work):
        if context.host.number > 1:
            return await work
        running = asyncio.ensure_future(work)
        while not has_begun():
            await asyncio.sleep(0.001)
        return await within(0.001, running, TriggerTimeoutError)

    return on_the_clock


def test_a_thread_that_never_ends_does_not_hang_its_retry(run, monkeypatch):
    monkeypatch.setattr(abandoned, "_SHORTEST_WAIT", 0.1)
    release = threading.Event()
    done = run(
        "tasks: [{id: a, python: hang, timeout: 50ms, retry: {max_attempts: 2}}]",
        variables={"hang": lambda: release.wait()},
    )
    release.set()
    assert "still running" in done["a"].reason


def test_earlier_laps_let_their_objects_go(run):
    class Big:
        pass

    alive = weakref.WeakSet()

    def make(previous):
        alive.add(made := Big())
        return made

    task = run("tasks: [{id: a, python: make, loop: {to: a, when: lap < 50, max_laps: 50}}]", make)["a"]
    gc.collect()
    assert len(task.history) == 50 and len(alive) <= 2
    assert type(task.history[0].value) is Big


def test_a_large_fan_out_keeps_its_order(run):
    async def double(item):
        return item * 2

    assert run("tasks: [{id: a, python: double, for_each: range(5000)}]", double)["a"].value == list(
        range(0, 10_000, 2)
    )
