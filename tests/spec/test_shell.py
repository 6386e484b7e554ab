import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagma_nb.engine.values.commands import to_argv
from tagma_nb.spec.fields import CommandForms

PLACES = [
    ("printf '[%s]' @", "[@]"),
    ("printf '[%s]' a@b", "[a@b]"),
    ("printf '[%s]' \"a '@' b\"", "[a '@' b]"),
    ("printf '[%s]' 'a \"@\" b'", '[a "@" b]'),
    ("printf '[%s]' \"$(printf '%s.' @)\"", "[@.]"),
    ("printf '[%s]' \"$(printf '%s.' \"@\" | cat)\"", "[@.]"),
    ("printf '[%s]' \"`printf '%s.' @`\"", "[@.]"),
    ("printf '[%s]' \"${unset:-@}\"", "[@]"),
    ("printf '[%s]' \"$@\"", "[$@]"),
    ("# it's a comment\nprintf '[%s]' @ # and \"another", "[@]"),
    ("printf '[%s]' \\' @", "['][@]"),
    ("printf '[%s]' $((1 << 2)) @", "[4][@]"),
    ("cat <<END\nit's \"@\"\nEND\nprintf '[%s]' @", 'it\'s "@"\n[@]'),
    ("cat <<'END'\n$HOME `x` \\ @\nEND\nprintf '[%s]' @", "$HOME `x` \\ @\n[@]"),
    ('cat <<-A; cat <<"B"\n\t1@\n\tA\n2@\nB\n', "1@\n2@\n"),
    ("printf '[%s]' \"$(case x in x) printf '%s.' @;; esac)\"", "[@.]"),
    ("case x in x) printf '[%s]' @;; esac", "[@]"),
]
HOSTILE = st.lists(
    st.sampled_from([*"'\"`$\\ \n*;&|#(){}~é", "$(echo owned)", "END", "{{inputs.v}}", "-n"]), max_size=8
).map("".join)


@pytest.mark.parametrize("shell", ["sh", "bash"])
@settings(max_examples=25)
@given(value=HOSTILE)
def test_a_value_arrives_as_literal_text_wherever_it_stands(shell, value):
    for script, expected in PLACES:
        command = CommandForms(shell=script.replace("@", "{{inputs.v}}"))
        argv, variables = to_argv(command, lambda name: value, {"PIPELINE_SHELL": shutil.which(shell)})
        printed = subprocess.run(
            argv, env={"PATH": "/usr/bin:/bin", **variables}, capture_output=True, text=True
        ).stdout
        assert printed == expected.replace("@", value), script


def test_arithmetic_takes_only_whole_numbers(run):
    source = "tasks:\n- id: a\n  command: echo $(({{inputs.n}} + 1))"
    assert run(source, inputs={"n": 2})["a"].value == "3"
    assert "whole number" in run(source, inputs={"n": "x[$(touch owned)]"})["a"].reason


@pytest.mark.parametrize(
    ("value", "words"),
    [("x" * 200_000, "too big"), ("a\0b", "NUL"), (object(), "cannot fill")],
    ids=["big", "nul", "object"],
)
def test_a_value_that_cannot_be_passed_says_so(run, value, words):
    assert words in run("tasks:\n- id: a\n  command: echo {{inputs.v}}", inputs={"v": value})["a"].reason
