"""The console, timed in Chromium."""

import statistics
import tempfile

from tagma_nb import load_pipeline
from tests.support.console import running_browser, running_console

from .timing import heading, row

RUNS, ROUNDS = 1000, 9
WATCH = f"""window.whenListed = () => new Promise((resolve) => {{
    const look = () => document.querySelector(".tg-heading")?.textContent.includes("{RUNS:,} runs")
        ? requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))) : setTimeout(look, 4);
    look();
}});
window.listed = location.pathname === "/runs" && whenListed();"""
CLICK = """async () => {
    const began = performance.now();
    document.querySelector('nav a[href="/runs"]').click();
    return await whenListed() - began;
}"""


def console(sizes):
    """milliseconds until the console has painted the first rows of its list of 1,000 runs"""
    with tempfile.TemporaryDirectory() as folder:
        pipeline = load_pipeline("tasks: [{id: a, python: nothing}]", folder)
        for _ in range(RUNS):
            pipeline.run(namespace={"nothing": lambda: None})
        with running_console(folder) as served, running_browser() as browser:
            page = browser.new_page(viewport={"width": 1280, "height": 900})
            page.add_init_script(WATCH)
            loads, clicks = [], []
            for _ in range(ROUNDS):
                page.goto(served.link("/runs"))
                loads.append(page.evaluate("listed"))
                page.click('nav a[href="/"]')
                page.wait_for_selector(".tg-tiles")
                clicks.append(page.evaluate(CLICK))
    heading("From", "Median", "Slowest")
    for name, times in (("A click on Runs", clicks), ("Opening its link", loads)):
        row(name, f"{statistics.median(times):.0f}", f"{max(times):.0f}")


BENCHMARKS = {"console": console}
