"""Dotted paths, and text that only looks like a placeholder."""

from collections import namedtuple
from dataclasses import dataclass

import numpy
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagma_nb.engine.values.fields import MissingField, follow_path


@dataclass
class Ticket:
    text: str
    tags: list


VALUES = {
    "row": {"text": "hi", "rows": [{"n": 1}, {"n": 2}], 7: "seven", "items": "own", "none": None},
    "ticket": Ticket("help", ["a", "b"]),
    "point": namedtuple("Point", "x y")(3, 4),
    "series": pandas.Series({"size": 9}),
    "array": numpy.array([5, 6]),
    "word": "text",
}


def echo(run, text, **options):
    return run({"tasks": [{"id": "t", "command": f'echo "{text}"', **options}]}, variables=VALUES)["t"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("row.text", "hi"),
        ("row.rows.1.n", "2"),
        ("row.rows.-1.n", "2"),
        ("row.7", "seven"),
        ("row.items", "own"),
        ("row.none", ""),
        ("ticket.tags.0", "a"),
        ("point.y", "4"),
        ("point.0", "3"),
        ("series.size", "9"),
        ("array.1", "6"),
    ],
)
def test_a_dotted_path_works_in_a_placeholder_and_in_from(run, path, expected):
    assert echo(run, f"{{{{inputs.{path}}}}}").value == expected
    assert echo(run, "{{inputs.v}}", inputs={"v": {"from": path}}).value == expected


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("row.txt", "`row` has no field `txt`. Its fields are `text`, `rows`, `7`, `items` and `none`"),
        ("row.rows.2", "`row.rows` has no field `2`. Its indexes are 0 to 1"),
        ("row.keys", "no field `keys`"),
        ("row.none.x", "It is None"),
        ("ticket.body", "Its fields are `text` and `tags`"),
        ("ticket.__class__", "no field `__class__`"),
        ("point.z", "Its fields are `x` and `y`"),
        ("word.upper", "It is text"),
    ],
)
def test_a_missing_field_fails_and_lists_the_fields(run, path, said):
    for task in (echo(run, f"{{{{inputs.{path}}}}}"), echo(run, "{{inputs.v}}", inputs={"v": {"from": path}})):
        assert task.status == "failed" and said in task.reason


def test_a_default_covers_a_missing_field(run):
    assert echo(run, "{{inputs.v}}", inputs={"v": {"from": "row.txt", "default": "none"}}).value == "none"


def test_each_prompt_gets_the_field_of_its_item(run):
    task = {"id": "t", "for_each": [{"text": "a"}, {"text": "b"}], "prompt": "Label {{inputs.item.text}}"}
    assert run({"driver": "scripted", "tasks": [task]})["t"].value == ["Label a", "Label b"]


def test_paths_reach_into_tasks(run):
    def load():
        return {"rows": [{"n": 1}], "name": "x"}

    done = run(
        """
tasks:
  - {id: load, python: load}
  - {id: train, command: "echo '{\\"score\\": {\\"f1\\": 0.9}}'", outputs: {score: {}}}
  - {id: never, command: echo, when: "False"}
  - id: t
    depends_on: [load, train, never]
    activation: any
    inputs: {n: {from: load.rows.0.n}, f1: {from: main.train.outputs.score.f1}}
    command: echo {{inputs.n}} {{inputs.f1}} {{inputs.train.score.f1}} {{inputs.tasks.train.exit_code}} [{{inputs.never.x}}]
""",
        load,
    )
    assert done["t"].value == "1 0.9 0.9 0 []"


def test_a_path_into_a_task_waits_for_it(run):
    tasks = [{"id": "a", "command": "ls"}, {"id": "b", "command": "echo {{inputs.tasks.a.status}}"}]
    assert run({"tasks": tasks})["b"].value == "success"


def test_brackets_are_refused_with_the_dotted_spelling(refusal):
    assert "`{{inputs.row.rows.0}}`" in str(
        refusal({"tasks": [{"id": "a", "command": "echo {{inputs.row['rows'][0]}}"}]})
    )


@pytest.mark.parametrize("key", ["command", "prompt", "ask"])
@pytest.mark.parametrize(
    "slip",
    [
        "{{a}}",
        "{{ a }}",
        "{{a | raw}}",
        "{{input.a}}",
        "{{Inputs.a}}",
        "{{inputs.a}",
        "{inputs.a}}",
        "{{inputs['a']}}",
        "{{inputs a}}",
    ],
)
def test_a_near_miss_is_refused_with_the_right_spelling(refusal, key, slip):
    tasks = [{"id": "a", "command": "echo 1"}, {"id": "b", "depends_on": "a", key: f"echo {slip}"}]
    assert "Write `{{inputs.a}}`" in str(refusal({"driver": "scripted", "tasks": tasks}))


@pytest.mark.parametrize(
    "task",
    [
        {"command": "echo {{item.text}}", "for_each": [1]},
        {"command": "echo", "env": {"N": "{{lap}}"}},
        {"command": "echo {{word}}"},
        {"command": "echo", "trigger": {"type": "manual", "message": "Ship {{word}}?"}},
    ],
)
def test_a_near_miss_is_found_for_every_name_and_place(refusal, task):
    assert "is not a placeholder" in str(refusal({"tasks": [{"id": "t", **task}]}, variables=VALUES))


@pytest.mark.parametrize(
    "text", ["{{.ID}}", "{{unknown}}", "{{item}}", "{word}", "{{ word + 1 }}", "{{range .Items}}", "{a:{word}}"]
)
def test_other_braces_stay(run, text):
    assert echo(run, text).value == text


@pytest.mark.parametrize(
    ("escaped", "literal"),
    [
        ("{{{{word}}}}", "{{word}}"),
        ("{{{{ inputs.word }}}}", "{{ inputs.word }}"),
        ("{{{{inputs.word}}", "{{inputs.word}"),
    ],
)
def test_doubled_braces_give_literal_ones(run, escaped, literal):
    assert echo(run, escaped).value == literal
    assert echo(run, f"{escaped} {{{{inputs.word}}}}").value == f"{literal} text"
    assert (
        run({"driver": "scripted", "tasks": [{"id": "t", "prompt": escaped}]}, variables=VALUES)["t"].value == literal
    )


@given(st.lists(st.one_of(st.from_regex(r"[a-z]{1,5}", fullmatch=True), st.integers(0, 3)), max_size=6))
def test_a_path_finds_what_was_nested_along_it(path):
    value = leaf = object()
    for step in reversed(path):
        value = {step: value, "Other": 0} if isinstance(step, str) else [*[None] * step, value]
    assert follow_path(value, list(map(str, path)), "v") is leaf
    with pytest.raises(MissingField):
        follow_path(value, [*map(str, path), "more"], "v")
