"""How each state is displayed. Every state has a symbol and a word, so that none depends on colour alone.

A "look" is a key of `LOOKS`: a task's or a run's status, or a closer description of one, such as `gate` for a task
that waits for a person.
"""

import re
from typing import NamedTuple

from ..engine.model.descriptions import format_cost
from ..engine.model.state import RunState, TaskState
from ..engine.model.status import FAILURES, UNFINISHED, RunStatus, Status
from ..plugins import Usage
from ..spec.durations import format_duration
from ..spec.resolved import Spec, Task


class Look(NamedTuple):
    symbol: str
    word: str
    color: str

    def __str__(self) -> str:
        return f"{self.symbol} {self.word}"


class LapLabel(NamedTuple):
    """The label of a loop's back edge. `source` and `target` are task indexes."""

    source: int
    target: int
    text: str

    @property
    def edge_id(self) -> str:
        return f"back{self.source}-{self.target}"


LOOKS = {
    "idle": Look("○", "not started", "#6b7280"),
    "waiting": Look("○", "waiting", "#6b7280"),
    "ready": Look("▷", "ready", "#7c3aed"),
    "gate": Look("◆", "needs you", "#b45309"),
    "running": Look("●", "running", "#2563eb"),
    "success": Look("✓", "success", "#15803d"),
    "failed": Look("✗", "failed", "#dc2626"),
    "timeout": Look("◷", "timeout", "#dc2626"),
    "blocked": Look("⊘", "blocked", "#c026d3"),
    "skipped": Look("↷", "skipped", "#6b7280"),
    "cancelled": Look("■", "cancelled", "#78716c"),
    "suspended": Look("◆", "suspended", "#b45309"),
    "interrupted": Look("↯", "interrupted", "#78716c"),
    "paused": Look("▷", "paused", "#7c3aed"),
    "rejected": Look("⊘", "rejected", "#c026d3"),
    "stopping": Look("■", "stopping…", "#78716c"),
    "aborted": Look("■", "aborted", "#78716c"),
}
_COUNT_ORDER = (*list(Status)[3:], Status.RUNNING, Status.WAITING, Status.IDLE)


def gated_steps(state: RunState) -> set[str]:
    """The ids of the tasks, items and inner tasks that wait at a gate."""
    return {step for request in list(state.gates.values()) for step in (request.task_id, request.step) if step}


def look_of(task: TaskState, state: RunState, gated: set[str]) -> str:
    """Returns the task's status, unless it waits at a gate or for Next in step mode."""
    if task.id in gated:
        return "gate"
    return "ready" if task.id in state.ready else task.status.value


def caption(task: TaskState, look: str) -> str:
    """The state of a task in a few words, such as `✓ success · 1.2 s`."""
    return join_caption(look, progress_text(task))


def join_caption(look: str, progress: str) -> str:
    return f"{LOOKS[look]} · {progress}" if progress else str(LOOKS[look])


def progress_text(task: TaskState) -> str:
    """What follows the status in a caption: `reused`, an item count, an attempt number, a duration or nothing."""
    if task.update.reused and task.status is Status.SUCCESS:
        return "reused" if task.item_count is None else f"{task.item_count:,} reused"
    if task.item_count is not None and task.counts is not None:
        succeeded = f"{task.counts[Status.SUCCESS]:,}/{task.item_count:,}"
        failed = sum(task.counts[status] for status in FAILURES)
        reused = 0 if task.status in UNFINISHED else sum(each.reused for each in (task.parts or {}).values())
        return (
            f"{succeeded}, {failed:,} ✗"
            if failed
            else f"{reused:,}/{task.item_count:,} reused"
            if reused
            else succeeded
        )
    if task.attempt > 1 and task.status is Status.RUNNING:
        return f"try {task.attempt}"
    return "" if task.duration is None else format_duration(task.duration)


def kind_of(task: Task) -> str:
    """The task's kind and modifiers, such as `scripted agent · approval`."""
    config, driver = task.config, task.settings.driver
    kind = (
        ("scripted agent" if driver.type == "scripted" else driver.type)
        if task.kind == "prompt" and driver
        else task.kind
    )
    words = [kind]
    if config.has_items:
        words.append("matrix" if config.matrix else "for each")
    if config.trigger:
        words.append("approval" if config.trigger.type == "manual" else f"on {config.trigger.type}")
    return " · ".join(words)


def lap_labels(spec: Spec, state: RunState | None) -> list[LapLabel]:
    """One label for each pair of tasks that a back edge joins."""
    texts = {}
    for task in spec.tasks if spec.loops else ():
        for target, back_edge in task.back_edges:
            limit = f"{back_edge.max_laps:,}" if back_edge.max_laps < 10**9 else "∞"
            lap = state and state.laps.get(spec.tasks[target].id, 1)
            texts[task.index, target] = f"lap {lap:,} of {limit}" if lap else f"up to {limit} laps"
    return [LapLabel(source, target, text) for (source, target), text in texts.items()]


def usage_caption(usage: Usage) -> str:
    if not usage:
        return ""
    cost = f" · {format_cost(usage.cost_usd)}" if usage.cost_usd else ""
    return f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out{cost}"


def run_look(state: RunState) -> str:
    if state.status is RunStatus.FAILED and state.failures and all(map(_was_rejected, state.failures.values())):
        return "rejected"
    if state.status is not RunStatus.RUNNING:
        return state.status.value
    if state.is_stopping:
        return "stopping"
    if state.gates:
        return "gate"
    return "paused" if state.ready and not state.counts[Status.RUNNING] else "running"


def _was_rejected(task: TaskState) -> bool:
    """A missing input or a hook also blocks a task, and nobody has said no to those."""
    return task.status is Status.BLOCKED and bool(re.search(r"(^|: )(rejected|stopped)\b", task.reason or ""))


def status_counts(state: RunState) -> str:
    """The number of tasks in each status, such as `3 success · 1 failed`."""
    return " · ".join(
        f"{state.counts[status]:,} {LOOKS[status].word}" for status in _COUNT_ORDER if state.counts[status] > 0
    )


def elapsed(state: RunState) -> float:
    return (state.clock - state.started_at).total_seconds() if state.started_at else 0.0
