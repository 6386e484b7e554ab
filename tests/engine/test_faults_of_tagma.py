"""Faults of Tagma 0.6.1 that must not be ours. Those of editing and of approvals are tested with those parts."""

import asyncio
import stat
import threading

import pytest

from tagma_nb.engine.run import hooks, listeners
from tests.support.waiting import until


def test_a_nonzero_exit_code_can_be_expected(run):
    assert run("tasks: [{id: a, command: exit 3, completion: {type: exit_code, expect: 3}}]").success


def test_a_failed_run_fires_the_error_hook_with_its_cause(run, tmp_path):
    run("hooks: {pipeline_complete: touch complete, pipeline_error: cat > error}\ntasks: [{id: a, command: exit 1}]")
    assert "`a` failed" in (tmp_path / "error").read_text() and not (tmp_path / "complete").exists()


@pytest.mark.parametrize("hook", ["exit 2", "./missing", "sleep 60", "{argv: [missing]}"])
def test_gate_hooks_fail_closed(run, monkeypatch, hook):
    monkeypatch.setattr(hooks, "TIME_LIMIT", 0.3)
    assert run(f"hooks: {{task_start: {hook}}}\ntasks: [{{id: a, command: ls}}]")["a"].status == "blocked"
    events = []
    blocked = run(f"hooks: {{pipeline_start: {hook}}}\ntasks: [{{id: a, command: ls}}]", on_event=events.append)
    assert (blocked.status, blocked["a"].status) == ("failed", "idle") and {each.type for each in events} == {
        "task_log"
    }


def test_a_child_that_holds_the_output_delays_nothing(run):
    done = run(
        "tasks:\n- {id: a, command: sleep 600 & echo started}\n- {id: b, command: sleep 600; true, timeout: 100ms}"
    )
    assert (done["a"].value, done["b"].status) == ("started", "timeout")


def test_the_pipelines_permissions_are_inherited(run):
    done = run("driver: scripted\npermissions: {write: true}\ntasks: [{id: a, prompt: Hi}]")
    assert done["a"].update.resolved_permissions == {"read": True, "write": True, "execute": False}


@pytest.mark.parametrize(
    "cause", ["trigger: {type: manual, timeout: 50ms}", "trigger: {type: file, path: x, timeout: 50ms}"]
)
def test_stop_all_reacts_to_a_trigger(run, cause):
    assert (
        run(
            f"on_failure: stop_all\ntasks:\n- {{id: a, command: ls, {cause}}}\n- {{id: b, command: sleep 60}}"
        ).abort_reason
        == "stop_all"
    )


def test_stop_all_does_not_wait_for_the_failure_hook_but_the_run_does(run, tmp_path):
    done = run(
        "on_failure: stop_all\n"
        # Each hook waits for the other, and `b` has one only once it has been cancelled.
        "hooks: {task_failure: echo >> begun; until test $(wc -l < begun) = 2; do sleep 0.01; done; echo hook >> log}\n"
        "tasks:\n- {id: a, command: until test -e b; do sleep 0.01; done; exit 1}\n- {id: b, command: touch b; sleep 600}\n"
        "- {id: c, command: echo c >> log, depends_on: b}"
    )
    assert [task.status for task in done.tasks.values()] == ["failed", "cancelled", "skipped"]
    assert (tmp_path / "log").read_text() == "hook\nhook\n"


def test_a_file_that_is_only_under_the_cwd_is_pointed_out(run, tmp_path):
    (tmp_path / "sub").mkdir()
    done = run("tasks: [{id: a, cwd: sub, command: touch out, completion: {type: file_exists, path: out}}]")
    assert "`sub/out`" in done["a"].reason


@pytest.mark.parametrize("hook", ["pipeline_start", "task_start"])
def test_an_abort_interrupts_a_gate_hook_and_nothing_runs(load, tmp_path, hook):
    run = load(f"hooks: {{{hook}: touch began; sleep 60}}\ntasks: [{{id: a, command: touch ran}}]").start()
    until((tmp_path / "began").exists)
    run.abort()
    assert (run.wait(20).status, run["a"].status, run["a"].started_at) == ("aborted", "skipped", None)


def test_a_missing_agent_is_not_installed_but_reported(refusal, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    said = str(refusal("tasks: [{id: a, prompt: Hi}]"))
    assert "npm install" in said and "scripted" in said


def test_a_command_is_handed_on_as_text(run):
    done = run("driver: scripted\ntasks:\n- {id: a, command: echo facts}\n- {id: b, prompt: Go, continue_from: a}")
    assert done["b"].value == "[Previous Output]\nfacts\n\n[Current Task]\nGo"


def test_plugin_options_and_every_timeout_are_checked_before_the_run(refusal):
    error = refusal(
        "timeout: x\ntasks:\n- id: a\n  command: ls\n  completion: {type: file_exists, path: p, min_size: big}"
    )
    assert [each.line for each in error.problems] == [1, 5]


def test_output_is_private_bounded_in_events_and_kept_apart(run, tmp_path):
    events = []
    tracks = [
        {"id": track, "tasks": {"id": task, "command": f"seq 100000; echo {track} >&2"}}
        for track, task in [("a", "b_c"), ("a_b", "c")]
    ]
    done = run({"tracks": tracks}, on_event=events.append)
    assert [task.stderr for task in done.tasks.values()] == ["a\n", "a_b\n"]
    assert max(len(each.stdout) for each in events if each.type == "task_update") < 20_000
    assert {
        stat.S_IMODE(each.stat().st_mode) & 0o077 for each in [tmp_path / ".tagma", *done.log_path.parent.glob("[!.]*")]
    } == {0}
    assert (tmp_path / ".tagma" / ".gitignore").read_text() == "*\n"


def test_paths_stay_in_the_workdir(run, refusal, tmp_path):
    done = run(
        "tasks:\n- {id: a, command: ln -s .. up; mkdir ..cache}\n- {id: b, command: ls, cwd: up, depends_on: a}\n- {id: c, command: ls, cwd: ..cache, depends_on: a}"
    )
    assert "--workdir" in done["b"].reason and done["c"].status == "success"
    assert "--workdir" in str(refusal("tasks: [{id: a, command: ls}]", run_id="../../escape"))
    assert "--workdir" in str(refusal("tasks: [{id: a, uses: ../other.yaml}]"))


def test_very_long_and_zero_timeouts(run, tmp_path):
    (tmp_path / "x").touch()
    assert run(
        "timeout: 400d\ntasks: [{id: a, command: sleep 0.05, timeout: 30d, trigger: {type: file, path: x, timeout: 0}}]"
    ).success


def test_a_check_may_stop_reading(run):
    assert run("tasks: [{id: a, command: seq 1000000, completion: {type: output_check, check: grep -q 1}}]").success


def test_a_listener_that_raises_or_hangs_harms_nothing(load, monkeypatch):
    monkeypatch.setattr(listeners, "GRACE", 0.2)
    pipeline, heard = load("tasks: [{id: a, command: ls}]"), []

    async def main():
        run = pipeline.start(on_event=lambda event: 1 / 0)
        run.subscribe(lambda event: asyncio.sleep(600))
        run.subscribe(heard.append)
        return await run

    with pytest.warns(RuntimeWarning, match="ZeroDivisionError"):
        assert asyncio.run(main()).success and heard[-1].type == "run_end"
    release = threading.Event()
    assert pipeline.run(on_event=lambda event: release.wait()).success
    release.set()


def test_an_abort_counts_before_the_start_and_not_after_the_end(load):
    async def main():
        early = load("tasks: [{id: a, command: sleep 60}]").start()
        early.abort()
        late = await load("tasks: [{id: a, command: ls}]").start()
        late.abort()
        return (await early).status, late.status

    assert asyncio.run(main()) == ("aborted", "success")
