"""An `ask` with `for_each`."""

import subprocess
import sys

import pytest

from tagma_nb import TagmaError, inbox, open_run, resume
from tests.support.waiting import until

REVIEW = """
name: p
inputs: {rows: {type: json}}
tasks:
  - id: check
    ask: "{{inputs.item.text}}"
    for_each: rows
    cache: true
    outputs: {team: {enum: [billing, tech]}}
"""


def rows(count):
    return [{"text": f"Ticket {n}", "team": "billing"} for n in range(count)]


def test_one_row_is_corrected_the_rest_are_accepted_and_all_are_remembered(load):
    run = load(REVIEW).start({"rows": rows(40)})
    until(lambda: len(run.control.gateway.pending()) == 40)
    assert run.answer("check[3]", {"team": "tech"}) and run.accept_rest("check") == 39
    assert run.wait()["check"].outputs["team"] == ["billing"] * 3 + ["tech"] + ["billing"] * 36
    changed = [{"text": "Ticket 0", "team": "tech"}, *rows(41)[1:]]
    again = load(REVIEW).start({"rows": changed})
    until(lambda: len(again.control.gateway.pending()) == 2)
    assert sorted(each.message for each in again.pending) == ["Ticket 0", "Ticket 40"]
    again.accept_rest("check")
    assert again.wait()["check"].outputs["team"][:4] == ["tech", "billing", "billing", "tech"]


def test_a_review_is_answered_from_the_inbox_and_a_blank_is_never_accepted(tmp_path):
    def tagma(*arguments):
        done = subprocess.run(
            [sys.executable, "-m", "tagma_nb", *arguments],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
        )
        return done.stdout + done.stderr

    listed = "[{text: a, team: tech}, {text: b, team: sales}, {text: c, team: billing}]"
    (tmp_path / "p.yaml").write_text(REVIEW.replace("for_each: rows", f"for_each: {listed}"))
    assert tagma("run", "p.yaml").count("--rest") == 1
    with pytest.raises(TagmaError, match=r"`check\[1\]` has no default"):
        open_run("p", tmp_path).accept_rest("check")
    assert len(inbox(tmp_path)) == 3 and open_run("p", tmp_path).answer("check[1]", "tech")
    assert "2 rows of `check` are answered" in tagma("approve", "p", "check", "--rest")
    assert resume("p", tmp_path)["check"].outputs == {"team": ["tech", "tech", "billing"]}
