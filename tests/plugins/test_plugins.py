import asyncio
import sys
import threading

import pytest

from tagma_nb.plugins import (
    PluginOptions,
    Reply,
    TriggerBlockedError,
    TriggerTimeoutError,
    Verdict,
    get_handler,
    has_handler,
    list_registered,
    plugin_schema,
    register_plugin,
)

MODULE = """
from tagma_nb.plugins import register_plugin
class Shout:
    def run(self, options, request, context):
        return request.prompt.upper() + "{}"
def register():
    register_plugin("drivers", "shout", Shout)
"""


class MinWords:
    """Passes if the answer is long enough."""

    class Options(PluginOptions):
        words: int
        label: str = ""

    def check(self, options, result, context):
        return Verdict(len(result.value.split()) >= options.words, f"too short for {options.label}")


def test_a_plugins_options_are_typed_and_checked_at_load(run, refusal):
    register_plugin("completions", "min_words", MinWords)
    source = "tasks: [{id: a, command: echo a b, completion: {type: min_words, words: %s, label: 010}}]"
    assert run(source % 2).success and run(source % 3)["a"].reason.endswith("too short for 010")
    assert "whole number" in str(refusal(source % "many"))
    assert has_handler("completions", "min_words") and "min_words" in list_registered("completions")


def test_redefining_takes_effect_even_for_a_loaded_pipeline(load):
    def define(answer):
        class Fixed:
            async def run(self, options, request, context):
                return Reply(f"{answer} {options['n'] + 1}")

        register_plugin("drivers", "fixed", Fixed)

    define("old")
    pipeline = load("tasks: [{id: a, prompt: Hi, driver: {type: fixed, n: 1}}]")
    define("new")
    assert pipeline.run()["a"].value == "new 2"


def test_a_name_that_another_module_took_stays_unless_replaced():
    with pytest.warns(UserWarning, match="replace=True"):
        register_plugin("completions", "exit_code", MinWords)
    assert not isinstance(get_handler("completions", "exit_code"), MinWords)
    register_plugin("completions", "exit_code", MinWords, replace=True)
    assert isinstance(get_handler("completions", "exit_code"), MinWords)
    with pytest.raises(TypeError, match="`watch`"):
        register_plugin("triggers", "x", MinWords)


def test_plugins_load_from_a_module_and_from_an_entry_point(run, refusal, tmp_path, monkeypatch):
    source = "plugins: %s\ntasks: [{id: a, prompt: hi, driver: shout}]"
    assert "no module or entry point" in str(refusal(source % "loud"))
    (tmp_path / "loud.py").write_text(MODULE.format("!") + "register()")
    assert run(source % "loud")["a"].value == "HI!"
    site = tmp_path / "site"
    (site / "loud-1.dist-info").mkdir(parents=True)
    (site / "loud-1.dist-info" / "METADATA").write_text("Name: loud\nVersion: 1")
    (site / "loud-1.dist-info" / "entry_points.txt").write_text("[tagma_nb.plugins]\nmy-plugin = installed:register")
    (site / "installed.py").write_text(MODULE.format("?").replace("Shout)", "Shout, replace=True)"))
    monkeypatch.syspath_prepend(site)
    assert run(source % "my-plugin")["a"].value == "HI?"


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (TriggerBlockedError("policy"), "blocked"),
        (TriggerTimeoutError("policy"), "timeout"),
        (OSError("policy denied"), "failed"),
        (SystemExit("policy"), "failed"),
    ],
)
def test_a_triggers_error_gives_its_status_and_reason(run, error, status):
    class Raises:
        def watch(self, options, context):
            raise error

    register_plugin("triggers", "raises", Raises)
    done = run("tasks: [{id: a, command: ls, trigger: raises}, {id: b, command: ls}]")
    assert (done["a"].status, done["b"].status) == (status, "success") and "policy" in done["a"].reason


@pytest.mark.parametrize(
    "use", ["driver: odd", "middlewares: odd", "completion: odd", "trigger: {type: odd, timeout: 100ms}"]
)
@pytest.mark.parametrize("fault", ["blocks", "ignores cancelling", "exits"])
def test_a_plugin_that_misbehaves_fails_only_its_task(run, use, fault, monkeypatch):
    monkeypatch.setattr("tagma_nb.engine.kinds.resources.RunResources.grace", lambda resources: 0.05)
    release = threading.Event()

    async def stubborn(*arguments):
        while not release.is_set():
            try:
                await asyncio.sleep(0.01)
            except asyncio.CancelledError:
                continue

    async def exits(*arguments):
        sys.exit(1)

    method = {"blocks": lambda *arguments: release.wait(), "ignores cancelling": stubborn, "exits": exits}[fault]
    odd = type("Odd", (), dict.fromkeys(["run", "enhance", "check", "watch"], method))
    for category in ("drivers", "middlewares", "completions", "triggers"):
        register_plugin(category, "odd", odd)
    done = run(f"driver: scripted\ntasks: [{{id: a, prompt: Hi, timeout: 100ms, {use}}}, {{id: b, command: ls}}]")
    release.set()
    assert done["a"].status in ("failed", "timeout") and done["b"].status == "success"


def test_schemas_come_from_the_models():
    fields = plugin_schema("completions", "file_exists")["fields"]
    assert {name: field["type"] for name, field in fields.items()} == {
        "path": "path",
        "kind": "enum",
        "min_size": "number",
    }
    assert (fields["path"]["required"], fields["kind"]["enum"], fields["min_size"]["min"]) == (
        True,
        ["file", "dir", "any"],
        0,
    )
    assert plugin_schema("completions", "exit_code")["fields"]["expect"]["type"] == "number-or-list"
    assert (
        plugin_schema("completions", "output_check")["fields"]["timeout"].items()
        >= {"type": "duration", "default": "30s"}.items()
    )


@pytest.mark.parametrize(
    "writer",
    ["(printf a; sleep 0.8; printf b) > data", "for c in a '' '' b; do printf \"$c\" >> data; sleep 0.02; done"],
)
def test_the_file_trigger_waits_for_the_writer_to_finish(run, writer):
    tasks = [
        {"id": "read", "command": "cat data", "trigger": {"type": "file", "path": "data"}},
        {"id": "write", "command": writer},
    ]
    assert run({"tasks": tasks})["read"].value == "ab"


def test_each_trigger_fires_only_for_its_own_kind(run):
    done = run(
        "tasks:\n- {id: make, command: sleep 0.2; mkdir -p out/box}\n"
        "- {id: folder, command: ls, trigger: {type: directory, path: out/box}}\n"
        "- {id: file, command: ls, trigger: {type: file, path: out/box, timeout: 600ms}}"
    )
    assert (done["folder"].status, done["file"].status) == ("success", "timeout")


def test_a_context_file_is_read_whole_or_not_at_all(run, tmp_path):
    (tmp_path / "c.md").write_bytes(b"\xef\xbb\xbfone\r\ntwo")
    source = (
        "driver: scripted\ntasks: [{id: a, prompt: Go, middlewares: {type: static_context, file: c.md, max_chars: %d}}]"
    )
    assert run(source % 7)["a"].value == "[Reference: c.md]\none\ntwo\n\nGo"
    assert "max_chars" in run(source % 6)["a"].reason
