"""The view, timed in a real JupyterLab in Chromium."""

import statistics
import tempfile
import time
from pathlib import Path

from tests.support.lab import running_lab

from .shapes import pipeline_text
from .timing import heading, row

WATCH = """([selector, text]) => { window.seen = new Promise((resolve) => {
    const look = () => [...document.querySelectorAll(selector)].some((each) => each.textContent.includes(text))
        ? requestAnimationFrame(() => resolve(Date.now() / 1000)) : setTimeout(look, 4);
    look();
}) }"""
GATE = "  - {id: gate, command: echo, trigger: manual}\n"
STAMPS = """import time
def stamp(name):
    print(time.time(), file=open(name, "w"))
def first(): stamp("started"); time.sleep(1); stamp("ended")
class Speaker:
    def run(self, options, request, context):
        time.sleep(1); stamp("spoke"); context.write("first words"); time.sleep(1); return "done"
from tagma_nb.plugins import register_plugin
register_plugin("drivers", "speaker", Speaker)"""
STEPS = """%%tagma
tasks:
  - {id: first, python: first, trigger: manual}
  - {id: say, prompt: go, driver: speaker, depends_on: first}"""


def _run_cell(notebook, index):
    script = """index => {
        jupyterapp.shell.currentWidget.content.activeCellIndex = index;
        jupyterapp.commands.execute("notebook:run-cell");
        return Date.now() / 1000;
    }"""
    return notebook.page.evaluate(script, index)


def _seen(notebook, selector, text):
    notebook.page.evaluate(WATCH, [selector, text])
    return notebook.page.evaluate("window.seen")


def _graph(lab, size):
    """The first pipeline of a kernel, and then another. Both wait at a gate."""
    cells = [pipeline_text("layers", count, "command: echo") for count in (size, size + 1)]
    gated = [
        f"{cell}{GATE}".replace("command: echo\n  -", "command: echo\n    depends_on: gate\n  -") for cell in cells
    ]
    with lab.notebook("%tagma run 0.yaml", "%tagma run 1.yaml") as notebook:  # A long cell is slow in the editor.
        for index, text in enumerate(gated):
            (notebook.folder / f"{index}.yaml").write_text(text)
        _run_cell(notebook, 0)
        time.sleep(2)
        for index in (1, 2):
            began = _run_cell(notebook, index)
            yield _seen(notebook, ".tg-node", "gate") - began
            notebook.button("Cancel").click()
            notebook.output(index).locator(".tg-static").wait_for()
            time.sleep(1)


def view(sizes):
    """seconds until it is on the screen."""
    heading("Measure", "Seconds")
    with tempfile.TemporaryDirectory() as root, running_lab(Path(root)) as lab:
        for size in (200, 2000):
            first, later = _graph(lab, size)
            row(f"Graph of {size:,} tasks; as a kernel's first", f"{later:.2f}; {first:.2f}")
        with lab.notebook(STAMPS, STEPS) as notebook:
            _run_cell(notebook, 0), _run_cell(notebook, 1)
            rounds = [_one_round(notebook) for _ in range(5)]
        for measure in rounds[0]:
            row(measure, f"{statistics.median(each[measure] for each in rounds):.3f}")


def _one_round(notebook):
    def stamp(name):
        return float((notebook.folder / name).read_text())

    _run_cell(notebook, 2)
    notebook.button("Approve").wait_for()
    time.sleep(0.5)
    clicked = notebook.button("Approve").evaluate("button => { button.click(); return Date.now() / 1000 }")
    shown, spoken = _seen(notebook, ".tg-node", "success"), _seen(notebook, ".tg-panel", "first words")
    notebook.output(2).locator(".tg-static").wait_for()
    return {
        "From a click on Approve to the task's start": stamp("started") - clicked,
        "A change of state": shown - stamp("ended"),
        "An agent's text": spoken - stamp("spoke"),
    }


BENCHMARKS = {"view": view}
