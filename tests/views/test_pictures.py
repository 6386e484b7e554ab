import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from tagma_nb.views import layout
from tagma_nb.views.plain import clean_text
from tagma_nb.views.values import markdown

NAMES = ["db:load", "node", 'a"b', "<b>bold</b>", "数据", "back\\N\\", "a]] --> b", "\x1b[31mred"]
ODD = {
    "tracks": [
        {
            "id": "graph",
            "name": "<i>&\\",
            "tasks": [{"id": f"t{n}", "name": name, "command": "echo '<u>'"} for n, name in enumerate(NAMES)],
        }
    ]
}


def tags(html):
    found = set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.add(tag)
    parser.feed(html)
    return found


def test_any_name_is_drawn_as_text_with_no_dot_program(load, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    texts = [each.text for each in ElementTree.fromstring(load(ODD).to_svg()).iter("{http://www.w3.org/2000/svg}text")]
    assert {*NAMES[:-1], "red", "<i>&\\"} <= set(texts)


def test_names_and_output_stay_text_in_the_saved_view(run):
    assert not tags(run(ODD)._repr_mimebundle_()["text/html"]) & {"u", "i"}


def test_mermaid_escapes_names_and_dashes_the_back_edge(load):
    assert '"a#93;#93; --#62; b"' in load(ODD).to_mermaid()
    looping = load("tasks:\n- {id: a, command: ls}\n- {id: b, command: ls, depends_on: a, loop: {to: a, max_laps: 5}}")
    assert looping.to_mermaid().splitlines()[-2:] == ["  n0 --> n1", '  n1 -. "up to 5 laps" .-> n0']
    assert "style=dashed" in looping.to_dot()


def test_a_graphviz_that_fails_still_leaves_a_graph(run, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    monkeypatch.setattr(layout, "_WITH_PYGRAPHVIZ", "raise ImportError('libX11 is missing')")
    html = run("tasks: [{id: unlaid, command: echo hi}]")._repr_mimebundle_()["text/html"]
    assert "data:image/svg+xml" in html and "✓ success" in html


def test_a_saved_cell_stays_under_a_megabyte(run):
    def noisy():
        print("<é>" * 20_000)
        raise ValueError("&" * 50_000)

    tasks = [{"id": f"t{n}", "python": "noisy", "retry": {"max_attempts": 2}, "for_each": [1, 2]} for n in range(70)]
    assert sum(len(part.encode()) for part in run({"tasks": tasks}, noisy)._repr_mimebundle_().values()) < 1_000_000


@pytest.mark.parametrize(
    ("printed", "shown"), [("1%\r2%\r\nok\r", "2%\nok"), ("\x1b[1;31mred\x1b[0m\x1b]0;title\x07\0", "red")]
)
def test_output_is_shown_as_a_terminal_would(printed, shown):
    assert clean_text(printed) == shown


def test_an_answer_is_markdown_with_nothing_that_runs_or_loads():
    html = markdown("**b** <script>x</script> ![i](http://localhost/?secret) [l](javascript:alert(1))")
    assert "strong" in tags(html) and not tags(html) & {"script", "img"} and 'href="javascript' not in html
