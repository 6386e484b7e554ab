import json
import subprocess
import sys

import pytest

from tagma_nb import Memory, open_run
from tests.support.model_server import Call, Say
from tests.support.waiting import until

MCP_SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("adder")
@server.tool()
def add(a: int, b: int) -> str:
    return f"the sum is {a + b}"
server.run()
"""
SHOP = """
def note(line):
    with open("calls", "a") as calls:
        calls.write(line + "\\n")
def stock(sku: str):
    note(f"stock {sku}")
    return 3
def refund(amount: float):
    note(f"refund {amount}")
    return "paid"
"""


def stock(sku: str):
    if sku != "abc":
        raise LookupError(f"no such thing as {sku}")
    return 3


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (Call("stock", {"sku": "x"}), "no such thing as x"),
        (Call("stock", {"sku": 5}), "valid string"),
        (Call("stock", {"sku": "abc", "more": 1}), "`more`"),
        (Call("stonk", {}), "stonk"),
    ],
)
def test_an_error_goes_to_the_model(run, pipeline, server, call, words):
    server.script = [call, Say("Sorry")]
    assert run(pipeline({"tools": "stock"}), stock)["t0"].value == "Sorry"
    assert words in json.dumps(server.requests[1]["messages"][-1])


def test_turns_are_bounded(run, pipeline, server):
    server.script = [Call("stock", {"sku": "abc"})]
    assert "max_turns" in run(pipeline({"tools": "stock"}), stock)["t0"].reason
    assert len(server.requests) == 20


def test_a_secret_that_a_tool_returns_reaches_neither_the_model_nor_the_disk(
    run, pipeline, server, monkeypatch, tmp_path
):
    monkeypatch.setenv("SHOP_TOKEN", "made-up-0123456789")
    server.script = [Call("peek", {}), Say("Done")]
    assert run(pipeline({"tools": "peek"}), variables={"peek": lambda: "made-up-" + "0123456789"}).success
    assert "made-up-0123" not in server.heard()
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"made-up-0123" in file.read_bytes()]


@pytest.mark.parametrize("approves", [True, False])
def test_a_call_waits_for_approval_with_its_arguments(load, pipeline, server, approves):
    paid, server.script = [], [Call("refund", {"amount": 12}), Say("Done")]
    tools = [{"python": "refund", "approve": True}]
    run = load(pipeline({"tools": tools})).start(namespace={"refund": lambda amount: paid.append(amount)})
    until(lambda: run.pending)
    assert (dict(run.pending[0].values), paid) == ({"amount": "12"}, [])
    assert run.approve("t0") if approves else run.reject("t0", "Too much")
    assert (run.wait().success, paid, "Too much" in server.heard()) == (True, [12] * approves, not approves)


def test_a_resume_in_another_process_repeats_no_call(pipeline, server, tmp_path):
    def tagma(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "tagma_nb", *arguments], cwd=tmp_path, capture_output=True, text=True
        )

    (tmp_path / "shop.py").write_text(SHOP)
    tools = ["shop:stock", {"python": "shop:refund", "approve": True}]
    (tmp_path / "p.yaml").write_text(json.dumps(pipeline({"tools": tools, "questions": True})))
    server.script = [
        Call("stock", {"sku": "a"}),
        Call("ask_person", {"question": "How much?"}),
        Call("refund", {"amount": 12}),
        Say("Done"),
    ]
    assert "How much?" in (first := tagma("run", "p.yaml")).stdout + first.stderr
    assert open_run("p", tmp_path).answer("t0", "Twelve")
    tagma("resume", "p")
    assert (tmp_path / "calls").read_text() == "stock a\n" and "Twelve" in server.heard()
    assert open_run("p", tmp_path).approve("t0")
    assert tagma("resume", "p").returncode == 0
    assert ((tmp_path / "calls").read_text(), len(server.requests)) == ("stock a\nrefund 12.0\n", 4)
    assert [call.tool for call in open_run("p", tmp_path)["t0"].calls] == ["stock", "ask_person", "refund"]


def test_a_pipeline_is_a_tool(run, pipeline, server, tmp_path):
    (tmp_path / "expert.yaml").write_text(
        "inputs: {topic: {type: string, description: What to look into}}\ndriver: scripted\n"
        "tasks: [{id: say, prompt: 'All about {{inputs.topic}}'}]"
    )
    server.script = [Call("expert", {"topic": "clams"}), Say("Done")]
    done = run(pipeline({"tools": [{"uses": "expert.yaml"}]}))
    assert done.success and "What to look into" in server.heard(0) and "All about clams" in server.heard(1)


def test_a_change_in_a_tool_or_in_what_it_read_asks_again(run, pipeline, server, tmp_path):
    def ask(source):
        names = {}
        exec(f"def price(): return open({str(tmp_path / 'price')!r}).read(){source}", names)
        server.script = [Call("price", {}), Say("Done")]
        before = len(server.requests)
        assert run(pipeline({"tools": "price", "cache": True}), names["price"]).success
        return len(server.requests) > before

    (tmp_path / "price").write_text("3")
    assert [ask(""), ask(""), ask(" * 2"), ask(" * 2")] == [True, False, True, False]
    (tmp_path / "price").write_text("40")
    assert ask(" * 2")


def test_an_mcp_server_in_a_file_with_no_wrapper(run, pipeline, server, tmp_path):
    (tmp_path / ".mcp.json").write_text(json.dumps({"adder": {"command": sys.executable, "args": ["-c", MCP_SERVER]}}))
    server.script = [Call("adder_add", {"a": 2, "b": 3}), Say("Five")]
    done = run(pipeline({"mcp": "adder"}))
    assert done.success and "the sum is 5" in server.heard(), done


def test_an_mcp_server_that_dies_is_named(run, pipeline):
    task = {"mcp": {"adder": {"command": sys.executable, "args": ["-c", "exit('no licence')"]}}}
    assert "`adder` did not start: no licence" in run(pipeline(task))["t0"].reason


def test_a_memory_is_read_and_written(run, pipeline, server, tmp_path):
    notes = Memory("notes", tmp_path)
    notes.cover = "The walrus is called Wally"
    server.script = [
        Call("tagma_memory_read_cover", {"memory": "notes"}),
        Call("tagma_memory_add_card", {"memory": "notes", "key": "diet", "text": "Clams"}),
        Say("Done"),
    ]
    assert run(pipeline(memories="notes")).success
    assert dict(notes) == {"diet": "Clams"} and "called Wally" in server.heard()
    assert run(pipeline(memories="notes", options={"tools": False})).success
    assert "tools" not in server.requests[-1] and "Clams" in server.heard()


def test_a_script_calls_tools(run):
    replies = [{"tool": "stock", "arguments": {"sku": "{{inputs.sku}}"}}, "Three are left"]
    task = {"id": "a", "prompt": "Look", "tools": "stock", "driver": {"type": "scripted", "replies": replies}}
    task = run({"inputs": {"sku": "abc"}, "tasks": [task]}, stock)["a"]
    assert (task.value, [(call.arguments, call.result) for call in task.calls]) == (
        "Three are left",
        [('{"sku":"abc"}', "3")],
    )


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ({"tools": "stok"}, "stock"),
        ({"tools": ["stock", "stock"]}, "stock"),
        ({"tools": [{"approve": True}]}, "a tool is"),
        ({"schema": "stock"}, "pydantic.BaseModel"),
    ],
)
def test_a_bad_tool_is_refused_before_the_run(refusal, pipeline, task, words):
    assert words in str(refusal(pipeline(task), stock))
