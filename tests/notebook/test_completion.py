import pytest

from tagma_nb.notebook.completion import complete, complete_command

VARIABLES = {"clean": lambda: 0, "class_count": 3, "_hidden": print}
TOP = "%%tagma\ntasks:\n  - id: fetch-data\n    command: echo {a: b} '{'\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("%%tagma\nta|", ["tasks: "]),
        ("%%tagma\npipeline:\n  tracks:\n    - id: a\n      on_|", ["on_failure: "]),
        ("%%tagma r --no|", ["--no-raise", "--no-cache"]),
        (TOP + "    outputs: {score: {type: number}, size: {}}\n  - {id: b, command: '{{inputs.s|", ["score", "size"]),
        (
            TOP + "    outputs:\n      score:\n        schema: {}\n      size: {}\n  - id: b\n    ask: {{inputs.s|",
            ["score", "size"],
        ),
        (TOP + "    dep|", ["depends_on: "]),
        (TOP + "    comm|", []),
        (TOP + "  - id: b\n    comm|", ["command: "]),
        (TOP + "  - i|", ["id: ", "inputs: "]),
        (TOP + "max_co|", ["max_concurrency: ", "max_cost_usd: "]),
        (TOP + "  - id: b\n    depends_on: |", ["fetch-data"]),
        (TOP + "  - id: b\n    depends_on: [x, fetch-|]\n  - id: fetch-more", ["fetch-data", "fetch-more"]),
        (TOP + "  - id: b\n    depends_on:\n      - f|", ["fetch-data"]),
        (TOP + "  - {id: b, python: cl|}", ["clean"]),
        (TOP + "  - {id: b, depends_on: [fetch-data], act|", ["activation: "]),
        (TOP + "    activation: a|", ["all", "any", "always"]),
        (TOP + "    loop: {to: a, on_limit: |}", ["fail", "continue", "ask"]),
        (TOP + "    loop:\n      - to: a\n        max|", ["max_laps: "]),
        (TOP + "    driver: scr|", ["scripted"]),
        (TOP + "    trigger: {type: m|", ["manual"]),
        (TOP + "    trigger:\n      type: manual\n      me|", ["message: ", "metadata: "]),
        (TOP + "    permissions: {write: |", ["true", "false"]),
        (TOP + "    outputs:\n      score: {type: n|", ["number"]),
        (TOP + "    when: cl|", ["class_count"]),
        (TOP + "  - id: b\n    command: echo {{inputs.f|", ["fetch-data"]),
        (TOP + "  - id: b\n    prompt: |\n      Write the dep|", []),
        ("%%tagma\ntasks:\n- id: a\n  ret|", ["retry: "]),
    ],
)
def test_what_tab_offers(typed, offered):
    before, _, after = typed.rpartition("|")
    assert [offer.text for offer in complete(before, before + after, VARIABLES)[1]] == offered


def test_it_never_raises_wherever_the_cursor_is():
    text = TOP + "  - {id: b, loop: [{to: a}, ]]}}, x\n -\n- - [\n   é: 'a\n}"
    for end in range(len(text)):
        word, offers = complete(text[:end], text, VARIABLES)
        assert all(offer.text.startswith(word) for offer in offers)


def test_the_kernel_completes_and_explains(kernel):
    def reply(sent):
        return kernel.until(lambda: kernel.replies.get(sent))

    cell = TOP + "  - id: b\n    depends_on: fetch-"
    found = reply(kernel.client.complete(cell))
    assert (found["matches"], cell[found["cursor_start"] :]) == (["fetch-data"], "fetch-")
    assert "print" in reply(kernel.client.complete("prin"))["matches"]
    page = kernel.finish(kernel.send("%%tagma?"))["payload"][0]["data"]["text/plain"]
    assert "--background" in page and "Run once for each `item`" in page
    assert "max_laps" in kernel.run("%tagma help loop")
    assert "Did you mean `loop`?" in kernel.error("%tagma help lop")["evalue"]


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("%tagma re", ["resume", "rerun", "reject"]),
        ("%tagma help max_l", ["max_laps"]),
        ("%tagma reject r t --s", ["--stop"]),
        ("%tagma run p", []),
    ],
)
def test_the_line_magic_offers_commands_topics_and_options(line, offered):
    assert [each.text for each in complete_command(line)[1]] == offered
