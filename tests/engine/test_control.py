"""Branches, loops and fan-out. The numbered scenarios are those of Prism, a peer, in our language."""

import threading

import pytest

from tagma_nb.approvals import AnswerError
from tests.support.waiting import until


@pytest.fixture
def trace(run, tmp_path):
    """Run tasks that each note their id, and give the run with the order in which they did."""

    def trace(*lines, **options):
        tasks = "".join(
            f"\n- {{id: {line[0]}, command: printf {line[0]} | tee -a trace, {line[2:]}}}" for line in lines
        )
        done = run(f"max_concurrency: 1\ntasks:{tasks}", **options)
        return done, (tmp_path / "trace").read_text()

    return trace


def test_1_a_router_sends_the_work_back_once(trace):
    done, order = trace("W", "R depends_on: W, loop: {to: W, when: lap == 1, max_laps: 4}")
    assert order == "WRWR" and [lap.lap for lap in done["W"].history] == [1, 2] and done.success


def test_2_a_reviewer_approves_on_the_second_call(run):
    done = run("""
driver: scripted
tasks:
  - {id: W, prompt: Write}
  - {id: V, prompt: Judge, depends_on: W, outputs: {ok: {type: boolean}}, driver: {type: scripted, replies: ['{"ok": false}', '{"ok": true}']}}
  - {id: G, command: "true", depends_on: V, loop: {to: W, when: not ok, max_laps: 9}}
""")
    assert (len(done["W"].history), len(done["V"].history), done.success) == (2, 2, True)


def test_3_a_cycle_that_would_deadlock_is_refused(refusal):
    assert "loop" in str(
        refusal(
            "tasks: [{id: E, command: ls}, {id: W, command: ls, depends_on: [E, V]}, {id: V, command: ls, depends_on: W}]"
        )
    )


def test_4_a_loop_after_a_one_off_task(trace):
    assert (
        trace(
            "E", "W depends_on: E", "V depends_on: [W, E]", "G depends_on: V, loop: {to: W, when: lap < 3, max_laps: 3}"
        )[1]
        == "EWVGWVGWVG"
    )


def test_5_the_limit_counts_laps_and_says_so(trace):
    done, order = trace("A", "B depends_on: A, loop: {to: A, max_laps: 2}")
    assert order == "ABAB" and "`max_laps` is 2" in done["B"].reason


def test_6_what_follows_sees_the_last_lap(run):
    source = "tasks:\n- {id: W, python: write}\n- {id: C, command: ls, depends_on: W, loop: {to: W, when: W < 3, max_laps: 9}}\n- {id: D, python: see, depends_on: C}"
    done = run(source, variables={"write": lambda lap: lap, "see": lambda W: W})
    assert [lap.value for lap in done["D"].history] == [3]


def test_7_a_fan_out_in_a_loop_starts_afresh(run):
    done = run(
        "tasks:\n- {id: G, python: lists}\n- {id: fan, python: twice, for_each: G, depends_on: G}\n"
        "- {id: join, python: total, depends_on: fan, loop: {to: G, when: join < 10, max_laps: 3}}",
        variables={
            "lists": lambda lap: [[0, 1], [10, 11]][lap - 1],
            "twice": lambda item: 2 * item,
            "total": lambda fan: sum(fan),
        },
    )
    assert [lap.value for lap in done["join"].history] == [2, 42]


@pytest.mark.parametrize("loop", ["", ", loop: {to: J, when: 'False', max_laps: 2}"])
def test_8_a_join_is_the_same_with_and_without_a_loop(trace, loop):
    assert trace("L", "R", f"J depends_on: [L, R], when: L + R == 'LR'{loop}")[1] == "LRJ"


@pytest.mark.parametrize(
    ("route", "order", "success"),
    [
        ("['a', 'c', 'a']", "Rac", True),
        ("[]", "R", True),
        ("['a', 'zz']", "R", False),
        ("7", "R", False),
        ("[7]", "R", False),
    ],
)
def test_9_10_11_routes(trace, route, order, success):
    done, ran = trace(f'R route: "{route}"', "a depends_on: R", "b depends_on: R", "c depends_on: R")
    assert (ran, done.success) == (order, success) and "`R`" in done["b"].reason


def test_a_merge_runs_once_after_arms_of_unequal_length(trace):
    assert (
        trace("s", "a depends_on: s", "b depends_on: s", "c depends_on: b", "m depends_on: [a, c], activation: any")[1]
        == "sabcm"
    )


def test_two_reviewers_share_one_count_and_both_are_heard(run):
    review = "{id: %s, command: echo %s, depends_on: draft, loop: {to: draft, when: lap < 3, max_laps: 3}}"
    done = run(
        f"driver: scripted\ntasks: [{{id: draft, prompt: Write}}, {review % ('r', 'shorter')}, {review % ('s', 'kinder')}]"
    )
    assert len(done["draft"].history) == 3
    assert done["draft"].value == "[Feedback from r]\nshorter\n\n[Feedback from s]\nkinder\n\nWrite"


def test_an_inner_loop_on_a_side_branch_ends_before_the_outer_one_goes_on(trace):
    inner, outer = "loop: {to: x, max_laps: 2, on_limit: continue}", "loop: {to: h, max_laps: 2, on_limit: continue}"
    assert trace("h", "x depends_on: h", f"y depends_on: x, {inner}", f"s depends_on: x, {outer}")[1] == "hxyxys" * 2


def test_only_waits_for_a_whole_loop(trace):
    assert (
        trace("a", "b depends_on: a, loop: {to: a, when: lap < 2, max_laps: 2}", "c depends_on: a", "d", only="c")[1]
        == "ababc"
    )


def test_previous_after_a_failure_has_its_reason_and_output(run):
    done = run(
        "tasks:\n- {id: fix, python: fix}\n- id: test\n  depends_on: fix\n  command: echo 3 tests failed; test {{inputs.lap}} = 2\n"
        "  loop: {to: fix, after: failure, when: tasks.test.exit_code == 1, max_laps: 2}",
        variables={"fix": lambda previous: previous},
    )
    assert done["fix"].value == "`test` failed: exit code 1\n3 tests failed"


def test_a_prompts_retry_is_told_what_was_wrong(run):
    done = run(
        "driver: scripted\ntasks: [{id: a, prompt: Hi, retry: {max_attempts: 2}, completion: {type: python, check: attempt == 2}}]"
    )
    assert "`attempt == 2` is false" in done["a"].value and [each.status for each in done["a"].history] == [
        "failed",
        "success",
    ]


@pytest.mark.parametrize(
    ("items", "words"),
    [
        ("'abc'", "text"),
        ("dict(a=1)", "mapping"),
        ("None", "None"),
        ("iter(int, 1)", "100,000"),
        ("1 / 0", "ZeroDivisionError"),
    ],
)
def test_for_each_refuses_what_is_not_a_list(run, items, words):
    assert words in run({"tasks": [{"id": "a", "command": "ls", "for_each": items}]})["a"].reason


def test_a_card_shows_the_values_and_a_comment_reaches_the_next_lap(load):
    run = load("""
driver: scripted
tasks:
  - {id: draft, prompt: Write}
  - id: send
    depends_on: draft
    command: echo {{inputs.draft}}
    trigger: manual
    retry: {max_attempts: 3}
    loop: {to: draft, when: lap == 1, max_laps: 2}
""").start()
    (card,) = until(lambda: run.pending)
    assert (card.values, card.detail) == ({"draft": "Write"}, "echo Write")
    run.approve("send", "make it shorter")
    until(lambda: run.pending and run.pending[0].id != card.id)
    run.reject("send", "never mind")
    assert "make it shorter" in run.wait()["draft"].value
    assert [lap.status for lap in run["send"].history] == ["success", "blocked"] and "never mind" in run["send"].reason


def test_a_bad_answer_leaves_the_question_open_and_it_holds_no_place(load):
    run = load(
        "max_concurrency: 1\ntasks: [{id: q, ask: How many, outputs: {n: {type: number}, unit: {default: kg}}}, {id: b, command: ls}]"
    ).start()
    until(lambda: run.pending and run["b"].status == "success")
    for bad in ({"n": "two"}, {}, {"n": 1, "units": "g"}):
        with pytest.raises(AnswerError):
            run.answer("q", bad)
    assert run.answer("q", {"n": "2"}) and run.wait()["q"].value == {"n": 2, "unit": "kg"}


def test_a_question_can_be_answered_in_advance(run):
    assert run("tasks: [{id: q, ask: Who}]", answers={"q": "me"})["q"].value == "me"


def test_an_iterator_gives_its_items_to_every_lap_and_task(run):
    source = "tasks: [{id: a, command: echo, for_each: z, loop: {to: a, when: lap < 2, max_laps: 2}}, {id: b, command: echo, for_each: z}]"
    assert [len(task.value) for task in run(source, variables={"z": iter("xy")}).tasks.values()] == [2, 2]


def test_generators_and_functions_in_expressions_neither_stop_nor_block_the_loop(run):
    def leaves():
        yield 1
        raise SystemExit(3)

    release = threading.Event()
    source = "timeout: 1s\ntasks: [{id: a, command: ls, for_each: g}, {id: b, command: ls, when: wait()}]"
    done = run(source, variables={"g": leaves(), "wait": release.wait})
    release.set()
    assert (done["a"].status, done["b"].status, done.abort_reason) == ("failed", "skipped", "timeout")
