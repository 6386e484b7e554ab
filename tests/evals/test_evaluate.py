import json
import subprocess
import sys
from collections import Counter

import numpy
import pandas
import pytest

from tagma_nb import PipelineError, TagmaError, evaluate, runs
from tagma_nb.evals import contains, equals, field, grader, json_schema, open_eval, rubric, tool_calls
from tagma_nb.evals.cases import read_cases
from tagma_nb.plugins import Usage, register_plugin
from tagma_nb.spec.bindings import InputBinding

ECHO = "tasks: [{id: a, python: echo}]"


@pytest.fixture
def grade(load):
    def grade(value, graders, expected=None):
        cases = [{"input": {"x": value}, "expected": expected}]
        return evaluate(load(ECHO), cases, graders, 1, namespace={"echo": lambda x: x}).trials[0]

    return grade


def test_the_figures_of_a_known_set(load, tmp_path):
    calls = Counter()

    async def echo(x):
        calls[x] += 1
        return calls[x] <= int(x[0])

    cases = [{"id": x, "input": {"x": x}, "tags": "t"} for x in ("3a", "3b", "2", "1", "0")]
    report = evaluate(
        load("tasks: [{id: a, python: echo, cache: true}]"), cases, lambda value, case: value, namespace={"echo": echo}
    )
    assert (report.pass_rate, report.reliability, report.pass_at_k, report.flaky) == (
        pytest.approx(0.6),
        0.4,
        0.8,
        ["2", "1"],
    )
    assert 0 < report.interval[0] < 0.3 < 0.9 < report.interval[1] < 1
    assert report.to_frame().groupby("case").passed.sum().to_dict() == {"3a": 3, "3b": 3, "2": 2, "1": 1, "0": 0}
    assert (open_eval(report.id, tmp_path), report._repr_mimebundle_()["text/html"].count("<details>")) == (report, 6)
    assert (runs(tmp_path), list((tmp_path / ".tagma/logs").iterdir())) == ([], [])


@pytest.mark.parametrize(
    ("value", "check", "expected", "passes"),
    [
        (" Paris\n", equals(), "Paris", True),
        ("paris", "equals", "Paris", False),
        (4.0, equals, "4", True),
        (numpy.mean([3, 5]), equals(), 4, True),
        (numpy.True_, equals(), 1, True),
        (numpy.array([1, 2]), equals(), [1, 2], True),
        (Counter("a").keys(), equals(), {"a"}, True),
        (pandas.Series({"size": 3, "b": 2}), field("size"), 3, True),
        ("007", equals(), "7", False),
        (True, equals(), "TRUE", True),
        (True, equals(), "1", False),
        ({"a": 1, "b": 2}, equals({"b": 2, "a": 1}), None, True),
        ("It is PARIS.", contains(ignore_case=True), ["paris", "is"], True),
        ("It is Rome.", {"type": "contains", "text": "Paris"}, None, False),
        ('So: {"a": [{"b": 2}]}', field("a.0.b", 2), None, True),
        ({"a": 1}, field("a"), {"a": 1, "z": 0}, True),
        ({"a": 1}, field("z"), 1, False),
        ('{"a": 1}', json_schema({"type": "object", "required": ["a"]}), None, True),
        ("no JSON", json_schema({"type": "object"}), None, False),
        (1, lambda value, case: numpy.True_, None, True),
        (1, lambda value, case: case.input["x"] == case["expected"], 1, True),
        *((1, lambda value, case, given=given: given, None, False) for given in ("yes", None, 5, float("nan"), 0.79)),
        (1, [grader(lambda value, case: 1, weight=4), lambda value, case: 0], None, True),
        (1, [grader(lambda value, case: 1, weight=99), grader(lambda value, case: 0, must_pass=True)], None, False),
        (1, [grader(lambda value, case: 1, weight=99), lambda value, case: 1 / 0], None, False),
        ("x", rubric("Good.", driver={"type": "scripted", "replies": "PASS"}), None, True),
        ("x", [equals("x", weight=9), rubric("Good.", driver={"type": "scripted", "replies": "FAIL: no"})], None, True),
        ("x", [equals("x", weight=9), rubric("Good.", driver={"type": "scripted", "replies": "Hmm"})], None, False),
    ],
)
def test_graders(grade, value, check, expected, passes):
    trial = grade(value, check, expected)
    assert (trial.passed, bool(trial.reason)) == (passes, not passes)


def test_tools_cost_and_its_limit(load):
    class Paid:
        def run(self, options, request, context):
            context.note_tool_call("read")
            context.add_usage(Usage(1, 1, cost_usd=1.0))
            return "PASS"

    register_plugin("drivers", "paid", Paid())
    pipeline, cases = load("driver: paid\ntasks: [{id: a, prompt: x}]"), [{}] * 4
    report = evaluate(pipeline, cases, [tool_calls("read", forbidden="bash"), rubric("Good.")], max_cost_usd=10)
    assert (report.cost_usd, len(report.trials), len(report.shares), report.pass_rate, report.success) == (
        10,
        5,
        4,
        1,
        False,
    )
    assert "5 of 12 trials" in repr(report)
    assert evaluate(pipeline, cases, tool_calls(forbidden="read")).pass_rate == 0


def test_a_gate_is_never_approved_unasked_and_a_failure_keeps_its_output(load, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "swordfish")
    pipeline = load(
        "tasks: [{id: a, command: 'touch ran; echo \"<i>$MY_TOKEN\"; exit 3', trigger: manual}, {id: b, command: touch later}]"
    )
    assert "waits for a person" in evaluate(pipeline, [{}], equals(""), task="a").trials[0].reason
    assert not (tmp_path / "ran").exists()
    report = evaluate(pipeline, [{}], equals(""), task="a", approve="a")
    assert ("&lt;i&gt;***" in report._repr_mimebundle_()["text/html"], (tmp_path / "later").exists()) == (True, False)


def test_comparing(load):
    def report(right, count=12, shift=0):
        cases = [{"id": index, "x": index + shift} for index in range(count)]
        return evaluate(load(ECHO), cases, lambda value, case: value < right, 1, namespace={"echo": lambda x: x})

    good, bad = report(11), report(3)
    others = [
        good.compare(bad),
        bad.compare(good),
        good.compare(report(10)),
        good.compare(good),
        good.compare(report(0, 4)),
        good.compare(report(0, shift=100)),
    ]
    assert [each.verdict for each in others] == ["improved", "regressed", "unclear", "unclear", "too few", "too few"]
    assert (others[0].difference, len(others[0].better)) == (pytest.approx(8 / 12), 8)


def test_what_is_wrong_is_said_before_anything_runs(load):
    pipeline = load("inputs: {n: {type: number, required: true}}\ntasks: [{id: a, command: 'echo {{inputs.n}}'}]")
    for cases, graders, said in [
        ([{"n": 1}, {"n": "x"}], "equals", "in case 2"),
        ([{"n": 1}, {}], "equals", "for case 2"),
        ([{"id": 1, "n": 1}] * 2, "equals", "as an earlier case"),
        ([{"n": 1, "expectd": 1}], "equals", "Did you mean `expected`?"),
        ([], "equals", "no cases"),
        ([{"n": 1}], "equal", "Did you mean `equals`?"),
        ([{"n": 1}], lambda value: 1, "two parameters"),
        ([{"n": 1}], {"type": "field"}, "takes name"),
    ]:
        with pytest.raises(TagmaError) as caught:
            evaluate(pipeline, cases, graders)
        assert said in str(caught.value)
    with pytest.raises(PipelineError, match="no driver"):
        evaluate(pipeline, [{"n": 1}], rubric("x", driver="nobody"))


CLEAN = 'id,question,expected,tags\n007,"a, b; c",1,"x,y"\nb,é,,\n'
DECLARED = {"question": InputBinding.model_validate({"type": "string"})}
CASES = [
    {"id": "007", "input": {"question": "a, b; c"}, "expected": "1", "tags": ["x", "y"]},
    {"id": "b", "input": {"question": "é"}, "expected": None, "tags": []},
]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.csv", CLEAN),
        ("c.CSV", '\ufeffID;Question ;Expected;TAGS;\r\n;;;;\r\n007;"a, b; c";1;x,y;\r\n\r\nb;é\r\n'),
        (
            "c.csv",
            'sep=;\nMy cases, 2027\n\nid;input;expected;tags\n007;"a, b; c";1;"x;y"\nb;"{""question"": ""é""}";;\n',
        ),
        ("c.tsv", "id\tinput.question\texpected\ttags\n007\ta, b; c\t1\tx,y\nb\té\t\t\n"),
        ("c.json", json.dumps(CASES)),
        ("c.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, CASES))),
    ],
)
def test_cases_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_cases(tmp_path / name, DECLARED) == CASES


def test_cases_from_a_table():
    table = pandas.DataFrame(
        {"id": ["007", "b"], "question": ["a, b; c", "é"], "expected": ["1", None], "tags": [["x", "y"], None]}
    )
    assert read_cases(table.set_index("id"), DECLARED) == read_cases(table, {}) == CASES


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (b"a,b\n1,2\n", "no header"),
        (b"id,input\n1,a,b\n", "row 2"),
        (b'id,input\n1,"a\n2,b\n', "quotes"),
        (b"id,ID\n1,2", "twice"),
    ],
)
def test_a_file_that_is_ambiguous_names_the_cause(tmp_path, data, said):
    (tmp_path / "c.csv").write_bytes(data)
    with pytest.raises(TagmaError, match=said):
        read_cases(tmp_path / "c.csv", {})


def test_the_command(tmp_path):
    (tmp_path / "p.yaml").write_text("tasks: [{id: a, command: 'echo {{inputs.word}}'}]")
    (tmp_path / "checks.py").write_text("def short(value, case): print('noise'); return len(value) < 4")
    (tmp_path / "e.yaml").write_text(
        "pipeline: p.yaml\ncases: c.csv\nrepeats: 2\ngraders: [equals, {python: 'checks:short', must_pass: true}]"
    )
    for rows, code, rate in [("a,a", 0, 1), ("a,a\nlong,long", 1, 0.5)]:
        (tmp_path / "c.csv").write_text(f"Word,Expected\n{rows}")
        done = subprocess.run(
            [sys.executable, "-m", "tagma_nb", "eval", "e.yaml", "--json"], cwd=tmp_path, capture_output=True, text=True
        )
        assert (done.returncode, json.loads(done.stdout)["pass_rate"]) == (code, rate), done.stderr


def test_trials_share_nothing_and_a_blank_cell_is_not_a_notebook_variable(load, tmp_path, monkeypatch):
    def echo(x):
        x["v"] *= 2
        return x.v.sum()

    table = pandas.DataFrame({"v": [1, 2]})
    assert (
        evaluate(load(ECHO), [{"x": table, "expected": 6}], "equals", namespace={"echo": echo}).pass_rate,
        list(table.v),
    ) == (1, [1, 2])
    (tmp_path / "c.csv").write_text("id,x,n\n1,,\n2,a\n")
    pipeline = load(
        "inputs: {n: {type: number, default: 7}}\ntasks: [{id: a, command: 'echo [{{inputs.x}}]{{inputs.n}}'}]"
    )
    assert sorted(
        trial.value for trial in evaluate(pipeline, tmp_path / "c.csv", equals("?"), 1, namespace={"x": "mine"}).trials
    ) == ["[]7", "[a]7"]
    monkeypatch.setenv("MY_TOKEN", "sekrit-123456789")
    assert (
        "sekrit"
        not in evaluate(load("tasks: [{id: a, command: 'printf %0190d$MY_TOKEN 0'}]"), [{}], equals("x"), 1)
        .trials[0]
        .reason
    )
