import collections
import functools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagma_nb import PipelineError, edit, load_pipeline, open_run, resume, runs, task
from tagma_nb.api.session import session


def rows():
    return [1, 2, 3, 4]


def split(rows):
    return rows[:3], rows[3:]


def total(train):
    return sum(train)


def edges(done):
    return {
        each.config.id: sorted(done.spec.tasks[index].config.id for index in each.dependencies)
        for each in done.spec.tasks
    }


def test_parameters_are_the_edges_in_any_order_and_also_in_the_stored_run(run, tmp_path):
    done = run("tasks: [total, {python: split, outputs: [train, test]}, rows]", rows, split, total)
    assert (done["total"].value, done["split"].outputs) == (6, {"train": [1, 2, 3], "test": [4]})
    assert edges(done) == edges(open_run(done.id, tmp_path)) == {"total": ["split"], "split": ["rows"], "rows": []}


@pytest.mark.parametrize(
    ("reader", "value"),
    [
        ("command: 'echo {{inputs.rows.1}}'", "2"),
        ("command: echo yes, when: len(rows) == 4", "yes"),
        ("command: echo yes, when: tasks.rows.status == 'success'", "yes"),
        ("command: 'echo {{inputs.item}}', for_each: 'rows[:2]'", ["1", "2"]),
        ("command: 'echo {{inputs.n}}', inputs: {n: {from: rows.3}}", "4"),
        ("command: 'echo {{inputs.n}}', inputs: {n: {from: rows}}", "[1,2,3,4]"),
        ("command: 'echo {{inputs.n}}', matrix: {n: 'rows[3:]'}", ["4"]),
        ("command: printenv N, env: {N: '{{inputs.rows.0}}'}", "1"),
    ],
)
def test_a_placeholder_or_an_expression_adds_its_edge(run, reader, value):
    done = run(f"tasks: [{{id: reader, {reader}}}, rows]", rows)
    assert (done["reader"].value, edges(done)["reader"]) == (value, ["rows"])


def test_a_declared_output_wins_over_a_stale_notebook_variable(run):
    pipeline = "tasks: [rows, {python: split, outputs: [train, test]}, total]"
    assert run(pipeline, rows, split, total, variables={"train": [100]})["total"].value == 6


def test_a_variable_or_a_default_stands_where_the_task_is_downstream(run):
    def first(train, second=10):
        return sum(train) + second

    def second(first):
        return {"train": first}

    done = run("tasks: [first, {python: second, outputs: train}]", first, second, variables={"train": [1]})
    assert (done["second"].outputs, edges(done)) == ({"train": 11}, {"first": [], "second": ["first"]})


def test_a_loop_may_go_back_along_an_inferred_edge(run, refusal):
    def draft(lap):
        return lap

    def review(draft):
        return draft

    pipeline = "tasks: [draft, {python: review, loop: {to: draft, when: review < 3, max_laps: 5}}]"
    assert run(pipeline, draft, review)["review"].value == 3
    assert "`draft` is not upstream" in str(refusal(pipeline, draft, variables={"review": lambda: 1}))


def test_reading_a_router_or_a_shared_source_does_not_change_which_branch_runs(run):
    functions = {
        "check": lambda: "left",
        "left": lambda check: "L",
        "right": lambda check: "R",
        "merge": lambda check, left, right: (check, left, right),
    }
    done = run(
        "tasks: [{python: check, route: check}, left, right, {python: merge, activation: any}]", variables=functions
    )
    assert done["merge"].value == ("left", "L", None)


def test_only_follows_inferred_edges_and_needs_no_other_function(run):
    done = run("tasks: [rows, split, missing]", rows, split, only="split")
    assert [each.status for each in done.tasks.values()] == ["success", "success", "skipped"]


@given(st.integers(0, 2**32))
def test_any_graph_of_functions_gives_what_calling_them_gives(tmp_path_factory, seed):
    chance, names, expected = random.Random(seed), {}, {}
    for index in range(chance.randint(1, 6)):
        needs = chance.sample(list(expected), chance.randint(0, len(expected)))
        parameters = ", ".join(
            sorted((name + chance.choice(["", "=None"]) for name in needs), key=lambda each: "=" in each)
        )
        exec(f"def f{index}({parameters}): return {' + '.join([str(2**index), *needs])}", names)
        expected[f"f{index}"] = 2**index + sum(expected[name] for name in needs)
    listed = chance.sample(list(expected), len(expected))
    done = load_pipeline(listed, tmp_path_factory.getbasetemp()).run(namespace=names, record=False)
    assert {name: done[name].value for name in expected} == expected


@pytest.mark.parametrize(
    ("pipeline", "functions", "words"),
    [
        (
            "[a, b]",
            {"a": lambda b: 1, "b": lambda a: 1},
            "`b` needs `a` for its parameter `a`; `a` needs `b` for its parameter `b`",
        ),
        (
            "[{python: a, outputs: [x]}, {python: b, outputs: [x]}, c]",
            {"a": lambda: 1, "b": lambda: 1, "c": lambda x, a: 1, "x": 1},
            "its parameter `x` is ambiguous: `a` and `b` each offer it. Say which, with `inputs: {x: {from: a.x}}`",
        ),
        ("[lod]", {"load": rows}, "Did you mean `load`?"),
        ("[echo hi]", {}, "`echo hi` is neither a function's name nor a task"),
        ("[{python: a, outputs: [x, x]}]", {}, "`x` is listed twice"),
    ],
)
def test_what_cannot_be_inferred_is_refused_with_the_fix(refusal, pipeline, functions, words):
    assert words in str(refusal(f"tasks: {pipeline}", variables=functions))


def test_functions_are_given_as_objects_and_a_decorator_holds_their_keys(tmp_path):
    @task(matrix={"power": [1, 2], "shape": [(1, 2)]})
    def raised(total, power, shape):
        return total**power, shape

    listed = [
        rows,
        {"python": split, "outputs": ["train", "test"]},
        total,
        raised,
        {"id": "n", "python": lambda rows: len(rows)},
    ]
    pipeline = load_pipeline(listed, tmp_path)
    done = pipeline.run()
    assert (done["raised"].value, done["n"].value, raised(2, 3, ())) == ([(6, (1, 2)), (36, (1, 2))], 4, (8, ()))
    assert pipeline.order() == ["main.rows", "main.split", "main.n", "main.total", "main.raised"]
    assert ("main.total", "main.raised") in edit.build_dag(pipeline).edges
    with pytest.raises(PipelineError, match="no name to serve as its id"):
        load_pipeline([lambda: 1])


def test_a_decorator_also_counts_for_a_function_that_yaml_names(load):
    @task(trigger="manual", outputs=["a", "b"])
    def pair():
        return 1, 2

    done = load("tasks: [{python: pair, outputs: [x, y]}]").run(namespace={"pair": pair}, approve="pair")
    assert (done["pair"].outputs, len(done.decisions)) == ({"x": 1, "y": 2}, 1)


def test_a_resume_never_takes_another_function_of_the_same_name(tmp_path):
    def scaled(factor):
        raise ValueError(factor)

    run_id = load_pipeline([functools.partial(scaled, 2)], tmp_path).run().id
    session.runs.clear()  # As in another process.
    with pytest.raises(PipelineError, match="from the notebook or script that started the run"):
        resume(run_id, tmp_path, namespace={"scaled": lambda: 1})


@pytest.mark.parametrize(
    ("value", "outputs"),
    [
        ((1, 2), {"a": 1, "b": 2}),
        ([1, 2], {"a": 1, "b": 2}),
        ({"b": 1, "a": 2, "c": 3}, {"a": 2, "b": 1}),
        (collections.namedtuple("Pair", "b a")(1, 2), {"a": 2, "b": 1}),
        ((1, 2, 3), "it returned 3 values for 2 outputs, `a` and `b`"),
    ],
)
def test_outputs_unpack_a_tuple_a_list_or_a_mapping(run, value, outputs):
    done = run("tasks: [{python: f, outputs: [a, b]}]", variables={"f": lambda: value})["f"]
    assert outputs in done.reason if isinstance(outputs, str) else done.outputs == outputs


@pytest.mark.parametrize(("given", "value"), [("3", 3), (4.0, 4), (2.5, None), (True, None)])
def test_an_integer_is_a_whole_number(run, refusal, given, value):
    pipeline, options = (
        "{inputs: {n: {type: integer}}, tasks: [f]}",
        {"variables": {"f": lambda n: n}, "inputs": {"n": given}},
    )
    if value is None:
        assert "must be a whole number" in str(refusal(pipeline, **options))
    else:
        assert repr(run(pipeline, **options)["f"].value) == repr(value)


def test_an_override_gives_a_value_and_skips_what_only_it_needed(run):
    def fetch():
        raise ConnectionError

    functions = {
        "fetch": fetch,
        "size": lambda: 2,
        "rows": lambda fetch, size: fetch,
        "head": lambda rows, size: rows[:size],
    }
    done = run(
        "tasks: [fetch, size, {python: rows, trigger: manual}, head]",
        variables=functions,
        overrides={"rows": [7, 8, 9]},
    )
    assert (done.success, done["head"].value, done["fetch"].status) == (True, [7, 8], "skipped")
    assert done.rerun("head")["head"].value == [7, 8]


def test_an_override_has_the_tasks_outputs_and_items_and_never_reaches_the_cache(run, refusal):
    pipeline = "{cache: true, tasks: [rows, {python: split, outputs: [train, test]}, total]}"
    assert run(pipeline, rows, split, total, overrides={"split": ([5], [])})["total"].value == 5
    assert run(pipeline, rows, split, total)["total"].value == 6
    fan_out = "tasks: [{id: each, command: exit 1, for_each: [1], outputs: [train]}, total]"
    assert run(fan_out, total, overrides={"each": [{"train": 1}, {"train": 2}]})["total"].value == 3
    assert "overrides: no task is called `row`. Did you mean `rows`?" in str(refusal(pipeline, overrides={"row": 1}))


def test_an_unrecorded_run_leaves_nothing(run, tmp_path):
    done = run("{cache: true, tasks: [rows, {id: show, command: 'echo {{inputs.rows.0}}'}]}", rows, record=False)
    assert (done["show"].value, done.label, done.log_path.exists()) == ("1", None, True)
    assert (list(tmp_path.iterdir()), runs(tmp_path)) == ([], [])
    with pytest.raises(Exception, match="was not recorded"):
        done.resume()


def test_an_input_never_passes_for_a_tasks_value(run, refusal):
    names = {"load": lambda: [1, 2, 3], "total": lambda load: sum(load)}
    assert "use `overrides`" in str(refusal("tasks: [load, total]", variables=names, inputs={"load": [5]}))
    assert run("inputs: {load: {default: [5]}}\ntasks: [load, total]", variables=names)["total"].value == 5


def test_an_overridden_command_has_an_output_and_an_exit_code(run):
    reader = "{id: b, command: 'echo {{inputs.x}}', inputs: {x: {from: a.stdout}}, when: tasks.a.exit_code == 0}"
    assert run(f"tasks: [{{id: a, command: exit 1}}, {reader}]", overrides={"a": "given"})["b"].value == "given"


@pytest.mark.parametrize(
    ("keys", "hidden"),
    [("keep: false, matrix: {api_key: rows}", b"jane-doe"), ("matrix: {api_key: [sk-Zq81hhAAbb77ccDDee]}", b"sk-Zq81")],
)
def test_a_failed_item_is_not_written_out_if_it_is_private(run, tmp_path, keys, hidden):
    names = {"rows": lambda: ["jane" + "-doe"], "check": lambda api_key: 1 / 0}
    assert not run(f"tasks: [{{python: rows, keep: false}}, {{python: check, {keys}}}]", variables=names).success
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and hidden in file.read_bytes()]
