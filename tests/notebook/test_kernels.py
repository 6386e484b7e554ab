"""What must hold on every kernel that people use."""

import os
import re
import signal
import time
from pathlib import Path

import pytest

from tests.support.kernel import WIDGET, running_kernel
from tests.support.waiting import FAMILY, FAMILY_SIZE, is_alive, pids_in, until

GATED = "tasks:\n- {id: ship, command: echo shipped, trigger: {type: manual, message: Ship it}}"


def test_a_click_arrives_while_the_cell_runs_and_later_cells_keep_their_order(any_kernel):
    cells = [any_kernel.send(code) for code in (f"%%tagma r\n{GATED}", "x = r['ship'].value", "print(x)")]
    widget = any_kernel.widget(cells[0])
    card = any_kernel.cards(widget)[0]
    assert (card["message"], card["detail"]) == ("Ship it", "echo shipped")
    assert not any_kernel.replies.keys() & cells
    any_kernel.click(widget)
    assert [any_kernel.finish(cell)["status"] for cell in cells] == ["ok"] * 3
    assert any_kernel.printed(cells[2]) == "shipped\n"
    assert WIDGET not in any_kernel.shown(cells[0])
    assert "data:image/svg+xml" in any_kernel.shown(cells[0])["text/html"]


def test_a_rejection_stops_run_all_with_one_line(any_kernel):
    first, second = any_kernel.send(f"%%tagma r\n{GATED}"), any_kernel.send("print('ran')")
    any_kernel.click(any_kernel.widget(first), "rejected", comment="not today")
    (line,) = any_kernel.finish(first)["traceback"]
    assert "`ship` was blocked" in line and "not today" in line
    assert any_kernel.finish(second)["status"] == "aborted"
    time.sleep(0.1)
    assert any_kernel.run("print(r['ship'].status)") == "blocked\n"


@pytest.mark.posix
def test_interrupt_ends_the_whole_tree_and_the_next_cell_works(any_kernel):
    (any_kernel.folder / "pids").unlink(missing_ok=True)
    cell = any_kernel.send(f"%%tagma r --no-raise\ntasks:\n- id: a\n  command: |\n    {FAMILY}")
    pids = pids_in(any_kernel.folder / "pids", FAMILY_SIZE)
    any_kernel.manager.interrupt_kernel()
    assert "interrupted" in any_kernel.finish(cell)["evalue"]
    assert not any(map(is_alive, pids))
    time.sleep(0.1)
    assert any_kernel.run("print(r.status, r.abort_reason, r['a'].status)") == "aborted external cancelled\n"


@pytest.mark.parametrize("wait", ["await r", "r.wait()"])
def test_clicks_arrive_while_a_later_cell_waits_for_a_background_run(any_kernel, wait):
    cell = any_kernel.send(f"%%tagma r --background\n{GATED}")
    assert any_kernel.finish(cell)["status"] == "ok"
    waiting = any_kernel.send(f"print('waiting', flush=True)\n{wait}\nprint(r.status)")
    after = any_kernel.send("print('after')")
    any_kernel.until(lambda: any_kernel.printed(waiting))
    time.sleep(0.3)
    any_kernel.click(any_kernel.widget(cell))
    any_kernel.finish(after)
    assert (any_kernel.printed(waiting), any_kernel.printed(after)) == ("waiting\nsuccess\n", "after\n")


@pytest.mark.parametrize("outer", ["%%time", "%%capture --no-display"])
def test_it_works_inside_other_magics(any_kernel, outer):
    cell = any_kernel.send(f"{outer}\n%%tagma r\n{GATED}")
    any_kernel.click(any_kernel.widget(cell))
    assert any_kernel.finish(cell)["status"] == "ok"
    assert any_kernel.run("print(r.status)") == "success\n"


@pytest.mark.posix
def test_with_nobody_to_click_a_gate_suspends_after_the_other_branches(any_kernel):
    reply = any_kernel.error(f"%%tagma r\n{GATED}\n- {{id: other, command: sleep 0.2}}", attended=False)
    assert "--approve ship" in reply["evalue"]
    assert any_kernel.run("print(r.status, r['ship'].status, r['other'].status)") == "suspended waiting success\n"
    any_kernel.run(f"%%tagma r --approve ship\n{GATED}", attended=False)


@pytest.mark.posix
def test_a_background_run_goes_on_under_a_busy_cell(any_kernel):
    any_kernel.run(
        "%%tagma r --background\ntasks:\n- {id: a, command: sleep 0.1}\n- {id: b, command: echo b, depends_on: a}"
    )
    assert any_kernel.run("while r.status == 'running': pass\nprint(r['b'].value)") == "b\n"


def test_timeouts_and_functions_work(any_kernel):
    any_kernel.run("import asyncio\nasync def slow(): await asyncio.sleep(60)\ndef talk(): print('inside'); return 1")
    printed = any_kernel.run(
        "%%tagma r --no-raise\ntasks:\n- {id: a, python: slow, timeout: 100ms}\n- {id: b, python: talk}"
    )
    assert printed == ""
    assert any_kernel.run("print(r['a'].status, repr(r['b'].stdout))") == "timeout 'inside\\n'\n"


@pytest.mark.parametrize("end", ["restart", "kill"])
@pytest.mark.posix
def test_no_process_outlives_the_kernel(tmp_path_factory, end):
    with running_kernel(tmp_path_factory.mktemp("k")) as kernel:
        pid = int(kernel.run("import os; print(os.getpid())"))
        kernel.send(f"%%tagma\ntasks:\n- id: a\n  command: |\n    {FAMILY}")
        pids = pids_in(kernel.folder / "pids", FAMILY_SIZE)
        kernel.manager.restart_kernel() if end == "restart" else os.kill(pid, signal.SIGKILL)
        assert until(lambda: not any(map(is_alive, pids)))


SLOW_TO_HASH = """
import pathlib, threading, time
threads = set()
class Slow:
    def __reduce__(self):
        threads.add(threading.current_thread() is threading.main_thread())
        pathlib.Path('hashing').touch()
        time.sleep(0.5)
        return int, ()
slow = Slow()
def use(slow): pathlib.Path('used').touch()
"""


def test_variables_are_hashed_off_the_loop_and_an_interrupt_then_starts_no_task(any_kernel):
    any_kernel.run(SLOW_TO_HASH)
    cell = any_kernel.send("%%tagma r\ntasks: [{id: use, python: use}]")
    until((any_kernel.folder / "hashing").exists)
    any_kernel.manager.interrupt_kernel()
    assert "interrupted" in any_kernel.finish(cell)["evalue"]
    time.sleep(0.1)
    assert any_kernel.run("print(r.status, threads, pathlib.Path('used').exists())") == "aborted {False} False\n"


@pytest.mark.parametrize("ends_by", ["interrupt", "timeout"])
@pytest.mark.posix
def test_an_async_function_that_blocks_the_kernel_can_be_stopped(any_kernel, ends_by):
    (began := any_kernel.folder / "began").unlink(missing_ok=True)
    any_kernel.run("import time\nasync def block(): open('began', 'w'); time.sleep(600)")
    timeout = "200ms" if ends_by == "timeout" else "1h"
    cell = any_kernel.send(f"%%tagma r\ntasks: [{{id: t, python: block, timeout: {timeout}}}]")
    until(began.exists)
    if ends_by == "interrupt":
        any_kernel.manager.interrupt_kernel()
    assert ends_by in any_kernel.finish(cell)["evalue"]
    time.sleep(0.1)
    assert any_kernel.run("print(r['t'].status)") == {"interrupt": "cancelled\n", "timeout": "timeout\n"}[ends_by]


@pytest.mark.posix
def test_installing_has_moved_none_of_a_hosts_packages(any_kernel, request):
    pins = Path(__file__).parents[1] / "hosts" / f"{request.node.callspec.params['any_kernel']}.txt"
    wanted = dict(re.findall(r"(\S+)==(\S+)", pins.read_text())) if pins.exists() else {}
    code = f"from importlib.metadata import version\nprint({{name: version(name) for name in {list(wanted)}}})"
    assert any_kernel.run(code) == f"{wanted}\n"


def test_the_running_cell_is_known_so_that_a_reloaded_page_can_restore_it(any_kernel):
    code = "from tagma_nb.api.front_end import running_cell; print(running_cell()[:3])"
    cell = any_kernel.send(code, cell_id="abc")
    count = any_kernel.finish(cell)["execution_count"]
    assert any_kernel.printed(cell).strip() == repr(("abc", code, count))
