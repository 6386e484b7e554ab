import asyncio
import subprocess
import sys

import pytest
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from tagma_nb import Memory
from tagma_nb.store.memories import MemoryRefused


def test_it_outlives_runs_and_a_driver_without_tools_gets_it_as_context(run, tmp_path):
    def learn(field_notes):
        field_notes.cover = "About penguins"
        field_notes.edit("seen", lambda text: text + "x")

    text = "memories: field-notes\ntasks: [{id: learn, python: learn, cache: true}, {id: say, prompt: Go, driver: scripted, depends_on: learn}]"
    run(text, learn)
    assert run(text, learn)["say"].value == "[Memory: field-notes]\nAbout penguins\n\n## seen\nxx\n\nGo"
    assert (dict(Memory("field-notes", tmp_path)), dict(Memory("other", tmp_path))) == ({"seen": "xx"}, {})


def test_the_previous_version_can_be_restored(tmp_path):
    notes = Memory("notes", tmp_path)
    notes["a"], notes["a"], notes["a"], notes.cover, notes.cover = "1", "2", "2", "old", "new"
    notes.restore("a"), notes.restore()
    assert (notes["a"], notes.cover) == ("1", "old")
    del notes["a"]
    assert "a" not in notes
    notes.restore("a")
    assert notes["a"] == "1"
    with pytest.raises(MemoryRefused, match="no earlier version"):
        notes.restore("b")


def test_the_caps_refuse_and_lose_nothing(tmp_path):
    notes = Memory("notes", tmp_path)
    notes.update({f"card {index}": "x" * 64_000 * (not index) for index in range(200)})
    for key, text, why in [
        ("more", "x", "200 cards"),
        ("card 0", "x" * 64_001, "64,000"),
        ("card 0", 5, "holds text"),
        ("", "x", "key"),
    ]:
        with pytest.raises(MemoryRefused, match=why):
            notes[key] = text
    assert (len(notes), len(notes["card 0"]), len(notes.search("CARD"))) == (200, 64_000, 20)
    with pytest.raises(MemoryRefused, match="cannot name"):
        Memory("../x", tmp_path)


def test_writers_at_the_same_time_lose_nothing(tmp_path):
    script = "import os, tagma_nb\nm = tagma_nb.Memory('n')\nfor i in range(25): m.edit('all', lambda text: text + 'x'); m[f'{os.getpid()} {i}'] = 'y'"
    assert [
        each.wait() for each in [subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) for _ in range(4)]
    ] == [0] * 4
    one, other = Memory("n", tmp_path), Memory("n", tmp_path)
    assert (len(one), one["all"], other["all"]) == (101, "x" * 100, "x" * 100)
    one["all"] = "mine"
    with pytest.raises(MemoryRefused, match="another writer"):
        other["all"] = "theirs"
    other["all"] += " and theirs"
    assert one["all"] == "mine and theirs"


def test_the_servers_tools(tmp_path):
    Memory("notes", tmp_path).update(diet="Krill")
    steps = [
        ("update_card", {"key": "diet", "text": "Fish"}, True, "Krill"),
        ("update_card", {"key": "diet", "text": "Krill and fish"}, False, "updated"),
        ("update_card", {"key": "absent", "text": "x"}, True, "no card"),
        ("add_card", {"key": "diet", "text": "x"}, True, "already"),
        ("add_card", {"key": "home", "text": "Ice"}, False, "added"),
        ("replace_cover", {"text": "Penguins"}, False, "replaced"),
        ("read_cover", {}, False, "Penguins\n\nCards: diet, home"),
        ("read_card", {"key": "home"}, False, "Ice"),
        ("search_cards", {"words": "FISH squid"}, False, "[diet]"),
        ("read_cover", {"memory": "private"}, True, "must be `notes`"),
    ]

    async def play():
        command = StdioServerParameters(
            command=sys.executable, args=["-m", "tagma_nb.plugins.memory_server", str(tmp_path), "notes"]
        )
        async with stdio_client(command, errlog=subprocess.DEVNULL) as streams, ClientSession(*streams) as session:
            await session.initialize()
            return [await session.call_tool(tool, {"memory": "notes"} | arguments) for tool, arguments, _, _ in steps]

    for (tool, _, is_error, said), result in zip(steps, asyncio.run(play()), strict=True):
        assert (bool(result.is_error), said in result.content[0].text) == (is_error, True), (tool, result)


@pytest.mark.parametrize(
    "read", [lambda notes: notes["k"], lambda notes: notes.search("k")["k"], lambda notes: notes.cards()["k"]]
)
def test_every_way_of_reading_guards_the_write_that_follows(tmp_path, read):
    Memory("n", tmp_path)["k"] = "A"
    text = read(notes := Memory("n", tmp_path))
    Memory("n", tmp_path).edit("k", lambda text: text + "B")
    assert ("k" in notes, list(notes), len(notes)) == (True, ["k"], 1)
    with pytest.raises(MemoryRefused):
        notes["k"] = text + "C"
