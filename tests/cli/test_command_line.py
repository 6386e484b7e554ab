import json
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.support.waiting import FAMILY, FAMILY_SIZE, is_alive, pids_in

GATED = "tasks:\n- {id: ship, command: echo shipped, trigger: {type: manual, message: Ship it}}"


@pytest.fixture
def terminal(tmp_path):
    pexpect = pytest.importorskip("pexpect")

    def terminal(pipeline):
        (tmp_path / "p.yaml").write_text(pipeline)
        return pexpect.spawn(sys.executable, ["-m", "tagma_nb", "run", "p.yaml"], cwd=tmp_path, encoding="utf-8")

    return terminal


def ending(child):
    child.read()
    child.close()
    return child.exitstatus


@pytest.mark.parametrize(
    ("pipeline", "code", "words"),
    [
        ("tasks: [{id: a, command: echo hello}]", 0, "hello"),
        ("tasks: [{id: a, command: exit 4}]", 1, "`a` failed: exit code 4"),
        ("tasks: [{id: a, comand: ls}]", 2, "line 1"),
        (GATED, 3, "ship"),
    ],
)
def test_exit_codes(tagma, pipeline, code, words):
    done = tagma("run", "p.yaml", pipeline=pipeline)
    assert done.returncode == code and words in done.stdout + done.stderr and "Traceback" not in done.stderr


def test_json_is_all_that_is_on_standard_output(tagma, tmp_path):
    (tmp_path / "steps.py").write_text(
        "import os\nprint('on import')\ndef f(n, code):\n    os.system('echo raw')\n    return [n, code]"
    )
    pipeline = "inputs: {code: {type: string}}\ntasks: [{id: a, python: 'steps:f'}]"
    done = tagma("run", "p.yaml", "--json", "--input", "n=3", "--input", "code=007", pipeline=pipeline)
    assert json.loads(done.stdout)["tasks"]["main.a"]["value"] == [3, "007"]


def test_check_and_graph_run_nothing(tagma, tmp_path):
    pipeline = "inputs: {n: {required: true}}\ntasks:\n- id: a\n  command: touch ran {{inputs.n}}"
    assert tagma("check", "p.yaml", pipeline=pipeline).returncode == 0
    assert tagma("graph", "p.yaml").stdout.startswith("digraph")
    assert tagma("graph", "p.yaml", "--format", "svg").stdout.startswith("<svg")
    assert tagma("check", "p.yaml", pipeline=pipeline.replace(".n", ".m")).returncode == 2
    assert "Did you mean `p.yaml`?" in tagma("check", "p.yml").stderr
    assert not (tmp_path / "ran").exists()


def test_the_schema_accepts_valid_pipelines_and_catches_slips(tagma):
    validator = jsonschema.Draft202012Validator(json.loads(tagma("schema").stdout))
    for case in (Path(__file__).parents[1] / "conformance" / "cases").glob("*.json"):
        if not json.loads(case.read_text("utf-8")).get("invalid"):
            validator.validate(yaml.safe_load(case.with_suffix(".yaml").read_text("utf-8")))
    for task in ({"comand": "ls"}, {"activation": "some"}, {"trigger": {"type": "file"}}):
        assert not validator.is_valid({"tasks": [{"id": "a", **task}]})


@pytest.mark.posix
def test_a_terminal_asks_at_its_prompt_and_asks_again_after_a_bad_answer(terminal):
    child = terminal(
        GATED
        + "\n- {id: q, depends_on: ship, ask: How many, outputs: {n: {type: number}}}\n- id: z\n  depends_on: q\n  command: echo got {{inputs.n}}"
    )
    for prompt, typed in [
        ("about to run: echo shipped.*Approve", "y fine"),
        (r"n \(number\)", "two"),
        ("must be a number", "2"),
    ]:
        child.expect(prompt)
        child.sendline(typed)
    child.expect("got 2")
    assert ending(child) == 0


@pytest.mark.posix
def test_the_end_of_input_suspends(terminal):
    child = terminal(GATED)
    child.expect("Approve")
    child.sendeof()
    assert ending(child) == 3


@pytest.mark.posix
def test_progress_is_live_and_control_c_ends_everything(terminal, tmp_path):
    child = terminal(f"tasks:\n- id: a\n  command: |\n    echo half way; {FAMILY}")
    child.expect("half way")
    pids = pids_in(tmp_path / "pids", FAMILY_SIZE)
    child.sendintr()
    assert ending(child) == 1 and not any(map(is_alive, pids))
