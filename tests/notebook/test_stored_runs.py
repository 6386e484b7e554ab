import signal

from tests.support.kernel import running_kernel

CELL = """%%tagma report {}
tasks:
  - {{id: load, python: load}}
  - {{id: train, python: train, depends_on: load}}
  - {{id: say, command: "{}", depends_on: train}}
"""
FUNCTIONS = "class Table: pass\ndef load(): print('loaded', file=open('ran', 'a')); return Table()\n"


def test_a_failed_cell_is_rerun_with_its_functions_and_its_text_as_they_now_are(tmp_path_factory):
    folder = tmp_path_factory.mktemp("k")
    with running_kernel(folder) as kernel:
        kernel.run(FUNCTIONS + "def train(load): 1 / 0")
        kernel.finish(cell := kernel.send(CELL.format("", "exit 1")))
        assert "<code>%tagma rerun train --run run_" in kernel.shown(cell)["text/html"]
        kernel.error("1 / 0")
        kernel.run("def train(load): return 7")
        assert "`say` failed" in kernel.error("%tagma rerun train")["evalue"]
        kernel.run(CELL.format("--define", "echo {{inputs.train}}"))
        kernel.run("%tagma rerun train")
        assert kernel.run("print(report['say'].value, report['load'].reused)") == "7 True\n"
        kernel.run(CELL.format("--rerun say", "echo {{inputs.train}}!"))
        assert kernel.run("print(report['say'].value, report.rerun('train').status)") == "7! success\n"
        assert (folder / "ran").read_text() == "loaded\n"


def test_a_run_outlives_its_kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("k")
    functions = FUNCTIONS + "def train(load): return 7"
    with running_kernel(folder) as kernel:
        kernel.run(functions)
        kernel.cards(kernel.widget(kernel.send(CELL.format("", 'echo {{inputs.train}}", trigger: "manual'))))
        kernel.manager.signal_kernel(signal.SIGKILL)
    with running_kernel(folder) as kernel:
        kernel.finish(cell := kernel.send("%tagma runs"))
        assert "↯ interrupted" in kernel.shown(cell)["text/html"]
        kernel.finish(cell := kernel.send("%tagma show report"))
        assert "<code>%tagma resume run_" in kernel.shown(cell)["text/html"]
        assert "approved" in kernel.run("%tagma approve report say")
        kernel.run("%tagma resume")
        assert (kernel.run("print(report['say'].value)"), (folder / "ran").read_text()) == ("7\n", "loaded\n")


def test_a_rerun_never_takes_another_pipelines_task_and_a_leftover_option_reuses_nothing_tomorrow(tmp_path_factory):
    folder = tmp_path_factory.mktemp("k")
    cell = "%%%%tagma %s\ntasks: [{id: day, command: cat day}, {id: train, command: '%s', depends_on: day}]"
    (folder / "day").write_text("monday")
    with running_kernel(folder) as kernel:
        kernel.run(cell % ("one --no-raise", "test -e fixed"))
        kernel.run(cell % ("two", "echo >> paid"))
        kernel.run("open('fixed', 'w').close()\n%tagma rerun train")
        assert (kernel.run("print(one.success)"), (folder / "paid").read_text()) == ("True\n", "\n")
        assert "`--run two`" in kernel.error("%tagma rerun train")["evalue"]
        kernel.error(cell % ("two", "echo {{inputs.nothing}}"))
        assert kernel.error("two")["ename"] == "NameError"
        assert "`%%tagma boil_run`" in kernel.error("%%tagma boil\ntasks: [{id: a, python: boil}]")["evalue"]
    (folder / "day").write_text("tuesday")
    with running_kernel(folder) as kernel:
        kernel.run(cell % ("one --rerun train", "test -e fixed"))
        assert kernel.run("print(one['day'].value)") == "tuesday\n"


def test_a_rerun_in_an_unnamed_cell_builds_on_that_cells_run_with_the_inputs_now_on_its_line(tmp_path_factory):
    cell = "%%%%tagma %s\ninputs: {n: {default: 1}}\ntasks: [{id: a, command: 'echo %s{{inputs.n}}'}, {id: b, command: 'echo {{inputs.a}}', depends_on: a}]"
    with running_kernel(tmp_path_factory.mktemp("k")) as kernel:
        kernel.run(cell % ("--input n=5", "one"), cell_id="one")
        kernel.run("first = _run")
        kernel.run(cell % ("", "two"), cell_id="two")
        kernel.run(cell % ("--input n=5 --rerun b", "one"), cell_id="one")
        assert kernel.run("print(_run.rerun_of == first.id, _run['a'].reused, _run['b'].value)") == "True True one5\n"
        kernel.run(cell % ("--rerun b", "one"), cell_id="one")
        assert kernel.run("print(_run['b'].value)") == "one1\n"
