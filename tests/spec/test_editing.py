import copy
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagma_nb import PipelineError, edit, load_pipeline
from tagma_nb.spec.graph import References

TRACKS, TASKS = st.sampled_from("xyzw"), st.sampled_from("abc")
REFS = TASKS | st.builds("{}.{}".format, TRACKS, TASKS)


@st.composite
def configs(draw):
    """Each task's command is a tag that follows it through any edit."""
    ids = {track: draw(st.lists(TASKS, unique=True)) for track in "xyz"}
    known = References(f"{track}.{task}" for track in ids for task in ids[track])

    def task(track, own):
        refs = [ref for ref in draw(st.lists(REFS, max_size=4)) if known.find(ref, track)]
        return {"id": own, "command": f"{track}.{own}", "depends_on": refs}

    return {"name": "p", "tracks": [{"id": track, "tasks": [task(track, own) for own in ids[track]]} for track in ids]}


def tags(config):
    return {f"{track['id']}.{task['id']}": task["command"] for track in config["tracks"] for task in track["tasks"]}


def edges(config):
    return {(tags(config)[edge.source], tags(config)[edge.target]) for edge in edit.build_raw_dag(config).edges}


def is_whole(config):
    return not any(
        "depends_on" in problem.path and "cycle" not in problem.message for problem in edit.validate_raw(config)
    )


@settings(max_examples=400)
@given(configs(), st.integers(0, 6), TRACKS, TRACKS, TASKS, st.booleans(), st.integers(-2, 5))
def test_no_edit_loses_a_task_or_rebinds_a_reference(config, choice, track, other, task, flag, index):
    before = copy.deepcopy(config)
    gone = set()
    try:
        if choice == 0:
            after = edit.transfer_task(config, track, task, other, flag)
        elif choice == 1:
            after, gone = edit.remove_task(config, track, task, flag), {f"{track}.{task}"}
        elif choice == 2:
            after, gone = edit.remove_track(config, track), {f"{track}.{each}" for each in "abc"}
        elif choice == 3:
            after = edit.move_task(edit.move_track(config, other, index), track, task, index)
        elif choice == 4:
            after = edit.update_track(config, track, {"id": other})
        elif f"{track}.{task}" not in tags(config):
            after = edit.upsert_task(config, track, {"id": task, "command": "new"})
        else:
            after = edit.upsert_track(config, {"id": "v", "tasks": [{"id": task, "command": "new"}]})
    except ValueError:
        after = config
    assert config == before
    assert set(tags(after).values()) - {"new"} == set(tags(before).values()) - gone
    assert edges(after) == {edge for edge in edges(before) if not gone & set(edge)}
    assert is_whole(after) or choice == 2 or (choice == 1 and not flag)


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1) | st.sampled_from(
    ["null", "010", "1e3", "0o7", "no", "a #b", "~", "a\n\tb", "“x”"]
)
FREE = st.recursive(
    TEXT | st.integers() | st.floats(allow_nan=False) | st.booleans() | st.none(),
    lambda part: st.lists(part, max_size=2),
)


@settings(max_examples=300)
@given(TEXT, TEXT, FREE)
def test_saving_and_reading_gives_the_same_config(name, command, value):
    config = edit.upsert_track(edit.create_empty_pipeline(name), {"id": "t", "tasks": []})
    config = edit.upsert_task(
        config, "t", {"id": "off", "command": command, "inputs": {"v": {"value": value}}, "unknown": [value]}
    )
    assert edit.parse_yaml(edit.serialize_pipeline(config)) == config


def test_every_valid_case_survives_resolving_and_deresolving(tmp_path):
    compared = 0
    for file in (Path(__file__).parents[1] / "conformance" / "cases").glob("*.yaml"):
        try:
            config = edit.deresolve_pipeline(load_pipeline(file, tmp_path))
        except PipelineError:
            continue
        assert config == edit.parse_yaml(file.read_text("utf-8"))
        assert edit.deresolve_pipeline(load_pipeline(edit.serialize_pipeline(config), tmp_path)) == config
        compared += 1
    assert compared > 100


def test_deresolving_makes_folders_relative_and_keeps_a_dot(tmp_path):
    config = {
        "tracks": [{"id": "t", "cwd": str(tmp_path / "app"), "tasks": [{"id": "a", "command": "ls", "cwd": "."}]}]
    }
    (track,) = edit.deresolve_pipeline(edit.resolve_config(config, tmp_path))["tracks"]
    assert (track["cwd"], track["tasks"][0]["cwd"]) == ("app", ".")


def test_a_transfer_carries_every_kind_of_reference():
    config = edit.parse_yaml(
        "tracks:\n- id: x\n  tasks:\n  - {id: a, prompt: p}\n"
        "  - {id: b, prompt: p, continue_from: a, loop: {to: a, max_laps: 2}, inputs: {v: {from: a.stdout}}}\n- {id: y, tasks: []}"
    )
    (left,) = edit.transfer_task(config, "x", "a", "y")["tracks"][0]["tasks"]
    assert (left["continue_from"], left["loop"]["to"], left["inputs"]["v"]["from"]) == ("y.a", "y.a", "y.a.stdout")
    assert edit.transfer_task(config, "x", "a", "nowhere") == edit.remove_task(config, "y", "a", True) == config
    with pytest.raises(ValueError, match="already has"):
        edit.transfer_task(edit.upsert_task(config, "y", {"id": "a", "command": "ls"}), "x", "a", "y")


def test_an_unfinished_pipeline_has_problems_with_paths_and_a_graph():
    tasks = [
        {"id": 7, "timeout": 5},
        {"id": "a", "command": "ls", "trigger": {"type": "moon"}},
        {"id": "b", "depends_on": ["a", "z"]},
    ]
    config = edit.set_pipeline_field({"tracks": [{"id": "t", "tasks": tasks}]}, {"name": "draft"})
    found = {(each.path, each.severity) for each in edit.validate_raw(config, {"triggers": ["manual"]})}
    prefix = "tracks[0].tasks"
    errors = {(f"{prefix}{path}", "error") for path in ("[0].id", "[0].timeout", "[2]", "[2].depends_on")}
    assert found == errors | {(f"{prefix}[1].trigger.type", "warning")}
    assert edit.build_raw_dag(config).edges == [("t.a", "t.b")]
    assert len(edit.validate_config(config)) == 5


def test_a_loaded_pipeline_is_valid_and_has_its_graph_in_order(load):
    pipeline = load("tasks: [{id: b, command: ls, depends_on: a}, {id: a, command: ls}]")
    assert edit.validate_config(pipeline) == [] and list(edit.build_dag(pipeline).nodes) == ["main.a", "main.b"]
