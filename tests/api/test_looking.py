"""Dry runs, timelines and tables."""

from xml.etree import ElementTree

from tagma_nb import open_run
from tagma_nb.cli.help import explain
from tagma_nb.spec.models import PipelineConfig, TaskConfig
from tests.support.waiting import until


def test_a_dry_run_gives_each_final_command_and_runs_nothing(load, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2-hunter2")
    calls = []
    pipeline = load("""
    tasks:
      - {id: get, for_each: months, command: "touch {{inputs.item}} {{inputs.key}}"}
      - {id: fit, python: fit, depends_on: get, when: rate > 0.5}
      - {id: ship, command: "echo {{inputs.fit}}", depends_on: fit, trigger: manual}
      - {id: never, command: echo, when: rate > 1}
      - {id: nor, command: echo, depends_on: never}
      - {id: each, command: "echo {{inputs.item}}", for_each: more()}
    """)
    names = {
        "months": ["May", "Bob's"],
        "rate": 0.9,
        "fit": lambda get, rate: 0,
        "more": lambda: calls.append(1),
        "key": "hunter2-hunter2",
    }
    steps = {step.task: step[2:] for step in pipeline.dry_run(namespace=names)}
    assert steps == {
        "get[0]": ("touch May ***", "for each of `months`"),
        "get[1]": ("touch 'Bob'\"'\"'s' ***", ""),
        "fit": ("fit(get=‹get›, rate=0.9)", "if `rate > 0.5`"),
        "ship": ("echo '‹fit›'", "after approval"),
        "never": ("echo", "skipped: `rate > 1` is false"),
        "nor": ("echo", "skipped, like what it needs"),
        "each": ("echo '‹item›'", "for each of `more()`"),
    }
    assert (calls, list(tmp_path.iterdir())) == ([], [])
    assert [step.task for step in pipeline.dry_run(namespace=names, only="never")] == ["never"]


def test_the_critical_path_goes_through_gates_and_laps(load, tmp_path):
    run = load("""
    tasks:
      - {id: start, command: echo}
      - {id: quick, name: "<b>&", command: echo, depends_on: start, for_each: [1, 2]}
      - {id: gated, command: echo, depends_on: start, trigger: manual}
      - {id: again, command: echo, depends_on: [quick, gated], loop: {to: again, when: lap < 3, max_laps: 3}}
    """).start(background=True)
    until(lambda: run["quick"].status == "success" and run.pending)
    assert run.timeline().spans[-1].end <= run.timeline().length
    run.approve("gated")
    for timeline in (run.wait().timeline(), open_run(run.id, tmp_path).timeline()):
        assert timeline.critical_path == ["main.start", "main.gated", "main.again"]
        assert [span.status for span in timeline.spans if span.task_id == "main.gated"] == ["gate", "success"]
        assert sum(span.task_id == "main.again" for span in timeline.spans) == 3
        assert "<b>&" in "".join(ElementTree.fromstring(timeline.standalone_svg()).itertext())
    assert run.rerun("again").timeline().critical_path == ["main.again"]


def test_a_run_as_a_table(run):
    frame = run("tasks: [{id: a, command: 'echo {{inputs.item}}', for_each: [1]}, {id: b, command: exit 3}]").to_frame()
    assert frame[["status", "value"]].fillna("").to_dict("index") == {
        "a": {"status": "success", "value": ["1"]},
        "a[0]": {"status": "success", "value": "1"},
        "b": {"status": "failed", "value": ""},
    }
    assert frame.loc["b", "exit_code"] == 3


def test_a_saved_cell_stays_small_at_any_size(run):
    def noisy():
        print("é" * 100_000)
        return ["x" * 10_000] * 40

    for count in (250, 3000):
        tasks = [
            {"id": f"t{index}", "name": "é" * 200, "python": "noisy" if index < 70 else "tuple_"}
            for index in range(count)
        ]
        ended = run({"tasks": tasks}, noisy, variables={"tuple_": lambda: ()})
        for shown in (ended, ended.timeline()):
            assert sum(len(part.encode()) for part in shown._repr_mimebundle_().values()) < 1_000_000


def test_every_key_has_help():
    for key, field in (PipelineConfig.model_fields | TaskConfig.model_fields).items():
        assert field.description in explain(field.alias or key)
