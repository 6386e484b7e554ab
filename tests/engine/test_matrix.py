import builtins
from types import SimpleNamespace

import pandas
import polars
import pytest

from tagma_nb import open_run
from tagma_nb.views.panel import fields_html
from tests.support.unattended import unattended

GRID = "{python: score, matrix: {depth: [2, 4], kind: [forest, boost]}, outputs: [accuracy], max_failed: %s}"


def score(depth, kind):
    if (depth, kind) == (4, "forest") and broken():
        raise ValueError("too deep")
    return {"accuracy": depth / 10}


def broken():
    return True


def test_every_combination_runs_and_an_allowed_failure_gives_none(run, tmp_path):
    done = run(f"tasks: [{GRID % 1}, best]", score, variables={"best": lambda accuracy: accuracy})
    assert (done.success, done["best"].value) == (True, [0.2, 0.2, None, 0.4])
    assert "1 of 4 items did not succeed, which `max_failed` allows" in done["score"].reason
    for each in (done, open_run(done.id, tmp_path)):
        frame = each["score"].to_frame()
        assert list(frame) == ["depth", "kind", "status", "accuracy", "reason"]
        assert frame.loc[3, ["depth", "kind", "status", "accuracy"]].tolist() == [4, "boost", "success", 0.4]
        assert (frame.loc[2, "reason"], each["score"].value[2]) == ("ValueError: too deep", None)
        assert "ValueError: too deep" in fields_html(each["score"], None, 1000)


@pytest.mark.parametrize(
    ("max_failed", "status"), [(0, "failed"), ("24%", "failed"), ("25%", "success"), (4, "success")]
)
def test_max_failed_is_a_count_or_a_share(run, max_failed, status):
    assert run(f"tasks: [{GRID % max_failed}]", score).status == status


@pytest.mark.parametrize("again", [lambda done: done.resume(), lambda done: done.rerun("each[1]")])
def test_only_the_failed_items_are_redone_and_then_what_follows(run, monkeypatch, again):
    def each(item):
        return item / builtins.divisors[item]

    monkeypatch.setattr(builtins, "divisors", [1, 0, 1, 0], raising=False)
    done = run(
        "tasks: [{python: each, for_each: range(4), max_failed: 2}, after]",
        each,
        variables={"after": lambda each: each},
    )
    builtins.divisors[:] = [1] * 4
    second = again(done)
    assert (done["after"].value, second["after"].value) == ([0, None, 2, None], [0, 1, 2, 3])
    assert [item.reused for item in second["each"].items] == [True, False, True, False]


def test_an_allowed_failure_stands_while_its_run_waits_at_a_gate(load):
    text = "tasks: [{id: each, command: 'exit {{inputs.item}}', for_each: [0, 1], max_failed: 1}, {id: ship, command: 'echo {{inputs.each}}', trigger: manual}]"
    waiting = unattended(SimpleNamespace(load=load, names={}), text)
    waiting.approve("ship")
    done = waiting.resume()
    assert (done["ship"].value, [item.reused for item in done["each"].items]) == ('["",null]', [True, True])


def test_a_wider_matrix_runs_only_its_new_combinations(run, load):
    pipeline = "{cache: true, tasks: [{python: f, matrix: {a: sizes, b: [x, y]}}]}"
    names = {"f": lambda a, b: b * a}
    run(pipeline, variables=names | {"sizes": [1]})
    assert "2 of its 4 items would run" in load(pipeline).dry_run(namespace=names | {"sizes": [2, 1]})[0].note
    done = run(pipeline, variables=names | {"sizes": [2, 1]})["f"]
    assert [(item.value, item.reused) for item in done.items] == [
        ("xx", False),
        ("yy", False),
        ("x", True),
        ("y", True),
    ]


def test_each_combination_has_its_own_copy_and_keywords_get_every_key(run):
    def fit(model, **settings):
        model.append(settings)
        return model

    done = run("tasks: [{python: fit, matrix: {model: models, n: [1, 2]}}]", fit, variables={"models": [[]]})
    assert done["fit"].value == [[{"n": 1}], [{"n": 2}]]


@pytest.mark.parametrize(
    "table",
    [
        pandas.DataFrame({"name": ["a", "b"], "n": [1, 2], "x": [0.5, 1.5]}),
        pandas.DataFrame({"name": ["a", "b"], "n": [1, 2], "x": [0.5, 1.5]}).set_index("name"),
        polars.DataFrame({"name": ["a", "b"], "n": [1, 2], "x": [0.5, 1.5]}),
    ],
)
def test_a_table_gives_its_rows(run, table):
    done = run(
        "tasks: [{id: a, for_each: table, command: 'echo {{inputs.item.name}} {{inputs.item.n}}'}]",
        variables={"table": table},
    )
    assert done["a"].value == ["a 1", "b 2"]
    assert done["a"].to_frame().loc[1, ["name", "n", "x", "value"]].tolist() == ["b", 2, 1.5, "b 2"]


def test_the_items_of_an_unkept_value_stay_off_the_disk(run, tmp_path):
    done = run(
        "tasks: [{python: names, keep: false}, {python: size, for_each: names}]",
        variables={"names": lambda: ["Gr" + "ace"], "size": lambda item: len(item)},
    )
    assert done["size"].to_frame()["item"].tolist() == ["Grace"]
    assert "item" not in open_run(done.id, tmp_path)["size"].to_frame()
    assert not any(b"Grace" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("matrix: {}", "the matrix is empty"),
        ("matrix: {depth: []}", "`depth` has no values"),
        (
            f"matrix: {{depth: {list(range(400))}, kind: {list(range(400))}}}",
            "160,000 combinations, past the limit of 100,000",
        ),
        ("matrix: {depth: nothing, kind: [a]}", "`depth` has no values"),
        ("matrix: {depth: range(1000), kind: range(1000)}", "1,000,000 combinations"),
        ("matrix: {dept: [1], kind: [a]}", "the task never reads `dept`. Did you mean `depth`?"),
        ("matrix: {depth: [1]}, for_each: [1]", "`for_each` or `matrix`"),
        ("matrix: {lap: [1]}", "has the name `lap` already"),
        ("max_failed: 1", "this counts the items"),
        ("for_each: [1], max_failed: 0.1", "a share such as `10%`"),
    ],
)
def test_a_bad_matrix_is_refused_before_the_run(refusal, keys, words):
    assert words in str(refusal(f"tasks: [{{python: score, {keys}}}]", score, variables={"depth": 1, "nothing": []}))
