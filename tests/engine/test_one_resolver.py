"""Tasks, hooks and the dry run agree on each name, and no input is silently dropped."""

import pytest

from tagma_nb import PipelineError


@pytest.mark.parametrize(
    ("binding", "given"),
    [
        ({"type": "boolean"}, "false"),
        ({"type": "boolean"}, "true"),
        ({"type": "number"}, "0"),
        ({"type": "string"}, 0),
        ({"default": 1}, None),
        ({"from": "keep.really"}, {"really": False}),
    ],
)
def test_a_dry_run_skips_just_what_a_run_skips(load, binding, given):
    pipeline = load(
        {"tasks": [{"id": "t", "command": "echo {{inputs.keep}}", "inputs": {"keep": binding}, "when": "not keep"}]}
    )
    [step], task = pipeline.dry_run({"keep": given}), pipeline.run({"keep": given})["t"]
    assert step.note.startswith("skipped") == (task.status == "skipped")
    assert task.status == "skipped" or step.does == task.update.detail


def test_a_dry_run_shows_defaults_and_missing_fields(load):
    tasks = [
        {"id": "a", "command": "echo {{inputs.n}}", "inputs": {"n": {"type": "json", "default": 3}}},
        {"id": "b", "command": "echo {{inputs.item.txt}}", "for_each": [{"text": "x"}]},
    ]
    a, b = load({"tasks": tasks}).dry_run(namespace={})
    assert a.does == "echo 3" and "would not run: `item` has no field `txt`" in b.note


def test_a_hook_finds_names_as_a_task_does(run, tmp_path):
    def nothing():
        pass

    run(
        """
inputs: {target-env: prod}
env: {A: "{{inputs.target-env}}", B: "{{inputs.config.region}}"}
hooks: {pipeline_start: echo $A $B > seen}
tasks: [{id: a, python: nothing}]
""",
        nothing,
        variables={"config": {"region": "eu"}},
    )
    assert (tmp_path / "seen").read_text() == "prod eu\n"


def test_a_tasks_hook_has_the_names_that_only_tasks_have(run, tmp_path):
    hooks = {"task_success": "echo task $LAP >> seen", "pipeline_complete": "echo end $LAP >> seen"}
    run({"env": {"LAP": "{{inputs.lap}}"}, "hooks": hooks, "tasks": [{"id": "a", "command": "true"}]})
    assert (tmp_path / "seen").read_text() == "task 1\nend\n"


def test_a_hook_with_an_unknown_name_is_refused(refusal):
    source = {
        "env": {"A": "{{inputs.nowhere}}"},
        "hooks": {"pipeline_start": "true"},
        "tasks": [{"id": "a", "python": "dict"}],
    }
    assert "nothing is called `nowhere`" in str(refusal(source, variables={"dict": lambda: None}))


FUNCTIONS = {
    "X": "leftover",
    "split": lambda: {"X": "split"},
    "scale": lambda X: {"X": f"scaled {X}"},
    "tune": lambda: 1,
    "fit": lambda X: X,
}


def chain(*names):
    outputs = {"split": {"X": {}}, "scale": {"X": {}}}
    return [
        {"id": name, "python": name, "outputs": outputs.get(name), "depends_on": list(names[:index][-1:])}
        for index, name in enumerate(names)
    ]


def test_any_upstream_output_comes_before_a_notebook_variable(run):
    assert run({"tasks": chain("split", "tune", "fit")}, variables=FUNCTIONS)["fit"].value == "split"
    assert run({"tasks": chain("split", "scale", "tune", "fit")}, variables=FUNCTIONS)["fit"].value == "scaled split"
    assert (
        run({"tasks": chain("split", "tune", "fit")}, variables=FUNCTIONS, inputs={"X": "given"})["fit"].value
        == "given"
    )


def test_outputs_of_one_name_on_two_branches_are_ambiguous(refusal):
    tasks = chain("split", "tune", "fit")
    tasks[1]["depends_on"].append("other")
    tasks.append({"id": "other", "python": "split", "outputs": {"X": {}}})
    assert "ambiguous" in str(refusal({"tasks": tasks}, variables=FUNCTIONS))


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("{inputs: {seed: 0}, tasks: [{id: t, command: 'echo {{inputs.seed}}'}]}", "Did you mean `seed`?"),
        ("tasks: [{id: t, python: draw}]", "Did you mean `seed`?"),
        ("tasks: [{id: t, command: 'echo {{inputs.seed}}', inputs: {seed: {default: 0}}}]", "Did you mean `seed`?"),
        ("{inputs: {month: 1}, tasks: [{id: t, command: ls}]}", "Its inputs are `month`"),
        ("tasks: [{id: sead, command: ls}]", "the id of a task"),
    ],
)
def test_an_input_that_nothing_reads_is_refused(refusal, source, said):
    def draw(seed=0):
        return seed

    assert said in str(refusal(source, draw, inputs={"sead": 3}))


def test_an_input_that_only_a_left_out_task_reads_is_accepted(run):
    assert run(
        "tasks: [{id: a, command: ls}, {id: b, command: 'echo {{inputs.n}}'}]", inputs={"n": 1}, only="a"
    ).success


def test_a_resume_refuses_a_new_unread_input_but_not_an_old_one(run, load):
    failed = run("tasks: [{id: a, command: 'exit {{inputs.code}}'}]", inputs={"code": 1})
    with pytest.raises(PipelineError, match="Did you mean `code`"):
        failed.resume(inputs={"cod": 0})
    assert failed.resume(pipeline=load("tasks: [{id: a, command: 'true'}]")).success


def test_an_input_that_an_inner_pipeline_does_not_read_is_refused(refusal, tmp_path):
    (tmp_path / "c.yaml").write_text(
        "{inputs: {seed: {default: 0}}, tasks: [{id: t, command: 'echo {{inputs.seed}}'}]}"
    )
    assert "Did you mean `seed`?" in str(refusal("tasks: [{id: a, uses: c.yaml, inputs: {sead: 3}}]"))


@pytest.mark.parametrize("folders", [["one"], ["one", "two", "three"]])
def test_a_function_of_an_inner_pipeline_imports_the_modules_beside_it(run, tmp_path, folders):
    helper = f"helper_{len(folders)}"
    for folder in folders:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "c.yaml").write_text("tasks: [{id: t, python: 'inner_steps:name'}]")
        (tmp_path / folder / "inner_steps.py").write_text(f"def name():\n    import {helper}\n    return {helper}.NAME")
        (tmp_path / folder / f"{helper}.py").write_text(f"NAME = {folder!r}")
    done = run({"tasks": [{"id": folder, "uses": f"{folder}/c.yaml"} for folder in folders]})
    assert [done[f"{folder}/t"].value for folder in folders] == folders


def test_a_run_contains_all_that_it_can_look_up(run, tmp_path):
    (tmp_path / "c.yaml").write_text("tracks: [{id: ci, tasks: [{id: t, command: ls, for_each: [1]}]}]")
    done = run("tasks: [{id: e, command: ls, for_each: [1]}, {id: u, uses: c.yaml}]")
    assert all(ref in done for ref in ["e", "main.e", "e[0]", "main.e[0]", "u/t", "u/ci.t", "u/t[0]"])
    assert not any(ref in done for ref in ["x", "e[1]", "u/x", "", 0])
