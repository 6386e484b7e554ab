import pytest

from tests.support.waiting import until


@pytest.fixture
def files(tmp_path):
    def files(**texts):
        for name, text in texts.items():
            path = tmp_path / f"{name.replace('__', '/')}.yaml"
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)

    return files


def test_a_gate_in_a_loop_in_a_uses_surfaces_and_holds_no_place(load, files):
    files(child="tasks: [{id: g, command: echo in, trigger: manual, loop: {to: g, when: lap < 2, max_laps: 2}}]")
    run = load("max_concurrency: 1\ntasks: [{id: a, uses: child.yaml}, {id: b, command: ls}]").start()
    (request,) = until(lambda: run["b"].status == "success" and run.pending)
    assert (request.task_id, request.step) == ("main.a", "main.a/main.g")
    assert run.approve("a")
    until(lambda: run.pending and run.pending[0].id != request.id)
    assert run.approve("a/g") and run.wait()["a"].value == {"g": "in"}
    assert len(run["a/g"].history) == 2


def test_a_uses_in_a_loop_runs_afresh_each_lap(run, files, tmp_path):
    files(child="tasks:\n- id: say\n  command: echo {{inputs.n}} >> log")
    run("tasks: [{id: a, uses: child.yaml, inputs: {n: {from: lap}}, loop: {to: a, when: lap < 3, max_laps: 3}}]")
    assert (tmp_path / "log").read_text() == "1\n2\n3\n"


def test_failures_timeouts_and_aborts_pass_through(run, load, files):
    files(fails="tasks: [{id: x, command: exit 4}]", slow="tasks: [{id: x, command: sleep 60}]")
    done = run("tasks: [{id: a, uses: fails.yaml}, {id: b, uses: slow.yaml, timeout: 200ms}]")
    assert done["a"].reason == "its task `x` failed: exit code 4"
    assert (done["b"].status, done["b/x"].status) == ("timeout", "cancelled")
    live = load("tasks: [{id: a, uses: slow.yaml}]").start()
    until(lambda: live["a"].tasks and live["a/x"].status == "running")
    live.abort()
    assert (live.wait()["a"].status, live["a/x"].status) == ("cancelled", "cancelled")


def test_inner_problems_cycles_and_depth_are_refused_before_the_run(refusal, run, files):
    files(
        bad="tasks:\n- {id: x, comand: ls}",
        me="tasks: [{id: x, uses: me.yaml}]",
        needs="inputs: {n: {required: true}}\ntasks: [{id: x, command: ls}]",
    )
    files(
        **{f"d{n}": f"tasks: [{{id: x, uses: d{n + 1}.yaml}}]" for n in range(32)}, d32="tasks: [{id: x, command: ls}]"
    )
    for name, words in [
        ("bad", "line 2"),
        ("me", "uses itself"),
        ("needs", "`n` is required"),
        ("d0", "32 levels"),
        ("absent", "cannot read"),
    ]:
        assert words in str(refusal(f"tasks: [{{id: a, uses: {name}.yaml}}]"))
    assert run("tasks: [{id: a, uses: d1.yaml}]").success


def test_a_workflow_runs_each_pipeline_in_its_own_folder_with_its_lifecycle(run, files, tmp_path):
    files(
        one__p="pipeline:\n  tasks: [{id: x, command: echo x >> log; test $(wc -l < log) -ge 2}]",
        two__p="driver: scripted\ntasks:\n- {id: fix, prompt: Fix}\n- {id: test, depends_on: fix, command: test -e seen || ! touch seen}",
    )
    done = run("""
workflow:
  name: release
  pipelines:
    - {id: one, path: one/p.yaml, lifecycle: {max_runs: infinite}, position: {x: 1, y: 2}}
    - {id: two, path: two/p.yaml, depends_on: [one], lifecycle: {max_runs: 2, repair: true}}
""")
    assert done.success and (tmp_path / "one" / "log").read_text() == "x\nx\n"
    assert done["two/fix"].value.startswith("[Previous attempt failure]\n") and "`test` failed" in done["two/fix"].value


def test_a_workflows_problems_have_their_lines(refusal):
    (problem,) = refusal("workflow:\n  pipelines:\n  - id: a\n    path: a.yaml\n    depends_on: [zz]").problems
    assert problem.line == 5


def test_inner_questions_are_answered_apart_and_a_rejection_is_not_retried(run, load, files):
    files(
        asks="tasks: [{id: x, ask: Who}, {id: y, ask: Where}]",
        mixed="tasks: [{id: x, command: exit 1}, {id: g, command: ls, depends_on: x, activation: always, trigger: manual}]",
    )
    assert run("tasks: [{id: a, uses: asks.yaml}]", answers={"a/x": "me", "a/y": "here"})["a"].value == {
        "x": "me",
        "y": "here",
    }
    live = load("tasks: [{id: a, uses: mixed.yaml, retry: {max_attempts: 3}}]").start()
    until(lambda: live.pending and live.reject("a"))
    assert live.wait(20)["a"].status == "blocked"
