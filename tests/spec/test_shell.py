import contextlib
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagma_nb.engine.values.commands import to_argv
from tagma_nb.plugins import TaskError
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


EVALUATED = [
    ("[[ @ -eq 1 ]] && echo yes", "yes"),
    ('[[ -n x && 1 -le "@" ]] && echo yes', "yes"),
    ("a=(x y); echo ${a[@]}", "y"),
    ("a[@]=y; echo ${a[1]}", "y"),
    ("a=([@]=y); echo ${a[1]}", "y"),
    ("s=xyz; echo ${s:@:@}", "y"),
    ("echo $[@ + 1]", "2"),
    ("let n=@+1; echo $n", "2"),
    ("declare -i n=@; echo $n", "1"),
    ("for ((n = 0; n < @; n++)); do echo $n; done", "0"),
    ("n=@; [[ $n -eq 1 ]] && echo yes", "yes"),
    ("n=@; echo $((n + 1))", "2"),
    ("echo $(( $(echo @) + 1 ))", "2"),
    ("[[ -v @ ]] || echo unset", "unset"),
    ("printf -v x@ y; echo $x1", "y"),
    ("echo y | { IFS= read x@; echo $x1; }", "y"),
    ("declare -a a=@; echo $a", "1"),
    ("n=x@; x1=y; echo ${!n}", "y"),
    ("eval echo @", "1"),
    ('true && eval "cd .; echo @"', "1"),
    ('trap "echo @" EXIT', "1"),
    ('env bash -ec "cd .; echo @"', "1"),
    ("sh -c 'echo @'", "1"),
    ('bash -euo pipefail -c "echo @"', "1"),
    ('/bin/bash --norc -ce -- \\\n "echo @"', "1"),
    ('$BASH -c "echo @"', "1"),
    ("X=1 command eval echo @", "1"),
    ("case a in a) eval echo @;; esac", "1"),
    ("eval $(echo echo @)", "1"),
    ("bash -e <<'END'\necho @\nEND", "1"),
    ("OPTIND=@; echo $OPTIND", "1"),
    ("[ ! -v @ ] && echo unset", "unset"),
    ("export -a a=@; echo $a", "1"),
]
ATTACKS = [
    "a[$(touch ran)]",
    "a[`touch ran`]",
    "a[b[0]$(touch ran)]",
    "($(touch ran))",
    "(<(touch ran))",
    'a["]"$(touch ran)]',
    "1; touch ran",
    "$(touch ran)",
]


@pytest.mark.parametrize(("script", "printed"), EVALUATED)
def test_where_bash_evaluates_a_value_a_number_passes_and_no_command_runs(tmp_path, script, printed):
    def output(value):
        command = CommandForms(shell=script.replace("@", "{{inputs.v}}"))
        argv, variables = to_argv(command, lambda name: value, {"PIPELINE_SHELL": shutil.which("bash")})
        env = {"PATH": "/usr/bin:/bin", **variables}
        return subprocess.run(argv, env=env, cwd=tmp_path, capture_output=True, text=True).stdout.strip()

    assert output("1") == printed
    for attack in ATTACKS:
        with contextlib.suppress(TaskError):
            output(attack)
        assert not (tmp_path / "ran").exists(), attack


@pytest.mark.parametrize(
    "script",
    [
        "[[ @ == x || 1 -eq 1 ]] && printf %s @",
        "[[ 1 -eq 1 ]] && printf %s @",
        "echo ./train.sh -c @ > /dev/null; printf %s @",
        "cat > /dev/null <<END\nlet me know about @\neval accuracy: @\nEND\nprintf %s @",
        'echo "Done! let us see @; eval on @" > /dev/null; printf %s @',
        "# if eval fails, it's bad\nprintf %s @",
        'echo @ | while read -r line; do printf %s "$line"; done',
        ": $'it\\'s'; printf %s $'@'",
        "sh -c 'printf %s \"$1\"' sh @",
        'eval "$(echo true)"; printf %s @',
        "echo eval let > /dev/null; printf %s ${unset:-@}",
    ],
)
def test_beside_such_places_a_value_may_be_any_text(run, monkeypatch, script):
    monkeypatch.setenv("PIPELINE_SHELL", shutil.which("bash"))
    value = 'it\'s $(here); ["$5"] df[0] `code`'
    done = run({"tasks": [{"id": "a", "command": script.replace("@", "{{inputs.v}}")}]}, inputs={"v": value})
    assert done["a"].value == value
