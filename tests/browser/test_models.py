"""A review table, a model's tool calls and a stored chat."""

from playwright.sync_api import expect

ROWS = """rows = [{"text": f"Ticket <b>{n}</b>: I was charged twice", "team": "billing", "hours": 2} for n in range(1000)]
rows[5]["team"] = None"""
REVIEW = """%%tagma r
tasks:
  - id: check
    ask: "{{inputs.item.text}}"
    for_each: rows
    outputs: {team: {enum: [billing, tech]}, hours: {type: number}}"""
TOOLS = """%%tagma r
tasks:
  - id: help
    prompt: Refund the order
    tools: [stock, {python: refund, approve: true}]
    driver:
      type: scripted
      replies: [{tool: stock, arguments: {sku: A1}}, {tool: refund, arguments: {amount: 12}}, It is refunded.,
                {tool: refund, arguments: {amount: 3}}, And the postage.]"""
SHOP = "def stock(sku): return {'left': 0}\ndef refund(amount): return 'paid'"


def test_a_thousand_rows_are_reviewed_by_keyboard(lab):
    with lab.notebook(
        ROWS, REVIEW, "print(r['check'].value[:3], r['check'].value[5], len(r['check'].value))"
    ) as notebook:
        page, table = notebook.page, notebook.page.locator(".tg-review")
        notebook.run_all()
        count = table.locator("> [role=status]")  # Playwright's search by role or label is slow among so many rows.
        expect(count).to_contain_text("1,000 rows left", timeout=60_000)
        expect(table.locator("tbody tr").first).to_contain_text("Ticket <b>0</b>")
        table.locator('[aria-label="team of row 0"]').focus()
        for key in ("t", "Enter", "Tab", "7", "ArrowDown", "9", "Enter"):
            page.keyboard.press(key)
        expect(count).to_contain_text("998 rows left")
        table.locator(".tg-yes").click()
        expect(count).to_contain_text("1 row left, 1 to correct", timeout=60_000)
        table.locator('[aria-label="team of row 5"]').focus()
        page.keyboard.type("t\n")
        edited = "[{'team': 'tech', 'hours': 2}, {'team': 'billing', 'hours': 7}, {'team': 'billing', 'hours': 9}]"
        expect(notebook.output(3)).to_contain_text(f"{edited} {{'team': 'tech', 'hours': 2}} 1000")


def test_a_review_in_the_inbox(lab):
    start = REVIEW.replace("%%tagma r", "%%tagma r --background")
    wait = "import time\nwhile len(r.pending) < 3: time.sleep(0.05)\n%tagma inbox"
    with lab.notebook(ROWS + "\nrows = rows[:3]", start, wait) as notebook:
        notebook.run_all()
        inbox = notebook.output(3)
        inbox.get_by_label("team of row 1").select_option("tech")
        inbox.get_by_role("button", name="Accept the rest").click()
        expect(inbox).to_contain_text("3 rows of check are answered")
        expect(notebook.output(2)).to_contain_text("success")


def test_tool_calls_are_shown_and_a_chat_outlasts_its_kernel(lab):
    with lab.notebook(SHOP, TOOLS, "r['help'].chat()") as notebook:
        page, chat = notebook.page, notebook.output(3)
        notebook.run_all()
        expect(page.locator(".tg-card")).to_contain_text("wants to call refund")
        expect(page.locator(".tg-panel")).to_contain_text('stock{"sku":"A1"}{"left":0}')
        notebook.button("Approve").click()
        chat.get_by_label("Message").fill("The postage too")
        page.keyboard.press("Enter")
        chat.get_by_role("button", name="Approve").click()
        expect(chat.locator(".tg-live")).to_contain_text("And the postage.")
        expect(page.locator(".tg-stand-in")).to_contain_text("And the postage.")
