"""Servers that imitate OpenAI's chat API, each in its own way."""

import time

import pytest

from tests.support.model_server import Deltas, Refuse, Say

THOUGHT = {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm"}]}


@pytest.mark.parametrize(
    ("step", "thinking"),
    [
        (Say("<think>Hmm</think>\n\nFour"), "Hmm"),
        (Say("Hmm</think>\nFour"), "Hmm"),
        (Deltas([{"content": [THOUGHT]}, {"content": [{"type": "text", "text": "Four"}]}]), "Hmm"),
        (Deltas([{"content": "Four"}], "eos"), ""),
    ],
)
def test_the_value_is_the_answer_alone(run, pipeline, server, step, thinking):
    server.script = [step]
    task = run(pipeline())["t0"]
    assert (task.value, task.thinking) == ("Four", thinking)


def test_an_answer_may_speak_of_the_thinking_tag(run, pipeline, server):
    server.script = [Say("It ends with `</think>`.")]
    assert run(pipeline())["t0"].value == "It ends with `</think>`."


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (Deltas([{"refusal": "I will not"}]), "I will not"),
        (Say("<think>Hmm</think>"), "empty answer"),
        (
            Deltas([{"content": "Yes"}], usage={"prompt_tokens": 4096, "completion_tokens": 1, "total_tokens": 4097}),
            "read only 4,096",
        ),
    ],
)
def test_an_answer_that_is_none_fails_with_its_cause(run, pipeline, server, step, words):
    server.script = [step]
    assert words in run(pipeline({"prompt": "word " * 9000}))["t0"].reason


def test_options_are_passed_through(run, pipeline, server):
    options = {"seed": 7, "extra_body": {"top_k": 3}, "max_tokens": 9, "temperature": 0}
    assert run(
        pipeline({"model": "{{inputs.m}}", "matrix": {"m": ["small", "o3"]}, "max_concurrency": 1}, options=options)
    ).success
    plain, reasoner = server.requests
    assert {"model": "small", "seed": 7, "top_k": 3, "max_tokens": 9, "temperature": 0}.items() <= plain.items()
    assert (reasoner["model"], reasoner["max_completion_tokens"]) == ("o3", 9)
    assert not {"max_tokens", "temperature"} & reasoner.keys()


def test_a_server_that_takes_no_schema_is_asked_without_from_then_on(run, pipeline, server):
    server.script = [lambda request: Refuse(400) if "response_format" in request else Say('Sure: {"n": 1}')]
    done = run(pipeline({"for_each": [1, 2, 3], "max_concurrency": 1, "outputs": {"n": {"type": "integer"}}}))
    assert (done["t0"].outputs, len(server.requests)) == ({"n": [1, 1, 1]}, 4)


def test_a_silent_server_is_given_up(run, pipeline, server):
    server.script = [lambda _: time.sleep(2) or Say("Late")]
    assert "timed out" in run(pipeline(options={"timeout": "100ms"}))["t0"].reason


def test_a_fault_of_the_service_is_no_feedback_to_the_model(run, pipeline, server):
    server.script = [Refuse(403), Say("Fine")]
    assert run(pipeline({"retry": {"max_attempts": 2}})).success
    assert server.requests[1]["messages"] == server.requests[0]["messages"]


def test_a_budget_that_cannot_be_kept_is_refused(run, refusal, pipeline, server):
    assert "price of `m1` is not known" in str(refusal(pipeline(max_cost_usd=1)))
    assert not server.requests
    server.script = [Deltas([{"content": "Four"}])]
    assert "reports no usage" in run(pipeline(max_cost_usd=1, options={"input_price": 1}))["t0"].reason
