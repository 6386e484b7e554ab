"""The editor, in JupyterLab in Chromium."""

import statistics
import tempfile
from pathlib import Path

from tests.support.lab import running_lab

from .timing import heading, row

TASKS = 200
TIME_AN_EDIT = """async (name) => {
  const input = document.querySelector('[data-field="id"]');
  const isDrawn = () => document.querySelector(`.tg-node[aria-label^="${name}:"]`);
  const began = performance.now();
  input.value = name;
  input.dispatchEvent(new Event("change"));
  while (!isDrawn()) await new Promise(requestAnimationFrame);
  return performance.now() - began;
}"""


def editor(sizes):
    """from renaming a task until the graph shows it."""
    tasks = [f"  - {{id: t{n}, command: echo {n}, depends_on: t{n // 2}}}  # step {n}" for n in range(1, TASKS)]
    cell = "\n".join(["%%tagma --edit", "tasks:", "  - {id: t0, command: echo}", *tasks])
    with tempfile.TemporaryDirectory() as folder, running_lab(Path(folder)) as lab, lab.notebook(cell) as notebook:
        notebook.run_all()
        notebook.page.locator('select[aria-label="Select"]').select_option("t50")
        notebook.page.locator('[data-field="id"]').wait_for()
        times = [notebook.page.evaluate(TIME_AN_EDIT, f"name{n}") for n in range(15)]
    heading("Tasks", "Median, ms")
    row(TASKS, f"{statistics.median(times):.0f}")


BENCHMARKS = {"editor": editor}
