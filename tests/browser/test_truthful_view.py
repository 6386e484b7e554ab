"""What the page says stays true through a restart, a reload, a save and an export."""

import json
import os
import re
import subprocess
import sys

import nbformat
import psutil
import pytest
from playwright.sync_api import expect

from tests.support.waiting import free_port, until

GATED = "%%tagma r\ntasks: [{id: build, command: echo built}, {id: ship, command: echo, trigger: manual, depends_on: build}]"
WIDGETS = {
    "run": ([GATED], "needs you", r"%tagma resume run_\w+"),
    "chat": (
        ["%%tagma r\ntasks: [{id: a, prompt: Hi, driver: scripted}]", "r['a'].chat()"],
        "Send",
        "The chat is stored",
    ),
    "server": (
        ["open('p.yaml', 'w').write('{start_on: {file: in/*}, tasks: [{id: a, command: echo}]}')\n%tagma serve p.yaml"],
        "● serving",
        "Nothing is being served",
    ),
    "inbox": ([GATED.replace(" r\n", " r --background\n") + "\n", "%tagma inbox"], "open", "still open"),
    "replay": (["%%tagma r\ntasks: [{id: a, command: echo}]", "r.show()"], "Play", "again for a replay"),
}


def restart(notebook):
    notebook.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")


@pytest.mark.parametrize("name", WIDGETS)
def test_a_widget_says_when_its_kernel_is_gone(lab, name):
    cells, while_live, afterwards = WIDGETS[name]
    with lab.notebook(*cells) as notebook:
        notebook.run_all()
        widget = notebook.output(len(cells)).locator(".tg-live")
        expect(widget).to_contain_text(while_live)
        restart(notebook)
        expect(widget).to_contain_text(re.compile(f"The kernel is gone.*{afterwards}"))
        assert not re.search(r"needs you\b|● serving|● running", widget.inner_text())
        expect(widget.locator("button:enabled")).to_have_count(0)


def test_after_a_crash_the_view_says_how_to_resume_and_that_works_from_python(lab):
    with lab.notebook(GATED, "import tagma_nb\nprint(tagma_nb.resume('r').status)") as notebook:
        notebook.run_all()
        expect(notebook.node("ship")).to_contain_text("needs you")
        kernel = notebook.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.session.kernel.id")
        [process] = [
            each for each in psutil.process_iter(["cmdline"]) if kernel in " ".join(each.info["cmdline"] or ())
        ]
        process.kill()
        expect(notebook.node("ship")).to_contain_text("interrupted", timeout=30_000)
        notebook.page.locator(".jp-Dialog").get_by_role("button", name="Ok").click()
        notebook.run_cell(2)
        notebook.output(2).get_by_role("button", name="Approve").click(timeout=60_000)
        expect(notebook.output(2).locator(".jp-RenderedText").last).to_have_text("success")


def test_a_notebook_that_was_reloaded_at_a_gate_without_the_extension_saves_the_finished_run(lab):
    with lab.notebook(GATED) as notebook:
        notebook.run_all()
        expect(notebook.button("Approve")).to_be_visible()
        notebook.save()
        notebook.page.route("**/extensions/tagma_nb/**", lambda route: route.abort())
        notebook.page.reload()
        notebook.button("Approve").click()
        expect(notebook.output(1).locator(".tg-static")).to_be_visible()
        expect(notebook.page.locator('.cm-content[data-language="python"]')).to_have_count(2)
        saved = json.dumps(notebook.save().cells[1].outputs)
        assert ("2 success" in saved, "is running" in saved) == (True, False)


def test_a_replay_that_is_reopened_with_no_kernel_shows_the_run(lab):
    with lab.notebook("%%tagma r\ntasks: [{id: a, command: echo}]", "r.show()") as notebook:
        notebook.run_all()
        expect(notebook.button("Play")).to_be_visible()
        expect(notebook.output(2).locator(".tg-static")).to_be_hidden()
        notebook.save()
    with lab.open(notebook.file) as reopened:
        expect(reopened.output(2).locator(".tg-static img")).to_be_visible()
        assert "widget" not in reopened.output(2).inner_text().lower()


@pytest.mark.parametrize("is_sanitized", [True, False])
def test_an_html_export_is_readable_and_has_its_graph_once(lab, is_sanitized):
    cell = "%%tagma r --no-raise\ntasks: [{id: fit, python: fit}, {id: after, command: echo, depends_on: fit}]"
    with lab.notebook("def fit(): raise ValueError('<b>no rows</b>')", cell, "%tagma runs") as notebook:
        notebook.run_all()
        expect(notebook.output(3).locator(".tg-runs")).to_be_visible()
        expect(notebook.output(2).locator("img:visible")).to_have_count(1)
        notebook.save()
        path = notebook.file.relative_to(lab.root)
        notebook.page.goto(
            f"{lab.url}nbconvert/html/{path}?sanitize_html={str(is_sanitized).lower()}&token={lab.token}"
        )
        outputs = notebook.page.locator(".jp-OutputArea")
        expect(outputs.locator("img:visible")).to_have_count(1)
        text = "\n".join(outputs.all_inner_texts())
        assert text.count("Traceback") == 1 and "ValueError: <b>no rows</b>" in text and "Duration" in text
        assert not re.search(r"<(style|details|img|t[hbd])|--tg-", text)


def test_voila_shows_buttons_that_work(lab, tmp_path):
    cells = ["%load_ext tagma_nb", GATED.replace("command: echo,", "command: touch shipped,")]
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))), tmp_path / "a.ipynb")
    port = free_port()
    command = [sys.executable, "-m", "voila", "a.ipynb", "--no-browser", f"--port={port}", "--Voila.ip=127.0.0.1"]
    with subprocess.Popen(
        command, cwd=tmp_path, env=os.environ | {"HOME": str(tmp_path)}, stderr=subprocess.DEVNULL
    ) as server:
        try:
            until(lambda: psutil.Process(server.pid).net_connections("tcp"), 90)
            with lab.browser.new_context() as context:
                page = context.new_page()
                page.goto(f"http://127.0.0.1:{port}/", timeout=90_000)
                page.get_by_role("button", name="Approve").click(timeout=60_000)
                expect(page.locator(".tg-head")).to_contain_text("2 success")
        finally:
            server.terminate()
    assert (tmp_path / "shipped").exists()
