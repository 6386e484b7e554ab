"""What a function does to an argument in place, nobody else sees."""

import time

import numpy
import pandas
import polars
import pytest

from tagma_nb.engine.reuse import arguments

VALUES = {
    "dict": lambda: {"x": numpy.array([1, 2])},
    "table": lambda: pandas.DataFrame({"x": [1, 2]}),
    "long table": lambda: pandas.DataFrame({"x": numpy.arange(1, 300_001), "s": "text"}),
}


def scale(source, item=10):
    source["x"] *= item
    return source


def first(scale):
    return int(scale["x"][0])


@pytest.fixture(params=VALUES.values(), ids=VALUES)
def source(request):
    return {"source": request.param}


@pytest.mark.parametrize("keep", ["true", "false"])
def test_branches_and_items_each_alter_their_own_copy(run, source, keep):
    tasks = "{id: source, python: source}, {id: a, python: scale, depends_on: source}, {id: b, python: scale, depends_on: source, for_each: [2, 3]}"
    done = run(f"{{keep: {keep}, tasks: [{tasks}]}}", scale, variables=source)
    assert [first(each) for each in (done["source"].value, done["a"].value, *done["b"].value)] == [1, 10, 2, 3]


def test_a_retry_starts_from_the_value_as_it_was(run, source):
    def flaky(source, attempt):
        scale(source)
        assert attempt > 1
        return first(source)

    text = "tasks: [{id: source, python: source}, {id: a, python: flaky, depends_on: source, retry: {max_attempts: 2}}]"
    assert run(text, flaky, variables=source)["a"].value == 10


def test_a_change_that_a_later_reader_would_miss_fails_and_says_what_to_do(run, source):
    def late(source):
        return first(source)

    text = "tasks: [{id: source, python: source}, {id: a, python: scale, depends_on: source%s}, {id: late, python: late, depends_on: a}]"
    reason = run(text % "", scale, late, variables=source)["a"].reason
    assert "altered `source` in place" in reason and "`late`" in reason and "Return the object" in reason
    shared = text % ", cache: true, inputs: {source: {shared: true}}"
    for _ in range(2):
        done = run(shared, scale, late, variables=source)
        assert (done["late"].value, done["a"].reused, "it is not cached: it alters" in done["a"].note) == (
            10,
            False,
            True,
        )
    assert done.rerun("late")["late"].value == 10


def test_only_reading_a_value_is_no_change(run, source):
    text = "tasks: [{id: scale, python: source}, {id: a, python: first, depends_on: scale}, {id: b, python: first, depends_on: a}]"
    assert run(text, first, variables=source)["b"].value == 1


def test_a_notebook_variable_is_altered_only_if_it_is_shared(run):
    def add(log):
        log.append(1)

    log = []
    assert (
        "the notebook's variable is unchanged"
        in run("tasks: [{id: a, python: add}]", add, variables={"log": log}).reason
    )
    assert log == []
    assert run("tasks: [{id: a, python: add, inputs: {log: {shared: true}}}]", add, variables={"log": log}).success
    assert log == [1]


def test_a_global_is_shared_also_with_a_task_that_takes_it_as_a_parameter(desk):
    desk.define("log = []\ndef a(): log.append(1)\ndef b(log): note('b'); return len(log)")
    desk.broken = {"b"}
    failed = desk.run("tasks: [{id: a, python: a}, {id: b, python: b, depends_on: a}]")
    desk.broken = set()
    desk.define("log = []")
    assert desk.resume(failed)["b"].value == 1


def test_a_polars_table_is_private_too(run):
    def add(table):
        table.insert_column(1, polars.Series("y", table["x"]))
        return table.width

    table = polars.DataFrame({"x": range(100_000)})
    done = run("tasks: [{id: a, python: add, for_each: [1, 2]}]", add, variables={"table": table})
    assert (done["a"].value, table.width) == ([2, 2], 1)


def test_what_cannot_be_copied_is_shared_and_the_note_says_so(desk):
    desk.define("import threading\ndef lock(): return threading.Lock()\ndef use(lock): return id(lock)")
    done = desk.run("tasks: [{id: lock, python: lock}, {id: use, python: use, depends_on: lock}]")
    assert done["use"].value == id(done["lock"].value)
    assert done["use"].note == "`lock` is shared with other tasks, since it cannot be copied"


def test_a_generator_has_one_reader_and_is_made_again_for_a_resume(desk):
    desk.define("def rows(): yield from range(5)\ndef total(rows): found = sum(rows); note('total'); return found")
    head = "tasks: [{id: rows, python: rows}, {id: a, python: total, depends_on: rows}"
    assert "`a` has consumed" in desk.run(head + ", {id: b, python: total, depends_on: a}]")["b"].reason
    assert "`a` has consumed" in desk.run(head + ", {id: b, command: echo, for_each: rows, depends_on: a}]")["b"].reason
    desk.broken = {"total"}
    failed = desk.run(head + "]")
    desk.broken = set()
    assert failed.resume()["a"].value == 10


@pytest.mark.parametrize(("alters", "copies"), [((), 1), ((0,), 6), ((3,), 6)])
def test_items_share_a_large_argument_only_while_none_alters_it(run, monkeypatch, alters, copies):
    monkeypatch.setattr(arguments, "_MAX_COPIED_BYTES", 1)

    def look(rows, item):
        found = len(rows)
        if item in alters:
            rows.append(0)
        return found, rows

    text = "tasks: [{id: a, python: look, for_each: range(6), max_concurrency: 1, cache: true}]"
    done = run(text, look, variables={"rows": [0.5] * 200_000})
    assert ([each[0] for each in done["a"].value], len({id(each[1]) for each in done["a"].value})) == (
        [200_000] * 6,
        copies,
    )
    again = run(text, look, variables={"rows": [0.5] * 200_000})
    assert ([each[0] for each in again["a"].value], again["a"].reused) == ([200_000] * 6, True)


def test_a_function_that_seeds_a_global_generator_runs_alone(run):
    def seeded():
        numpy.random.seed(0)
        time.sleep(0.02)
        return numpy.random.rand()

    def other():
        return [time.sleep(0.002) or numpy.random.rand() for _ in range(10)]

    done = run(
        "tasks: [{id: a, python: other}, {id: b, python: seeded, for_each: range(3)}, {id: c, python: other}]",
        seeded,
        other,
    )
    assert done["b"].value == [seeded()] * 3


USES = {
    "from sklearn.neighbors import KNeighborsClassifier as K\ndef a(): return K(1).fit([[n] for n in range(99)], [0, 1, 2] * 33)": (
        "a.predict([[1]])",
        "a.fit([[1]], [1])",
    ),
    "from matplotlib.figure import Figure\ndef a(): return Figure().add_subplot().figure": (
        "a.savefig(__import__('io').BytesIO())",
        "a.suptitle('x')",
    ),
    "import pandas\ndef a(): return {'by': pandas.DataFrame({'k': [1], 'v': [2]}).groupby('k')}": (
        "a['by'].sum()",
        "a.clear()",
    ),
    "import functools\nclass a:\n @functools.cached_property\n def n(self): return 1": ("a.n", "a._n = 2"),
    "import random\ndef a(): return random.Random(0)": ("a.getstate()", "a.random()"),
}


@pytest.mark.parametrize("make", USES)
def test_using_an_object_is_not_altering_it(desk, make):
    text = "tasks: [{id: a, python: a}, {id: b, python: b, depends_on: a}, {id: c, python: c, depends_on: b}]"
    for use, status in zip(USES[make], ["success", "failed"], strict=True):
        desk.define(f"{make}\ndef b(a): {use}\ndef c(a): pass")
        assert desk.run(text)["b"].status == status


@pytest.mark.parametrize(
    "code",
    [
        "MISSING = object()\ndef a(): return {'v': MISSING}\ndef b(a): return a['v'] is MISSING",
        "class Odd(Exception):\n def __init__(self, x, y): super().__init__(x)\ndef a(): return [Odd(1, 2)]\ndef b(a): return a[0].args == (1,)",
    ],
)
def test_a_value_that_a_copy_would_not_equal_is_shared(desk, code):
    desk.define(code)
    task = desk.run("tasks: [{id: a, python: a}, {id: b, python: b, depends_on: a}]")["b"]
    assert (task.value, "is shared" in task.note) == (True, True)


@pytest.mark.parametrize(
    ("setup", "change"),
    [
        ("import pandas\nrows = pandas.DataFrame({'x': [1, None]})", "rows.dropna(inplace=True)"),
        ("rows = [1, 2]\ndef drop(items): items.pop()", "drop(rows)"),
    ],
)
def test_a_change_to_a_global_is_made_again_after_a_restart(desk, setup, change):
    code = f"{setup}\ndef a(): {change}\ndef b(): return len(rows)"
    desk.define(code)
    done = desk.run("tasks: [{id: a, python: a}, {id: b, python: b, depends_on: a}]")
    desk.define(code)
    assert done.rerun("b")["b"].value == 1
