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
