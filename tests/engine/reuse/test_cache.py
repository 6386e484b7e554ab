import random
import subprocess
import sys
from collections import deque

import pytest

from tagma_nb import resume
from tagma_nb.api.session import session
from tagma_nb.views.looks import progress_text

ONE = "tasks: [{id: f, python: f, cache: true}]"


@pytest.fixture
def note(run):
    """Run a pipeline in a fresh notebook made of this code, and give the note of its last task."""

    def note(code, text=ONE, **options):
        names = {"__name__": "__main__"}
        exec(code, names)
        ended = run(text, variables=names, **options)
        assert ended.success, ended.reason
        task = list(ended.tasks.values())[-1]
        assert task.reused == (task.note == "reused from the cache")
        return task.note

    return note


EDITS = {
    "body": "def f(): return %d",
    "default": "def f(n=%d): return n",
    "helper": "def g(): return %d\ndef f(): return g()",
    "helper of a helper, in a comprehension": "def h(): return %d\ndef g(): return [h() for _ in 'a']\ndef f(): return g()",
    "recursive helper": "def g(n): return g(n - 1) if n else %d\ndef f(): return g(2)",
    "global": "RATE = %d\ndef f(): return RATE",
    "nested global": "S = {'a': [{%d, 'x', 'y'}]}\ndef f(): return len(S)",
    "closure": "def make(n): return lambda: n\nf = make(%d)",
    "method": "class A:\n def m(self): return %d\ndef f(): return A().m()",
    "property of an instance": "class A:\n @property\n def m(self): return %d\na = A()\ndef f(): return a.m",
    "dataclass": "import dataclasses\n@dataclasses.dataclass\nclass A:\n n: int = %d\na = A()\ndef f(): return a.n",
    "enum": "import enum\nclass A(enum.Enum):\n X = %d\ndef f(): return A.X.value",
    "pydantic": "import pydantic\nclass A(pydantic.BaseModel):\n n: int = %d\ndef f(): return A().n",
    "decorated": "import functools\n@functools.cache\ndef g(): return %d\ndef f(): return g()",
    "context manager": "import contextlib\n@contextlib.contextmanager\ndef g(): yield %d\ndef f():\n with g() as n: return n",
    "partial": "import functools\ndef g(n): return n\nf = functools.partial(g, %d)",
    "table of functions": "T = {'a': lambda: %d}\ndef f(): return T['a']()",
    "array": "import numpy as np\nA = np.zeros(5000); A[2500] = %d\ndef f(): return A.sum()",
    "table": "import pandas as pd\nT = pd.DataFrame({'a': ['x'] * 99, 'b': 0}); T.loc[50, 'b'] = %d\ndef f(): return T",
    "pandas query": "import pandas as pd\nlimit = %d\ndef f(): return len(pd.DataFrame({'x': [2]}).query('x > @limit'))",
    "default factory": "import pydantic\nclass A(pydantic.BaseModel):\n n: list = pydantic.Field(default_factory=lambda: [%d])\ndef f(): return A().n",
    "dispatch": "import functools\n@functools.singledispatch\ndef g(x): pass\n@g.register\ndef _(x: int): return %d\ndef f(): return g(1)",
    "attribute of a function": "def g(): pass\ng.k = %d\ndef f(): return g.k",
    "module handed on": "import types\nc = types.ModuleType('c'); c.__file__ = 'c.py'; c.K = %d\ndef g(m): return m.K\ndef f(): return g(c)",
    "shared generators": "from random import random\nfrom numpy.random import rand\nrandom(); rand()\ndef f(): return %d or random() + rand()",
    "parameter": "n = %d\ndef f(n): return n",
}


@pytest.mark.parametrize("code", EDITS.values(), ids=EDITS)
def test_an_edit_runs_it_and_no_edit_does_not(note, code):
    assert note(code % 1) == "ran: nothing was cached for it"
    assert note(f"\n# Moved down.\nunrelated = 5\n{code % 1}") == "reused from the cache"
    assert note(code % 2).endswith(" changed")
    assert note(code % 1) == "reused from the cache"


@pytest.mark.parametrize(
    "use", ["import helpers\ndef f(): return helpers.g()", "def f():\n from helpers import g\n return g()"]
)
def test_another_process_reuses_it_until_a_module_is_edited(tmp_path, use):
    (tmp_path / "steps.py").write_text(f"WORDS = {{'a', 'b', 'c', 'd'}}\n{use} + len(WORDS)")
    (tmp_path / "p.yaml").write_text("tasks: [{id: f, python: 'steps:f', cache: true}]")
    said = []
    for helper in (
        "def g(): return 1",
        "def g(): return 1" + "\ndef other(): pass" * use.startswith("import"),
        "def g(): return 222",
    ):
        (tmp_path / "helpers.py").write_text(helper)
        said.append(
            subprocess.run(
                [sys.executable, "-m", "tagma_nb", "run", "p.yaml"], cwd=tmp_path, capture_output=True, text=True
            ).stdout
        )
    assert ["reused" in each for each in said] == [False, True, False]


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("import threading\nlock = threading.Lock()\ndef f(): return lock.locked()", "`lock`, a lock"),
        ("x = 1\ndef f(): return globals()['x']", "`globals`"),
        ("def f(tasks): return 1", "`tasks`"),
        ("def f(): return (n for n in 'a')", "cannot be pickled"),
    ],
)
def test_when_in_doubt_it_runs(note, code, why):
    note(code)
    assert why in note(code)


def test_sources_produces_scripts_and_variables(note, tmp_path, monkeypatch):
    text = "tasks: [{id: f, command: 'sh step.sh $FLAVOUR', cache: {sources: 'in/*.txt', produces: out}}]"
    (tmp_path / "in").mkdir()
    (tmp_path / "step.sh").write_text("cat in/* > out")
    assert "matches no file" in note("", text.replace("sh step.sh", "echo"))
    (tmp_path / "in/a.txt").write_text("a")
    note("", text)
    for change, why in [
        (lambda: (tmp_path / "in/a.txt").write_text("b"), "`in/a.txt` changed"),
        (lambda: (tmp_path / "in/b.txt").write_text("b"), "`in/b.txt` changed"),
        (lambda: (tmp_path / "out").write_text("x"), "`out`, which it produces, was changed"),
        (lambda: (tmp_path / "out").unlink(), "`out`, which it produces, is gone"),
        (lambda: (tmp_path / "step.sh").write_text("cat in/*  > out"), "`step.sh` changed"),
        (lambda: monkeypatch.setenv("FLAVOUR", "mint"), "the environment variable FLAVOUR changed"),
    ]:
        (tmp_path / "in/a.txt").touch()
        assert note("", text) == "reused from the cache"
        change()
        assert note("", text) == f"ran: {why}"


def test_what_ran_upstream_counts_however_far_up(note):
    text = "tasks: [{id: a, command: %s}, {id: b, command: 'true', depends_on: a}, {id: f, command: date, depends_on: b, cache: true}]"
    note("", text % "touch x")
    assert (note("", text % "touch x"), note("", text % "touch y")) == (
        "reused from the cache",
        "ran: what ran upstream changed",
    )


def test_a_table_that_came_from_the_cache_is_the_same_table(note):
    code = "import pandas as pd\ndef a():\n t = pd.DataFrame({'x': [1, 2], 's': ['a', None]}); t['y'] = t.x * 2; t['c'] = t.s.astype('category'); return t\ndef f(a): return a.y.sum()"
    text = "tasks: [{id: a, python: a, cache: true}, {id: f, python: f, depends_on: a, cache: true}]"
    assert [note(code, text) for _ in "12"][1] == "reused from the cache"


def test_items_and_laps_are_cached_apart(run):
    text = "tasks: [{id: f, command: 'echo {{inputs.item}}', for_each: %s, cache: true}, {id: g, command: date, cache: true, loop: {to: g, when: lap < 2, max_laps: 2}}]"
    assert [each.reused for each in run(text % "[1, 2]")["g"].history] == [False, False]
    second = run(text % "[3, 2, 1]")
    assert ([item.reused for item in second["f"].items], second["f"].value) == ([False, True, True], ["3", "2", "1"])


def test_an_approval_is_never_cached_and_an_answer_in_advance_wins(run, load):
    text = "tasks: [{id: q, ask: Who?, cache: true}, {id: f, command: date, trigger: manual, cache: true}]"
    run(text, approve="f", answers={"q": "Ada"})
    second = run(text, approve="f", answers={"q": "Bo"})
    assert (second["q"].value, second["f"].reused, len(second.decisions)) == ("Bo", True, 2)


def test_a_prompt_is_reused_until_its_context_changes(note, tmp_path):
    text = (
        "tasks: [{id: f, prompt: hi, driver: scripted, middlewares: {type: static_context, file: c.md}, cache: true}]"
    )
    said = []
    for context in "aab":
        (tmp_path / "c.md").write_text(context)
        said.append(note("", text))
    assert said[1:] == ["reused from the cache", "ran: its prompt changed"]


def test_a_check_that_no_longer_passes_runs_it(note, tmp_path):
    text = "tasks: [{id: f, command: 'touch ma$(echo de)', completion: {type: file_exists, path: made}, cache: true}]"
    note("", text)
    (tmp_path / "made").unlink()
    assert "did not pass" in note("", text)


def test_a_failure_is_not_cached_a_rerun_runs_and_a_resume_finds_the_object(run, tmp_path):
    def f():
        return deque([1])

    def g(f):
        return f[0] + len(open("missing").read())

    text = "tasks: [{id: f, python: f, cache: true}, {id: g, python: g, depends_on: f, cache: true}]"
    first = run(text, f, g)
    assert first.rerun("f")["f"].note == "ran: a rerun of it was asked for"
    latest = run(text, f, g)
    session.runs.clear()
    again = resume(latest.id, tmp_path, namespace={"f": f, "g": g})
    assert (again["f"].reused, again["f"].value, again["g"].status) == (True, deque([1]), "failed")


def test_a_bad_glob_is_refused_at_load(refusal):
    assert "data/**/*.csv" in str(refusal("tasks: [{id: a, command: echo, cache: {produces: 'data/**.csv'}}]"))


def test_a_cached_task_after_a_route_follows_the_route_each_time(run):
    text = """
    tasks:
      - {id: pick, command: "echo {{inputs.way}}", route: pick, cache: true}
      - {id: left, command: date +%N, depends_on: pick, cache: true}
      - {id: right, command: date +%N, depends_on: pick, cache: true}
      - {id: join, command: "echo {{inputs.left}}{{inputs.right}}", depends_on: [left, right], activation: any, cache: true}
    """
    first, other, again = (run(text, inputs={"way": way}) for way in ("left", "right", "left"))
    assert (other["left"].status, other["join"].value, other["join"].reused) == ("skipped", other["right"].value, False)
    assert (again["right"].status, again["join"].value, again["join"].reused) == ("skipped", first["left"].value, True)


def test_equal_items_and_equal_tasks_keep_their_own_draws(run):
    text = "{cache: true, tasks: [{id: a, python: draw, for_each: '[0] * 20'}, {id: b, python: draw}, {id: c, python: draw}]}"
    first, second = (run(text, variables={"draw": lambda: random.random()}) for _ in range(2))
    draws = [[*each["a"].value, each["b"].value, each["c"].value] for each in (first, second)]
    assert (len(set(draws[0])), draws[0]) == (22, draws[1])


def test_functions_and_prompts_inherit_it_and_commands_do_not(run):
    text = """
    cache: true
    driver: scripted
    tasks: [{id: f, python: f}, {id: p, prompt: hi}, {id: c, command: echo}, {id: off, python: f, cache: false}]
    """
    reused = [
        [task.reused for task in run(text, variables={"f": lambda: 1}, **options).tasks.values()]
        for options in ({}, {}, {"cache": False})
    ]
    assert reused == [[False] * 4, [True, True, False, False], [False] * 4]


def test_one_new_item_runs_alone_and_a_dry_run_says_so_beforehand(desk):
    desk.define(
        "RATE = 2\ndef items(): return list(range(50))\ndef each(item): note(item); return item * RATE\ndef total(each): return sum(each)"
    )
    pipeline = desk.load(
        "{cache: true, tasks: [{id: items, python: items}, {id: each, python: each, for_each: items + more, depends_on: items}, {id: total, python: total, depends_on: each}]}"
    )

    def forecast(more):
        return {
            step.task: step.note.partition(";")[0] for step in pipeline.dry_run({"more": more}, namespace=desk.names)
        }

    assert set(forecast([]).values()) == {"would run: nothing is cached for it"}
    assert not (desk.folder / ".tagma").exists()
    pipeline.run({"more": []}, namespace=desk.names)
    assert set(forecast([]).values()) == {"would be reused from the cache"}
    assert forecast([99])["each"] == "1 of its 51 items would run: nothing is cached for them"
    desk.calls.clear()
    done = pipeline.run({"more": [99]}, namespace=desk.names)
    assert (desk.calls, progress_text(done["each"]), done["each[50]"].note) == (
        {99: 1},
        "50/51 reused",
        "ran: its item is new",
    )
    assert done["total"].note == "ran: `each` changed"
    desk.define("RATE = 3")
    assert forecast([99])["each"] == "51 of its 51 items would run: `RATE`, which its function uses, changed"
    assert (
        pipeline.run({"more": [99]}, namespace=desk.names)["each[0]"].note
        == "ran: `RATE`, which its function uses, changed"
    )


def test_one_new_item_from_a_task_upstream_runs_alone(run):
    text = "tasks: [{id: names, command: echo %s}, {id: each, command: date, for_each: names.split(), depends_on: names, cache: true}]"
    run(text % "a b")
    assert [item.reused for item in run(text % "c a b")["each"].items] == [False, True, True]


def test_a_print_upstream_does_not_redo_what_reads_the_value(note):
    text = "{cache: true, tasks: [{id: a, python: a}, {id: f, python: f, depends_on: a}]}"
    code = "def a(): %sreturn [1]\ndef f(a): return a"
    assert [note(code % each, text) for each in ("", "print('hello'); ")][1] == "reused from the cache"


@pytest.mark.parametrize(
    "code",
    [
        "from sklearn.feature_extraction.text import TfidfVectorizer\nG = TfidfVectorizer().fit(['aa bb'])\ndef f(): return G.transform(['aa']).sum()",
        "from sys import stderr\nimport logging\nlog = logging.getLogger('x')\ndef f(): print(1, file=stderr); log.info('hi')",
    ],
)
def test_another_process_reuses_it_whatever_objects_it_reads(tmp_path, code):
    script = f"import tagma_nb\n{code}\nprint(tagma_nb.load_pipeline({ONE!r}).run()['f'].reused)"
    said = [
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True).stdout
        for _ in range(2)
    ]
    assert said == ["False\n", "True\n"]
