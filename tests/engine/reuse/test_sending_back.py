"""`loop: {after: rejection}`."""

import pytest

from tagma_nb import inbox, open_run
from tests.support.unattended import resumed_unattended, unattended
from tests.support.waiting import until

HEADS = {
    "command": "command: 'echo lap {{inputs.lap}} {{inputs.previous}}'",
    "function": "python: draft",
    "prompt": "prompt: 'lap {{inputs.lap}}', driver: scripted",
}
GATES = {"approval": "command: echo, trigger: manual", "form": "ask: 'Good?', outputs: {stars: {default: 5}}"}
DRAFT = "def draft(lap, previous): note(f'draft{lap}'); return f'lap {lap} {previous}'"


def review(head="function", gate="approval", limit=3):
    return f"""
    tasks:
      - {{id: draft, {HEADS[head]}}}
      - {{id: review, {GATES[gate]}, depends_on: draft, loop: {{to: draft, after: rejection, max_laps: {limit}}}}}
      - {{id: publish, command: echo, depends_on: review}}
    """


def gate_of(run, lap):
    return until(lambda: run["draft"].lap == lap and run["draft"].status == "success" and run.pending)[0]


@pytest.mark.parametrize("gate", GATES)
@pytest.mark.parametrize("head", HEADS)
def test_a_rejection_takes_its_comment_to_the_next_lap(desk, head, gate):
    desk.define(DRAFT)
    run = desk.load(review(head, gate)).start(namespace=desk.names, background=True)
    assert gate_of(run, 1).sends_back
    until(lambda: run.reject("review", "shorter"))
    gate_of(run, 2)
    until(lambda: run.approve("review"))
    assert (run.wait().success, "shorter" in run["draft"].value, run["publish"].status) == (True, True, "success")


@pytest.mark.parametrize(("limit", "stop", "status"), [(3, True, "blocked"), (1, False, "failed")])
def test_stop_or_the_last_lap_ends_it(desk, limit, stop, status):
    desk.define(DRAFT)
    run = desk.load(review(limit=limit)).start(namespace=desk.names, background=True)
    assert gate_of(run, 1).if_rejected.startswith("Send back" if stop else "This is the last lap")
    until(lambda: run.reject("review", "no", stop=stop))
    assert (run.wait()["review"].status, run["publish"].status, desk.calls) == (status, "skipped", {"draft1": 1})


def test_laps_that_were_sent_back_from_the_inbox_are_not_repeated(desk):
    desk.define(DRAFT)
    run = unattended(desk, review())
    for comment in ("shorter", "warmer"):
        gates = inbox(desk.folder)
        assert "is sent back" in gates.decide(gates[0], "rejected", comment)
        run = resumed_unattended(desk, run)
    assert run.approve("review")
    shown = repr(open_run(run.id, desk.folder))
    assert "needs you" not in shown and "has been approved" in shown
    assert resumed_unattended(desk, run)["draft"].value == "lap 3 warmer"
    assert desk.calls == {"draft1": 1, "draft2": 1, "draft3": 1}


def test_a_task_that_nobody_can_reject_is_refused(refusal):
    assert "nobody can reject" in str(
        refusal("tasks: [{id: a, command: echo, loop: {to: a, after: rejection, max_laps: 2}}]")
    )
