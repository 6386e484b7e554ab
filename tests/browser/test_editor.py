from playwright.sync_api import expect

FUNCTIONS = "laps = []\ndef draft(): laps.append(1); return len(laps)"
REPLY = '{type: scripted, replies: "tasks: [draft]"}'


def test_a_loop_is_built_from_nothing_and_run(lab):
    with lab.notebook(FUNCTIONS, "%%tagma r --edit", "print('laps:', r['publish'].value)") as notebook:
        page, editor = notebook.page, notebook.output(2)
        yaml = editor.locator(".tg-source textarea")
        for index in range(3):
            notebook.run_cell(index)
        editor.get_by_label("Add", exact=True).select_option("draft()")
        expect(notebook.node("draft")).to_be_visible()
        editor.get_by_label("Add", exact=True).select_option("command")
        expect(notebook.node("command")).to_be_visible()
        editor.locator('[data-field="id"]').fill("publish")
        page.keyboard.press("Tab")
        editor.locator('[data-field="command"]').fill("echo {{inputs.drafd}}")
        page.keyboard.press("Enter")
        expect(notebook.node("publish")).to_have_attribute("aria-label", "publish: has a problem")
        notebook.button("Fix").click()
        expect(editor.locator(".tg-edge")).to_have_count(1)
        notebook.node("publish").drag_to(notebook.node("draft"))
        expect(editor.locator(".tg-back")).to_contain_text("up to 3 laps")
        notebook.button("Undo").click()
        expect(editor.locator(".tg-back")).to_have_count(0)
        page.keyboard.press("Control+Shift+Z")
        expect(editor.locator(".tg-back")).to_have_count(1)
        yaml.fill(f"# Mine\n{yaml.input_value()}")
        editor.get_by_label("Driver to ask").fill(REPLY)
        editor.get_by_label("Request", exact=True).fill("Only draft")
        page.keyboard.press("Enter")
        expect(editor.locator(".tg-diff")).to_contain_text("+tasks: [draft]")
        notebook.button("Discard").click()
        notebook.button("Apply").click()
        expect(editor).to_contain_text("Applied. Run the cell.")
        assert notebook.save().cells[2].source.startswith("%%tagma r\n# Mine\ntasks:\n  - draft\n  - id: publish\n")
        for index in (2, 3):
            notebook.run_cell(index)
        expect(notebook.output(3)).to_contain_text("laps: 3")


def test_tasks_are_connected_by_keyboard_and_a_cell_that_changed_is_not_overwritten(lab):
    with lab.notebook("%%tagma --edit\ntasks: [{id: a, command: ls}, {id: b, command: ls}]") as notebook:
        page, editor = notebook.page, notebook.output(1)
        notebook.run_all()
        notebook.node("a").focus()
        page.keyboard.press("Enter")
        editor.get_by_label("Connect to").focus()
        for key in ("ArrowDown", "ArrowDown", "Enter"):
            page.keyboard.press(key)
        expect(editor.locator(".tg-source textarea")).to_have_value(
            "tasks: [{id: a, command: ls}, {id: b, command: ls, depends_on: a}]\n"
        )
        page.evaluate("jupyterapp.shell.currentWidget.model.cells.get(1).sharedModel.setSource('%%tagma\\n# Mine')")
        notebook.button("Apply").click()
        expect(editor).to_contain_text("The cell has changed")
        assert notebook.save().cells[1].source == "%%tagma\n# Mine"
