"""Reruns, and Prism's scenarios of suspension, resume and replay (12 to 17) in our terms."""

import pytest

from tagma_nb import PipelineError, inbox, open_run, runs
from tagma_nb.api.session import session
from tagma_nb.approvals import AnswerError
from tagma_nb.plugins import register_plugin
from tests.support.unattended import resumed_unattended, unattended
from tests.support.waiting import is_alive, pids_in, until

REVIEW = """
tasks:
  - {id: write, python: write}
  - {id: review, python: review, depends_on: write, loop: {to: write, when: not review, max_laps: 9}}
  - {id: deliver, python: deliver, depends_on: review}
"""
REVIEW_FUNCTIONS = """
def write(lap, previous): note('write'); return f'draft {lap} after {previous}'
def review(write, enough=4): note('review'); return int(write.split()[1]) >= enough
def deliver(write): note('deliver'); return write
"""


def test_12_a_gate_in_a_loop_suspends_and_an_approval_counts_for_one_lap(desk):
    desk.define(REVIEW_FUNCTIONS)
    run = unattended(desk, REVIEW.replace("python: review,", "python: review, trigger: manual, inputs: {enough: 2},"))
    assert (run.status, desk.calls) == ("suspended", {"write": 1})
    assert (run.approve("review", "fine"), run.approve("review"), run.reject("review")) == (True, False, False)
    run = resumed_unattended(desk, run)
    assert (run.status, desk.calls) == ("suspended", {"write": 2, "review": 1})
    assert resumed_unattended(desk, run).status == "suspended"
    assert open_run(run.id, desk.folder).approve("review")
    run = resumed_unattended(desk, run)
    assert (run.status, desk.calls, inbox(desk.folder)) == ("success", {"write": 2, "review": 2, "deliver": 1}, [])
    assert [(each.outcome, each.reason, bool(each.actor)) for each in run.decisions] == [
        ("approved", "fine", True),
        ("approved", None, True),
    ]


def test_13_an_aborted_chain_resumes(desk):
    text = "tasks: [{id: a, command: echo a >> ran}, {id: b, command: echo b >> ran, depends_on: a, trigger: manual}, {id: c, command: echo c >> ran, depends_on: b}]"
    run = desk.load(text).start(background=True)
    until(lambda: run.pending)
    run.abort()
    assert (run.wait().status, (desk.folder / "ran").read_text(), inbox(desk.folder)) == ("aborted", "a\n", [])
    assert (run.resume(approve="b").status, (desk.folder / "ran").read_text()) == ("success", "a\nb\nc\n")


def test_14_the_count_of_laps_survives_and_the_limit_can_be_raised(desk):
    desk.define("def a(lap): note(f'a{lap}')\ndef b(lap): note(f'b{lap}')")
    text = "tasks: [{id: a, python: a}, {id: b, python: b, depends_on: a, loop: {to: a, when: lap < 8, max_laps: %d}}]"
    desk.broken = {"b6"}
    first = desk.run(text % 6)
    desk.broken = set()
    second = desk.resume(first)
    assert ("`max_laps` is 6" in second.reason, desk.calls) == (True, {"b6": 1})
    third = desk.resume(first, pipeline=desk.load(text % 8))
    assert (third.status, list(desk.calls)) == ("success", ["a7", "b7", "a8", "b8"])
    assert (desk.resume(first).status, desk.calls) == ("success", {})


def test_a_lap_that_was_granted_stays_granted(desk):
    desk.define("def a(lap): note(lap)")
    run = unattended(desk, "tasks: [{id: a, python: a, loop: {to: a, when: lap < 3, max_laps: 1, on_limit: ask}}]")
    for _ in range(2):
        assert run.approve("a")
        run = resumed_unattended(desk, run)
    assert (run.status, desk.calls) == ("success", {1: 1, 2: 1, 3: 1})
    assert (resumed_unattended(desk, run).status, desk.calls) == ("success", {1: 1, 2: 1, 3: 1})


def test_15_a_rerun_starts_from_the_last_lap_and_leaves_the_old_run_alone(desk):
    desk.define(REVIEW_FUNCTIONS)
    old = desk.run(REVIEW)
    before, stored = old.to_dict(), open_run(old.id, desk.folder).to_dict()
    desk.calls.clear()
    new = old.rerun("review")
    assert (desk.calls, new["deliver"].value) == ({"review": 1, "deliver": 1}, "draft 4 after False")
    assert (new.rerun_of, runs(desk.folder)[0].rerun_of, new.id != old.id) == (old.id, old.id, True)
    assert (old.to_dict(), open_run(old.id, desk.folder).to_dict()) == (before, stored)
    assert new["write"].note == f"reused from {old.id}"


def test_16_a_rerun_starts_at_an_earlier_lap(desk):
    desk.define(REVIEW_FUNCTIONS)
    old = desk.run(REVIEW)
    desk.calls.clear()
    assert (old.rerun("write", lap=3).success, desk.calls) == (True, {"write": 2, "review": 2, "deliver": 1})
    desk.calls.clear()
    new = old.rerun("write", lap=2, inputs={"enough": 2})
    assert (new["deliver"].value, desk.calls["write"]) == ("draft 2 after False", 1)
    for lap in (-1, 0, 99):
        with pytest.raises(PipelineError, match="its laps are 1 to 4"):
            old.rerun("write", lap=lap)
    with pytest.raises(PipelineError, match="write"):
        old.rerun("wirte")


def test_17_an_abort_ends_the_agent_and_a_resume_asks_it_again(desk):
    class Slow:
        async def run(self, options, request, context):
            await context.run("test -e quick || { echo $$ > pids; sleep 600; }")
            return "answer"

    register_plugin("drivers", "slow", Slow())
    desk.define("def e(): note('e')")
    run = desk.load("tasks: [{id: e, python: e}, {id: agent, prompt: x, driver: slow, depends_on: e}]").start(
        background=True, namespace=desk.names
    )
    [pid] = pids_in(desk.folder / "pids", 1)
    run.abort()
    assert (run.wait()["agent"].status, is_alive(pid)) == ("cancelled", False)
    (desk.folder / "quick").touch()
    assert (desk.resume(run)["agent"].value, desk.calls) == ("answer", {})


def test_a_rerun_keeps_objects_uses_new_functions_and_asks_again(desk):
    desk.define("def a(): return object()\ndef b(a): return 1")
    old = desk.run("tasks: [{id: a, python: a}, {id: b, python: b, depends_on: a, trigger: manual}]", approve="b")
    desk.define("def b(a): return a")
    new = old.rerun("b", background=True)
    until(lambda: new.approve("b") if new.pending else False)
    assert new.wait()["b"].value is old["a"].value


def test_a_decision_holds_only_for_what_its_maker_was_shown(desk):
    desk.define("target = 'staging'")
    run = unattended(desk, "tasks: [{id: ship, command: 'echo {{inputs.target}}', trigger: manual}]")
    assert run.approve("ship")
    desk.define("target = 'production'")
    assert resumed_unattended(desk, run).status == "suspended"


def test_a_gate_expires_while_its_run_is_suspended(desk):
    run = unattended(desk, "tasks: [{id: ship, command: echo, trigger: {type: manual, timeout: 1s}}]")
    until(lambda: not inbox(desk.folder))
    assert (run.approve("ship"), resumed_unattended(desk, run)["ship"].status) == (False, "timeout")


def test_a_gate_that_was_passed_does_not_ask_again_for_a_lost_value(desk):
    desk.define("def a(): return object()\ndef b(a): pass")
    run = unattended(
        desk, "tasks: [{id: a, python: a, trigger: manual}, {id: b, python: b, depends_on: a, trigger: manual}]"
    )
    for gate in "ab":
        assert run.approve(gate)
        session.runs.clear()
        run = resumed_unattended(desk, run)
    assert run.success


def test_an_approval_does_not_hold_for_a_table_that_has_changed_out_of_sight(desk):
    desk.define("import pandas\ntable = pandas.DataFrame({'x': range(200)})\ndef ship(table): pass")
    run = unattended(desk, "tasks: [{id: ship, python: ship, trigger: manual}]")
    assert run.approve("ship")
    desk.define("table.loc[100, 'x'] = -1")
    assert resumed_unattended(desk, run).status == "suspended"


def test_a_secret_does_not_enter_the_journal_by_way_of_the_inbox(desk, monkeypatch):
    monkeypatch.setenv("PIN", "swordfish")
    run = unattended(desk, "secrets: PIN\ntasks: [{id: q, ask: Which?}]")
    with pytest.raises(AnswerError, match="secret"):
        run.answer("q", "it is swordfish")
    assert run.answer("q", "this", "not swordfish")
    assert b"swordfish" not in b"".join(path.read_bytes() for path in (desk.folder / ".tagma").glob("journal*"))
