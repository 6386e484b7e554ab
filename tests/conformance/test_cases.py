"""Each case is a pipeline, `NAME.yaml`, and what must come of it, `NAME.json`. `bin/opencode` echoes its prompt."""

import asyncio
import json
import os
from pathlib import Path

import pytest

from tagma_nb import PipelineError, load_pipeline

HERE = Path(__file__).parent


async def play(text, case, workdir):
    decisions = {
        task: [given] if isinstance(given, str) else given for task, given in case.get("approvals", {}).items()
    }

    def act(event):
        if event.type == "approval_request" and event.task_id in case.get("answers", {}):
            run.answer(event.task_id, case["answers"][event.task_id])
        elif event.type == "approval_request" and decisions.get(event.task_id):
            getattr(run, decisions[event.task_id].pop(0))(event.task_id)
        elif event.type == "task_update" and (event.task_id, event.status) == (
            case.get("abort_when_running"),
            "running",
        ):
            asyncio.get_running_loop().call_later(0.1, run.abort)

    run = load_pipeline(text, workdir).start(case.get("inputs"), namespace=case.get("variables", {}), on_event=act)
    return await run


def check_task(task, expected):
    for field, wanted in expected.items():
        if field == "reason_contains":
            assert all(word.lower() in task.reason.lower() for word in wanted), task
        elif field in ("output_contains", "output_lacks"):
            assert {word in task.normalized_output for word in wanted} == {field == "output_contains"}, (
                task.normalized_output
            )
        else:
            assert getattr(task, field) == wanted, task


@pytest.mark.parametrize("file", sorted(HERE.glob("cases/*.yaml")), ids=lambda file: file.stem)
def test_case(file, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{HERE / 'bin'}{os.pathsep}{os.environ['PATH']}")
    case = json.loads(file.with_suffix(".json").read_text("utf-8"))
    for name, text in case.get("files", {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
    try:
        run = asyncio.run(play(file.read_text("utf-8"), case, tmp_path))
    except PipelineError as error:
        assert case.get("invalid") or case.get("or_invalid"), error
        assert all(word.lower() in str(error).lower() for word in case.get("mentions", [])), error
    else:
        assert not case.get("invalid")
        assert (run.success, run.abort_reason) == (case["success"], case["abort_reason"]), run
        for task_id, expected in case.get("tasks", {}).items():
            check_task(run.tasks[task_id], expected)
    for name, wanted in case.get("files_after", {}).items():
        assert ((tmp_path / name).read_text("utf-8") if (tmp_path / name).exists() else None) == wanted, name
