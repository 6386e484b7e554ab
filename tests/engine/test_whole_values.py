"""A value arrives whole at the next task, or that task fails and says why."""

import json
import math

import numpy
import pandas
import polars
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

from tagma_nb import open_run, resume
from tagma_nb.api.session import session


@pytest.fixture
def through(run):
    return lambda value: run("tasks: [{id: a, command: 'printf %s {{inputs.v}}'}]", inputs={"v": value})["a"]


@settings(max_examples=30)
@given(st.binary(max_size=20).filter(lambda data: b"\0" not in data), st.sampled_from([1, 2000]))
def test_any_bytes_go_from_command_to_command_also_across_a_resume(load, tmp_path, data, times):
    data = data * times + b"."
    (tmp_path / "go").unlink(missing_ok=True)
    first = load("""
    tasks:
      - {id: a, command: 'printf %s {{inputs.v}}'}
      - {id: b, command: 'test -e go && printf %s {{inputs.a}} > out', depends_on: a}
    """).run({"v": data})
    session.runs.clear()
    (tmp_path / "go").touch()
    second = resume(first.id, tmp_path)
    assert (second["a"].reused, (tmp_path / "out").read_bytes()) == (True, data)
    for shown in (second, open_run(first.id, tmp_path)):
        assert f"{shown!r}{shown._repr_mimebundle_()['text/html']}{shown['a'].stdout}".encode()


def test_bytes_that_are_not_text_do_not_go_into_a_prompt(run):
    done = run("tasks: [{id: a, prompt: 'Read {{inputs.v}}', driver: scripted}]", inputs={"v": b"caf\xe9"})
    assert "not UTF-8, at character 8" in done["a"].reason


def test_numbers_that_are_not_finite_stay_so(through):
    assert through({"a": [math.inf, -math.inf, numpy.nan]}).value == '{"a":[Infinity,-Infinity,NaN]}'


def test_an_array_in_a_cell_is_written_in_full(through):
    array = numpy.arange(1500) / 7
    cell = through(pandas.DataFrame({"embedding": [array]})).value.splitlines()[1]
    assert json.loads(cell.strip('"')) == array.tolist()


@pytest.mark.parametrize(
    ("value", "why"),
    [
        ([{1: "a", "1": "b"}], "two of its keys would both be `1`"),
        (polars.LazyFrame({"a": [1]}), "a LazyFrame has no full form"),
        (polars.col("a"), "no full form"),
        (Figure(), "a Figure has no full form"),
    ],
    ids=["keys", "query", "expression", "figure"],
)
def test_what_would_arrive_in_part_is_refused(through, value, why):
    assert why in through(value).reason


def test_an_expression_sees_all_of_an_output(run):
    done = run("""
    tasks:
      - {id: a, command: 'echo FAILED; seq 400000', for_each: [1]}
      - {id: b, command: 'echo FAILED >&2; seq 400000 >&2'}
      - id: c
        depends_on: [a, b]
        when: "'FAILED' in tasks.a.items[0].stdout and 'FAILED' in tasks.b.stderr"
        command: echo
    """)
    assert done["c"].status == "success"
