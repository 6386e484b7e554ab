"""The store of values: what comes back from it, what it costs, and what keeps it bounded."""

import shutil
import subprocess
import sys
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy
import pandas
import polars
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagma_nb import NoValue, Run, clean, open_run, runs
from tagma_nb.api.session import session
from tagma_nb.engine.plan.options import LaunchMode
from tagma_nb.engine.reuse.hashing import hash_value
from tagma_nb.store import objects
from tagma_nb.store.pickling import dumps, loads

ROWS = 200_000
ONE = "tasks: [{id: a, python: a}]"


def stored_bytes(folder):
    return sum(file.stat().st_size for file in (folder / ".tagma/store/objects").glob("*"))


def copy_of(value):
    pickled = dumps(value)
    return loads(pickled.stream, map(bytearray, pickled.buffers), pickled.definitions)


def tables():
    numbers = numpy.arange(ROWS)
    table = pandas.DataFrame(
        {
            "i": numbers,
            "f": numbers / 3,
            "s": numbers.astype(str),
            "o": pandas.Series(["a", None] * (ROWS // 2), dtype=object),
        }
    )
    table["c"], table["n"] = table.s.str[0].astype("category"), table.i.astype("Int64").where(table.i > 0)
    table["t"] = pandas.date_range("2020", periods=ROWS, freq="s", tz="Europe/Oslo")
    table.attrs["unit"] = "kg"
    return [table, table.head(5), table.set_index(["c", "i"]), table[["i", "i"]], table.iloc[::-2]]


@pytest.mark.parametrize("index", range(5))
def test_a_table_comes_back_equal_and_with_the_same_hash(index):
    table = tables()[index]
    back = copy_of(table)
    pandas.testing.assert_frame_equal(back, table)
    assert (back.attrs, hash_value(copy_of(back)).hash) == (table.attrs, hash_value(back).hash)


def test_arrays_and_polars_tables_come_back_equal():
    grid = numpy.arange(ROWS * 2.0).reshape(ROWS, 2)
    for array in (grid, grid.T, grid[::3], grid.astype("M8[s]"), grid.astype(str), numpy.ones(ROWS, "u1,f8")):
        back = copy_of(array)
        assert (back.dtype, back.flags.writeable, numpy.array_equal(back, array)) == (array.dtype, True, True)
    table = polars.DataFrame({"n": range(ROWS), "s": ["a", None] * (ROWS // 2), "gaps": [1.5, None] * (ROWS // 2)})
    assert copy_of(table).equals(table)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5)
DATA = st.recursive(
    SCALARS | st.sets(st.text(max_size=3)),
    lambda parts: st.lists(parts) | st.dictionaries(st.text(max_size=3), parts),
    max_leaves=12,
)


@given(DATA, DATA)
def test_a_hash_is_that_of_a_copy_and_of_nothing_unequal(one, other):
    assert hash_value(copy_of(one)).hash == hash_value(one).hash
    assert one == other or hash_value(one).hash != hash_value(other).hash


def test_a_new_process_gets_tables_models_figures_and_notebook_classes(tmp_path):
    make = """
import datetime, zoneinfo, pandas, matplotlib.pyplot as plt
from sklearn.linear_model import LinearRegression
class Scaler:
    def apply(self, n): return n * 3
def table(): return pandas.DataFrame({"x": range(50_000)})
def model(table): return LinearRegression().fit(table.values, table.x * 2)
def chart(table): plt.plot(table.x[:9]); return plt.gcf()
def own(): return Scaler(), datetime.datetime(2027, 3, 27, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo"))
tasks = [{"id": name, "python": name, "depends_on": ["table"] * (name != "table")} for name in ("table", "model", "chart", "own")]
assert tagma_nb.load_pipeline({"tasks": tasks}).run().success
"""
    look = """
import sys
run = tagma_nb.open_run()
shown = repr(run) + str(run.to_dict()) + run._repr_mimebundle_()["text/html"]
print("DataFrame, 50000 × 1" in shown, "image/png" in run["chart"].displays[0], {"pandas", "sklearn", "matplotlib"} & {*sys.modules})
print(run["table"].value.x.sum(), run["model"].value.predict([[4]]).round(), len(run["chart"].value.axes))
print(run["own"].value[0].apply(2), run["own"].value[1].isoformat())
"""
    for code in (make, look):
        done = subprocess.run(
            [sys.executable, "-c", f"import tagma_nb{code}"], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
    zoned = datetime(2027, 3, 27, tzinfo=ZoneInfo("Europe/Oslo")).isoformat()
    assert done.stdout.splitlines() == ["True True set()", "1249975000 [8.] 1", f"6 {zoned}"]


@pytest.mark.parametrize("library", [pandas, polars])
def test_a_step_that_adds_a_column_stores_that_column(run, tmp_path, library):
    def a():
        return library.DataFrame({name: numpy.random.rand(ROWS) for name in "wxyz"})

    def b(a):
        return a.assign(n=a.x * 2) if library is pandas else a.with_columns(n=a["x"] * 2)

    assert run("tasks: [{id: a, python: a}, {id: b, python: b, depends_on: a}]", a, b).success
    assert 5 * 8 * ROWS <= stored_bytes(tmp_path) < 5.1 * 8 * ROWS


@pytest.mark.parametrize(
    "harm", [lambda file: file.write_bytes(b"x" + file.read_bytes()[1:]), lambda file: file.unlink()]
)
def test_a_damaged_value_is_made_again(run, tmp_path, harm):
    def a():
        return numpy.ones(ROWS)

    def b(a):
        return a.sum()

    text = "tasks: [{id: a, python: a, cache: true}, {id: b, python: b, depends_on: a}]"
    first = run(text, a, b)
    for again in (lambda: first.rerun("b"), lambda: run(text, a, b)):
        [file] = (tmp_path / ".tagma/store/objects").iterdir()
        harm(file)
        with pytest.raises(NoValue, match="damaged"):
            _ = open_run(first.id, tmp_path)["a"].value
        assert ((done := again())["b"].value, done["a"].reused) == (ROWS, False)


def test_keep_false_and_secrets_stay_off_the_disk(run, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2-hunter2")

    def a(item):
        text = item[::-1]
        return [text, {"k": text}, numpy.array([text] * ROWS), pandas.DataFrame({"s": [text] * ROWS})]

    def b(a):
        return len(a)

    text = "{keep: %s, tasks: [{id: a, python: a, for_each: [%s], cache: true}, {id: b, python: b, depends_on: a}]}"
    for keep, word, why in [
        ("false", "patient.csv", "`keep` is false"),
        ("true", "hunter2-hunter2", "it holds a secret"),
    ]:
        assert run(text % (keep, word[::-1]), a, b)["b"].value == 1
        with pytest.raises(NoValue, match=why):
            _ = open_run(None, tmp_path)["a"].value
        everything = b"".join(path.read_bytes() for path in (tmp_path / ".tagma").rglob("*") if path.is_file())
        assert word.encode() not in everything and word.encode("utf-32-le") not in everything


def test_the_limit_drops_the_least_recently_used_values_and_no_run(run, load, tmp_path, monkeypatch):
    monkeypatch.setenv("TAGMA_STORE_LIMIT", "5.5MB")

    def a():
        return numpy.random.rand(ROWS)

    gated = load("tasks: [{id: a, python: a}, {id: b, command: echo, depends_on: a, trigger: manual}]")
    waiting = Run.of(session.launch(gated.spec, {}, {"namespace": {"a": a}}, LaunchMode(attended=False)))
    waiting.control.start()
    ids = [waiting.wait().id, run(ONE, a).id, run(ONE, a).id]
    assert len(open_run(ids[1], tmp_path)["a"].value) == ROWS
    ids.append(run(ONE, a).id)
    assert [len(open_run(ids[index], tmp_path)["a"].value) for index in (0, 1, 3)] == [ROWS] * 3
    with pytest.raises(NoValue, match="TAGMA_STORE_LIMIT"):
        _ = open_run(ids[2], tmp_path)["a"].value
    before = clean(tmp_path, dry_run=True)
    assert (len(before.runs), "waiting or labelled" in repr(before), stored_bytes(tmp_path)) == (3, True, 3 * 8 * ROWS)
    assert (clean(tmp_path).freed, stored_bytes(tmp_path), len(runs(tmp_path))) == (2 * 8 * ROWS, 8 * ROWS, 4)
    with pytest.raises(NoValue, match="`tagma clean` freed it"):
        _ = open_run(ids[3], tmp_path)["a"].value


@pytest.mark.parametrize("why", ["larger than the store's limit", "the disk was nearly full"])
def test_a_value_with_no_room_is_still_handed_on(run, tmp_path, monkeypatch, why):
    if "limit" in why:
        monkeypatch.setenv("TAGMA_STORE_LIMIT", "1MB")
    else:
        monkeypatch.setattr(objects, "_DISK_RESERVE", 10**18)
    done = run(
        "tasks: [{id: a, python: a}, {id: b, python: b, depends_on: a}]",
        variables={"a": lambda: numpy.ones(ROWS), "b": lambda a: a.sum()},
    )
    assert (done["b"].value, stored_bytes(tmp_path)) == (ROWS, 0)
    with pytest.raises(NoValue, match=why):
        _ = open_run(None, tmp_path)["a"].value


def test_a_run_fails_clearly_if_its_folder_is_deleted(run, tmp_path):
    def wipe():
        shutil.rmtree(tmp_path / ".tagma")

    by_command = run(
        "tasks: [{id: a, command: 'rm -rf .tagma; echo 42'}, {id: b, command: 'echo {{inputs.a}} > got', depends_on: a}]"
    )
    for done in (by_command, run("tasks: [{id: a, python: wipe}]", wipe)):
        assert (done.status, "was deleted while" in done.reason, (tmp_path / "got").exists()) == ("failed", True, False)


def test_the_padding_in_records_makes_no_difference_to_a_hash():
    kind = numpy.dtype([("flag", "u1"), ("mass", "f8")], align=True)
    clean, dirty = numpy.zeros(3, kind), numpy.full(3 * kind.itemsize, 255, "u1").view(kind)
    dirty["flag"], dirty["mass"] = 0, 0
    assert hash_value(clean).hash == hash_value(dirty).hash
    assert dirty.tobytes() != clean.tobytes()
