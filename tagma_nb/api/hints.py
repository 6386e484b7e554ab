"""The commands that take a run further, as its user would type them."""

import os
import shlex
from pathlib import Path

from ..approvals import ApprovalRequest
from ..engine.model.descriptions import approve_arguments
from ..engine.model.state import RunState
from ..engine.model.status import RunStatus, Status
from ..engine.model.step_id import StepId
from ..engine.values.rendering import shorten
from ..process.capture import ipython
from ..spec.resolved import Spec

_MOST_GATES = 10
_RUN_AGAIN = "running the notebook again"


def command_line(workdir: Path, *words: str, in_terminal: bool = False) -> str:
    """In a notebook it is the magic, unless it is meant to be typed `in_terminal`."""
    here = Path(os.getcwd()).resolve()
    if workdir != here:
        words += ("--workdir", str(workdir.relative_to(here) if workdir.is_relative_to(here) else workdir))
    program = "%tagma" if ipython() and not in_terminal else "tagma"
    return f"`{program} {shlex.join(words)}`"


def without_buttons(spec: Spec, state: RunState) -> list[str]:
    """How to steer a live run from a page that shows no widgets."""
    if state.ready:
        return ["No Next button? Interrupt, and run the cell with `--background` too; then call the run's `step()`."]
    lines = []
    for request in _one_for_each_table(state):
        answer = command_line(spec.workdir, *approve_arguments(request), in_terminal=True)
        lines.append(f"{request.message[:300]} No buttons? In a terminal in this folder: {answer}.")
    by_code = (
        "Or interrupt, and run the cell with `--approve TASK`; or with `--background`, and call the run's `approve`."
    )
    return [*lines, by_code] if lines else []


def next_steps(spec: Spec, state: RunState, *, in_cell: bool) -> list[str]:
    """What to do about a run that has not succeeded."""
    if state.status in (RunStatus.RUNNING, RunStatus.SUCCESS):
        return []
    resume = command_line(spec.workdir, "resume", state.run_id)
    if state.status is RunStatus.SUSPENDED and state.gates:
        requests = _one_for_each_table(state)
        answers = [_how_to_answer(spec.workdir, request, in_terminal=in_cell) for request in requests]
        return [*answers, f"Then {_RUN_AGAIN if in_cell else how_to_carry_on(spec, state.run_id)} carries on."]
    if state.status is not RunStatus.FAILED or not state.failures:
        return [f"{resume} carries on from here."]
    failed = next(iter(state.failures.values()))
    task, lead = spec.find(failed.id), "After a fix,"
    if failed.parts:  # A rerun would redo the parts that succeeded.
        how, option = resume, "--resume"
    else:
        if failed.status is Status.BLOCKED and task.config.trigger and len(task.dependencies) == 1:
            task, lead = spec.tasks[task.dependencies[0]], f"{resume} asks again. To redo what led up to it,"
        ref = spec.ref_of(task)
        how, option = command_line(spec.workdir, "rerun", ref, "--run", state.run_id), f"--rerun {ref}"
    hint = f"{lead} {how} goes on from there, and keeps the rest."
    return [f"{hint} If you edit this cell, put `{option}` on its first line for one run." if in_cell else hint]


def how_to_carry_on(spec: Spec, run_id: str) -> str:
    """For a suspended run. A terminal does not have the functions of a notebook."""
    needs_notebook = not ipython() and any(":" not in task.config.python for task in spec.tasks if task.config.python)
    return _RUN_AGAIN if needs_notebook else command_line(spec.workdir, "resume", run_id)


def _one_for_each_table(state: RunState) -> list[ApprovalRequest]:
    firsts: dict[str, ApprovalRequest] = {}
    for request in list(state.gates.values()):
        firsts.setdefault(request.row_of or request.id, request)
    return list(firsts.values())[:_MOST_GATES]


def _how_to_answer(workdir: Path, request: ApprovalRequest, *, in_terminal: bool) -> str:
    step = StepId(request.asked_by)
    ref = step.without_items.short
    in_advance = {"approval": f"`--approve {ref}`", "question": f"`--answer {ref}=...`", "lap": "a higher `max_laps`"}
    answer = command_line(workdir, *approve_arguments(request), in_terminal=in_terminal)
    asks = f"asks: {shorten(request.message, 300)}\n" if request.kind == "question" else "waits for a person. "
    how = f"`{step.short}` {asks}Answer with {answer}, or in advance with {in_advance[request.kind]}."
    if not request.row_of:
        return how
    table = "approve", request.run_id or "", StepId(request.row_of).short, "--rest"
    rest = command_line(workdir, *table, in_terminal=in_terminal)
    return f"{how} `%tagma inbox` shows all its rows as a table, and {rest} accepts their defaults."


def how_to_resume(spec: Spec, state: RunState) -> str:
    """For when the run's kernel is gone."""
    resume = command_line(spec.workdir, "resume", state.run_id)
    return f"Run `%load_ext tagma_nb` and the cells that define its functions. Then {resume} carries on."
