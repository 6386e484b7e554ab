import shutil

import pytest

from tagma_nb import TagmaError, open_run
from tests.support.model_server import Call, Say


@pytest.mark.parametrize("logs_are_pruned", [False, True])
def test_a_stored_chat_is_carried_on(run, pipeline, server, tmp_path, logs_are_pruned):
    server.script = [Say("A walrus"), Say("Wally"), Say("Clams")]
    done = run(pipeline({"agent_profile": "a zoologist"}))
    assert done["t0"].chat("Its name?") == "Wally"
    if logs_are_pruned:
        shutil.rmtree(tmp_path / ".tagma" / "logs")
    assert open_run(done.id, tmp_path)["t0"].chat("Its food?") == "Clams"
    assert all(words in server.heard() for words in ("A walrus", "Its name?", "Wally"))
    assert ("Previous Output" in server.heard()) == logs_are_pruned
    assert [text for _, text in open_run(done.id, tmp_path)["t0"].chat().turns][2:] == ["Wally", "Its food?", "Clams"]


def test_a_chat_has_the_tasks_tools_and_their_gates(run, pipeline, server):
    tools, paid = ["stock", {"python": "refund", "approve": True}], []
    server.script = [Say("Hello"), Call("stock", {}), Say("Three"), Call("refund", {}), Say("Paid")]
    task = run(pipeline({"tools": tools}), variables={"stock": lambda: "3 left", "refund": lambda: paid.append(1)})[
        "t0"
    ]
    assert task.chat("How many?") == "Three" and "3 left" in server.heard()
    with pytest.raises(TagmaError, match="needs a person"):
        task.chat("Refund it")
    assert not paid


@pytest.mark.parametrize(("settings", "options"), [({"keep": False}, {}), ({}, {"record": False})])
def test_a_chat_of_what_is_not_kept_is_not_kept(run, tmp_path, settings, options):
    done = run({"driver": "scripted", "tasks": [{"id": "a", "prompt": "Hi"}], **settings}, **options)
    assert "jane-doe" in done["a"].chat("About jane-doe")
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"jane-doe" in file.read_bytes()]
