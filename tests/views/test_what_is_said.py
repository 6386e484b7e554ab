"""The words and the parts of a finished run's view."""

import os

import pytest

from tagma_nb.engine.model.descriptions import format_cost
from tagma_nb.process import capture


def html_of(run):
    return run._repr_mimebundle_()["text/html"]


def test_figures_are_left_out_before_errors_and_that_is_said(run):
    def draw(item):
        capture.current.get().display({"image/png": os.urandom(60_000).hex()})
        if item == (7, "b"):
            raise ValueError("no rows")

    html = html_of(
        run("tasks: [{id: a, python: draw, for_each: items}]", draw, variables={"items": [(n, "b") for n in range(20)]})
    )
    assert len(html) < 500_000
    assert all(
        each in html for each in ("raise ValueError", "A figure is left out", 'alt="A figure"', "(7, &#x27;b&#x27;)")
    )


def test_the_critical_path_goes_through_a_skipped_task(run):
    done = run("""
    tasks:
      - {id: slow, command: sleep 0.1}
      - {id: never, command: echo, when: 1 > 2, depends_on: slow}
      - {id: tidy, command: echo, depends_on: never, activation: always}
    """)
    assert done.timeline().critical_path == ["main.slow", "main.tidy"]


def test_an_answer_folds_to_its_start_and_a_question_shows_filled_in(run):
    tasks = [
        {"id": "a", "prompt": "Go", "driver": {"type": "scripted", "replies": ["Use this:\n```sh\nls\n```"]}},
        {"id": "b", "ask": "Is {{inputs.n}} enough?"},
    ]
    html = html_of(run({"tasks": tasks}, inputs={"n": 3}, answers={"b": "yes"}))
    assert "<summary>Use this: ls</summary>" in html and "Is 3 enough?" in html and "inputs.n" not in html


@pytest.mark.parametrize(
    ("dollars", "text"), [(0.00004, "$0.000040"), (0.05, "$0.0500"), (12, "$12.0000"), (0, "$0.0000")]
)
def test_a_small_cost_is_not_shown_as_nothing(dollars, text):
    assert format_cost(dollars) == text
