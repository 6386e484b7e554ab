"""Each control of the view, in a real JupyterLab."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.waiting import until

DIAMOND = """%%tagma r {}
tasks:
  - {{id: top, command: echo}}
  - {{id: left, command: sleep 0.3, depends_on: top}}
  - {{id: right, python: table, depends_on: top}}
  - {{id: bottom, command: echo, depends_on: [left, right], trigger: manual}}
  - {{id: apart, python: figure}}
"""
FUNCTIONS = """import pandas, matplotlib.pyplot as plt
def table(): print('x' * 20_000 + 'end'); return pandas.DataFrame({'mass': [3750]})
def figure(): return plt.subplots()[0]"""


def test_the_graph_the_table_the_timeline_and_the_panel(lab):
    with lab.notebook(FUNCTIONS, DIAMOND.format("")) as notebook:
        page = notebook.page
        notebook.run_all()
        expect(notebook.node("bottom")).to_contain_text("needs you")
        graph, highlighted, panel = (
            page.locator(".tg-canvas svg"),
            page.locator(".tg-node.tg-highlighted .tg-name"),
            page.locator(".tg-panel"),
        )

        def box():
            return [float(number) for number in graph.get_attribute("viewBox").split()]

        fitted = box()
        notebook.button("Zoom in").click()
        assert box()[2] < fitted[2]
        zoomed, place = box(), graph.bounding_box()
        page.mouse.move(place["x"] + 5, place["y"] + 5)
        page.mouse.down()
        page.mouse.move(place["x"] + 90, place["y"] + 5)
        page.mouse.up()
        assert box()[0] < zoomed[0]
        notebook.button("Zoom out").click()
        notebook.button("Fit").click()
        assert box() == pytest.approx(fitted)

        notebook.node("left").hover()
        assert sorted(highlighted.all_text_contents()) == ["bottom", "left", "top"]
        page.get_by_label("Find a task").hover()
        page.get_by_label("Find a task").fill("rig")
        expect(highlighted).to_have_text(["right"])
        page.keyboard.press("Enter")
        expect(panel.locator("table")).to_contain_text("3750")
        expect(panel).to_contain_text("bytes cut")
        notebook.button("Show the whole log").click()
        expect(panel).not_to_contain_text("bytes cut")
        page.get_by_label("Find a task").fill("")
        notebook.node("apart").click()
        expect(panel.locator("img")).to_be_visible()
        notebook.button("Close").click()

        notebook.button("Table").click()
        names = page.locator(".tg-list tbody td:first-child")
        notebook.button("Task").click()
        expect(names).to_have_text(["apart", "bottom", "left", "right", "top"])
        page.get_by_label("Show", exact=True).select_option("Active")
        expect(names).to_have_text(["bottom"])

        notebook.button("Timeline").click()
        wait = page.locator('.tg-times [data-task] [data-look="gate"]')
        expect(wait).to_have_class(re.compile("tg-critical"))
        expect(wait).not_to_have_attribute("width", wait.get_attribute("width"))
        page.locator(".tg-times .tg-task", has_text="left").click()
        expect(panel).to_contain_text("sleep 0.3")
        assert not notebook.errors


def test_stepping_and_the_replay(lab):
    with lab.notebook(FUNCTIONS, DIAMOND.format("--step --approve bottom"), "r.show()", "r.timeline()") as notebook:
        page = notebook.page
        notebook.run_all()
        ready = page.locator('.tg-node[data-look="ready"] .tg-name')
        expect(ready).to_have_text(["top", "apart"])
        notebook.button("Next").click()
        expect(ready).to_have_text(["left", "right", "apart"])
        notebook.button("Run the rest").click()
        expect(notebook.output(4).locator("img")).to_be_visible()
        position = page.locator(".tg-event")
        expect(position).to_contain_text("the run ends: success")
        page.get_by_label("Event", exact=True).fill("0")
        expect(notebook.node("top")).to_contain_text("not started")
        for _ in range(4):
            notebook.button("Later event").click()
        expect(position).to_contain_text("Event 4 of")
        expect(notebook.node("top")).to_contain_text("running")
        notebook.button("Earlier event").click()
        expect(notebook.node("top")).to_contain_text("ready")
        notebook.button("Play").click()
        expect(notebook.node("bottom")).to_contain_text("success")
        expect(notebook.button("Play")).to_be_visible()
        assert not notebook.errors


def test_a_replay_covers_a_run_across_its_resume(lab):
    cell = "%%tagma r --no-raise\ntasks: [{id: a, command: echo}, {id: b, command: test -e ok, depends_on: a}]"
    with lab.notebook(cell, "open('ok', 'w').close()\nr.resume().show()") as notebook:
        notebook.run_all()
        replay = notebook.output(2)
        expect(replay.locator(".tg-event")).to_contain_text("the run ends: success")
        replay.get_by_label("Event", exact=True).fill("6")
        expect(replay.locator(".tg-event")).to_contain_text("the run ends: failed")
        expect(replay.locator('.tg-node[aria-label^="b:"]')).to_contain_text("failed")
        replay.get_by_label("Event", exact=True).fill("8")
        expect(replay.locator('.tg-node[aria-label^="a:"]')).to_contain_text("reused")
        assert not notebook.errors


def test_a_reload_at_a_gate_brings_the_buttons_back(lab):
    with lab.notebook("%%tagma\ntasks: [{id: ship, command: touch shipped, trigger: manual}]") as notebook:
        notebook.run_all()
        expect(notebook.button("Approve")).to_be_visible()
        notebook.save()
        notebook.page.reload()
        notebook.button("Approve").click()
        notebook.page.wait_for_function(
            "jupyterapp.shell.currentWidget.sessionContext.session.kernel.status === 'idle'"
        )
        expect(notebook.output(1)).to_contain_text("1 success")
        assert (notebook.folder / "shipped").exists()


def test_the_inbox_and_tab(lab):
    asks = "%%tagma r --background\ntasks: [{id: size, ask: 'How many?', outputs: {count: {type: number}}}]"
    with lab.notebook(
        asks, "import time\nwhile not r.pending: time.sleep(0.01)\n%tagma inbox", "%%tagma\ntasks:\n  - id: a\n    dep"
    ) as notebook:
        page = notebook.page
        notebook.run_all()
        inbox = notebook.output(2)
        inbox.get_by_label("count").fill("many")
        inbox.get_by_role("button", name="Submit").click()
        expect(inbox.locator(".tg-error").first).to_contain_text("number")
        inbox.get_by_label("count").fill("3")
        inbox.get_by_role("button", name="Submit").click()
        expect(inbox).to_contain_text("size is answered")
        expect(notebook.output(1)).to_contain_text("1 success")
        inbox.get_by_role("button", name="Refresh").click()
        expect(inbox).to_contain_text("No gates are open")
        editor = page.locator(".jp-Notebook .jp-Cell").nth(3).locator(".cm-content")
        editor.click()
        page.keyboard.press("Control+End")
        page.keyboard.press("Tab")
        page.locator(".jp-Completer").get_by_text("depends_on").click()
        expect(editor).to_contain_text("depends_on:")


def test_a_large_graph_opens_on_the_table(lab):
    tasks = "".join(f"- {{id: t{index}, command: echo, depends_on: gate}}\n" for index in range(400))
    with lab.notebook(f"%%tagma\ntasks:\n- {{id: gate, command: echo, trigger: manual}}\n{tasks}") as notebook:
        notebook.run_all()
        expect(notebook.page.locator(".tg-list tbody tr")).to_have_count(100)
        notebook.button("Show more (301 left)").click()
        expect(notebook.page.locator(".tg-list tbody tr")).to_have_count(401)
        notebook.button("Graph").click()
        notebook.page.get_by_label("Find a task").fill("t399")
        expect(notebook.node("t399")).to_be_in_viewport()


def test_serving_and_an_evals_grid(lab):
    evaluating = (
        "import tagma_nb\ntagma_nb.evaluate('tasks: [{id: a, command: echo no}]', [{'expected': 'yes'}], 'equals', 1)"
    )
    with lab.notebook("%tagma serve p.yaml", evaluating) as notebook:
        (notebook.folder / "p.yaml").write_text("start_on: {file: '*.csv'}\ntasks: [{id: a, command: echo}]")
        notebook.run_all()
        expect(notebook.output(1)).to_contain_text("● serving")
        (notebook.folder / "new.csv").touch()
        expect(notebook.output(1)).to_contain_text(": success.")
        notebook.button("Stop").click()
        expect(notebook.output(1)).to_contain_text("■ stopped")
        expect(notebook.output(2).locator("progress")).to_have_attribute("value", "1")
        notebook.output(2).locator("summary").click()
        expect(notebook.output(2).get_by_text("it gave 'no', not 'yes'").first).to_be_visible()


def test_a_double_click_on_cancel_leaves_the_clean_up_to_force_stop(lab):
    cell = (
        "%%tagma r\nhooks: {pipeline_error: touch begun; sleep 20; touch ended}\ntasks: [{id: a, command: sleep 600}]"
    )
    with lab.notebook(cell) as notebook:
        notebook.run_all()
        expect(notebook.node("a")).to_contain_text("running")
        notebook.button("Cancel").dblclick(delay=150)
        until((notebook.folder / "begun").exists)
        expect(notebook.page.locator(".tg-head .tg-badge")).to_contain_text("stopping")
        expect(notebook.button("Cancel")).to_be_disabled()
        notebook.button("Force stop").click()
        expect(notebook.output(1)).to_contain_text("aborted")
        assert not (notebook.folder / "ended").exists()


def test_a_password_is_typed_unseen_and_is_not_saved(lab):
    cell = """%%tagma r
tasks:
  - {id: login, ask: Who are you?, outputs: {user: {}, pin: {secret: true}}}
  - {id: use, command: "echo {{inputs.user}} {{inputs.pin}}", depends_on: login}"""
    with lab.notebook(cell) as notebook:
        notebook.run_all()
        notebook.page.get_by_label("user", exact=True).fill("ada")
        notebook.page.locator(".tg-card input[type=password]").fill("hunter22")
        notebook.button("Submit").click()
        expect(notebook.output(1)).to_contain_text("ada ***")
        assert "hunter22" not in str(notebook.save())
