"""The JupyterLab extension: highlighting, runs that come back after a reload, and marks on hidden tabs."""

import json
import re

import pytest
from playwright.sync_api import expect

GATED = "%%tagma r\ntasks: [{id: ship, command: echo shipped, trigger: manual}]"
HIGHLIGHTED = """# Comments may come first.
%%tagma release --step
tasks:
  - id: build
    command: echo it's {{inputs.version | raw}} {{.ID}} {{{{inputs.escaped}}}}
  - {id: ship, command: "echo {{inputs.build}}", trigger: manual}
  - id: notes
    prompt: |
      Write the notes for {{inputs.item.text}}, if any."""
MARK = re.compile("^◆ Needs you · [^◆]+$")


def editor(notebook, index):
    return notebook.page.locator(".jp-Notebook .jp-Cell").nth(index).locator(".cm-content")


def colour(locator):
    return locator.evaluate("element => getComputedStyle(element).color")


def set_hidden(page, is_hidden):
    """A headless browser's pages are always visible."""
    page.evaluate(
        """value => {
            Object.defineProperty(document, "hidden", { value, configurable: true });
            document.dispatchEvent(new Event("visibilitychange"));
        }""",
        is_hidden,
    )


def test_a_cell_is_yaml_for_as_long_as_it_starts_with_the_magic(lab):
    with lab.notebook(HIGHLIGHTED, "text = '{{inputs.a}}'") as notebook:
        pipeline, other, keyboard = editor(notebook, 1), editor(notebook, 2), notebook.page.keyboard
        marks = pipeline.locator(".tg-placeholder")
        expect(marks).to_have_text(["{{inputs.version | raw}}", "{{inputs.build}}", "{{inputs.item.text}}"])
        seen = set()
        for theme in ("Light", "Dark"):
            notebook.set_theme(theme)
            seen |= {colour(each) for each in (pipeline, pipeline.get_by_text("trigger", exact=True), marks.first)}
        assert len(seen) == 6

        expect(other).to_have_attribute("data-language", "python")
        other.click()
        keyboard.press("Control+Home")
        keyboard.type("%%tagma\n")
        expect(other).to_have_attribute("data-language", "yaml")
        expect(other.locator(".tg-placeholder")).to_have_count(1)
        keyboard.press("Backspace")
        expect(other).to_have_attribute("data-language", "python")
        expect(other.locator(".tg-placeholder")).to_have_count(0)

        pipeline.click()
        keyboard.press("Control+End")
        keyboard.type("\nBe brief.")
        assert notebook.save().cells[1].source == f"{HIGHLIGHTED}\n      Be brief."
        assert not notebook.errors


def test_an_unsaved_run_comes_back_after_a_reload_and_so_does_the_next_in_the_queue(lab):
    asks = "%%tagma size\ntasks: [{id: count, ask: 'How many?', outputs: {count: {type: number}}}]"
    with lab.notebook(GATED, asks) as notebook:
        notebook.run_all()
        expect(notebook.button("Approve")).to_be_visible()
        notebook.page.reload()
        notebook.output(1).get_by_role("button", name="Approve").click()
        expect(notebook.output(1).locator(".tg-static")).to_contain_text("1 success")
        notebook.output(2).get_by_label("count", exact=True).fill("3")
        notebook.button("Submit").click()
        expect(notebook.output(2).locator(".tg-static")).to_contain_text("1 success")
        cells = notebook.save().cells
        assert [(cell.execution_count, len(cell.outputs)) for cell in cells[1:]] == [(2, 2), (3, 2)]
        assert "is running" not in json.dumps(cells)
        assert not notebook.errors


BLOCKING = (
    "from tagma_nb import load_pipeline\nload_pipeline('tasks: [{id: ship, command: echo, trigger: manual}]').run()"
)


@pytest.mark.parametrize("source", [GATED.replace(" r\n", " r --background\n"), BLOCKING], ids=["background", "api"])
def test_a_cell_that_was_never_saved_comes_back_with_its_run(lab, source):
    with lab.notebook() as notebook:
        notebook.page.evaluate(
            "source => { jupyterapp.shell.currentWidget.model.sharedModel.addCell({ cell_type: 'code', source }) }",
            source,
        )
        notebook.run_all()
        expect(notebook.button("Approve")).to_be_visible()
        notebook.page.reload()
        notebook.button("Approve").click()
        expect(notebook.output(1).locator(".tg-static")).to_contain_text("1 success")
        assert [cell.source for cell in notebook.save().cells] == ["%load_ext tagma_nb", source]


def test_a_gate_marks_a_hidden_tab_until_it_is_seen_answered_or_gone(lab):
    with lab.notebook(GATED) as notebook:
        page = notebook.page
        set_hidden(page, True)
        notebook.run_all()
        expect(page).to_have_title(MARK)
        page.evaluate("document.title = 'renamed'")
        expect(page).to_have_title("◆ Needs you · renamed")
        set_hidden(page, False)
        expect(page).to_have_title("renamed")
        set_hidden(page, True)
        expect(page).to_have_title(MARK)
        tab = page.locator('.lm-TabBar-tab[data-tagma="gate"]')
        expect(tab).to_have_count(1)
        notebook.button("Approve").click()
        expect(page).not_to_have_title(MARK)
        expect(tab).to_have_count(0)

        expect(notebook.output(1).locator(".tg-static")).to_be_visible()
        notebook.run_cell(1)
        expect(page).to_have_title(MARK)
        page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        expect(page).not_to_have_title(MARK)
        assert not notebook.errors
