"""The same on every system. `make test-windows` runs these under wine."""

import json
import subprocess
import sys

import pytest

from tagma_nb import load_pipeline
from tests.support.waiting import is_alive, pids_in

SLEEP = "import os, time; open('pids', 'w').write(str(os.getpid())); time.sleep(600)"


@pytest.mark.parametrize(
    ("command", "value"),
    [
        ("echo café", "café"),
        ("echo {{inputs.word}}", "✓ café"),
        ("python -c \"print('café'); print('two')\"", "café\ntwo"),
        ({"argv": ["python", "-c", "print('✓')"]}, "✓"),
    ],
)
def test_text_keeps_its_accents_and_has_plain_line_ends(tmp_path, command, value):
    pipeline = load_pipeline({"tasks": [{"id": "a", "command": command}]}, tmp_path)
    task = pipeline.run(namespace={"word": "✓ café"})["a"]
    assert (task.value, task.stdout) == (value, f"{value}\n")


def test_a_timeout_ends_the_program(run, tmp_path):
    done = run({"tasks": [{"id": "a", "command": {"argv": ["python", "-c", SLEEP]}, "timeout": "5s"}]})
    assert (done["a"].status, is_alive(*pids_in(tmp_path / "pids", 1))) == ("timeout", False)


def test_the_command_line_suspends_approves_and_resumes(tmp_path):
    def tagma(*words):
        command = [sys.executable, "-m", "tagma_nb", *words]
        return subprocess.run(command, cwd=tmp_path, input=b"", capture_output=True)

    text = "{name: p, tasks: [{id: a, command: echo café}, {id: b, command: 'echo {{inputs.a}}', depends_on: a, trigger: manual}]}"
    (tmp_path / "p.yaml").write_text(text, "utf-8")
    assert [tagma(*words).returncode for words in (["run", "p.yaml"], ["approve", "p", "b"])] == [3, 0]
    assert json.loads(tagma("resume", "--json").stdout)["tasks"]["main.b"]["value"] == "café"
