"""Values that were not stored, and the gates and commands that depend on them."""

import shutil

import pytest

from tagma_nb import PipelineError, inbox, open_run, resume, runs
from tagma_nb.api.session import session
from tests.support.unattended import resumed_unattended, unattended
from tests.support.waiting import until

SPLIT = """
import random
def split(): note('split'); return random.Random(seed()).sample(range(100), 100)
def fit(split): note('fit'); return split[:80]
def score(split, fit): note('score'); return len(set(fit) & set(split[80:]))
"""


@pytest.mark.parametrize(
    ("keep", "seed", "redone"),
    [("true", "None", []), ("false", "1", ["split"]), ("false", "None", ["split", "fit"])],
)
def test_results_of_two_versions_of_a_value_are_never_mixed(desk, keep, seed, redone):
    desk.define(f"{SPLIT}def seed(): return {seed}")
    desk.broken = {"score"}
    failed = desk.run(
        f"tasks: [{{id: split, python: split, keep: {keep}}}, {{id: fit, python: fit, depends_on: split}}, {{id: score, python: score, depends_on: fit}}]"
    )
    desk.broken = set()
    done = desk.resume(failed)
    assert (done["score"].value, list(desk.calls)) == (0, [*redone, "score"])
    assert ("fit" in redone) == (done["fit"].note == "ran again: `split` changed")


@pytest.mark.parametrize(("keep", "status"), [("true", "success"), ("false", "suspended")])
def test_only_the_model_that_was_approved_ships(desk, keep, status):
    desk.define(
        "import random\nclass Model:\n def __init__(self): self.weight = random.random()\ndef ship(train): return train.weight"
    )
    run = unattended(
        desk,
        f"tasks: [{{id: train, python: Model, keep: {keep}}}, {{id: ship, python: ship, depends_on: train, trigger: manual}}]",
    )
    assert run.approve("ship")
    session.runs.clear()
    again = resumed_unattended(desk, run)
    assert again.status == status
    assert status == "suspended" or again["ship"].value == run["train"].value.weight


def test_an_approval_does_not_hold_for_a_file_that_has_changed(desk):
    (desk.folder / "model.bin").write_text("good")
    run = unattended(desk, "tasks: [{id: ship, command: cat model.bin, trigger: manual}]")
    assert run.approve("ship")
    (desk.folder / "model.bin").write_text("other")
    assert resumed_unattended(desk, run).status == "suspended"


def test_a_gate_does_not_ask_again_when_an_edit_upstream_gives_the_same_value(desk):
    desk.define("def a(): return 1")
    text = "tasks: [{id: a, python: a}, {id: ship, command: 'echo {{inputs.a}} >> shipped', trigger: manual, depends_on: a}, {id: end, command: exit 1, depends_on: ship}]"
    run = unattended(desk, text)
    assert run.approve("ship")
    assert resumed_unattended(desk, run).status == "failed"
    desk.define("def a(): print('hello'); return 1")
    again = resumed_unattended(desk, run)
    assert (again.status, again["a"].reused, again["ship"].reused) == ("failed", False, True)
    desk.define("def a(): return 2")
    assert (resumed_unattended(desk, run).status, (desk.folder / "shipped").read_text()) == ("suspended", "1\n")


DEPLOY = "tasks: [{id: deploy, command: 'echo >> deployed; %s'}, {id: tell, depends_on: deploy, command: 'test -e ok && true {{inputs.deploy}}'}]"


@pytest.mark.parametrize("prints", ["seq 10000", "echo $DEPLOY_TOKEN >&2; echo v1"])
def test_a_command_is_not_repeated_in_a_workdir_that_was_moved(load, tmp_path, tmp_path_factory, monkeypatch, prints):
    monkeypatch.setenv("DEPLOY_TOKEN", "tok-abcdef-123456")
    failed, moved = load(DEPLOY % prints).run(), tmp_path_factory.mktemp("moved") / "project"
    shutil.copytree(tmp_path, moved)
    shutil.rmtree(tmp_path / ".tagma")
    (moved / "ok").touch()
    assert (resume(failed.id, moved).status, (moved / "deployed").read_text()) == ("success", "\n")


def test_a_command_whose_output_is_gone_stops_the_resume_and_names_the_rerun(desk, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "tok-abcdef-123456")
    failed = desk.run(DEPLOY % "echo $DEPLOY_TOKEN")
    (desk.folder / "ok").touch()
    with pytest.raises(PipelineError, match=r"it holds a secret.*`rerun deploy` would repeat it"):
        desk.resume(failed)
    assert (desk.folder / "deployed").read_text() == "\n"
    assert open_run(failed.id, desk.folder).rerun("deploy").success


def test_a_client_counts_by_its_type_and_is_named_in_the_notes(desk):
    code = "import threading\nclass Client:\n def __init__(self): self.lock, self.calls = threading.Lock(), 0\n def ask(self): self.calls += 1\nclient = Client()\ndef call(item): note(item); client.ask()"
    desk.define(code)
    desk.broken = {2}
    failed = desk.run("tasks: [{id: call, python: call, for_each: range(3)}]")
    desk.broken = set()
    desk.define(code)
    assert ("`client`, a lock" in desk.resume(failed).notes[1], desk.calls) == (True, {2: 1})


def test_resuming_a_success_after_an_edit_makes_a_new_run(desk):
    desk.define("def a(): return 1")
    old = desk.run("tasks: [{id: a, python: a}]")
    desk.define("def a(): return 2")
    new = desk.resume(old)
    assert (new["a"].value, new.rerun_of, open_run(old.id, desk.folder)["a"].value, len(runs(desk.folder))) == (
        2,
        old.id,
        1,
        2,
    )


@pytest.mark.parametrize("takes", ["", "config"])
def test_a_dict_that_is_edited_while_a_run_goes_on_is_an_edit(desk, takes):
    desk.define(f"config = {{'rate': 1}}\ndef a({takes}): return config['rate']")
    text = "tasks: [{id: a, python: a}, {id: b, command: 'echo {{inputs.a}}', depends_on: a, trigger: manual}]"
    run = desk.load(text).start(background=True, namespace=desk.names)
    until(lambda: run.pending)
    desk.define("config['rate'] = 2")
    run.approve("b")
    assert run.wait().rerun("b", approve="b")["b"].value == "2"


def test_a_result_is_not_cached_if_its_global_changed_while_it_was_made(desk):
    desk.define("config = {'rate': 1}\ndef a(): return config['rate']")
    text = "tasks: [{id: a, python: a, trigger: manual, cache: true}]"
    run = desk.load(text).start(background=True, namespace=desk.names)
    until(lambda: run.pending)
    desk.define("config['rate'] = 2")
    run.approve("a")
    assert run.wait()["a"].value == 2
    desk.define("config['rate'] = 1")
    assert desk.run(text, approve="a")["a"].value == 1


def test_a_rerun_takes_the_old_runs_gate_out_of_the_inbox_and_a_card_says_whose_it_is(desk):
    run = unattended(
        desk, "{name: nightly, tasks: [{id: a, command: echo}, {id: b, command: echo, depends_on: a, trigger: manual}]}"
    )
    assert "nightly · just now" in repr(inbox(desk.folder))
    assert (run.rerun("a", approve="b").status, inbox(desk.folder)) == ("success", [])


GATED = {
    "an item's file": "{id: ship, command: 'cat {{inputs.item}}.txt', for_each: [model], trigger: manual}",
    "a file of an inner task": "{id: ship, uses: inner.yaml, trigger: manual}",
    "a value further up": "{id: a, command: cat model.txt}, {id: score, command: 'echo 1; : {{inputs.a}}', depends_on: a}, {id: ship, command: 'echo {{inputs.score}}', depends_on: score, trigger: manual}",
}


@pytest.mark.parametrize("tasks", GATED.values(), ids=GATED)
def test_an_approval_covers_all_that_would_ship(desk, tasks):
    (desk.folder / "inner.yaml").write_text("tasks: [{id: a, command: cat model.txt}]")
    (desk.folder / "model.txt").write_text("good")
    run = unattended(desk, f"tasks: [{tasks}]")
    assert run.approve("ship")
    (desk.folder / "model.txt").write_text("other")
    assert resumed_unattended(desk, run).status == "suspended"
    assert run.approve("ship") and resumed_unattended(desk, run).success


def test_a_live_gate_asks_again_if_its_file_is_edited_while_it_is_open(desk):
    (desk.folder / "model.txt").write_text("good")
    run = desk.load("tasks: [{id: ship, command: cat model.txt, trigger: manual}]").start(background=True)
    [first] = until(lambda: run.pending)
    (desk.folder / "model.txt").write_text("other")
    assert run.approve("ship")
    until(lambda: run.pending and run.pending[0].id != first.id and run.approve("ship"))
    assert (run.wait()["ship"].value, len(run.decisions)) == ("other", 2)


def test_an_approval_in_advance_is_not_used_again_after_an_edit(desk):
    desk.define("def a(): return 1")
    run = desk.run(
        "tasks: [{id: a, python: a}, {id: ship, command: 'echo {{inputs.a}}', depends_on: a, trigger: manual}]",
        approve="ship",
    )
    desk.define("def a(): return 2")
    assert resumed_unattended(desk, run).status == "suspended"


@pytest.mark.parametrize("task", ["python: each", "uses: inner.yaml, inputs: {n: {from: item}}"])
def test_the_lost_items_of_a_task_that_failed_are_made_again_for_its_reader(desk, task):
    (desk.folder / "inner.yaml").write_text("tasks: [{id: a, python: each, inputs: {item: {from: n}}}]")
    desk.define("def each(item): note(item); return [item]\ndef count(parts): return len(parts)")
    desk.broken = {2}
    failed = desk.run(
        f"tasks: [{{id: parts, {task}, for_each: range(3), keep: false}}, {{id: count, python: count, depends_on: parts}}]"
    )
    desk.broken = set()
    assert (desk.resume(failed)["count"].value, desk.calls) == (3, {0: 1, 1: 1, 2: 1})
