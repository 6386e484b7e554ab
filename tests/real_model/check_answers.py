"""A real model in llama.cpp. It is too small to be right, so this checks only the form of its answers."""

import contextlib
import socket
import subprocess
import urllib.request
from pathlib import Path
from typing import Literal

import pydantic
import pytest

from tests.support.waiting import until

TOOLS = Path(__file__).parents[2] / ".tools"
TICKETS = [
    f"{problem} {when}."
    for problem in (
        "I was charged twice",
        "The app crashes",
        "My parcel is late",
        "I cannot log in",
        "The invoice is wrong",
    )
    for when in ("today", "since Monday", "again, and I am angry", 'and support said "wait"')
]


@pytest.fixture(scope="module")
def driver():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [TOOLS / "llama/bin/llama-server", "--model", TOOLS / "model.gguf", "--jinja", "--parallel", "2"]

    def is_up():
        with contextlib.suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5).status == 200

    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)], stderr=subprocess.DEVNULL) as server:
        try:
            until(is_up)
            yield {"type": "openai", "base_url": f"http://127.0.0.1:{port}/v1", "seed": 1, "max_tokens": 300}
        finally:
            server.kill()


def labelled(run, driver, *functions, **keys):
    task = {"id": "a", "prompt": "Which team gets this ticket? {{inputs.item}}", "for_each": TICKETS, **keys}
    done = run({"driver": driver, "model": "smollm2", "tasks": [task]}, *functions)
    assert done.success and done.usage.output_tokens, done
    return done["a"]


def test_twenty_answers_fit_their_outputs(run, driver):
    outputs = {"team": {"enum": ["billing", "tech", "shipping"]}, "urgent": {"type": "boolean"}}
    found = labelled(run, driver, outputs=outputs).outputs
    assert set(found["team"]) <= {"billing", "tech", "shipping"} and list(map(type, found["urgent"])) == [bool] * 20


def test_twenty_answers_fit_a_pydantic_class(run, driver):
    class Label(pydantic.BaseModel):
        team: Literal["billing", "tech", "shipping"]
        priority: int = pydantic.Field(ge=1, le=5)

    assert list(map(type, labelled(run, driver, Label, schema="Label").value)) == [Label] * 20
