"""A run as its user meets it, in a real JupyterLab."""

import nbformat
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from tests.support.waiting import FAMILY, FAMILY_SIZE, is_alive, pids_in

GATED = """%%tagma r
tasks:
  - {id: build, command: echo built}
  - id: ship
    command: echo {{inputs.build}} | tee -a shipped
    depends_on: build
    trigger: {type: manual, message: Ship it?}
"""


def test_run_all_waits_for_approve_and_leaves_a_view_that_needs_no_kernel(lab):
    with lab.notebook(GATED, "print('then', r['ship'].value, r['ship'].reason)") as notebook:
        notebook.run_all()
        card = notebook.page.locator(".tg-card")
        expect(card).to_contain_text("Ship it?")
        expect(card).to_contain_text("echo built | tee -a shipped")
        expect(notebook.node("build")).to_contain_text("✓ success")
        expect(notebook.output(2)).to_be_empty()
        card.get_by_label("Comment").press_sequentially("looks good")
        notebook.button("Approve").dblclick()
        expect(notebook.output(2)).to_contain_text("then built approved by")
        expect(notebook.output(2)).to_contain_text("looks good")
        assert (notebook.folder / "shipped").read_text() == "built\n"
        assert all(url.startswith((lab.url, "data:", "blob:")) for url in notebook.requests)
        assert not notebook.errors
        saved = notebook.save()
    assert "data:image/svg+xml" in HTMLExporter().from_notebook_node(saved)[0]
    saved.cells.append(nbformat.v4.new_markdown_cell("This edit makes the copy untrusted."))
    for cell in saved.cells:
        cell.metadata.pop("trusted", None)
    nbformat.write(saved, notebook.folder / "copy.ipynb")
    with lab.open(notebook.folder / "copy.ipynb") as copy:
        picture = copy.output(1).locator("img")
        expect(picture).to_be_visible()
        assert picture.evaluate("image => image.naturalWidth") > 200
        assert copy.output(1).locator("style").count() == 0
        expect(copy.output(1).locator("tr", has_text="ship").first).to_contain_text("✓ success")


def test_reject_by_keyboard_stops_run_all(lab):
    with lab.notebook(GATED, "print('then')") as notebook:
        notebook.run_all()
        notebook.page.get_by_label("Comment").focus()
        notebook.page.keyboard.type("dd no")  # The notebook's own shortcuts would delete the cell.
        for key in ("Tab", "Tab", "Enter"):
            notebook.page.keyboard.press(key)
        expect(notebook.output(1)).to_contain_text("RunFailed")
        expect(notebook.output(1).locator(".tg-cause")).to_contain_text("dd no")
        expect(notebook.output(2)).to_be_empty()
        assert not (notebook.folder / "shipped").exists()


def test_cancel_works_under_endless_output_and_interrupt_works(lab):
    flood = "%%tagma --no-raise\ntasks:\n- id: flood\n  command: while :; do yes | head -c 2000000; sleep 0.02; done"
    with lab.notebook(flood, f"%%tagma\ntasks:\n- id: a\n  command: |\n    {FAMILY}") as notebook:
        notebook.run_all()
        notebook.node("flood").click()
        expect(notebook.page.locator(".tg-panel")).to_contain_text("bytes cut")
        notebook.button("Cancel").click()
        expect(notebook.output(1).locator(".tg-static")).to_contain_text("■ cancelled")
        pids = pids_in(notebook.folder / "pids", FAMILY_SIZE)
        notebook.command("notebook:interrupt-kernel")
        expect(notebook.output(2)).to_contain_text("RunFailed: the run was interrupted")
        assert not any(map(is_alive, pids))


def test_output_is_live_and_stays_text_and_nodes_stay_still(lab):
    cell = r"""%%tagma
tasks:
  - id: bar
    name: <img src=x onerror="window.owned=1">
    command: |
      printf '\033[31m<script>window.owned=1</script>\033[0m caf\351\n'
      printf '\r10%%'; until [ -e go ]; do sleep 0.05; done; printf '\r99%%'; sleep 600
  - {id: next, command: echo, depends_on: bar}
  - {id: fails, command: "until [ -e go ]; do sleep 0.05; done; exit 1"}
"""
    with lab.notebook(cell) as notebook:
        notebook.run_all()
        notebook.node("bar").focus()
        place = notebook.node("next").get_attribute("transform")
        notebook.page.keyboard.press("Enter")
        log = notebook.page.locator(".tg-panel pre").last
        expect(log).to_have_text("<script>window.owned=1</script> caf\ufffd\n10%")
        (notebook.folder / "go").touch()
        expect(log).to_have_text("<script>window.owned=1</script> caf\ufffd\n99%")
        expect(notebook.node("fails")).to_contain_text("✗ failed")
        assert notebook.node("next").get_attribute("transform") == place
        light = notebook.node("next").locator(".tg-name").evaluate("text => getComputedStyle(text).fill")
        notebook.set_theme("Dark")
        expect(notebook.node("next").locator(".tg-name")).not_to_have_css("fill", light)
        notebook.set_theme("Light")
        notebook.button("Cancel").click()
        expect(notebook.output(1).locator(".tg-static")).to_contain_text("<img src=x")
        assert notebook.page.evaluate("window.owned") is None


def test_a_form_asks_again_and_laps_and_items_can_be_paged_through(lab):
    cell = """%%tagma r
tasks:
  - id: spin
    command: echo pass {{inputs.lap}}
    loop: {to: spin, when: lap < 2, max_laps: 5}
  - id: each
    for_each: [red, blue]
    command: echo colour {{inputs.item}}
  - {id: never, command: echo, when: 1 > 2}
  - id: choose
    ask: Which size?
    outputs: {size: {type: enum, enum: [small, large]}, count: {type: number}, gift: {type: boolean, default: false}}
"""
    with lab.notebook(cell, "r['choose'].value") as notebook:
        notebook.run_all()
        page, panel = notebook.page, notebook.page.locator(".tg-panel")
        expect(page.locator(".tg-back text")).to_have_text("lap 2 of 5")
        expect(page.locator(".tg-back path")).not_to_have_css("stroke-dasharray", "none")
        notebook.node("spin").click()
        expect(panel).to_contain_text("pass 2")
        notebook.button("Earlier lap or attempt").click()
        expect(panel).to_contain_text("pass 1")
        expect(notebook.node("each")).to_contain_text("2/2")
        notebook.node("each").click()
        notebook.button("each[1]").click()
        expect(panel.locator("pre").last).to_have_text("colour blue")
        notebook.button("‹ Back").click()
        expect(notebook.button("each[0]")).to_be_visible()
        notebook.node("never").click()
        expect(panel).to_contain_text("when: 1 > 2 is false")
        notebook.button("Close").click()
        expect(panel).to_be_hidden()

        page.get_by_label("size").select_option("large")
        page.get_by_label("count").fill("two")
        notebook.button("Submit").click()
        expect(page.locator(".tg-error:visible")).to_contain_text("must be a number")
        page.get_by_label("count").fill("2")
        notebook.button("Submit").click()
        expect(notebook.output(2)).to_contain_text("{'size': 'large', 'count': 2, 'gift': False}")


def test_an_agent_streams_unasked_and_can_be_chatted_with(lab):
    plugin = """
import asyncio, os
from tagma_nb.plugins import Usage, register_plugin
class Slow:
    async def run(self, options, request, context):
        context.write("Thinking aloud")
        while not os.path.exists("go"):
            await asyncio.sleep(0.02)
        context.add_usage(Usage(1200, 34, cost_usd=0.05))
        return f"**Answer {request.call}** <img src=x>"
register_plugin("drivers", "slow", Slow)
"""
    with lab.notebook(
        plugin,
        "%%tagma r\ntasks: [{id: a, prompt: Hi, driver: slow}, {id: b, ask: Done, depends_on: a}]",
        "r['a'].chat()",
    ) as notebook:
        notebook.run_all()
        panel = notebook.page.locator(".tg-panel")
        expect(panel).to_contain_text("Thinking aloud")
        (notebook.folder / "go").touch()
        expect(panel.locator("strong")).to_have_text("Answer 1")
        expect(panel).to_contain_text("1,200 tokens in, 34 out · $0.0500")
        assert panel.locator("img").count() == 0
        notebook.page.get_by_label("Your answer").fill("yes")
        notebook.button("Submit").click()
        (notebook.folder / "go").unlink()
        notebook.page.get_by_label("Message").fill("Go on")
        notebook.page.keyboard.press("Enter")
        expect(notebook.output(3)).to_contain_text("Thinking aloud")
        notebook.button("Stop").click()
        expect(notebook.output(3).get_by_role("alert")).to_contain_text("aborted")
        (notebook.folder / "go").touch()
        notebook.button("Send").click()
        expect(notebook.output(3).locator("strong").last).to_have_text("Answer 2")
