"""Files, folders, environment variables and modules count, whether they are opened or only named."""

import importlib
import sqlite3
import sys
import time
from pathlib import Path

import pandas
import pytest

from tagma_nb import PipelineError

IMPORTS = "import glob, os, sqlite3, subprocess, pandas, polars\nfrom pathlib import Path\n"


@pytest.fixture(autouse=True)
def in_workdir(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in [name for name in sys.modules if name.startswith("mine_")]:
        del sys.modules[name]


def write_data(rows):
    Path("data").mkdir(exist_ok=True)
    table = pandas.DataFrame({"x": range(rows)})
    table.to_csv("data/rows.csv", index=False)
    table.to_parquet("data/rows.parquet")
    for number in range(rows):
        Path(f"data/part{number}.txt").touch()
    with sqlite3.connect("rows.db") as database:
        table.to_sql("rows", database, if_exists="replace")
    database.close()


READERS = [
    "len(open('data/' + 'rows' + os.extsep + 'csv').readlines()) - 1",
    "len(pandas.read_parquet('data/rows.parquet'))",
    "len(polars.read_csv(Path('data') / 'rows.csv'))",
    "len(polars.read_parquet('data/*.parquet'))",
    "len(polars.read_csv(os.path.join('data', 'rows' + os.extsep + 'csv')))",
    "len(glob.glob(os.path.join('data', 'part' + '?.txt')))",
    "len(list(Path('data').glob('part*')))",
    "len(os.listdir('data')) - 2",
    "len(sqlite3.connect('rows.db').execute('select * from rows').fetchall())",
    "int(subprocess.check_output('wc -l < data/rows.csv', shell=True)) - 1",
    "len(polars.read_csv(f'data/{\"rows\".lower()}.csv'))",
    "1 + Path('data/part1.txt').exists()",
]


@pytest.mark.parametrize("reader", READERS)
def test_a_function_is_redone_when_its_data_changes_and_only_then(desk, reader):
    desk.define(f"{IMPORTS}def rows(): return {reader}")
    text = "tasks: [{id: rows, python: rows, cache: %s}, {id: end, command: exit 1, depends_on: rows}]"
    write_data(1)
    failed, cached = desk.run(text % "false"), desk.run(text % "true")
    assert (cached["rows"].value, desk.run(text % "true")["rows"].reused, desk.resume(failed)["rows"].reused) == (
        1,
        True,
        True,
    )
    write_data(2)
    assert (desk.run(text % "true")["rows"].value, desk.resume(failed)["rows"].value) == (2, 2)


def test_an_item_depends_on_its_own_file(desk):
    desk.define(
        f"{IMPORTS}def size(item): note(item); return len(polars.read_csv(item))\ndef names(): return sorted(glob.glob('*.csv'))"
    )
    text = "{cache: true, tasks: [{id: size, python: size, for_each: names()}]}"
    for name in "abc":
        Path(f"{name}.csv").write_text("x\n1\n")
    done = desk.run(text)
    Path("b.csv").write_text("x\n1\n2\n")
    Path("a2.csv").write_text("x\n")
    assert (desk.resume(done)["size"].value, desk.calls) == ([1, 0, 2, 1], {"a2.csv": 1, "b.csv": 1})


COMMANDS = {
    "./build": ("build", "#!/bin/sh\necho %d"),
    "awk -f count.awk": ("count.awk", "BEGIN { print %d }"),
    f"{sys.executable} -m mine_tool": ("mine_tool.py", "print(%d)"),
    "cd sub && sh step": ("sub/step", "echo %d"),
    "sh 'my step.sh'": ("my step.sh", "echo %d"),
    "sh {{inputs.script}}": ("given.sh", "echo %d"),
    "sh $PWD/here.sh": ("here.sh", "echo %d"),
    "cat p[0-9].txt": ("p1.txt", "%d"),
    "FOLDER=data; cat $FOLDER/n": ("data/n", "%d"),
    "cat ${UNSET_NAME:-n}": ("n", "%d"),
    "cat parts/*.txt": ("parts/a.txt", "%d"),
    "sh a/run.sh; sh b/run.sh 2> /dev/null; true": ("a/run.sh", "echo %d"),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_depends_on_the_files_that_its_words_name(run, command):
    path, text = Path(COMMANDS[command][0]), COMMANDS[command][1]
    path.parent.mkdir(exist_ok=True)
    seen = []
    for number in (1, 1, 222):
        path.write_text(text % number)
        path.chmod(0o755)
        task = run({"tasks": [{"id": "a", "command": command, "cache": True}]}, variables={"script": "given.sh"})["a"]
        seen.append((task.value, task.reused))
    assert seen == [("1", False), ("1", True), ("222", False)]


def test_sources_follow_links_and_count_in_a_resume(run):
    Path("elsewhere").mkdir()
    Path("input").mkdir()
    Path("input/linked").symlink_to("../elsewhere")
    Path("elsewhere/n").write_text("1")
    failed = run(
        "tasks: [{id: a, command: 'cat $(echo inp)ut/linked/n', cache: {sources: input}}, {id: b, command: exit 1, depends_on: a}]"
    )
    Path("elsewhere/n").write_text("2")
    assert failed.resume()["a"].value == "2"


def test_a_file_that_a_later_task_rewrites_is_not_an_edit(desk):
    desk.define(
        f"{IMPORTS}def a(): note('a'); return Path('n').read_text()\ndef b(a): Path('n').write_text(a + 'b')\ndef c(): note('c')"
    )
    Path("n").write_text("n")
    desk.broken = {"c"}
    failed = desk.run(
        "tasks: [{id: a, python: a}, {id: b, python: b, depends_on: a}, {id: c, python: c, depends_on: b}]"
    )
    for _ in range(2):
        assert (desk.resume(failed).notes, desk.calls) == (("Resumed.",), {"c": 1})
    Path("n").write_text("mine")
    assert (desk.resume(failed).notes[1], Path("n").read_text()) == ("`a` has changed: `n`.", "mineb")


@pytest.mark.parametrize(
    "writer", ["Path('out.csv').write_text('x')", "polars.DataFrame({'x': [1]}).write_csv('out.csv')"]
)
def test_a_cached_function_whose_file_is_gone_or_altered_runs_again(desk, writer):
    desk.define(f"{IMPORTS}def a(): {writer}")
    text, notes = "tasks: [{id: a, python: a, cache: true}]", []
    desk.run(text)
    for change in (lambda: None, Path("out.csv").unlink, lambda: Path("out.csv").write_text("mine")):
        change()
        notes.append(desk.run(text)["a"].note)
    assert notes == [
        "reused from the cache",
        "ran: `out.csv`, which it produces, is gone",
        "ran: `out.csv`, which it produces, was changed",
    ]


def test_a_task_inside_a_uses_depends_on_what_it_inherits(run):
    Path("inner.yaml").write_text("tasks: [{id: a, command: 'printenv REGION; cat $(echo ma)de', cache: true}]")
    text = "tasks: [{id: m, command: echo %s > made}, {id: x, uses: inner.yaml, env: {REGION: %s}, depends_on: m}]"
    tasks = [run(text % each)["x/a"] for each in [(1, "eu"), (1, "eu"), (1, "us"), (2, "us")]]
    assert [(task.value, task.reused) for task in tasks] == [
        ("eu\n1", False),
        ("eu\n1", True),
        ("us\n1", False),
        ("us\n2", False),
    ]


@pytest.mark.parametrize("writes_bytecode", [True, False])
@pytest.mark.parametrize("module", ["def get(): return %d", "N = %d\ndef get(): return N"])
@pytest.mark.parametrize(
    "use", ["import mine_a\ndef f(): return mine_a.get()", "from mine_a import get as f", "from mine_b import f"]
)
def test_an_edited_module_runs_its_new_code_whoever_imported_it(desk, monkeypatch, use, module, writes_bytecode):
    monkeypatch.setattr(sys, "dont_write_bytecode", not writes_bytecode)
    Path("mine_a.py").write_text(module % 1)
    Path("mine_b.py").write_text("from mine_a import get\ndef f(): return get()")
    importlib.invalidate_caches()
    desk.define(use)
    for number in (2, 3):
        time.sleep(0.02)  # Past a tick of the file system's clock.
        Path("mine_a.py").write_text(module % number)
        assert desk.run("tasks: [{id: f, python: f, cache: true}]")["f"].value == number


def test_a_module_that_an_edit_has_broken_is_reported_and_its_old_code_does_not_run(desk):
    Path("mine_a.py").write_text("def f(): return 1")
    importlib.invalidate_caches()
    desk.define("from mine_a import f")
    Path("mine_a.py").write_text("def f(: return 2")
    for _ in range(2):
        with pytest.raises(PipelineError, match=r"SyntaxError.*mine_a.py, line 1"):
            desk.run("tasks: [{id: f, python: f}]")


def test_what_reads_a_lazy_query_depends_on_its_files(desk):
    desk.define(
        f"{IMPORTS}def query(): return polars.scan_csv('data/rows.csv')\ndef count(query): return len(query.collect())"
    )
    text = "{cache: true, tasks: [{id: query, python: query}, {id: count, python: count, depends_on: query}]}"
    assert [write_data(rows) or desk.run(text)["count"].value for rows in (1, 2)] == [1, 2]


@pytest.mark.parametrize("rewrites", ["sed -i.bak s/1/11/ n.toml", "sh bump.sh"])
def test_a_file_that_a_command_rewrites_is_not_an_edit(run, rewrites):
    Path("n.toml").write_text("1\n")
    Path("bump.sh").write_text("sed -i.bak s/1/11/ n.toml")
    failed = run(
        f"tasks: [{{id: a, command: cat n.toml}}, {{id: b, command: {rewrites}, depends_on: a}}, {{id: c, command: exit 1, depends_on: b}}]"
    )
    assert (failed.resume().notes, Path("n.toml").read_text()) == (("Resumed.",), "11\n")


def test_a_task_that_is_redone_finds_its_files_as_a_fresh_run_would(desk):
    code = f"{IMPORTS}def a(): Path('n').write_text('1')\ndef b(): n = int(Path('n').read_text()) * %d; Path('n').write_text(str(n)); return n"
    desk.define(code % 2)
    done = desk.run("tasks: [{id: a, python: a}, {id: b, python: b, depends_on: a}]")
    desk.define(code % 3)
    done = desk.resume(done)
    assert done["b"].value == 3
    Path("n").write_text("7")
    assert (desk.resume(done)["b"].value, Path("n").read_text()) == (3, "3")


def test_a_function_that_may_remember_a_file_does_not_fill_the_cache(desk):
    code = "import functools\n@functools.cache\ndef load(): return open('n.txt').read()\ndef a(): return load()"
    desk.define(code)
    for text in "12":
        Path("n.txt").write_text(text)
        desk.run("tasks: [{id: a, python: a, cache: true}]")
    desk.define(code)
    assert desk.run("tasks: [{id: a, python: a, cache: true}]")["a"].value == "2"


def test_a_task_that_appends_to_what_a_function_wrote_never_appends_twice(desk):
    code = f"{IMPORTS}def a(): Path('n').write_text('a')\ndef b():\n  with open('n', 'a') as file: file.write('%s')"
    text = "{cache: true, tasks: [{id: a, python: a}, {id: b, python: b, depends_on: a}]}"
    desk.define(code % "b")
    desk.run(text)
    done = desk.run(text)
    assert Path("n").read_text() == "ab"
    for letter in "cd":
        desk.define(code % letter)
        done = desk.resume(done)
        assert Path("n").read_text() == f"a{letter}"


@pytest.mark.parametrize("again", ["resume", "cache"])
def test_a_function_that_sets_an_environment_variable_runs_again_where_that_is_not_set(desk, monkeypatch, again):
    monkeypatch.setenv("MINE_REGION", "none")
    desk.define(f"{IMPORTS}def a(): os.environ['MINE_REGION'] = 'eu'\ndef b(): return os.getenv('MINE_REGION')")
    text = "{cache: true, tasks: [{id: a, python: a}, {id: b, python: b, depends_on: a}]}"
    desk.run(text)
    done = desk.run(text)
    repeat = (lambda: desk.resume(done)) if again == "resume" else (lambda: desk.run(text))
    assert repeat()["a"].reused
    monkeypatch.delenv("MINE_REGION")
    assert repeat()["b"].value == "eu"


def test_a_function_that_lists_the_environment_sees_a_new_variable(desk, monkeypatch):
    desk.define(f"{IMPORTS}def a(): return [name for name in os.environ if name.startswith('MINE_')]")
    text = "tasks: [{id: a, python: a, cache: true}]"
    assert (desk.run(text)["a"].value, desk.run(text)["a"].reused) == ([], True)
    monkeypatch.setenv("MINE_NEW", "1")
    assert desk.run(text)["a"].value == ["MINE_NEW"]


def test_a_function_that_looks_for_a_file_under_a_computed_name_sees_it_arrive(desk):
    desk.define(f"{IMPORTS}YEAR = 2026\ndef a(): return os.path.exists(f'sales_{{YEAR}}.csv')")
    text = "tasks: [{id: a, python: a, cache: true}]"
    assert (desk.run(text)["a"].value, desk.run(text)["a"].reused) == (False, True)
    Path("sales_2026.csv").touch()
    assert desk.run(text)["a"].value is True


@pytest.mark.parametrize("rows", [2, 20_000])
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_the_files_that_a_table_names_count(desk, library, rows):
    desk.define(f"{IMPORTS}def a(files): return len(polars.read_csv(files['name'][0]))")
    desk.define(f"files = {library}.DataFrame(dict(n=range({rows}), name=['data/rows.csv'] * {rows}))")
    text = "tasks: [{id: a, python: a, cache: true}]"
    assert [write_data(count) or desk.run(text)["a"].value for count in (1, 2)] == [1, 2]


def test_a_module_that_is_imported_by_name_counts_in_a_resume(desk):
    Path("mine_a.py").write_text("N = 1")
    importlib.invalidate_caches()
    desk.define("import importlib\ndef a(): return importlib.import_module('mine_a').N")
    done = desk.run("tasks: [{id: a, python: a}]")
    Path("mine_a.py").write_text("N = 22")
    assert desk.resume(done)["a"].value == 22
