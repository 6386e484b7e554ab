import contextlib
import shutil
import sqlite3
import subprocess
import sys
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import pytest

from tagma_nb import Memory, PipelineError, Run, TagmaError, inbox, load_pipeline, open_run, resume, runs
from tagma_nb.api.session import session
from tagma_nb.engine.plan.options import LaunchMode
from tagma_nb.evals import open_eval
from tagma_nb.store import database
from tests.support.waiting import until

HELLO = "tasks: [{id: a, command: echo hi}]"
SAMPLES = sorted((Path(__file__).parent / "samples").glob("format-?"))


def sql(folder, statement):
    with contextlib.closing(sqlite3.connect(folder / ".tagma/journal.sqlite", isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_what_each_format_stored_opens_whole(sample, tmp_path):
    """The samples are never made again: they stand for what users have on their disks."""
    shutil.copytree(sample, tmp_path / ".tagma")
    assert [(run.id, run.status, run.rerun_of) for run in runs(tmp_path)] == [
        ("waits", "suspended", None),
        ("again", "success", "whole"),
        ("whole", "success", None),
    ]
    whole = open_run("whole", tmp_path)
    assert (whole["each"].value, whole["count"].value, whole["say"].value, whole["inner/a"].value) == (
        ["1", "2"],
        (3, {"x": 1.5}),
        "hello",
        "hi",
    )
    assert ([each.lap for each in whole["count"].history], whole["flaky"].attempt, whole.decisions[0].actor) == (
        [1, 2, 3],
        2,
        "ada, in advance",
    )
    notes, report = Memory("notes", tmp_path), open_eval(None, tmp_path)
    notes.restore("diet")
    assert (notes.cover, dict(notes), report.pass_rate, report.trials[1].reason) == (
        "Penguins",
        {"diet": "krill"},
        0.5,
        "`equals`: it gave 'hi', not 'ho'",
    )
    assert inbox(tmp_path)[0].message == "Which colour?"
    assert open_run("waits", tmp_path).answer("colour", "teal")
    resumed = resume("waits", tmp_path)
    assert (resumed["first"].reused, resumed["last"].value) == (True, "one teal")
    assert resumed["last"].note.startswith("ran")
    assert load_pipeline("tasks: [{id: first, command: echo one, cache: true}]", tmp_path).run()["first"].reused


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_run_that_each_format_left_suspended_is_approved_and_repeats_no_command(tmp_path, version):
    """Format 1 did not store the fraction, so that is made again."""
    shutil.copytree(Path(__file__).parent / f"samples/suspended-{version}", tmp_path / ".tagma")
    assert open_run("waits", tmp_path).approve("ship")
    done = resume("waits", tmp_path, background=True).wait(20)
    assert (done.status, done["each"].value, done["share"].value, done["ship"].value) == (
        "success",
        ["1", "2"],
        Fraction(1, 3),
        "1/3",
    )
    assert (len(done["long"].value.split()), (tmp_path / "ran").read_text()) == (4000, "ship\n")
    session.runs.clear()
    assert open_run("waits", tmp_path).rerun("ship", approve="ship").success
    assert (tmp_path / "ran").read_text() == "ship\n" * 2
    assert load_pipeline("tasks: [{id: long, command: seq 4000, cache: true}]", tmp_path).run()["long"].reused


def test_a_success_is_committed_before_its_dependent_starts(run, tmp_path):
    def look():
        return open_run(None, tmp_path)["a"].value

    assert (
        run("tasks: [{id: a, command: echo hi}, {id: look, python: look, depends_on: a}]", look)["look"].value == "hi"
    )
    assert sql(tmp_path, "PRAGMA journal_mode") == [("wal",)]


def test_processes_in_one_folder_work_side_by_side(tmp_path):
    script = "from tagma_nb import *\nf = lambda: 1\nfor _ in range(10): assert load_pipeline('tasks: [{id: a, python: f, loop: {to: a, when: lap < 50, max_laps: 50}}]').run().success"
    processes = [subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    assert [open_run(run.id, tmp_path)["a"].lap for run in runs(tmp_path)] == [50] * 40


def test_only_one_of_two_resumes_owns_the_run(run, tmp_path):
    run("tasks: [{id: a, command: 'test -e go && echo ran >> ran && while ! test -e end; do sleep 0.05; done'}]")
    (tmp_path / "go").touch()
    both = [
        subprocess.Popen([sys.executable, "-m", "tagma_nb", "resume"], cwd=tmp_path, stderr=subprocess.PIPE, text=True)
        for _ in "12"
    ]
    [loser] = until(lambda: [each for each in both if each.poll() is not None])
    (tmp_path / "end").touch()
    assert "still going" in loser.stderr.read()
    assert (sorted(each.wait() for each in both), (tmp_path / "ran").read_text()) == ([0, 2], "ran\n")


def test_a_newer_journal_is_refused_untouched(run, tmp_path):
    run(HELLO)
    sql(tmp_path, "PRAGMA user_version = 99")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for act in (lambda: run(HELLO), lambda: runs(tmp_path), lambda: resume(None, tmp_path)):
        with pytest.raises(TagmaError, match="newer tagma_nb"):
            act()
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_a_file_that_is_no_journal_is_named_and_left(run, tmp_path):
    run(HELLO)
    (file := tmp_path / ".tagma/journal.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(PipelineError, match=r"journal.sqlite is damaged.*move it aside"):
        run(HELLO)
    assert file.read_bytes() == b"not a database" * 100


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE batches SET entries = CAST(replace(entries, 'hi', 'ho') AS BLOB) WHERE key >> 32 = 2",
        "DELETE FROM batches WHERE key = (2 << 32) + 1",
    ],
)
def test_a_damaged_run_is_refused_and_the_others_open(run, tmp_path, damage):
    sound, damaged = run(HELLO), run(HELLO)
    sql(tmp_path, damage)
    with pytest.raises(TagmaError, match=f"the record of {damaged.id}"):
        resume(damaged.id, tmp_path)
    assert open_run(sound.id, tmp_path)["a"].value == "hi"


def test_a_full_disk_stops_the_run_before_anything_builds_on_what_is_unrecorded(run, tmp_path):
    earlier = run(HELLO)
    (tmp_path / "steps.py").write_text("def big(): return 'x' * 3_000_000")
    (tmp_path / "p.yaml").write_text(
        "tasks: [{id: a, command: echo >> a}, {id: big, python: 'steps:big', depends_on: a}, {id: after, command: touch after, depends_on: big}]"
    )
    full = subprocess.run(
        f"ulimit -f 1000; exec {sys.executable} -m tagma_nb run p.yaml",
        shell=True,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (full.returncode, (tmp_path / "after").exists()) == (1, False)
    assert "not recorded" in full.stderr and "full" in full.stderr and "Traceback" not in full.stderr
    assert (open_run(None, tmp_path)["big"].status, open_run(earlier.id, tmp_path)["a"].value) == ("waiting", "hi")
    assert (resume(None, tmp_path).success, (tmp_path / "a").read_text()) == (True, "\n")


def test_on_a_network_file_system_it_does_without_wal(run, tmp_path, monkeypatch):
    run(HELLO)
    mounts = [
        SimpleNamespace(mountpoint=point, fstype=kind, opts="rw")
        for point, kind in (("/", "ext4"), (str(tmp_path), "nfs4"))
    ]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: mounts)
    database.is_on_network.cache_clear()
    assert run(HELLO).success
    assert (sql(tmp_path, "PRAGMA journal_mode"), len(runs(tmp_path))) == ([("delete",)], 2)


def test_pruning_spares_live_and_suspended_runs(run, load, tmp_path, monkeypatch):
    monkeypatch.setattr("tagma_nb.engine.run.runner.MAX_RUNS", 4)
    suspended = Run.of(
        session.launch(
            load("tasks: [{id: a, command: echo, trigger: manual}]").spec, {}, {}, LaunchMode(attended=False)
        )
    )
    suspended.control.start()
    suspended.wait()
    live = load("tasks: [{id: a, command: sleep 600}]").start(background=True)
    latest = [run(HELLO, max_log_runs=2).id for _ in range(8)][-2:]
    kept = {suspended.id, live.id, *latest}
    assert {each.id for each in runs(tmp_path)} == kept == {path.name for path in (tmp_path / ".tagma/logs").iterdir()}
    assert sql(tmp_path, "SELECT count(DISTINCT key >> 32) FROM batches") == [(4,)]
    live.abort()
    live.wait()
    monkeypatch.setattr("tagma_nb.store.journal.MAX_BYTES", 100)
    monkeypatch.setattr("tagma_nb.engine.run.runner.MAX_RUNS", 1000)
    latest = [run(HELLO).id for _ in range(20)]
    assert {*latest[-10:], suspended.id} == {each.id for each in runs(tmp_path)}  # Each counts for a tenth at most.


def test_looking_makes_nothing(tmp_path):
    assert (runs(tmp_path), inbox(tmp_path), list(tmp_path.iterdir())) == ([], [], [])
    with pytest.raises(TagmaError, match="no run is stored"):
        resume(None, tmp_path)
