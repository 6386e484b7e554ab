import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagma_nb.plugins import Usage, register_plugin
from tagma_nb.store.detection import marked_as_secret
from tagma_nb.store.masking import Masker
from tagma_nb.store.streams import Stream
from tests.support.waiting import until

SECRET = 's3cr"et-v4lue-0123456789'
PIECE = "v4lue"


@pytest.mark.parametrize("variable", ["DECLARED", "SERVICE_API_KEY"])
def test_a_secret_flows_unaltered_and_shows_nowhere(run, monkeypatch, tmp_path, variable):
    def use(a):
        print(a)
        return {"length": len(a), "again": a}

    def boom(item):
        raise ValueError(item)

    monkeypatch.setenv(variable, SECRET)
    events = []
    done = run(
        f"""
secrets: {"DECLARED" if variable == "DECLARED" else []}
driver: scripted
hooks: {{task_failure: cat; echo "${variable}"}}
tasks:
  - {{id: a, command: echo "${variable}"}}
  - {{id: use, python: use, depends_on: a, outputs: {{again: {{}}}}}}
  - {{id: p, prompt: "Use {{{{inputs.a}}}}", depends_on: a, trigger: {{type: manual, message: "{{{{inputs.a}}}}?"}}}}
  - {{id: boom, python: boom, depends_on: a, for_each: "['x' * 65 + a]"}}
  - {{id: typed, command: ls, depends_on: a, inputs: {{a: {{type: number}}}}}}
""",
        use,
        boom,
        on_event=events.append,
        approve=True,
    )
    assert (done["a"].value, done["use"].value["length"], done["a"].stdout) == (SECRET, len(SECRET), "***\n")
    shown = [
        repr(events),
        repr(done),
        json.dumps(done.to_dict()),
        done._repr_mimebundle_()["text/html"],
        done.log_path.read_text(),
    ]
    stored = [file.read_bytes().decode(errors="replace") for file in (tmp_path / ".tagma").glob("journal*")]
    assert [PIECE in text for text in shown + stored] == [False] * len(shown + stored)


def test_a_missing_secret_is_refused(refusal):
    assert "`ABSENT` is not set" in str(refusal("secrets: ABSENT\ntasks: [{id: a, command: ls}]"))


def test_a_secret_split_across_two_writes_never_shows_in_part(load, monkeypatch, tmp_path):
    monkeypatch.setenv("MY_TOKEN", "abcdef-ghijkl")
    run = load(
        "tasks: [{id: a, command: 'printf \"at abcdef\"; until [ -e go ]; do sleep 0.02; done; echo -ghijkl'}]"
    ).start()
    assert until(lambda: run["a"].stdout) == "at "
    (tmp_path / "go").touch()
    assert run.wait()["a"].stdout == "at ***\n"


@given(st.text("xé\n", max_size=40), st.text("xé\n", max_size=40), st.integers(1, 120))
def test_no_cut_of_a_stream_shows_part_of_a_secret(tmp_path_factory, before, after, limit):
    stream = Stream(str(tmp_path_factory.mktemp("s") / "out"))
    stream.write(f"{before}QQQQQQQQQQ{after}")
    stream.end()
    assert "Q" not in stream.tail(limit, Masker(["QQQQQQQQQQ"]))


def test_which_names_mark_a_secret():
    names = ["OPENAI_API_KEY", "PGPASSWORD", "hf_token", "KEYBOARD", "TOKENIZERS_PARALLELISM", "SSH_KEY_FILE", "MONKEY"]
    assert list(marked_as_secret({name: f"of {name}" for name in names})) == [f"of {name}" for name in names[:3]]


class Costly:
    async def run(self, options, request, context):
        context.add_usage(Usage(10, 5, cost_usd=0.6))
        await asyncio.sleep(options.get("then", 0))
        return "PASS"


def test_the_cost_limit_keeps_what_was_paid_for_and_starts_nothing_more(run):
    register_plugin("drivers", "costly", Costly)
    done = run(
        "driver: costly\nmax_cost_usd: 1\ntasks: [{id: a, prompt: x}, {id: b, prompt: x, depends_on: a}, {id: c, prompt: x, depends_on: b}]"
    )
    assert [task.status for task in done.tasks.values()] == ["success", "success", "skipped"]
    assert (done.abort_reason, done.usage) == ("cost", Usage(20, 10, cost_usd=1.2))
    assert "$1.2000" in done._repr_mimebundle_()["text/html"]


def test_the_cost_limit_stops_an_agent_that_goes_on(run):
    register_plugin("drivers", "costly", Costly)
    done = run("max_cost_usd: 0.5\ntasks: [{id: a, prompt: x, driver: {type: costly, then: 600}}]")
    assert (done["a"].status, done.usage.cost_usd) == ("cancelled", 0.6)
