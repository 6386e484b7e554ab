"""Judging and answering a gate, with the mouse and the keyboard, on a small screen."""

import json

import pytest
from playwright.sync_api import expect

SMALL = {"width": 1280, "height": 720}
DRAFTS = """%%tagma r
tasks:
  - {id: draft, command: "echo draft {{inputs.lap}} {{inputs.previous}}"}
  - {id: review, command: echo, depends_on: draft, trigger: manual, loop: {to: draft, after: rejection, max_laps: 5}}
  - {id: publish, command: echo, depends_on: review}"""
MODEL = """import pandas, matplotlib.pyplot as plt
from IPython.display import HTML, Markdown
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
def fit(): return make_pipeline(StandardScaler(), Ridge())
def scores(): return pandas.DataFrame({'fold': [1, 2], 'r2': [0.91, 0.87]})
def curve(): plt.figure(figsize=(4, 2)); plt.plot([1, 3, 2])
def notes(): return Markdown('**Good** enough')
def page(): return HTML('<img src="http://127.0.0.1:9/x" onerror="parent.hacked = 1"><script>parent.hacked = 1</script>')"""
EXPORT = """%%tagma r
tasks:
  - {id: fit, python: fit}
  - {id: scores, python: scores}
  - {id: curve, python: curve}
  - {id: notes, python: notes}
  - {id: page, python: page}
  - {id: export, command: echo, depends_on: [fit, scores, curve, notes, page], trigger: {type: manual, timeout: 1h}}"""
FORM = """%%tagma r
tasks:
  - id: order
    ask: What would you like?
    outputs:
      size: {enum: [small, large]}
      count: {type: number, default: 2}
      copies: {type: number, schema: {minimum: 1}}
      note: {type: string, default: gift}"""


def test_sending_back_in_a_loop_and_stopping(lab):
    with lab.notebook(DRAFTS, **SMALL) as notebook:
        card = notebook.page.locator(".tg-card")
        notebook.run_all()
        expect(card).to_contain_text(
            "Send back takes your comment to draft for lap 2 of 5. Stop ends review and skips 1 task"
        )
        card.get_by_label("Comment").fill("shorter")
        notebook.button("Send back").click()
        expect(card).to_contain_text("draft 2 shorter")
        notebook.button("Stop").click()
        expect(notebook.output(1).locator(".tg-head")).to_contain_text("rejected")
        expect(notebook.output(1).locator(".tg-cause")).to_contain_text("stopped by")


def test_a_card_shows_what_came_before_it_as_the_notebook_would_and_safely(lab):
    with lab.notebook(MODEL, EXPORT) as notebook:
        page, card = notebook.page, notebook.page.locator(".tg-card")
        page.on("response", lambda response: response.url.endswith(":9/x") and notebook.errors.append("fetched"))
        notebook.run_all()
        expect(card.locator("table")).to_contain_text("0.91", timeout=60_000)
        expect(card.locator("img")).to_be_visible()
        expect(card.locator("strong")).to_have_text("Good")
        expect(card.frame_locator("iframe >> nth=0").locator("label", has_text="Ridge")).to_be_visible()
        expect(card).to_contain_text("Answer by")
        assert (page.evaluate("window.hacked"), notebook.errors) == (None, [])


def test_a_form_marks_every_wrong_field_and_enter_submits(lab):
    with lab.notebook(FORM, "r['order'].value") as notebook:
        page = notebook.page
        notebook.run_all()
        for name, text in {"count": "", "note": "", "copies": "0"}.items():
            page.get_by_label(name, exact=True).fill(text)
        page.keyboard.press("Enter")
        errors = page.locator(".tg-field .tg-error:visible")
        expect(errors).to_have_text(
            ["This needs an answer.", "This needs an answer.", "0 is less than the minimum of 1."]
        )
        page.locator(".tg-card select").select_option("large")
        page.get_by_label("count", exact=True).fill("3")
        page.get_by_label("copies", exact=True).fill("1")
        page.keyboard.press("Enter")
        expect(notebook.output(2)).to_contain_text("{'size': 'large', 'count': 3, 'copies': 1, 'note': ''}")


def test_keys_in_a_widget_do_not_reach_the_notebook(lab):
    first = "%%tagma done\ntasks: [{id: a, prompt: Hi, driver: scripted}]"
    with lab.notebook(first, "done.show()", "done['a'].chat()", FORM) as notebook:
        page = notebook.page
        notebook.run_all()
        for control in (
            page.locator(".tg-card select"),
            page.get_by_label("Event", exact=True),
            notebook.button("Fit").last,
        ):
            control.click()
            page.keyboard.press("Escape")
            page.keyboard.type("axdd")
            expect(page.locator(".jp-Notebook .jp-Cell")).to_have_count(5)
            expect(control).to_be_focused()
        page.get_by_label("Message").click()
        page.keyboard.type("one")
        page.keyboard.press("Shift+Enter")
        page.keyboard.type("two")
        expect(page.get_by_label("Message")).to_have_value("one\ntwo")


@pytest.mark.parametrize("count", [8, 16, 60])
def test_on_a_small_screen_labels_the_panel_and_next_can_be_seen(lab, count):
    tasks = [{"id": f"step_{n}", "command": "seq 30", "depends_on": [f"step_{n - 1}"][:n]} for n in range(count)]
    with lab.notebook(f"%%tagma r --step\n{json.dumps({'tasks': tasks})}", **SMALL) as notebook:
        page = notebook.page
        notebook.run_all()
        notebook.button("Next").click()
        expect(page.locator(".tg-head .tg-badge")).to_contain_text("paused")
        assert notebook.node("step_0").bounding_box()["height"] >= 0.85 * 62
        notebook.node("step_0").click()
        expect(page.locator(".tg-panel .tg-title")).to_be_in_viewport()
        expect(notebook.button("Next")).to_be_in_viewport()
        notebook.button("Run the rest").click()
        picture = page.locator(".tg-picture img")
        assert picture.evaluate("each => each.width / each.naturalWidth") >= 0.85
        page.locator('.tg-picture [data-task="5"]').click()
        expect(page.locator('tr:has([data-row="5"]) pre').first).to_be_in_viewport()
