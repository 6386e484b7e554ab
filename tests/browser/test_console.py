from playwright.sync_api import expect

from tagma_nb import open_run


def test_the_console_in_a_cell_starts_a_pipeline_with_the_notebooks_function(lab):
    with lab.notebook("def fit():\n    return 7", "%tagma ui") as notebook:
        (notebook.folder / "p.yaml").write_text("tasks: [{id: fit, python: fit, trigger: manual}]")
        notebook.run_all()
        console = notebook.output(2)
        console.get_by_role("link", name="Pipelines").click()
        console.get_by_role("link", name="p.yaml").click()
        notebook.button("Start").click()
        notebook.button("Approve").click()
        expect(notebook.button("Play")).to_be_visible()
        assert (open_run(None, notebook.folder)["fit"].value, notebook.errors) == (7, [])
