"""A real `tagma ui` in Chromium, beside real terminals."""

import subprocess

import pytest
from playwright.sync_api import expect

from tagma_nb import evaluate, open_run, runs
from tagma_nb.store.memories import Memory
from tests.support.console import TAGMA, running_browser, running_console, tagma
from tests.support.lab import chromium
from tests.support.waiting import until

pytestmark = pytest.mark.posix

MARKUP = "<img src=x><b>bold</b>"
GATED = f"""
name: {MARKUP}
tasks:
  - {{id: build, command: echo built}}
  - {{id: ship, command: echo shipped > shipped, depends_on: build, trigger: {{type: manual, message: "{MARKUP}"}}}}
"""


@pytest.fixture(scope="module")
def browser():
    if not chromium():
        pytest.skip("Chromium is not on PATH; install it, or set CHROMIUM")
    with running_browser() as browser:
        yield browser


@pytest.fixture
def console(tmp_path):
    with running_console(tmp_path) as console:
        yield console


@pytest.fixture
def page(browser, console):
    errors = []
    with browser.new_context(base_url=console.url) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.goto(console.link())
        yield page
    assert errors == []


def click(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def node(page, name):
    return page.locator(f'.tg-node[aria-label^="{name}:"]')


def test_a_run_that_a_terminal_suspended_is_approved_and_finished(page, console, tmp_path):
    (tmp_path / "p.yaml").write_text(GATED)
    assert tagma(tmp_path, "run", "p.yaml").returncode == 3
    expect(page).to_have_title("(1) Overview · Tagma")
    expect(page.locator(".tg-index")).to_contain_text(MARKUP)
    assert (page.url, page.locator(".tg-page img").count()) == (f"{console.url}/", 0)
    page.get_by_role("link", name="Inbox").click()
    page.get_by_label("Comment").fill("looks right")
    click(page, "Approve")
    expect(page.get_by_role("log")).to_contain_text("ship is approved. The run is resumed.")
    expect(page.locator(".tg-run-list")).to_contain_text("success")
    assert (open_run(None, tmp_path).success, (tmp_path / "shipped").read_text()) == (True, "shipped\n")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator(".tg-facts")).to_contain_text("looks right")
    page.reload()
    node(page, "build").click()
    expect(page.locator(".tg-panel")).to_contain_text("built")
    click(page, "Earlier event")
    expect(page.locator(".tg-sticky .tg-badge")).to_contain_text("running")
    page.go_back()
    expect(page.locator("h1")).to_have_text("Inbox")


def test_a_run_that_needs_its_notebook_keeps_the_answer_and_says_so(page, load):
    script = load("tasks: [{id: fit, python: fit, trigger: manual}]").start(
        namespace={"fit": lambda: 1}, background=True
    )
    script.control.leave_unattended()
    page.goto(f"/runs/{script.wait().id}")
    click(page, "Approve")
    expect(page.locator(".tg-notice")).to_contain_text("needs fit, from the notebook")
    assert script.resume().success


def test_the_run_of_another_process_is_shown_live(page, tmp_path):
    (tmp_path / "p.yaml").write_text("""
tasks:
  - {id: first, command: "until test -e one; do sleep 0.05; done; echo waited"}
  - {id: second, command: "until test -e two; do sleep 0.05; done", depends_on: first}
  - {id: ask, ask: "Which colour?"}
""")
    with subprocess.Popen([*TAGMA, "run", "p.yaml"], cwd=tmp_path, stdin=subprocess.DEVNULL) as terminal:
        try:
            page.get_by_role("link", name="p", exact=True).click()
            expect(node(page, "first")).to_have_attribute("data-look", "running")
            expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
            page.get_by_label("Your answer").fill("teal")
            click(page, "Submit")
            expect(node(page, "ask")).to_have_attribute("data-look", "success")
            node(page, "first").click()
            (tmp_path / "one").touch()
            expect(node(page, "second")).to_have_attribute("data-look", "running")
            expect(page.locator(".tg-panel pre").last).to_have_text("waited")
        finally:
            for name in ("one", "two"):
                (tmp_path / name).touch()
    expect(page.get_by_role("button", name="Play")).to_be_visible()
    assert (terminal.returncode, open_run(None, tmp_path)["ask"].value) == (0, "teal")


def test_runs_are_started_from_a_form_and_then_filtered_and_compared(page, console, tmp_path):
    (tmp_path / "order.yaml").write_text("""
name: order
inputs: {count: {type: integer, required: true}, size: {enum: [small, large], default: small}}
tasks: [{id: pack, command: "echo {{inputs.count}} {{inputs.size}}", trigger: manual}]
""")

    def start(count):
        page.get_by_label("count").fill(count)
        click(page, "Start")

    page.get_by_role("link", name="Pipelines").click()
    page.get_by_role("link", name="order.yaml").click()
    start("many")
    expect(page.locator(".tg-field").first).to_contain_text("must be a whole number")
    start("2")
    click(page, "Approve")
    expect(page.locator(".tg-sticky .tg-badge")).to_contain_text("success")
    assert open_run(None, tmp_path)["pack"].value == "2 small"
    page.goto("/pipelines/order.yaml")
    start("3")
    expect(page.locator(".tg-card")).to_contain_text("echo 3 small")
    page.get_by_role("link", name="Runs", exact=True).click()
    page.get_by_label("Status").select_option("success")
    expect(page).to_have_url(f"{console.url}/runs?status=success")
    expect(page.get_by_role("checkbox")).to_have_count(1)
    page.get_by_role("checkbox").check()
    click(page, "Compare two")
    expect(page.locator(".tg-notice")).to_have_text("Tick exactly two runs to compare them.")
    page.get_by_label("Status").select_option("")
    page.get_by_role("checkbox", checked=False).check()
    click(page, "Compare two")
    expect(page.locator(".tg-runs tr", has_text="count")).to_have_text("Inputscount23")
    expect(node(page, "pack")).to_have_count(2)
    console.process.terminate()
    expect(page.locator(".tg-notice")).to_contain_text("cannot be reached")
    until(lambda: console.process.poll() == 0)
    assert [run.status for run in runs(tmp_path)] == ["suspended", "success"]


def test_older_runs_are_found_by_a_filter_and_shown_on_request(page, load):
    pipeline = load("tasks: [{id: a, python: nothing}]")
    for number in range(52):
        pipeline.run(namespace={"nothing": lambda: None}, label=f"try {number:02}")
    page.goto("/runs?text=try+00")
    expect(page.locator(".tg-tag")).to_have_text(["try 00"])
    page.get_by_label("Find a run").fill("")
    expect(page.locator(".tg-tag")).to_have_count(50)
    click(page, "Show 2 older runs")
    expect(page.locator(".tg-tag")).to_have_count(52)


def test_evals_are_compared_and_memories_corrected(page, load, tmp_path):
    cases = [{"id": word, "input": {"word": word}, "expected": word.upper()} for word in "abcdefgh"]
    for shout in (lambda word: word, lambda word: word.upper()):
        evaluate(load("tasks: [{id: shout, python: shout}]"), cases, "equals", 1, namespace={"shout": shout})
    page.get_by_role("link", name="Evals").click()
    page.get_by_role("link", name="improved").click()
    expect(page.locator(".tg-page")).to_contain_text("8 did better and 0 worse")

    memory = Memory("shop", tmp_path)
    memory[MARKUP] = f"\n</textarea>{MARKUP}"
    page.get_by_role("link", name="Memories").click()
    page.get_by_role("link", name="shop").click()
    card = page.locator(".tg-note", has=page.get_by_role("heading", name=MARKUP))
    expect(card.locator("textarea")).to_have_value(memory[MARKUP])
    card.locator("textarea").fill("opens\nat nine")
    click(card, "Save")
    expect(card).to_contain_text("Saved")
    assert memory[MARKUP] == "opens\nat nine"
    memory[MARKUP] = "opens at ten"
    card.locator("textarea").fill("opens at eight")
    click(card, "Save")
    expect(page.locator(".tg-notice")).to_contain_text("changed by another writer")
    expect(card.locator("textarea")).to_have_value("opens at eight")
    click(card, "Delete")
    click(card, "Bring it back")
    expect(card.locator("textarea")).to_have_value("opens at ten")


def test_a_new_pipeline_is_written_in_the_editor_and_started(page, tmp_path):
    text = "# Mine\ntasks: [{id: greet, command: echo hello}]\n"
    page.goto("/pipelines")
    page.get_by_label("Name of a new file").fill("hello")
    click(page, "New pipeline")
    page.get_by_label("YAML").fill(text)
    expect(node(page, "greet")).to_be_visible()
    page.get_by_role("link", name="Inbox").click()
    expect(page.locator("h1")).to_have_text("Inbox")
    page.go_back()
    expect(page.get_by_label("YAML")).to_have_value(text)
    assert not (tmp_path / "hello.yaml").exists()
    click(page, "Apply")
    page.get_by_role("link", name="Start a run").click()
    click(page, "Start")
    expect(node(page, "greet")).to_have_attribute("data-look", "success")
    assert (tmp_path / "hello.yaml").read_text() == text
