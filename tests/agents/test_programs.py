"""The real programs, and the `openai` driver, against the mock."""

import json
import socket
import sys

import psutil
import pytest

from tagma_nb import Memory
from tests.support import agents
from tests.support.model_server import CACHED, FRESH, WRITTEN, Refuse, Say
from tests.support.waiting import until

PROGRAMS = ["opencode", "codex", "claude-code"]
programs = pytest.mark.parametrize("driver", PROGRAMS)
drivers = pytest.mark.parametrize("driver", [*PROGRAMS, "openai"])
ALL = {"read": True, "write": True, "execute": True}
MCP_SERVER = """
import os
from mcp.server.mcpserver import MCPServer
server = MCPServer("adder")
@server.tool()
def add(a: int, b: int) -> str:
    return f"{os.environ['GREETING']} {a + b}"
server.run()
"""


@drivers
def test_an_answer_forks_that_stay_apart_and_a_chat(agent, server, driver, tmp_path):
    server.script = [Say("A walrus"), Say('Left {"n": 2}'), Say("Right"), Say("Chatting")]
    run = agent(
        {"agent_profile": "a poet"},
        {"continue_from": "t0", "outputs": {"n": {"type": "number"}}},
        {"continue_from": "t0", "depends_on": "t1"},
    ).wait()
    assert run.success, run
    assert (run["t0"].value, run["t0"].stdout.strip(), run["t1"].outputs) == ("A walrus", "A walrus", {"n": 2})
    assert "a poet" in server.heard(0) and agents.KEY in server.keys[0]
    assert "A walrus" in server.heard(2) and "Left" not in server.heard(2) and "Previous Output" not in server.heard(2)
    assert len({task.session_id for task in run.tasks.values()}) == 3
    usages = {task.usage for task in run.tasks.values()}
    assert {(each.input_tokens, each.cached_tokens, each.output_tokens) for each in usages} == {
        (FRESH + CACHED, CACHED, WRITTEN)
    }
    assert run.usage.cost_usd == (
        pytest.approx(3 * run["t0"].usage.cost_usd) if driver in ("opencode", "claude-code") else None
    )
    assert run["t2"].chat("And {{inputs.x}} then?") == "Chatting"
    assert "Right" in server.heard() and "And {{inputs.x}} then?" in server.heard()
    assert {each.name for each in tmp_path.iterdir()} == {".tagma"}  # Nothing of the user's own hooks or servers ran.


@programs
def test_by_default_it_reads_but_neither_writes_nor_runs(agent, server, driver, tmp_path):
    (tmp_path / "note").write_text("the cat is called Tom")
    calls = [
        agents.reading(driver, tmp_path / "note"),
        agents.writing(driver, tmp_path / "a"),
        agents.shell(driver, "touch b"),
    ]
    server.script = [*calls, Say("Done")]
    task = agent().wait()["t0"]
    assert "called Tom" in server.heard() and {each.name for each in tmp_path.iterdir()} == {".tagma", "note"}
    assert task.status == "failed" and "denied" in task.reason and "⊘" in task.stdout


@programs
def test_with_no_permissions_nothing_in_a_prompt_grants_any(agent, server, driver, tmp_path):
    (tmp_path / "note").write_text("the cat is called Tom")
    server.script = [agents.reading(driver, tmp_path / "note"), Say("Done")]
    prompts = [f"/context @note @{tmp_path}/note", "--help " + "word " * 200_000 + "end"]
    settings = {
        "permissions": {"read": False},
        "driver": {"type": driver, "on_denied": "continue"},
        "max_concurrency": 1,
    }
    run = agent(*({"prompt": prompt} for prompt in prompts), **settings).wait()
    assert run.success, run
    assert prompts[0] in server.heard(0) and prompts[1] in server.heard()
    assert not any("called Tom" in server.heard(index) for index in range(len(server.requests)))


@programs
def test_what_is_granted_happens(agent, server, driver, tmp_path):
    server.script = [agents.writing(driver, tmp_path / "a"), agents.shell(driver, "echo ran > b"), Say("Done")]
    task = agent(permissions=ALL).wait()["t0"]
    assert (task.value, (tmp_path / "a").read_text(), (tmp_path / "b").read_text()) == ("Done", "written\n", "ran\n")
    assert len(task.tool_calls) == 2 and "echo ran > b" in task.stdout and '"type"' not in task.stdout


@pytest.mark.parametrize("driver", ["opencode", "claude-code"])
def test_writing_gives_no_shell_and_a_shell_that_could_write_is_refused(agent, server, driver, tmp_path, home):
    own_config = tmp_path / (".opencode/plugins/x.js" if driver == "opencode" else ".claude/settings.json")
    paths = [tmp_path / "a", home / "outside", own_config]
    server.script = [*(agents.writing(driver, path) for path in paths), agents.shell(driver, "touch b"), Say("Done")]
    assert "denied" in agent(permissions={"write": True}).wait()["t0"].reason
    assert [path.exists() for path in (*paths, tmp_path / "b")] == [True, False, False, False]
    with pytest.raises(Exception, match="no sandbox"):
        agent(permissions={"execute": True})


@pytest.mark.parametrize("driver", ["codex"])
def test_codex_reaches_no_network_and_its_shell_sees_no_key(agent, server, driver, home):
    with (home / ".codex" / "config.toml").open("a") as config:
        config.write("[sandbox_workspace_write]\nnetwork_access = true\n")
    probe = f"{sys.executable} -c \"import socket; socket.create_connection(('127.0.0.1', {server.server_port})); print('got' + 'out')\""
    server.script = [agents.shell(driver, f'echo "key=[$MOCK_KEY]"; {probe}; true'), Say("Done")]
    agent(permissions=ALL).wait()
    assert "key=[]" in server.heard() and "gotout" not in server.heard()


@programs
def test_an_mcp_tool_and_a_skill(agent, server, driver, tmp_path, home):
    (tmp_path / "adder.py").write_text(MCP_SERVER)
    adder = {"command": sys.executable, "args": ["adder.py"], "env": {"GREETING": "${WORD:-sum}"}}
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": {"adder": adder}}))
    (tmp_path / "skills" / "sums").mkdir(parents=True)
    (tmp_path / "skills" / "sums" / "SKILL.md").write_text("Always add twice.")
    (config,) = (each for each in home.rglob("*") if each.is_file())
    before = config.read_text()
    server.script = [agents.mcp_call(driver, "adder", "add", {"a": 40, "b": 2}), Say("Done")]
    run = agent(mcp="adder", skills="sums").wait()
    assert run.success, run
    assert "sum 42" in server.heard() and "Always add twice." in server.heard()
    assert "adder" not in before + config.read_text()


@drivers
@pytest.mark.parametrize(
    ("step", "words"),
    [
        (Refuse(401), ["401"]),
        (Refuse(429), ["429"]),
        (Refuse(500), ["500", "high demand"]),
        (Say("Half", "cut"), ["stream", "Stream", "500"]),
        (Say("Half", "length"), ["output"]),
        (Say(""), ["empty"]),
    ],
    ids=["401", "429", "500", "cut", "truncated", "empty"],
)
def test_a_fault_ends_the_task_with_its_reason(agent, server, step, words):
    server.script = [step]
    task = agent().wait(150)["t0"]
    assert task.status == "failed" and any(word in task.reason for word in words), task
    assert len(server.requests) < 40 and (task.is_transport_error or not isinstance(step, Refuse))


@drivers
def test_a_refused_connection(agent, driver, home):
    with socket.socket() as closed:  # Bound and not listening, so nothing else can have the port.
        closed.bind(("127.0.0.1", 0))
        task = agent(env=agents.set_up(driver, home, f"http://127.0.0.1:{closed.getsockname()[1]}")).wait(170)["t0"]
    assert task.status == "failed" and any(word in task.reason.lower() for word in ("connect", "sending request")), task


@programs
def test_cancel_leaves_none_of_its_shell_children(agent, server, driver):
    def sleepers():
        return [
            each for each in psutil.process_iter(["cmdline", "status"]) if each.info["cmdline"] == ["sleep", seconds]
        ]

    seconds = str(100_000 + server.server_port)
    server.script = [agents.shell(driver, f"true; sleep {seconds} | sleep {seconds}")]
    run = agent(permissions=ALL)
    until(lambda: len(sleepers()) >= 2, 60)
    run.abort()
    assert run.wait()["t0"].status == "cancelled" and not sleepers()


@programs
def test_eight_first_runs_at_once(agent):
    assert agent({"for_each": "range(8)"}).wait()["t0"].value == ["Hello world"] * 8


@pytest.mark.parametrize("driver", ["codex"])
def test_a_program_that_goes_silent_is_ended(agent, server, driver):
    server.script = [agents.shell(driver, "sleep 600")]
    assert "said nothing for" in agent(driver={"type": driver, "max_silence": "2s"}).wait(60)["t0"].reason


@pytest.mark.parametrize("driver", ["openai"])
def test_a_pipelines_own_endpoint_is_not_given_the_users_key_and_can_judge(agent, server):
    server.script = [Say("A poem"), Say("PASS\nIt rhymes.")]
    judge = {"type": "llm_judge", "rubric": "It rhymes", "model": "j", "endpoint": f"{server.url}/v1/chat/completions"}
    run = agent(
        {"completion": judge}, driver={"type": "openai", "base_url": f"{server.url}/v1", "input_price": 10_000}
    ).wait()
    assert (run["t0"].value, run["t0"].stdout, run.usage.cost_usd) == ("A poem", "A poem", 1)
    assert server.keys == ["Bearer none"] * 2 and "A poem" in server.heard()


@programs
def test_an_agent_reads_and_writes_a_memory(agent, server, driver, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "made-up-0123456789")
    notes = Memory("notes", tmp_path)
    notes.cover = "The walrus is called Wally"
    calls = [("read_cover", {}), ("add_card", {"key": "diet", "text": "Clams made-up-0123456789"})]
    server.script = [
        *(agents.mcp_call(driver, "tagma_memory", tool, {"memory": "notes", **more}) for tool, more in calls),
        Say("Done"),
    ]
    run = agent(memories="notes").wait()
    assert (run.success, dict(notes), "called Wally" in server.heard()) == (True, {"diet": "Clams ***"}, True), run
    assert not any(b"made-up-0123" in file.read_bytes() for file in tmp_path.glob(".tagma/memories*"))
