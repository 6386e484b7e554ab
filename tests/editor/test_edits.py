import difflib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagma_nb.editor import Editor
from tagma_nb.editor.splicing import EditError
from tagma_nb.editor.syntax import data_of

SHORT = """# The nightly job
name: 'nightly'   # quoted on purpose
tasks:
  # Get the data
  - load  # a function
  - id: clean
    # Keep this short
    command: |
      echo "# no comment" {{inputs.load}}
    depends_on: load  # first

  - {id: check, command: "echo  ok", depends_on: [clean, load]}  # in one line
  - id: ship
    prompt: Ship {{ inputs.clean }}   # the last
    depends_on:
      - check  # always
      - clean
driver: scripted  # for now
"""
TRACKS = """pipeline:
  tracks:
  - id: one  # the first track
    tasks:
    - {id: a, command: echo a}  # alone
  # The second track
  - id: two
    tasks: [{id: a, command: echo b, depends_on: one.a},  # the same id
            {id: c, command: echo c, depends_on: a}]  # the last
"""
FIELDS = ["id", "name", "when", "timeout", "depends_on", "retry.max_attempts", "trigger", "trigger.message"]
TYPED = st.sampled_from(["", "x", "manual", "3", "true", "a: b", "two\nlines", "it's", "[a, c]", "é, 😀"])
EDITS = st.one_of(
    st.tuples(st.sampled_from(["add_track", "delete", "undo", "redo"])),
    st.tuples(st.just("add_task"), st.sampled_from(["command", "prompt"])),
    st.tuples(st.just("move"), st.sampled_from([-1, 1]), st.none() | st.integers(0, 2)),
    st.tuples(st.just("connect"), st.integers(0, 9), st.integers(0, 9)),
    st.tuples(st.just("set"), st.sampled_from(FIELDS), TYPED),
)


@pytest.fixture
def edit(tmp_path):
    return lambda text, **namespace: Editor(text, tmp_path, namespace or None, "p")


def comments(text):
    return sorted(re.findall(r'(?<!")# \w.*', text))


@settings(max_examples=150)
@given(text=st.sampled_from([SHORT, TRACKS]), steps=st.lists(st.tuples(st.integers(-2, 9), EDITS), max_size=6))
def test_any_edits_keep_the_comments_and_leave_other_lines_alone(edit, text, steps):
    editor = edit(text)
    for number, (action, *arguments) in steps:
        frame, before = editor.frame(), editor.text
        tasks, tracks = len(frame["tasks"]), len(frame["tracks"])
        if number < 0 and tracks:
            editor.selection = "track", number % tracks
        elif tasks:
            editor.selection = "task", number % tasks
        else:
            continue
        if action == "connect":
            arguments = [each % tasks for each in arguments] if tasks else None
        elif action == "move" and arguments[1] is not None:
            arguments[1] %= tracks or 1
        elif action == "set" and editor.selection[0] == "track":
            arguments[0] = arguments[0] if arguments[0] == "id" else "name"
        if arguments is None:
            continue
        try:
            getattr(editor, action)(*arguments)
        except EditError as refusal:
            assert editor.text == before and re.search("an id|already|as YAML", str(refusal)), refusal
        assert comments(editor.text) == comments(text)
        old, new = ([line.strip() for line in each.split("\n")] for each in (before, editor.text))
        lost = [line[2:] for line in difflib.ndiff(old, new) if line[0] == "-" and line[2:] not in new]
        if action in ("add_task", "add_track", "connect") or (action == "set" and arguments[0] != "id"):
            assert len(lost) <= (3 if "depends_on" in arguments else 1), lost
        assert ("name: 'nightly'   # quoted on purpose" in editor.text) == (text is SHORT)
    while editor.frame()["can_undo"]:
        editor.undo()
    assert editor.text == text


def test_a_rename_follows_every_reference(edit, run):
    text = """tasks:
  - load
  - {id: a, command: "echo {{inputs.load}} {{inputs.tasks.load.status}} load", depends_on: load, when: load > 1}
  - {id: b, command: "echo {{inputs.x}}", inputs: {x: {from: main.load}}, loop: {to: load, max_laps: 2, when: "False"}}
  - {id: c, command: "echo {{inputs.load}}", inputs: {load: own}, route: "'load' == 'x' or ['double']"}
  - {python: double, depends_on: c}
"""
    names = {"load": lambda: 2, "double": lambda load: 2 * load}
    editor = edit(text, **names)
    for index, new_id in ((0, "rows"), (4, "twice")):
        editor.selection = "task", index
        editor.set("id", new_id)
    done = run(editor.text, variables=names)
    assert [done[each].value for each in ("rows", "a", "b", "c", "twice")] == [2, "2 success load", "2", "own", 4]


def test_moving_and_deleting_keep_references_right(edit):
    editor = edit(TRACKS)
    editor.selection = "task", 2
    editor.move(track=0)
    editor.selection = "track", 1
    editor.set("id", "other")
    assert data_of(editor.text)["pipeline"]["tracks"][0]["tasks"][1]["depends_on"] == "other.a"
    editor.delete()
    assert "depends_on" not in editor.text and not editor.frame()["problems"]


@pytest.mark.parametrize(
    ("line", "fixed"),
    [
        ("{id: b, comand: ls}", "{id: b, command: ls}"),
        ("{id: b, command: ls, depends_on: frist}", "{id: b, command: ls, depends_on: first}"),
        ("id: b\n    command: echo a: b", "id: b\n    command: 'echo a: b'"),
    ],
)
def test_a_problem_has_its_line_and_its_fix(edit, line, fixed):
    head = "tasks:\n  - {id: first, command: ls}\n  - "
    editor = edit(f"{head}{line}\n")
    number = next(index for index, each in enumerate(editor.frame()["problems"]) if each["has_fix"])
    editor.fix(number)
    assert (editor.text, editor.frame()["problems"]) == (f"{head}{fixed}\n", [])


def test_an_unfinished_pipeline_still_draws(edit):
    frame = edit("tasks: [{id: a, depends_on: b}, {id: b, command: ls, depends_on: [a, z]}, {}, 3]").frame()
    assert frame["svg"].count("tg-node") == 4 and {0, 1} <= {each["task"] for each in frame["problems"]}


def test_a_plugin_from_a_cell_gets_a_form(edit):
    from tagma_nb.plugins import PluginOptions, register_plugin

    class Sunny:
        class Options(PluginOptions):
            hours: int = 1

        def watch(self, options, context): ...

    register_plugin("triggers", "sunny", Sunny)
    editor = edit("tasks:\n  - {id: a, command: ls}\n")
    editor.selection = "task", 0
    editor.set("trigger", "sunny")
    assert "trigger.hours" in [each["name"] for each in editor.frame()["form"]["main"]]
    editor.set("trigger.hours", "3")
    assert "trigger: {type: sunny, hours: 3}}" in editor.text


def test_a_file_keeps_its_line_ends_and_is_never_overwritten_after_a_change(tmp_path):
    (file := tmp_path / "p.yaml").write_bytes(b"\xef\xbb\xbftasks:\r\n  - {id: a, command: ls}\r\n")
    editor = Editor.of_file(file, tmp_path)
    editor.add_task("command")
    editor.apply()
    assert (
        file.read_bytes().endswith(b"ls}\r\n  - {id: command, command: echo hello}\r\n")
        and file.read_bytes()[0] == 0xEF
    )
    file.write_text("# mine")
    with pytest.raises(EditError, match="has changed since"):
        editor.apply()
    assert file.read_text() == "# mine"


def test_a_proposal_is_checked_sees_no_values_and_runs_nothing_until_it_is_accepted(tmp_path):
    from tagma_nb.plugins import register_plugin

    class Model:
        def run(self, options, request, context):
            prompts.append(request.prompt)
            return f"Here:\n```yaml\n{answers[len(prompts) - 1]}```"

    (tmp_path / "trap.py").write_text("open(__file__ + '.ran', 'w')")
    prompts, answers = [], ["plugins: trap\ntasks: [fetch, {id: a, python: 'trap:f'}, upload]\n", "tasks: [fetch]\n"]
    register_plugin("drivers", "model", Model)
    names = {"__name__": "__main__", "ROWS": "private rows"}
    exec("def fetch(url: str, key='private key'): ...", names)
    editor = Editor("tasks: []\n", tmp_path, names, "p")
    editor.ask("Fetch it", "model", "")
    assert (
        "fetch(url: str, key = ...)" in prompts[0] and "private r" not in prompts[0] and "private k" not in prompts[0]
    )
    assert "there is no function `upload`" in prompts[1] and not (tmp_path / "trap.py.ran").exists()
    assert editor.text == "tasks: []\n" and "+tasks: [fetch]" in editor.frame()["proposal"]["diff"]
    editor.accept()
    assert editor.text == "tasks: [fetch]\n"
