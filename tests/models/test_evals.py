"""Evals of prompts: faults of set-up, conversations, mocks and the sorting of failures."""

import pytest

from tagma_nb import PipelineError, evaluate
from tagma_nb.evals import contains, equals, open_eval, rubric, tool_calls
from tagma_nb.evals.cases import EvalError
from tests.support.model_server import Call, Refuse, Say

CASES = [{"input": {"n": n}, "expected": "Four"} for n in range(20)]
SCRIPTED = "inputs: {price: {type: number}}\ndriver: scripted\ntasks: [{id: a, prompt: '{{inputs.price}}'}]"


@pytest.mark.parametrize("who", ["task", "grader", "check"])
def test_a_service_that_cannot_be_used_gives_no_score(load, pipeline, server, who):
    server.script = [Say("Four")]
    good = evaluate(load(pipeline()), CASES, equals(), 1, namespace={})
    server.script = [lambda request: Refuse(401) if who == "task" or "rhymes" in str(request) else Say("Four")]
    check = {"completion": {"type": "llm_judge", "rubric": "It rhymes"}} if who == "check" else {}
    bad = evaluate(load(pipeline(check)), CASES, rubric("It rhymes"), 3, namespace={})
    assert (good.success, bad.success, bad.trials, bad.compare(good).verdict) == (True, False, [], "too few")
    assert "nothing was scored" in repr(bad) and "HTTP 401" in repr(bad) and len(bad.unscored) < 20


def test_a_budget_needs_prices(load, pipeline):
    with pytest.raises(PipelineError, match="price of `m1`"):
        evaluate(load(pipeline()), CASES, equals(), max_cost_usd=1, namespace={})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("prize,expected\n1,1", "no case has the input `price`. Did you mean `prize`"),
        ("price,answer\n1,1", "no case has `expected`"),
        ("price,expected\n1,1\n2,", "row 3 of c.csv has no `expected`"),
        ('note,price,expected\n"a\nb",1,1\n\nx,cheap,2', "in row 4 of c.csv, `price` must be a number"),
        ('price,expected,mocks\n1,1,"{""stock"": 1}"', "row 2 of c.csv mocks `stock`, which is not a tool"),
        ("price,expected,conversation\n1,1,[3]", "`conversation` must be a list"),
    ],
)
def test_a_fault_in_the_cases_is_found_before_any_trial(load, tmp_path, text, words):
    (tmp_path / "c.csv").write_text(text)
    with pytest.raises(EvalError, match=words):
        evaluate(load(SCRIPTED), tmp_path / "c.csv", equals(), namespace={})


def test_decimal_commas_in_a_file_with_semicolons(load, tmp_path):
    (tmp_path / "c.csv").write_text("id;price;expected\n1,1;3,5;7\n1,2;1.200,25;2.400,5\n1,3;1.000;2 000\n")
    pipeline = load("inputs: {price: {type: number}}\ntasks: [{id: a, python: double}]")
    report = evaluate(pipeline, tmp_path / "c.csv", equals(), 1, namespace={"double": lambda price: 2 * price})
    assert report.shares == {"1,1": 1, "1,2": 1, "1,3": 1}


def test_a_row_added_to_cases_with_no_ids_leaves_the_rest_to_compare(load):
    def report(cases, answer):
        return evaluate(load("tasks: [{id: a, python: f}]"), cases, equals(), 1, namespace={"f": lambda n: answer})

    comparison = report([{"input": {"n": -1}, "expected": "Four"}, *CASES], "Four").compare(report(CASES, "Five"))
    assert (comparison.verdict, comparison.cases) == ("improved", 20)


@pytest.mark.parametrize(
    ("value", "wanted", "passes"),
    [
        ('{"b": 2.0,\n "a": [1]}', '{"a":[1],"b":2}', True),
        ('```json\n["x", "y"]\n```', ["x", "y"], True),
        (("x", "y"), '["x","y"]', True),
        ('{"a": true}', {"a": 1}, False),
        ('["y", "x"]', '["x", "y"]', False),
        ('{"outer": {"a": 1}, "cut', {"a": 1}, False),
    ],
)
def test_json_is_equal_by_its_meaning(load, value, wanted, passes):
    report = evaluate(load("tasks: [{id: a, python: f}]"), [{}], equals(wanted), 1, namespace={"f": lambda: value})
    assert report.success == passes


def test_a_scripted_conversation_with_a_mock_and_a_tool_that_is_only_recorded(load, pipeline, server):
    def stock(sku: str):
        ran.append("stock")

    def refund(amount: int):
        ran.append("refund")

    ran = []
    server.script = [
        Say("Which?"),
        Call("stock", {"sku": "a"}),
        Say("None left"),
        Call("refund", {"amount": 3}),
        Say("Paid"),
    ]
    case = {"conversation": ["The red one", "Refund it"], "mocks": {"stock": "zero of them"}, "expected": "Paid"}
    graders = [equals(), tool_calls(["stock", "refund"]), lambda value, case: "you: The red one" in case.transcript]
    tools = ["stock", {"python": "refund", "approve": True}]
    report = evaluate(
        load(pipeline({"tools": tools})), [case], graders, 1, namespace={"stock": stock, "refund": refund}
    )
    assert (report.trials[0].score, ran) == (1, []), report
    assert all(words in server.heard() for words in ("Which?", "zero of them", "Refund it"))


@pytest.mark.parametrize(("replies", "turns"), [(["More", "[DONE]"], 1), (["More"], 3)])
def test_a_simulated_user_talks_until_the_goal_or_the_limit(load, pipeline, server, replies, turns):
    def respond(request):
        is_user = "Get a refund" in str(request)
        return Say((replies.pop(0) if len(replies) > 1 else replies[0]) if is_user else "Sure")

    server.script = [respond]
    case = {"conversation": {"goal": "Get a refund", "max_turns": 3}}
    report = evaluate(load(pipeline()), [case], contains("Sure"), 1, namespace={})
    assert report.success and report.trials[0].value.count("you: More") == turns


def test_failures_are_sorted_and_marked_as_model_labelled(load, pipeline, server, tmp_path):
    server.script = [Say("4")]
    report = evaluate(load(pipeline()), [{"expected": "Four"}, {"expected": "4"}], equals(), 2, namespace={})
    server.script, asked = [Say('{"why": "Both mean the same.", "cause": "grader"}')], len(server.requests)
    assert repr(report.sort_failures()).startswith("Model-labelled by m1, and not checked by a person: 2 grader")
    assert len(server.requests) == asked + 1 and "Expected: Four" in server.heard()
    stored = open_eval(report.id, tmp_path)
    assert stored.to_frame().model_labelled_cause.dropna().tolist() == ["grader"] * 2
    with pytest.raises(EvalError, match="Give `sort_failures` a `driver`"):
        stored.sort_failures()
