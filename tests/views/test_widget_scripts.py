"""The script that each widget carries, and the data that it is sent."""

import json
import re
from graphlib import CycleError
from importlib.resources import files

import pytest

from tagma_nb.views import frames, resources

ASSETS = files("tagma_nb.views") / "assets"


def modules_of(entry):
    argument = resources.widget_script(entry).rpartition("loadModules(")[2].removesuffix(");\n")
    return [module["specifier"].removeprefix("./") for module in json.loads(argument)]


def declared_fields(interface):
    """The required fields of an interface in messages.d.ts."""
    declarations = (ASSETS / "messages.d.ts").read_text("utf-8")
    body = re.search(rf"^export interface {interface} {{(.*?)^}}", declarations, re.M | re.S)[1]
    return set(re.findall(r"^  (\w+):", body, re.M))


def test_a_widget_carries_only_its_modules_with_the_entry_last():
    *imported, entry = modules_of("inbox-widget.js")
    assert (sorted(imported), entry) == (
        ["cards.js", "dom.js", "form.js", "frame.js", "kernel.js", "review.js"],
        "inbox-widget.js",
    )
    assert imported.index("dom.js") < imported.index("cards.js")
    assert "replay.js" in set(modules_of("replay-widget.js")) - set(modules_of("run-widget.js"))


def test_every_module_is_used_by_a_widget():
    names = {file.name for file in ASSETS.iterdir() if file.name.endswith(".js")}
    used = {module for name in names if name.endswith(("-widget.js", "-page.js")) for module in modules_of(name)}
    assert names - used == {"loader.js"}


def test_an_import_cycle_is_refused(monkeypatch):
    sources = {"./a.js": 'import {\n  b,\n} from "./b.js";', "./b.js": 'export * from "./a.js";'}
    monkeypatch.setattr(resources, "_read", sources.get)
    with pytest.raises(CycleError):
        resources.widget_script("a.js")


def test_the_kernel_sends_the_declared_fields(run):
    ended = run("tasks: [{id: a, command: echo, for_each: [1]}]")
    spec, state = ended.spec, ended.state
    details = frames.Panel(spec).frame(state, frames.Selection(0))
    sent = {
        "TaskOutline": frames.outline(spec, state)["tasks"][0],
        "Row": frames.rows(spec, state, [0])[0],
        "Head": frames.head(spec, state, ""),
        "TaskDetails": details,
        "TaskHeading": details["heading"],
        "PartPage": details["parts"],
        "Part": details["parts"]["rows"][0],
    }
    assert {name: set(data) for name, data in sent.items()} == {name: declared_fields(name) for name in sent}


def test_a_row_needs_no_parsing(run):
    ended = run("tasks: [{id: a, command: echo, for_each: [1, 2]}, {id: b, command: echo, when: 1 > 2}]")
    items, skipped = frames.rows(ended.spec, ended.state, [0, 1])
    assert (items["status"], items["progress"], items["caption"]) == ("✓ success", "2/2", "✓ success · 2/2")
    assert "`" in ended["b"].reason and skipped["reason"] == "when: 1 > 2 is false"
