import json
import subprocess
import sys

import pytest

from tagma_nb import inbox
from tests.support.waiting import until

GATED = """
name: release
tasks:
  - {id: build, command: echo built | tee -a ran}
  - {id: size, ask: How many?, outputs: {count: {type: number}}, depends_on: build}
  - {id: ship, command: "echo {{inputs.build}} {{inputs.count}}", depends_on: size, trigger: manual}
"""


@pytest.mark.posix
def test_a_suspended_run_is_answered_and_resumed(tagma, tmp_path):
    first = tagma("run", "p.yaml", "--json", pipeline=GATED)
    run = json.loads(first.stdout)["id"]
    assert (first.returncode, f"`tagma approve {run} size ANSWER`" in first.stderr) == (3, True)
    assert "How many?" in tagma("inbox").stdout
    for wrong, said in [(["size", "many"], "number"), (["size"], "needs an answer"), (["ship"], "Open there: `size`")]:
        refused = tagma("approve", run, *wrong)
        assert (refused.returncode, said in refused.stderr) == (2, True), refused.stderr
    assert f"tagma resume {run}" in tagma("approve", run, "size", "3").stdout
    assert (tagma("approve", run, "size", "4").returncode, tagma("resume").returncode) == (2, 3)
    assert json.loads(tagma("inbox", "--json").stdout)[0]["detail"] == "echo built 3"
    assert tagma("reject", "release", "ship", "--comment", "not today").returncode == 0
    rejected = tagma("resume", run)
    assert (
        rejected.returncode,
        "not today" in rejected.stderr,
        f"`tagma rerun size --run {run}`" in rejected.stderr,
    ) == (
        1,
        True,
        True,
    )
    assert (
        json.loads(tagma("rerun", "ship", "--approve", "ship", "--json").stdout)["tasks"]["main.ship"]["value"]
        == "built 3"
    )
    assert [(each["status"], each["rerun_of"]) for each in json.loads(tagma("runs", "--json").stdout)] == [
        ("success", run),
        ("failed", None),
    ]
    assert ("release" in tagma("runs").stdout, "blocked" in tagma("show", run).stdout) == (True, True)
    assert ((tmp_path / "ran").read_text(), tagma("inbox").stdout) == ("built\n", "No gate is open.\n")
    assert "Did you mean `release`?" in tagma("show", "relaese").stderr


def test_a_live_run_is_answered_from_other_processes_and_the_first_answer_wins(load, tagma, tmp_path):
    run = load("tasks: [{id: ship, command: echo, trigger: manual}]").start(background=True)
    until(lambda: inbox(tmp_path))
    commands = [
        [sys.executable, "-m", "tagma_nb", verb, run.id, "ship", "--comment", verb]
        for verb in ("approve", "reject") * 2
    ]
    codes = [process.wait() for process in [subprocess.Popen(each, cwd=tmp_path) for each in commands]]
    assert sorted(codes) == [0, 2, 2, 2]
    [decision] = run.wait(30).decisions
    assert (decision.reason, run.success) == (commands[codes.index(0)][3], codes.index(0) % 2 == 0)


@pytest.mark.posix
def test_the_cache_is_turned_off_a_resume_is_forecast_and_the_store_is_cleaned(tagma, tmp_path):
    text = "tasks: [{id: a, command: seq 9000, cache: true}, {id: b, command: cat n, depends_on: a}, {id: c, command: exit 1, depends_on: b}]"
    (tmp_path / "n").write_text("1")
    tagma("run", "p.yaml", pipeline=text)
    assert ["reused" in tagma("run", "p.yaml", *options).stdout for options in ([], ["--no-cache"])] == [True, False]
    (tmp_path / "n").write_text("2")
    forecast = tagma("resume", "--dry-run").stdout
    assert "(would be reused)" in forecast and "(would run: `b` has changed: `n`)" in forecast
    assert "Nothing was freed" in tagma("clean", "--dry-run").stdout
    assert "`lots` is not a size" in tagma("clean", "--keep", "lots").stderr
    assert "Freed 0 kB" in tagma("clean", "--keep", "1GB").stdout
    assert ("Freed 0 kB" in tagma("clean").stdout, list((tmp_path / ".tagma/store/objects").iterdir())) == (False, [])
    assert len(tagma("runs").stdout.splitlines()) == 4
