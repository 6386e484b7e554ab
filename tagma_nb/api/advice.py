"""The commands that take a run further, as its user would type them."""

import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from ..engine.gates import answering_words
from ..engine.state import short_id
from ..engine.status import RunStatus, Status
from ..process.capture import ipython

if TYPE_CHECKING:
    from .run import Run

_MOST_GATES = 10


def command(workdir: Path, *words: str) -> str:
    here = Path(os.getcwd()).resolve()
    place = workdir.relative_to(here) if workdir.is_relative_to(here) else workdir
    elsewhere = () if workdir == here else ("--workdir", str(place))
    return f"`{'%' * bool(ipython())}tagma {shlex.join([*words, *elsewhere])}`"


def without_buttons(run: "Run") -> list[str]:
    """How to steer a live run from a page that shows no widgets."""
    if run.state.ready:
        return ["No Next button? Interrupt, and run the cell with `--background` too; then call the run's `step()`."]
    lines = []
    for request in run.pending[:_MOST_GATES]:
        answer = command(run.spec.workdir, *answering_words(request)).replace("%", "", 1)
        lines += [f"{request.message[:300]} No buttons? In a terminal in this folder: {answer}."]
    by_code = (
        "Or interrupt, and run the cell with `--approve TASK`; or with `--background`, and call the run's `approve`."
    )
    return [*lines, by_code] if lines else []


def advise(run: "Run") -> list[str]:
    workdir = run.spec.workdir
    resume = command(workdir, "resume", run.id)
    if run.status is RunStatus.SUSPENDED:
        lines = []
        for request in run.pending[:_MOST_GATES]:
            step = short_id(request.step or request.task_id)
            ref = re.sub(r"\[\d+\]", "", step)
            answer = command(workdir, *answering_words(request))
            ahead = {
                "approval": f"`--approve {ref}`",
                "question": f"`--answer {ref}=...`",
                "lap": "a higher `max_laps`",
            }
            lines.append(
                f"`{step}` waits for a person. Answer with {answer}, or in advance with {ahead[request.kind]}."
            )
        return [*lines, f"Then {resume} carries on."]
    if run.status in (RunStatus.RUNNING, RunStatus.SUCCESS):
        return []
    if run.status is not RunStatus.FAILED or not run.state.failures:
        return [f"{resume} carries on from here."]
    failed = next(iter(run.state.failures.values()))
    task = run.spec.find(failed.id)
    if failed.status is Status.BLOCKED and task.config.trigger and len(task.dependencies) == 1:
        before = run.spec.short_id(run.spec.tasks[task.dependencies[0]])
        lead, ref = f"{resume} asks again. To redo what led up to it,", before
    else:
        lead, ref = "After a fix,", run.spec.short_id(task)
    how, option = command(workdir, "rerun", ref, "--run", run.id), f"--rerun {ref}"
    if failed.parts:  # A rerun would redo the parts that succeeded.
        lead, how, option = "After a fix,", resume, "--resume"
    in_cell = f" If you edit this cell, put `{option}` on its first line for one run."
    return [f"{lead} {how} goes on from there, and keeps the rest.{in_cell * bool(run.origins and run.origins.cell)}"]
