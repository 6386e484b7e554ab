"""The three providers' formats, against the mock."""

import os
import re
from typing import Literal

import pydantic
import pytest

from tests.support.model_server import CACHED, FRESH, WRITTEN, Call, Refuse, Say


@pytest.fixture(params=["openai", "anthropic", "google"])
def provider(request):
    return request.param


def test_an_answer_with_its_usage_and_a_profile_as_the_system_message(run, pipeline, server, provider):
    os.environ["MY_KEY"] = "made-up-0123456789"
    done = run(pipeline({"agent_profile": "a poet"}, options={"api_key_env": "MY_KEY", "input_price": 10_000}))
    assert (done["t0"].value, done["t0"].stdout) == ("Hello world", "Hello world"), done
    usage = done.usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (FRESH + CACHED, CACHED, WRITTEN)
    assert usage.cost_usd == 1 and "made-up-0123456789" in server.keys[0]
    sent = server.requests[0]
    system = sent["messages"][0] if provider == "openai" else sent.get("system") or sent["systemInstruction"]
    assert "a poet" in str(system) and "Say hello" not in str(system) and "[Role]" not in server.heard()


def test_thinking_is_kept_apart_from_the_value(run, pipeline, server):
    server.script = [Say("Four", thinking="Two and two")]
    task = run(pipeline())["t0"]
    assert (task.value, task.thinking) == ("Four", "Two and two")


def test_outputs_are_sent_as_a_schema(run, pipeline, server):
    server.script = [Say('{"team": "billing"}')]
    done = run(pipeline({"prompt": "Route it", "outputs": {"team": {"type": "enum", "enum": ["billing", "tech"]}}}))
    assert done["t0"].outputs == {"team": "billing"}
    assert '"enum": ["billing", "tech"]' in server.heard()


def test_a_pydantic_class_is_the_schema_and_the_value(run, pipeline, server):
    class Ticket(pydantic.BaseModel):
        team: Literal["billing", "tech"]
        hours: int

    server.script = [Say('{"team": "sales", "hours": 2}'), Say('{"team": "tech", "hours": 2}')]
    done = run(pipeline({"schema": "Ticket", "retry": {"max_attempts": 2}}), Ticket)
    assert done["t0"].value == Ticket(team="tech", hours=2), done
    assert '"enum": ["billing", "tech"]' in server.heard(0) and "not a valid `Ticket`" in server.heard(1)


def test_a_tool_is_described_and_called(run, pipeline, server):
    def stock(sku: str, shelf: int = 1):
        """How many are left."""
        return {"left": len(sku) + shelf}

    server.script = [Call("stock", {"sku": "abc", "shelf": "4"}), Say("Seven")]
    task = run(pipeline({"tools": ["stock"]}), stock)["t0"]
    assert task.value == "Seven", task.reason
    assert [(call.tool, call.result) for call in task.calls] == [("stock", '{"left":7}')]
    assert "How many are left." in server.heard(0) and "7}" in server.heard(1)


def test_a_conversation_is_continued(run, pipeline, server):
    server.script = [Say("A walrus"), Say("Wally")]
    assert run(pipeline({}, {"continue_from": "t0"}))["t1"].value == "Wally"
    assert "walrus" in server.heard() and "Previous Output" not in server.heard()


@pytest.mark.parametrize(
    ("step", "words"),
    [(Say("Half an", "length"), "output limit"), (Say("Half an", "cut"), "cut off|finish"), (Refuse(401), "HTTP 401")],
)
def test_what_is_not_a_whole_answer_fails(run, pipeline, server, step, words):
    server.script = [step]
    task = run(pipeline())["t0"]
    assert task.status == "failed" and re.search(words, task.reason), task.reason


def test_a_refusal_for_the_rate_fails_nothing(run, pipeline, server):
    server.script = [*[Refuse(429)] * 5, Say("At last")]
    assert (run(pipeline())["t0"].value, len(server.requests)) == ("At last", 6)
