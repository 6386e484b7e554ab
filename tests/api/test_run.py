import asyncio
import json
import threading

import pytest

from tagma_nb import NoValue, TagmaError
from tests.support.waiting import until

GATED = "tasks:\n- {id: a, command: echo a}\n- {id: b, command: echo b, depends_on: a, trigger: manual}"


def test_events_tell_the_whole_story_in_order(run):
    events = []
    done = run(GATED, on_event=events.append, approve="b")
    told = [
        (each.type, getattr(each, "task_id", None), getattr(each, "status", None))
        for each in events
        if each.type != "task_log"
    ]
    assert told == [
        ("run_start", None, None),
        ("task_update", "main.a", "running"),
        ("task_update", "main.a", "success"),
        ("approval_request", "main.b", None),
        ("approval_resolved", "main.b", None),
        ("task_update", "main.b", "running"),
        ("task_update", "main.b", "success"),
        ("run_end", None, "success"),
    ]
    assert events[-1].success and {each.run_id for each in events} == {done.id}
    assert "".join(f"{each.text}\n" for each in events if each.type == "task_log") == done.log_path.read_text()
    start = next(each for each in events if each.type == "run_start")
    assert [(each.task_id, each.track_id, each.task_name, each.status) for each in start.tasks] == [
        (f"main.{own}", "main", f"echo {own}", "waiting") for own in "ab"
    ]


def test_a_value_that_is_not_there_raises_and_says_why(load):
    run = load(GATED).start()
    until(lambda: run.pending)
    with pytest.raises(NoValue, match="still waiting"):
        _ = run["b"].value
    assert run.reject("b", "too risky") and not run.approve("b")
    with pytest.raises(NoValue, match="too risky"):
        _ = run.wait()["b"].value
    assert run.summary == {
        "total": 2,
        "success": 1,
        "failed": 0,
        "timeout": 0,
        "blocked": 1,
        "skipped": 0,
        "cancelled": 0,
    }


def test_of_many_threads_that_decide_at_once_one_wins(load):
    run = load(GATED).start()
    until(lambda: run.pending)
    won = []
    threads = [threading.Thread(target=lambda: won.append(run.approve("b"))) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sum(won) == 1 and run.wait().success


def test_deciding_before_the_gate_opens_warns(load):
    run = load("tasks:\n- {id: a, command: sleep 60}\n- {id: b, command: ls, depends_on: a, trigger: manual}").start()
    with pytest.warns(UserWarning, match="not at a gate"):
        assert not run.approve("b")
    with pytest.raises(TimeoutError):
        run.wait(0.01)
    run.abort()
    run.wait()


def test_it_runs_on_the_callers_loop_or_blocks_under_it(load):
    async def which():
        return asyncio.get_running_loop()

    async def main():
        pipeline = load("tasks: [{id: a, python: which}]")
        run = pipeline.start(namespace={"which": which})
        with pytest.raises(TagmaError, match="await run"):
            run.wait()
        assert (await run)["a"].value is asyncio.get_running_loop()
        assert pipeline.run(namespace={"which": which})["a"].value is not asyncio.get_running_loop()

    asyncio.run(main())


def test_twenty_runs_at_once_stay_apart(load):
    pipeline = load("tasks:\n- id: a\n  command: echo {{inputs.n}}")

    async def main():
        return await asyncio.gather(*(pipeline.start({"n": n}) for n in range(20)))

    assert [run["a"].value for run in asyncio.run(main())] == list(map(str, range(20)))


def test_only_runs_what_is_needed_and_checks_only_that(run):
    done = run(GATED + "\n- {id: c, python: undefined}", only="b", approve=True)
    assert [task.status for task in done.tasks.values()] == ["success", "success", "skipped"] and done.success


def test_options_that_name_no_gate_or_task_are_refused(refusal, run):
    assert "has no gate" in str(refusal(GATED, approve="a"))
    assert "no task is called `z`" in str(refusal(GATED, only="z"))
    with pytest.raises(TypeError, match="on_event"):
        run(GATED, onevent=print)


def test_max_concurrency_and_env_levels(run):
    busy = "mkdir lock && sleep 0.02 && rmdir lock && echo $A$B$C"
    tasks = [{"id": f"t{n}", "command": busy, "env": {"C": n}} for n in range(4)]
    done = run(
        {"max_concurrency": 1, "env": {"A": "a", "B": "x"}, "tracks": [{"id": "t", "env": {"B": "b"}, "tasks": tasks}]}
    )
    assert [task.value for task in done.tasks.values()] == ["ab0", "ab1", "ab2", "ab3"]


def test_the_first_cause_comes_first(run):
    done = run(
        "on_failure: stop_all\ntasks:\n- {id: noisy, command: yes | head; sleep 60}\n- {id: a, command: exit 3}\n- {id: b, command: ls, depends_on: a}"
    )
    assert done.reason == "`a` failed: exit code 3"
    assert "`a` failed" in done["noisy"].reason and "`a` failed" in done["b"].reason


def test_to_dict_is_json_whatever_the_values(run):
    def odd():
        return {"nan": float("nan"), "object": object(), 1: (2, {3})}

    described = json.loads(json.dumps(run("tasks: [{id: a, python: odd}]", odd).to_dict(), allow_nan=False))
    assert described["tasks"]["main.a"]["value"] == {"nan": None, "object": "<object>", "1": [2, [3]]}


def test_scripted_replies_come_in_turn_and_the_last_repeats(run):
    done = run(
        "tasks: [{id: a, prompt: Hi, driver: {type: scripted, replies: [no, 3.10]}, loop: {to: a, when: lap < 3, max_laps: 3}}]"
    )
    assert [lap.value for lap in done["a"].history] == ["no", "3.10", "3.10"]
