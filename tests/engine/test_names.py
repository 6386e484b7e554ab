import dataclasses
import datetime
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import pytest

from tagma_nb.engine.values.json_text import last_json
from tagma_nb.engine.values.rendering import as_text

LEVELS = ["own", "output", "task", "input", "variable"]


@pytest.mark.parametrize("first", range(len(LEVELS)))
def test_the_first_match_wins_for_placeholders_parameters_and_expressions(run, first):
    offered = LEVELS[first:]
    shared = {"depends_on": ["up"], "inputs": {"x": "own"} if "own" in offered else {}}
    tasks = [
        {"id": "x" if "task" in offered else "other", "command": "echo task"},
        {"id": "up", "command": "ls", "outputs": {"x": {"value": "output"}} if "output" in offered else {}},
        {"id": "a", "command": "echo {{inputs.x}}", **shared},
        {"id": "b", "python": "same", **shared},
        {"id": "c", "command": "ls", "when": f"[x for _ in 'a'] == ['{offered[0]}']", **shared},
    ]
    tasks[1]["depends_on"] = tasks[0]["id"]
    inputs = {"x": "input"} if "input" in offered else {}
    done = run(
        {"inputs": dict.fromkeys(inputs, "default"), "tasks": tasks},
        inputs=inputs,
        variables={"x": "variable", "same": lambda x: x},
    )
    assert (done["a"].value, done["b"].value, done["c"].status) == (offered[0], offered[0], "success")


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("python: clean", "run the cell that defines `clean`"),
        ("python: needs_rate", "nothing fills the parameter `rate`"),
        ("python: needs_rate, inputs: {rate: 1, lerning: 2}", "Did you mean `learning`?"),
        ("python: 'nowhere:f'", "no module `nowhere`"),
        ("command: 'echo {{inputs.a}}'", "has no value yet"),
        ("command: 'echo {{inputs.n}}', depends_on: [p, q]", "ambiguous"),
        ("command: ls, when: acuracy > 1, inputs: {accuracy: 1}", "Did you mean `accuracy`?"),
        ("command: ls, when: 1 +", "not a Python expression"),
        ("command: ls, when: item, for_each: [1]", "no `item` here"),
        ("command: ls, depends_on: p, inputs: {v: {from: p.m}}", "does not declare an output `m`"),
        ("command: ls, inputs: {v: {required: true}}", "nothing is called `v`"),
        ("command: ls, loop: {to: a}", "`max_laps` is missing"),
        ("command: ls, outputs: {v: {schema: {type: thing}}}", "not a JSON Schema"),
        ("command: ls, when: tasks.zz.status", "no task is called `zz`"),
        ("command: ls, when: v, for_each: [1], inputs: {v: {from: item}}", "no `item` here"),
        ("command: ls, for_each: [2 * n for n in sizes]", "quote it"),
        ("prompt: Hi, driver: scripted, depends_on: [p, q]", "Rename one"),
        ("uses: nothing", "--define"),
    ],
)
def test_it_is_refused_before_anything_runs(refusal, tmp_path, task, words):
    source = f"tasks:\n- {{id: p, command: touch ran, outputs: {{n: {{}}}}}}\n- {{id: q, command: ls, outputs: {{n: {{}}}}}}\n- {{id: a, {task}}}"
    error = refusal(source, variables={"needs_rate": lambda rate, learning=0: rate, "p": "a variable of the same name"})
    assert any(words in each.message and each.line == 4 for each in error.problems), error
    assert not (tmp_path / "ran").exists()


def test_pipeline_inputs_default_are_typed_and_catch_a_misspelling(run, refusal):
    source = "inputs: {month: {type: number, default: 1}, who: {required: true}}\ntasks:\n- id: a\n  command: echo {{inputs.month}} {{inputs.who}}"
    assert run(source, variables={"who": "me"})["a"].value == "1 me"
    assert run(source, variables={"who": "me", "month": 2}, inputs={"who": "you"})["a"].value == "2 you"
    assert "is required" in str(refusal(source))
    assert "must be a number" in str(refusal(source, inputs={"who": "me", "month": "May"}))
    assert "Did you mean `month`?" in str(refusal(source, inputs={"who": "me", "mnth": 3, "monht": 3}))


def test_every_form_of_from(run):
    sources = ["outputs.n", "p.n", "main.p.outputs.n", "p.exitCode", "p.stderr", "main.p", "p.absent"]
    inputs = {f"v{n}": {"from": source, "default": "none"} for n, source in enumerate(sources)}
    tasks = [
        {"id": "p", "command": "echo '{\"n\": 1.0}'; echo e >&2", "outputs": {"n": {"type": "number"}}},
        {"id": "a", "python": "given", "depends_on": "p", "inputs": inputs},
    ]
    done = run({"tasks": tasks}, variables={"given": lambda **all_of_them: list(all_of_them.values())})
    assert done["a"].value == [1, 1, 1, 0, "e\n", '{"n": 1.0}', "none"]


def test_an_input_that_does_not_fit_blocks_its_task(run):
    done = run(
        "tasks:\n- {id: p, command: echo text}\n- {id: a, command: ls, depends_on: p, inputs: {n: {from: p, type: number}}}"
    )
    assert done["a"].status == "blocked" and "must be a number" in done["a"].reason


def test_a_prompt_infers_its_inputs_and_outputs_from_the_commands_around_it(run):
    done = run("""
tasks:
  - {id: count, command: "echo '{\\"rows\\": 3}'", outputs: {rows: {description: how many}}}
  - {id: ask, prompt: Pick, depends_on: count, driver: {type: scripted, replies: '{"city": "Oslo"}'}}
  - id: use
    depends_on: ask
    inputs: {city: {type: string}, fixed: 1, spare: {default: 2}, raw: {from: ask.stdout}}
    command: echo {{inputs.city}}
""")
    prompt = done["ask"].update.detail
    assert prompt.startswith("[Inputs]\nrows: 3  # how many\n\n[Output Format]\n") and prompt.endswith(
        '"city" (string)\n\nPick'
    )
    assert (done["ask"].outputs, done["use"].value) == ({"city": "Oslo"}, "Oslo")


def test_outputs_come_from_attributes_and_must_fit_their_schema(run):
    Scores = dataclasses.make_dataclass("Scores", ["best", "folds"])
    source = "tasks: [{id: a, python: f, outputs: {best: {type: number}, folds: {schema: {type: array, minItems: 2}}}}]"
    assert run(source, variables={"f": lambda: Scores(np.float32(0.5), [1, 2])})["a"].outputs == {
        "best": 0.5,
        "folds": [1, 2],
    }
    assert "schema" in run(source, variables={"f": lambda: Scores(1, [1])})["a"].reason


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ('{"a": 1}\n```json\n{\n "b": {"c": "}"}\n}\n```\nDone {x}.', {"b": {"c": "}"}}),
        ('{"a": "' + "x" * 5000 + '", "b": true} and {}', {"a": "x" * 5000, "b": True}),
        ('{"partial":\n{"n": 1}', {"n": 1}),
        ('{"n": 1}\n{"n": 2,}', "broken"),
        ('{"n": 1, bad: {"n": 7}}', "broken"),
        ('{"a":\n' * 5000, "broken"),
    ],
    ids=["fenced", "long", "after a cut one", "broken last", "inside a broken one", "hostile"],
)
def test_the_last_json_object(text, found):
    assert ("broken" if isinstance(got := last_json(text), ValueError) else got) == found


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (PurePosixPath("a b"), "a b"),
        ({"é": [True, None, np.int64(1)]}, '{"é":[true,null,1]}'),
        ({"m": np.nan, "t": np.datetime64("2020-01-02", "ns")}, '{"m":NaN,"t":"2020-01-02T00:00:00.000000000"}'),
        (datetime.date(2020, 1, 2), "2020-01-02"),
        (np.arange(2000), str(list(range(2000))).replace(" ", "")),
        (pd.DataFrame({"n": range(500)}), "\n".join(["n", *map(str, range(500))])),
        (pd.Series([2], index=["k"], name="n"), ",n\nk,2"),
        (pd.DataFrame({"n": [2]}, index=[1999]), ",n\n1999,2"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_as_text_are_whole(value, text):
    assert as_text(value) == text


def test_placeholders_work_in_env_cwd_and_checks(run):
    done = run("""
tasks:
  - {id: make, command: mkdir x y}
  - id: each
    depends_on: make
    for_each: [x, y]
    cwd: "{{inputs.item}}"
    env: {NAME: "{{inputs.item}}.txt"}
    command: touch "$NAME"
    completion: {type: file_exists, path: "{{inputs.item}}/{{inputs.item}}.txt"}
""")
    assert done.success


def test_outputs_of_a_series_are_its_entries_and_numpy_fits_a_schema(run):
    source = "tasks: [{id: a, python: f, outputs: {size: {schema: {type: integer}}}}]"
    assert run(source, variables={"f": lambda: pd.Series({"size": 42})})["a"].outputs == {"size": 42}
    assert run(source, variables={"f": lambda: pd.Series({"other": 42})})["a"].status == "failed"


def test_a_model_is_never_asked_for_what_the_caller_gave(refusal):
    source = "driver: scripted\ntasks: [{id: p, prompt: Hi}, {id: a, command: ls, depends_on: p, inputs: {month: {type: string}}}]"
    assert "Declare it" in str(refusal(source, inputs={"month": "May"}))


def test_a_function_cannot_change_the_pipeline(load):
    pipeline = load("inputs: {b: []}\ntasks: [{id: a, python: f, inputs: {a: []}}]")
    notebook = {"f": lambda a, b: a.append(1) or b.append(2) or a + b}
    assert [pipeline.run(namespace=notebook)["a"].value for _ in range(2)] == [[1, 2], [1, 2]]


def test_a_stream_of_a_fan_out_is_a_list(run):
    source = "tasks: [{id: a, command: echo x, for_each: [1, 2]}, {id: b, python: f, depends_on: a, inputs: {s: {from: a.stdout}}}]"
    assert run(source, variables={"f": lambda s: s})["b"].value == ["x\n", "x\n"]
