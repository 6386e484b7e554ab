import subprocess

import pytest

from tagma_nb import clean, open_run, runs
from tagma_nb.cli import main

PIPELINE = "{name: search, inputs: {depth: {type: integer, default: 2}}, tasks: [data, fit]}"
SOURCE = """
import numpy
RATE, API_KEY = 0.5, "sk-71c0f3a9e2b84d55"
def data(size): return numpy.arange(size) * RATE
def helper(data): return data.sum()
def fit(data, depth): return {"accuracy": helper(data) * depth, "depth": depth + len(API_KEY) * 0}
"""


@pytest.fixture
def search(load):
    def search(edit=("", ""), size=50_000, **options):
        names = {"size": size}
        exec(SOURCE.replace(*edit), names)
        return load(PIPELINE).run(namespace=names, **options)

    return search


def test_a_run_records_its_inputs_variables_label_and_commit(search, tmp_path):
    assert search().commit is None
    git = ["git", "-C", tmp_path, "-c", "user.name=A", "-c", "user.email=a@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "First"], check=True)
    live = search(inputs={"depth": "3"}, label="deep")
    for each in (live, open_run("deep", tmp_path)):
        assert (each.id, each.label, each.inputs) == (live.id, "deep", {"RATE": 0.5, "depth": 3, "size": 50_000})
        assert each.commit == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


def test_the_frame_has_a_column_for_each_input_and_scalar_result(search, load, tmp_path):
    search(size=4, label="base")
    search(size=4, inputs={"depth": 4})
    load("tasks: [{id: a, command: echo}]").run()
    frame = runs(tmp_path, name="search").to_frame()
    assert frame[["depth", "size", "RATE", "accuracy", "fit.depth"]].values.tolist() == [
        [4, 4, 0.5, 12, 4],
        [2, 4, 0.5, 6, 2],
    ]
    assert (frame["label"].iloc[1], frame["status"].tolist()) == ("base", ["success"] * 2)
    headings = repr(runs(tmp_path)).partition("\n")[0].split()
    assert headings == ["Run", "Pipeline", "Label", "Status", "depth", "accuracy", "fit.depth", "Started", "Duration"]
    with pytest.raises(LookupError, match="Did you mean `search`"):
        runs(tmp_path, name="serch")


def test_a_diff_names_the_inputs_code_and_results_that_differ(search, tmp_path, capsys):
    first = search(label="first")
    assert not first.diff(search())
    changed = first.diff(search(("RATE, API_KEY = 0.5", "RATE, API_KEY = 1.5")))
    assert (changed.inputs, changed.code, list(changed.results)) == ({"RATE": (0.5, 1.5)}, {}, ["data", "fit.accuracy"])
    assert changed.results["data"].after == "<ndarray, 50000>, with other contents"
    edited = first.diff(search(("data.sum()", "data.max()"), label="second"))
    assert (edited.inputs, list(edited.code), edited.results["fit.accuracy"].after) == ({}, ["helper"], 49_999)
    assert first.diff(search(("data.sum()", "data.nothing()"))).results == {"fit": ("success", "failed")}
    assert main(["diff", "first", "second", "--workdir", str(tmp_path)]) == 0
    assert capsys.readouterr().out == f"{edited!r}\n"


def test_a_labelled_run_keeps_its_values_until_its_label_is_removed(search, tmp_path, monkeypatch):
    kept, other = search(label="best").id, search(size=60_000).id
    monkeypatch.setattr("tagma_nb.engine.run.runner.MAX_RUNS", 1)
    search(size=1, max_log_runs=1)
    clean(tmp_path)
    assert len(open_run(kept, tmp_path)["data"].value) == 50_000 and other not in [each.id for each in runs(tmp_path)]
    open_run(kept, tmp_path).label = None
    clean(tmp_path)
    with pytest.raises(Exception, match="`tagma clean` freed it"):
        assert open_run(kept, tmp_path)["data"].value is None
