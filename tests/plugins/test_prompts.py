import asyncio
import json
import sys
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagma_nb import TagmaError
from tagma_nb.plugins import Request, TaskError, register_plugin
from tagma_nb.plugins.agents import claude, codex, opencode


@pytest.mark.parametrize(
    ("answer", "passes"),
    [
        ("PASS\nGood.", True),
        ("<think>FAIL?</think>\n**Pass**: fine", True),
        ("FAIL\nNo rhyme.", False),
        ("PASSABLE", False),
        ("Pass is not deserved", False),
        ("PASS, or FAIL", False),
        ("I think\nPASS", False),
    ],
)
def test_a_judge_passes_only_on_a_clear_pass(run, answer, passes):
    judge = {"type": "llm_judge", "rubric": "It rhymes", "driver": {"type": "scripted", "replies": answer}}
    task = run({"tasks": [{"id": "a", "command": "echo poem", "completion": judge}]})["a"]
    assert (task.status == "success", task.stdout) == (passes, "poem\n")


@pytest.mark.parametrize("fault", ["raises", "hangs"])
def test_a_judge_that_errs_never_passes_and_has_no_permissions(run, fault):
    class Broken:
        async def run(self, options, request, context):
            granted.extend(dict(request.permissions).values())
            await asyncio.sleep(600 if fault == "hangs" else 0)
            raise ConnectionError("down")

    granted = []
    register_plugin("drivers", "broken", Broken)
    done = run(
        "driver: broken\npermissions: {write: true}\ntasks: [{id: a, command: ls, completion: {type: llm_judge, rubric: x, timeout: 200ms}}]"
    )
    assert done["a"].status == "failed" and granted == [False] * 3


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("driver: codex", "npm install -g @openai/codex"),
        ("driver: claude-code", "npm install -g @anthropic-ai/claude-code"),
        ("driver: openai\nmodel: m", "OPENAI_API_KEY"),
        ("driver: {type: openai, base_url: 'http://localhost'}", "needs a `model`"),
        ("driver: {type: openai, base_url: 'http://localhost'}\nmodel: m", '".[openai]"'),
        ("driver: scripted\nmcp: browser", "no .mcp.json"),
        ("driver: scripted\nmcp: {b: {command: '${ABSENT}'}}", "ABSENT"),
        ("driver: scripted\nskills: sums", "SKILL.md"),
    ],
)
def test_what_is_missing_is_said_before_anything_runs(refusal, tmp_path, monkeypatch, settings, words):
    monkeypatch.setitem(sys.modules, "pydantic_ai.models.openai", None)
    with mock.patch.dict("os.environ", {"PATH": str(tmp_path)}, clear=True):
        assert words in str(refusal(f"{settings}\ntasks: [{{id: a, prompt: Hi}}]"))


def test_a_chat_with_no_session_is_carried_on_as_text(run):
    done = run("driver: scripted\ntasks: [{id: a, prompt: First}, {id: b, command: ls}]")
    assert done["a"].chat("Second") == "[Previous Output]\nagent: First\n\n[Current Task]\nSecond"
    assert [who for who, _ in done["a"].chat().turns] == ["agent", "you", "agent"]
    with pytest.raises(TagmaError, match="not one prompt"):
        done["b"].chat()


WORDS = st.sampled_from(
    "type text part tool state input error data message item tokens cache reason cost usage content result subtype event delta id name "
    "sessionID step_finish tool_use invalid item.completed agent_message file_change changes turn.completed turn.failed system init "
    "mcp_servers assistant user is_error permission_denials model_usage_since_last_result total_cost_usd".split()
)
ANY = st.recursive(
    WORDS | st.none() | st.integers() | st.floats(),
    lambda part: st.lists(part, max_size=2) | st.dictionaries(WORDS, part, max_size=4),
)


@pytest.mark.parametrize("dialect", [opencode, codex, claude])
@given(
    events=st.lists(
        st.builds(lambda kind, rest: rest | {"type": kind}, WORDS, st.dictionaries(WORDS, ANY, max_size=3)) | ANY,
        max_size=4,
    )
)
def test_no_event_can_do_more_than_fail_the_task(dialect, events):
    transcript = dialect._Transcript(Request(""), mock.Mock(mask=str))
    try:
        for line in [*map(json.dumps, events), "not JSON"]:
            transcript.read_line(line)
    except TaskError as error:
        assert str(error)
    assert isinstance(transcript.answer, str) and transcript.last_usage.input_tokens >= 0


def test_an_agent_that_reports_an_error_fails_although_it_exits_with_0(run, tmp_path):
    result = '{"type":"result","subtype":"success","is_error":true,"result":"API Error"}'
    (tmp_path / "claude").write_text(f"#!/bin/sh\nwhile read -r _; do :; done\necho '{result}'\n")
    (tmp_path / "claude").chmod(0o755)
    task = {"id": "a", "prompt": "x", "driver": "claude-code", "env": {"PATH": str(tmp_path), "HOME": str(tmp_path)}}
    assert "API Error" in run({"tasks": [task]})["a"].reason
