import pytest
from playwright.sync_api import expect

from tests.support.lab import chromium, running_lab


@pytest.mark.skipif(not chromium(), reason="Chromium is not on PATH; install it, or set CHROMIUM")
def test_a_gate_is_approved_in_notebook_7(tmp_path_factory):
    cells = "%%tagma r\ntasks: [{id: ship, command: echo done, trigger: manual}]", "print(r['ship'].value)"
    with (
        running_lab(tmp_path_factory.mktemp("nb"), "notebook", "notebooks") as server,
        server.notebook(*cells) as notebook,
    ):
        notebook.run_all()
        expect(notebook.node("ship")).to_contain_text("needs you")
        notebook.button("Approve").click()
        expect(notebook.output(2)).to_contain_text("done")

        # The extension works here too. Nothing has been saved.
        expect(notebook.page.locator('.cm-content[data-language="yaml"]')).to_have_count(1)
        notebook.run_cell(1)
        expect(notebook.button("Approve")).to_be_visible()
        notebook.page.reload()
        notebook.button("Approve").click()
        expect(notebook.output(1).locator(".tg-static")).to_contain_text("1 success")
