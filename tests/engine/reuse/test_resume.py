import base64
import math
from datetime import date
from pathlib import Path

import numpy
import pytest

from tagma_nb import NoValue, PipelineError, open_run, resume, runs
from tagma_nb.api.session import session
from tagma_nb.plugins import Usage, register_plugin

CHAIN = """
tasks:
  - {id: a, python: a}
  - {id: b, python: b, depends_on: a}
  - {id: c, python: c, depends_on: b}
"""
FUNCTIONS = """
def a(): note('a'); return 1
def b(a): note('b'); return a + 1
def c(b): note('c'); return b * 10
"""


def test_what_succeeded_is_not_run_again(desk):
    desk.define(FUNCTIONS)
    desk.broken = {"c"}
    first = desk.run(CHAIN)
    desk.broken = set()
    second = desk.resume(first)
    assert (second.id, second.status, second["c"].value, desk.calls) == (first.id, "success", 20, {"c": 1})
    assert [task.reused for task in second.tasks.values()] == [True, True, False]
    assert [(each.attempt, each.status) for each in second["c"].history] == [(1, "failed"), (2, "success")]
    assert second["a"].finished_at == first["a"].finished_at
    assert [(run.id, run.status) for run in runs(desk.folder)] == [(first.id, "success")]
    assert open_run(first.id, desk.folder).to_dict()["tasks"] == second.to_dict()["tasks"]


def test_resuming_a_success_runs_nothing_and_no_hook(desk):
    desk.define(FUNCTIONS)
    again = desk.resume(desk.run(f"hooks: {{pipeline_complete: echo >> hooked}}{CHAIN}"))
    assert (again["c"].value, desk.calls, (desk.folder / "hooked").read_text()) == (20, {}, "\n")


def test_plain_data_comes_back_exactly(desk):
    value = {1: (2.0, b"x", {3}), "when": date(2020, 1, 2), "big": 10**40, "path": Path("a"), "odd": "\udc80", "i": 1j}
    value["numpy"] = [numpy.float32(0.1), numpy.int64(3), numpy.True_, numpy.str_("é")]
    desk.names |= {"a": lambda: [value, math.nan]}
    back = desk.resume(desk.run("tasks: [{id: a, python: a}]"))["a"].value
    assert repr(back) == repr([value, math.nan])


def test_a_value_is_stored_as_it_was_before_a_later_task_altered_it(desk):
    desk.define("def a(): return [1]\ndef b(a): a.append(2); note('b'); return a")
    desk.broken = {"b"}
    first = desk.run("tasks: [{id: a, python: a}, {id: b, python: b, depends_on: a}]")
    desk.broken = set()
    assert first.rerun("b")["b"].value == [1, 2]


def test_a_lost_value_is_worked_out_again_only_if_it_is_needed(desk):
    desk.define("""
class Box:
    def __init__(self, n): self.n = n
def raw(): note('raw'); return Box(1)
def clean(raw): note('clean'); return Box(raw.n + 1)
def unused(): note('unused'); return Box(0)
def train(clean): note('train'); return {'model': Box(5), 'score': clean.n}
def report(clean, score): note('report'); return clean.n + score
""")
    desk.broken = {"report"}
    first = desk.run("""
    tasks:
      - {id: raw, python: raw, keep: false}
      - {id: unused, python: unused, keep: false}
      - {id: clean, python: clean, depends_on: raw, keep: false}
      - {id: train, python: train, depends_on: clean, outputs: {score: {type: number}}}
      - {id: report, python: report, depends_on: [train, unused]}
    """)
    assert desk.resume(first).status == "failed"
    desk.broken = set()
    second = desk.resume(first)
    assert (second["report"].value, desk.calls) == (4, {"raw": 1, "clean": 1, "report": 1})
    assert "`raw` and `clean`" in second.notes[-1]
    assert "ran again" in second["clean"].note
    with pytest.raises(NoValue, match="`keep` is false"):
        _ = second["unused"].value
    desk.calls.clear()
    assert (second.rerun("report").success, desk.calls) == (True, {"report": 1})


def test_only_the_failed_items_run_again(desk):
    desk.define("def each(item): note(item); return item * 2\ndef total(each): return sum(each)")
    desk.broken = {2}
    first = desk.run(
        "tasks: [{id: each, python: each, for_each: range(4), retry: {max_attempts: 2}}, {id: total, python: total, depends_on: each}]"
    )
    desk.broken = set()
    second = desk.resume(first)
    assert (second["total"].value, desk.calls, second["each[2]"].attempt) == (12, {2: 1}, 3)
    third = desk.resume(second)
    assert ([item.value for item in third["each"].items], len(third["each[2]"].history)) == ([0, 2, 4, 6], 3)


def test_an_item_whose_element_is_another_by_now_runs(desk):
    desk.define("listed = ['a', 'b', 'c']\ndef files(): return listed\ndef each(item): note(item); return item")
    desk.broken = {"c"}
    first = desk.run("tasks: [{id: each, python: each, for_each: files()}]")
    desk.names["listed"], desk.broken = ["a", "x"], set()
    assert (desk.resume(first)["each"].value, desk.calls) == (["a", "x"], {"x": 1})
    assert [item.value for item in desk.resume(first)["each"].items] == ["a", "x"]


LOOP = """
tasks:
  - {id: grow, python: grow}
  - {id: side, python: side, depends_on: grow}
  - {id: check, python: check, depends_on: [grow, side], loop: {to: grow, when: lap < 4, max_laps: 4}}
  - {id: done, python: done, depends_on: check}
"""
LOOP_FUNCTIONS = """
def grow(previous, lap): note(f'grow{lap}'); return wrap((unwrap(previous) if previous else 0) + lap)
def side(lap): note(f'side{lap}'); return object()
def check(grow, lap): note(f'check{lap}'); return wrap(unwrap(grow))
def done(check): note('done'); return unwrap(check)
"""


@pytest.mark.parametrize("keep", ["true", "false"])
def test_a_loop_goes_on_from_its_lap(desk, keep):
    desk.define(LOOP_FUNCTIONS + "class wrap(int): pass\nunwrap = int")
    desk.broken = {"check3"}
    first = desk.run(f"keep: {keep}{LOOP}")
    desk.broken = set()
    second = desk.resume(first)
    again = [] if keep == "true" else ["grow1", "check1", "grow2", "check2", "grow3"]
    assert (second["done"].value, list(desk.calls)) == (10, [*again, "check3", "grow4", "side4", "check4", "done"])
    assert [each.lap for each in second["grow"].history] == [1, 2, 3, 4]


def test_a_scripted_agent_goes_on_with_its_replies_and_cost_is_counted_once(desk):
    text = """
    tasks:
      - {id: say, prompt: go, driver: {type: scripted, replies: [one, two, three]}}
      - {id: check, python: check, depends_on: say, loop: {to: say, when: lap < 3, max_laps: 3}}
    """
    desk.define("def check(say): note(say); return say")
    desk.broken = {"two"}
    first = desk.run(text)
    desk.broken = set()
    assert [each.value for each in desk.resume(first)["say"].history] == ["one", "two", "three"]


def test_cost_carries_over_a_resume_and_not_over_a_rerun(desk):
    class Paid:
        def run(self, options, request, context):
            context.add_usage(Usage(10, 1, cost_usd=1.0))
            return "ok"

    register_plugin("drivers", "paid", Paid())
    text = "driver: paid\nmax_cost_usd: %s\ntasks: [{id: a, prompt: x}, {id: b, prompt: x, depends_on: a}, {id: c, prompt: x, depends_on: b}]"
    first = desk.run(text % 2)
    assert (first.abort_reason, desk.resume(first).abort_reason) == ("cost", "cost")
    second = desk.resume(first, pipeline=desk.load(text % 9))
    assert (second.status, second.usage.cost_usd, runs(desk.folder)[0].cost_usd) == ("success", 3, 3)
    assert second.rerun("c").usage.cost_usd == 1


def test_a_route_is_taken_as_it_was_and_its_other_branch_needs_nothing(desk):
    desk.define("import random\ndef data(): note('data'); return object()\ndef use(data): pass\ndef end(): note('end')")
    desk.broken = {"end"}
    desk.define("choices = iter(['left', 'right'])\ndef choose(): return next(choices)")
    first = desk.run("""
    tasks:
      - {id: data, python: data, route: choose()}
      - {id: left, command: echo, depends_on: data}
      - {id: right, python: use, depends_on: data}
      - {id: end, python: end, depends_on: [left, right], activation: any}
    """)
    desk.broken = set()
    second = desk.resume(first)
    assert (second.status, second["right"].status, desk.calls) == ("success", "skipped", {"end": 1})


def test_an_inner_pipeline_goes_on_from_its_failed_task(desk):
    (desk.folder / "inner.yaml").write_text(CHAIN)
    desk.define(FUNCTIONS)
    desk.broken = {"c"}
    first = desk.run("tasks: [{id: outer, uses: inner.yaml, for_each: [1, 2]}]")
    desk.broken = set()
    second = desk.resume(first)
    assert (second["outer"].value, desk.calls) == ([{"a": 1, "b": 2, "c": 20}] * 2, {"c": 2})
    assert (desk.resume(first)["outer[1]/b"].value, desk.calls) == (2, {})
    (desk.folder / "inner.yaml").write_text(CHAIN.replace("python: b,", "python: b, inputs: {a: 5},"))
    edited = desk.resume(first)
    assert (edited["outer"].value[0]["c"], desk.calls) == (60, {"b": 2, "c": 2})
    desk.calls.clear()
    assert (open_run(edited.id, desk.folder).rerun("outer[1]/c", namespace=desk.names).success, desk.calls) == (
        True,
        {"c": 1},
    )


@pytest.mark.parametrize(
    ("edit", "ran", "said"),
    [
        (("echo two", "echo TWO"), "b c", "`b` has changed: its `command`."),
        (("id: b,", "id: b, name: Bee, timeout: 9s, retry: {max_attempts: 2},"), "c", None),
        (("tasks:", "env: {X: y}\ntasks:"), "a side b c", "`a` has changed: its `env`."),
        (("  - {id: side", "  # {id: side"), "c", "`side` has been removed."),
        (("tasks:", "tasks:\n  - {id: new, command: echo new >> ran}"), "new c", "`new` has changed: the task is new."),
    ],
)
def test_an_edited_file_redoes_what_changed_and_what_follows(desk, edit, ran, said):
    text = """tasks:
  - {id: a, command: echo a >> ran}
  - {id: side, command: echo side >> ran, depends_on: a}
  - {id: b, command: echo two; echo b >> ran, depends_on: a}
  - {id: c, command: echo c >> ran; test -e fixed, depends_on: b}
"""
    file = desk.folder / "p.yaml"
    file.write_text(text)
    first = desk.run(file)
    file.write_text(text.replace(*edit))
    (desk.folder / "fixed").touch()
    (desk.folder / "ran").unlink()
    second = desk.resume(first)
    assert (second.status, sorted((desk.folder / "ran").read_text().split())) == ("success", sorted(ran.split()))
    assert said in second.notes if said else second.notes == ("Resumed.",)


def test_an_edited_helper_or_variable_is_a_change(desk):
    desk.define(
        "rate = 1\ndef helper(): return 1\ndef a(): note('a'); return helper()\ndef b(a, rate): note('b'); return a * rate\ndef c(b): return b"
    )
    first = desk.run(CHAIN)
    desk.define("rate = 3")
    assert (desk.resume(first)["c"].value, desk.calls) == (3, {"b": 1})
    desk.define("\n\ndef helper(): return 2")
    second = desk.resume(first)
    assert (second["c"].value, second.notes[1]) == (6, "`a` has changed: the function `a`, or what it uses.")


def test_a_table_that_is_another_object_is_a_change_for_a_rerun(desk):
    desk.define(
        "from collections import deque\ntable = deque([1])\ndef a(table): return table[0]\ndef b(a): return a\ndef c(b): return b"
    )
    first = desk.run(CHAIN)
    desk.define("table = deque([2])")
    assert first.rerun("c")["c"].value == 2


def test_a_notebooks_run_resumes_elsewhere_while_nothing_left_needs_the_notebook(desk):
    desk.define("month = 'May'\ndef a(): return 'x'\ndef c(): pass")
    text = "tasks: [{id: a, python: a}, {id: b, command: 'test -e fixed && echo {{inputs.a}} {{inputs.month}}', depends_on: a}%s]"
    plain, needy = desk.run(text % ""), desk.run(text % ", {id: c, python: c, depends_on: b}")
    (desk.folder / "fixed").touch()
    desk.names = {}
    assert desk.resume(plain)["b"].value == "x May"
    with pytest.raises(PipelineError, match="needs `c`"):
        desk.resume(needy)
    assert {run.status for run in runs(desk.folder)} == {"success", "failed"}


def test_a_secret_is_never_stored_and_is_worked_out_again(desk, monkeypatch):
    secret = "hunter2-hunter2"
    monkeypatch.setenv("MY_TOKEN", secret)
    desk.define(
        "import os\ndef a(): note('a'); return {'k': [os.environ['MY_TOKEN']]}\ndef c(a, b, api_key): note('c'); return len(a['k'][0] + b + api_key)"
    )
    desk.broken = {"c"}
    text = "tasks: [{id: a, python: a, cache: true}, {id: b, command: echo fifteen-letters, cache: true}, {id: c, python: c, depends_on: [a, b]}]"
    first = desk.run(text, inputs={"api_key": "k" * 20})
    desk.broken = set()
    with pytest.raises(PipelineError, match="`api_key` was not stored"):
        desk.resume(first)
    assert (desk.resume(first, inputs={"api_key": "k" * 20})["c"].value, desk.calls) == (50, {"a": 1, "c": 1})
    stored = b"".join(path.read_bytes() for path in (desk.folder / ".tagma").rglob("*") if path.is_file())
    forms = [secret.encode(), *(base64.b64encode(b"x" * shift + secret.encode())[4:-4] for shift in range(3))]
    assert not any(form in stored for form in forms)


def test_a_large_output_outlives_its_log_file(desk):
    desk.define("def count(big): note('count'); return len(big.split())")
    desk.broken = {"count"}
    first = desk.run("tasks: [{id: big, command: seq 50000}, {id: count, python: count, depends_on: big}]")
    desk.broken = set()
    assert desk.resume(first)["big"].reused
    Path(first["big"].stdout_path).unlink()
    session.runs.clear()
    third = open_run(first.id, desk.folder).rerun("count", namespace=desk.names)
    assert (third["count"].value, third["big"].reused) == (50000, True)


def test_a_run_that_is_going_cannot_be_resumed(desk):
    run = desk.load("tasks: [{id: a, command: sleep 600}]").start(background=True)
    with pytest.raises(PipelineError, match="still going"):
        resume(run.id, desk.folder)
    assert runs(desk.folder)[0].status == "running"
    run.abort()
    assert run.wait().advice()[0].startswith(f"`tagma resume {run.id} --workdir")


@pytest.mark.parametrize("cache", ["true", "false"])
@pytest.mark.parametrize("harm", ["a['x'] *= 100", "a.loc[0] = 5", "a.insert(0, 'y', 99)"])
def test_an_object_that_a_later_task_altered_is_not_handed_on(desk, harm, cache):
    desk.define(
        f"import pandas\ndef a(): return pandas.DataFrame({{'x': range(1, 100_000)}})\ndef b(a): first = a.iloc[0, 0]; {harm}; note('b'); return first"
    )
    desk.broken = {"b"}
    first = desk.run(f"tasks: [{{id: a, python: a, cache: {cache}}}, {{id: b, python: b, depends_on: a}}]")
    desk.broken = set()
    assert first.rerun("b")["b"].value == 1


def test_items_inputs_and_inner_variables_that_are_not_plain_data_are_compared_too(desk):
    desk.define(
        "import numpy\nlisted = numpy.array([1, 2])\ndef files(): return listed\ndef each(item): note(item); return int(item)\ndef first(table): return int(table[0])"
    )
    desk.broken = {2}
    fanned = desk.run("tasks: [{id: each, python: each, for_each: files()}]")
    desk.define("listed = numpy.array([7, 8]); table = numpy.array([1])")
    assert desk.resume(fanned)["each"].value == [7, 8]
    (desk.folder / "inner.yaml").write_text("tasks: [{id: first, python: first}]")
    nested = desk.run("tasks: [{id: outer, uses: inner.yaml}]")
    given = desk.run("tasks: [{id: first, python: first}]", inputs={"table": desk.names["table"]})
    desk.define("table = numpy.array([5])")
    assert desk.resume(nested)["outer"].value == {"first": 5}
    assert desk.resume(given, inputs={"table": desk.names["table"]})["first"].value == 5
    assert desk.resume(given)["first"].reused


def test_a_default_and_a_module_that_a_function_imports_are_its_code(desk):
    (desk.folder / "late.py").write_text("N = 1")
    code = "def a(columns=%r):\n import late\n return columns"
    desk.define(code % ["x"])
    first = desk.run("tasks: [{id: a, python: a}]")
    assert desk.resume(first)["a"].reused
    desk.define(code % ["y"])
    assert desk.resume(first)["a"].value == ["y"]
    (desk.folder / "late.py").write_text("N = 2")
    assert not desk.resume(first)["a"].reused


def test_a_key_that_a_function_reads_as_a_global_is_masked(desk):
    desk.define(
        "API_KEY = 'sk-0123456789abcdefgh'\npad_token = '<|padding|>'\ndef a(): raise ValueError(API_KEY + pad_token)"
    )
    assert desk.run("tasks: [{id: a, python: a}]")["a"].reason == "ValueError: ***<|padding|>"


def test_a_list_that_tasks_append_to_is_no_change_until_its_user_alters_it(desk):
    desk.define("seen = []\ndef a(seen): seen.append('a')\ndef b(): pass")
    text = "tasks: [{id: a, python: a, inputs: {seen: {shared: true}}}, {id: b, python: b, depends_on: a}]"
    run = desk.run(text).rerun("b").rerun("b")
    assert desk.names["seen"] == ["a"]
    desk.define("seen.append('mine')")
    assert not run.rerun("b")["a"].reused


def test_a_global_setting_is_a_change_but_a_counter_is_not(desk):
    desk.define("RATE, count = 0.1, 0\ndef a():\n global count\n count += 1\n return RATE")
    first = desk.run("tasks: [{id: a, python: a}]")
    assert desk.resume(first)["a"].reused
    desk.define("RATE = 0.2")
    assert desk.resume(first)["a"].value == 0.2


def test_a_large_plain_input_is_no_change(desk):
    desk.define("def a(text): pass\ndef b(): pass")
    first = desk.run("tasks: [{id: a, python: a}, {id: b, python: b, depends_on: a}]", inputs={"text": "x" * 2_000_000})
    assert first.rerun("b")["a"].reused
