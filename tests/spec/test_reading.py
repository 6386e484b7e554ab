import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagma_nb import PipelineError, load_pipeline, parse_duration

SAMPLE = "name: café\ntasks:\n  - id: a\n    command: |\n      echo one\n      echo two\n  - id: b\n    command: ls\n    depends_on: a\n"


@pytest.mark.parametrize(
    ("line", "cause", "mended"),
    [
        ('    command: echo "Say: hi"', "starts a mapping", "command: 'echo \"Say: hi\"'"),
        ("    prompt: Fix issue #12 please", "starts a comment", "prompt: 'Fix issue #12 please'"),
        ("    command: {{ tool }} --version", "`{` is special", "command: '{{ tool }} --version'"),
        ("    command: {{inputs.tool}}", "`{` is special", "command: '{{inputs.tool}}'"),
        ("    command: [ -f x ] && echo ok", "`[` is special", "command: '[ -f x ] && echo ok'"),
        ("    command: ! grep x file", "`!` is special", "command: '! grep x file'"),
        ("    command: *.sh", "`*` is special", "command: '*.sh'"),
        ('    command: "my tool" --help', "after its closing quote", "command: '\"my tool\" --help'"),
        ('    command: "echo hi', "never closed", 'command: "echo hi"'),
        ('    command: "dir C:\\Users"', "backslash", "command: 'dir C:\\Users'"),
        ("    command: “echo hi”", "curly", 'command: "echo hi"'),
        ("    command: echo\u00a0hi", "no-break space", "command: echo hi"),
        ("    command:ls", "needs a space", "command: ls"),
        ("\tcommand: ls", "a tab", "command: ls"),
        ("\u00a0\u00a0\u00a0\u00a0command: ls", "no-break space", "command: ls"),
        ("    command:\u00a0ls", "no-break space", "command: ls"),
        ("    depends_on: [b", "never closed", "depends_on: [b]"),
    ],
)
def test_a_slip_gets_its_line_its_cause_and_the_mended_line(refusal, line, cause, mended):
    error = refusal(f"# 数据 é\ntasks:\n  - id: a\n{line}\n  - id: b\n    command: ls\n")
    (problem,) = [each for each in error.problems if each.line == 4]
    assert cause in problem.message and problem.message.endswith(mended)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("tasks:\n  - id: a\n   command: ls", 3, "indentation"),
        ("tasks:\n  - id: a\n    command ls\n    timeout: 1s", 3, "colon"),
        ("tasks:\n  - id: a\n    command: ls\n    command: pwd", 4, "already set on line 3"),
        ("tasks:\n  - {id: a, command: ls}\n  - {id: a, command: ls}", 3, "already a task `a` on line 2"),
        ("tasks:\n  - {id: a, command: echo a, b}", 2, "comma"),
        ("tasks:\n  - {id: a, command: echo {{inputs.x}}}", 2, "needs quotes"),
        ("tasks:\n  - id: a\n    command: ls\n    timeout: 30", 4, "`30s`"),
        ("tasks:\n  - id: my task\n    command: ls", 2, "`my-task`"),
        ("tasks:\n  - id: a\n    run: ls", 3, "`command`"),
        ("tasks:\n  - id: a\n    command: [ -f x ]", 3, "needs quotes"),
        ("tasks:\n  - id: a\n    command: ls\n    trigger: {type: manul}", 4, "`manual`"),
        ("tasks:\n  - id: a\n    command: ls\n    trigger:\n      type: manual\n      mesage: hi", 6, "`message`"),
        ("tasks:\n  - id: a\n    command: ls\n    when: a && b", 4, "`and`"),
        ("tasks:\n  - id: a\n    command: echo {{inputs.x | upper}}", 3, "not a filter"),
        ("color: #fff\ntasks: [{id: a, command: ls}]", 1, "color: '#fff'"),
        ("mode: safe\ntasks: [{id: a, command: ls}]", 1, "sandbox"),
        ("pipeline:\n  name: x\ntasks: [{id: a, command: ls}]", 3, "Indent it"),
        ("- id: a\n  command: ls", 1, "`tasks:`"),
        ("tasks: [{id: a, command: ls}]\n---\nname: x", 3, "second YAML document"),
        ("name: é\ntasks:\n  - {id: a, command: l\x07s}", 3, "U+0007"),
        ("```yaml\ntasks: [{id: a, command: ls}]\n```", 1, "Markdown fence"),
        ("", 1, "no pipeline"),
        ("tasks:\n\t- id: a\n\t  command: ls", 3, "\n      command: ls"),
        ("tasks:\n  – id: a\n    command: ls", 2, "takes only `-`"),
        ("tasks:\n  - {id: a, command: ls}\n  - id: b\n    command: ls\n    depends_on: [“a”]", 5, "curly"),
        ("tasks:\n  - id: a\n    command: ls\n    retry: 3", 4, "`retry: {max_attempts: ...}`"),
        ("tasks:\n  - id: a\n    prompt: x\n    replies: [y]", 4, "{type: scripted, replies"),
        ("%%tagma r\ntasks: [{id: a, command: ls}]", 1, "Delete this line"),
    ],
)
def test_a_mistake_gets_its_line_and_the_fix(refusal, text, line, words):
    assert any(each.line == line and words in each.message for each in refusal(text).problems)


def test_slips_and_mistakes_are_all_reported_together(refusal):
    error = refusal(
        "tasks:\n  - id: a\n    command: echo a: b\n\tdepends_on: c\n  - id: b\n    prompt: See #1\n    timeout: soon"
    )
    assert [each.line for each in error.problems] == [3, 4, 4, 6, 7]


def test_a_cycle_is_a_path_that_blames_only_its_members(refusal):
    tasks = [{"id": own, "command": "ls", "depends_on": needs} for own, needs in ("ac", "ba", "cb", "dc")]
    (problem,) = refusal({"tasks": tasks}).problems
    assert "main.a → main.b → main.c → main.a" in problem.message and "loop" in problem.message


def test_text_stays_as_typed_and_free_values_follow_yaml_12(load):
    raw = load(
        "inputs: {a: no, b: 010, c: 3.10, d: ~, e: 0x1f, f: '1', g: {type: string, default: 010}, h: [true, 1e3]}\n"
        "permissions: {write: yes, execute: off}\nmodel: null\n"
        "tasks: [{id: null, command: true, env: {A: 010, B: }}]"
    ).spec.raw
    expected = {"a": "no", "b": 10, "c": 3.1, "d": None, "e": 31, "f": "1", "g": {"type": "string", "default": "010"}}
    assert raw["inputs"] == expected | {"h": [True, 1000.0]}
    assert raw["permissions"] == {"write": True, "execute": False} and "model" not in raw
    assert raw["tasks"] == [{"id": "null", "command": "true", "env": {"A": "010", "B": ""}}]


def test_anchors_merge_keys_comments_and_tabs_in_scripts(run):
    done = run(
        "tasks:\n  - &base\n    id: a\n    command: echo hi # a comment\n  - {<<: *base, id: b}\n  - id: c\n    command: |\n      echo a\n      \techo b"
    )
    assert [task.value for task in done.tasks.values()] == ["hi", "hi", "a\nb"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "".join(f"    {line}\n" for line in ["---", *text.splitlines()]),
        lambda text: "".join(f"\t{line}\n" for line in text.splitlines()),
        lambda text: f"\n\n---\n{text}...\n\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "p.yaml").write_bytes(saved(SAMPLE).encode())
    assert load_pipeline(tmp_path / "p.yaml").to_yaml() == load_pipeline(SAMPLE).to_yaml()


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(tmp_path, encoding):
    (tmp_path / "p.yaml").write_bytes(SAMPLE.encode(encoding))
    with pytest.raises(PipelineError, match="UTF-8"):
        load_pipeline(tmp_path / "p.yaml")


def test_limits_are_named(refusal):
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))
    assert "20 MB" in str(refusal(bomb))
    assert "20 MB" in str(refusal("#" * 20_000_001))
    assert "100 levels" in str(refusal("tasks: " + "[" * 1_000_000))
    assert "100,000 tasks" in str(refusal({"tasks": [{"id": "a", "command": "ls"}] * 100_001}))


def test_a_deep_chain_meets_no_recursion_limit(load, refusal):
    tasks = [{"id": f"t{n}", "command": "ls", "depends_on": f"t{n + 1}"} for n in range(10_000)]
    assert load({"tasks": [*tasks, {"id": "t10000", "command": "ls"}]}).order()[-1] == "main.t0"
    assert len(str(refusal({"tasks": [*tasks, {"id": "t10000", "command": "ls", "depends_on": "t0"}]}))) < 500


@pytest.mark.parametrize(
    ("text", "seconds"), [("500ms", 0.5), ("1h30m", 5400), ("2d", 172800), (" .5 s", 0.5), ("0", 0)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


PIECES = st.sampled_from(
    [*"[]{}:,-#&*!|>'\"\n\t ?%@`\u00a0é\0", "<<: ", "  ", "null", "id: ", "loop: ", "tasks: ", "{{inputs.", "*a", "&a "]
)
RICH = (
    SAMPLE
    + "    loop: {to: a, max_laps: 2}\n    inputs: {x: {from: a.stdout}}\n    completion: [{type: exit_code, expect: 1}]\n"
)


@given(st.lists(st.tuples(st.integers(0, len(RICH)), st.integers(0, 12), PIECES), max_size=4))
def test_any_damage_gives_a_pipeline_or_a_pipeline_error(edits):
    text = RICH
    for at, removed, piece in edits:
        text = text[:at] + piece + text[at + removed :]
    try:
        assert load_pipeline(text).order()
    except PipelineError as error:
        assert error.problems and all(each.message for each in error.problems)


WORDS = st.sampled_from(
    "id tasks tracks command prompt python uses ask depends_on loop to max_laps inputs outputs from type value trigger "
    "completion driver env cwd retry for_each when hooks plugins pipeline workflow pipelines argv a b manual".split()
)
DATA = st.recursive(
    WORDS | st.none() | st.integers(0, 2) | st.booleans(),
    lambda part: st.lists(part, max_size=2) | st.dictionaries(WORDS, part, max_size=3),
)


@given(st.dictionaries(WORDS, DATA, max_size=2), st.dictionaries(WORDS, DATA, max_size=3))
def test_any_mapping_gives_a_pipeline_or_a_pipeline_error(top, task):
    try:
        assert load_pipeline({"tasks": [{"id": "a", "command": "ls"}, {"id": "b", **task}], **top}).order()
    except PipelineError as error:
        assert error.problems
