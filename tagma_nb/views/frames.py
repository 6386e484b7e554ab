"""The data that the widgets send to the browser. `assets/messages.d.ts` declares its types."""

import math
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

from ..engine.model.state import RunState, TaskState
from ..engine.model.status import FAILURES, UNFINISHED, RunStatus
from ..engine.model.step_id import StepId
from ..spec.resolved import Spec, Task
from .looks import (
    LOOKS,
    caption,
    gated_steps,
    join_caption,
    kind_of,
    lap_labels,
    look_of,
    progress_text,
    run_look,
    status_counts,
    usage_caption,
)
from .panel import fields_html, output_tails
from .plain import one_line, without_backticks
from .values import message_html

_PARTS_PER_PAGE = 50
_TEXT_BYTES = 12_000
_WHOLE_LOG_BYTES = 2_000_000


class Selection(NamedTuple):
    """What the panel shows. A pass is one lap or attempt, and a part is an item or an inner task."""

    task: int
    path: tuple[tuple[int | None, str | None], ...] = ((None, None),)
    """A (pass index, part id) pair for each level of nesting. None means the latest pass, or no part."""
    page: int = 0
    whole_log: bool = False


def outline(spec: Spec, state: RunState) -> dict[str, Any]:
    """What does not change during a run."""
    tasks = [
        {
            "id": spec.ref_of(task),
            "label": one_line(state.mask(task.config.name or ""), 60) or spec.ref_of(task),
            "kind": kind_of(task),
            "dependencies": task.dependencies,
            "is_agent": task.kind == "prompt",
        }
        for task in spec.tasks
    ]
    return {"name": one_line(state.mask(spec.name), 80), "tasks": tasks}


def rows(spec: Spec, state: RunState, indexes: Iterable[int]) -> list[dict[str, Any]]:
    gated = gated_steps(state)

    def row(index: int) -> dict[str, Any]:
        task = state.tasks[spec.tasks[index].id]
        look, progress = look_of(task, state, gated), progress_text(task)
        reason = task.reason or task.note
        return {
            "index": index,
            "look": look,
            "caption": join_caption(look, progress),
            "status": str(LOOKS[look]),
            "progress": progress,
            "seconds": task.duration,
            "reason": without_backticks(one_line(reason, 160)) if reason else "",
        }

    return list(map(row, indexes))


def head(spec: Spec, state: RunState, pace: str) -> dict[str, Any]:
    look, cause = run_look(state), state.first_cause()
    return {
        "look": look,
        "status": str(LOOKS[look]),
        "is_live": is_live(state),
        "summary": " · ".join(filter(None, [status_counts(state), usage_caption(state.usage), pace])),
        "counts": {status.value: count for status, count in state.counts.items() if count > 0},
        "finished_count": sum(count for status, count in state.counts.items() if status not in UNFINISHED),
        "cause": message_html(one_line(cause, 400)) if cause else "",
        "notes": message_html(" ".join(state.notes)),
        "ready": [spec.references.index[task_id] for task_id in islice(state.ready, 50)],
        "lap_labels": {label.edge_id: label.text for label in lap_labels(spec, state)},
    }


class Panel:
    """The selected task's panel. The HTML of its fields is cached until the task changes."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._cache_key: object = None
        self._fields_html = ""

    def frame(self, state: RunState, selection: Selection) -> dict[str, Any]:
        definition: Task | None = self._spec.tasks[selection.task]
        assert definition
        latest = shown = state.tasks[definition.id]
        depth = 0
        for depth, (pass_index, part_id) in enumerate(selection.path):  # noqa: B007
            shown = (
                latest.earlier[pass_index] if pass_index is not None and pass_index < len(latest.earlier) else latest
            )
            if part_id is None or part_id not in (shown.parts or {}):
                break
            definition = definition if shown.item_count is not None else None
            latest = (shown.parts or {})[part_id]
        gated = gated_steps(state)
        look = look_of(shown, state, gated) if shown is latest else shown.status.value
        result = shown.result
        so_far = result and (result.detail, len(shown.displays), bool(result.inputs), result.calls, result.thinking)
        key = shown.id, shown.update, so_far
        if key != self._cache_key:
            self._cache_key, self._fields_html = key, fields_html(shown, definition, _TEXT_BYTES)
        limit = _WHOLE_LOG_BYTES if selection.whole_log else _TEXT_BYTES
        streams = (shown.result.stdout, shown.result.stderr) if shown.result else ()
        has_run = shown.started_at or shown.finished_at
        return {
            "task": selection.task,
            "heading": {
                "depth": depth,
                "title": StepId(shown.id).short,
                "look": look,
                "caption": caption(shown, look),
                "pass_index": len(latest.earlier) if shown is latest else selection.path[depth][0],
                "pass_count": len(latest.earlier) + 1,
                "pass_label": f"lap {shown.lap}, attempt {shown.attempt}" if has_run else "next",
            },
            "fields": self._fields_html,
            "output": output_tails(shown, limit),
            "is_truncated": not selection.whole_log and any(stream and stream.size > limit for stream in streams),
            "parts": _part_page(shown, state, gated, selection.page),
        }


def is_live(state: RunState) -> bool:
    """False in a replay too, where an earlier state also says that the run is running."""
    return state.status is RunStatus.RUNNING and state.as_of is None


def _part_page(task: TaskState, state: RunState, gated: set[str], page: int) -> dict[str, Any]:
    """A page of the task's items or inner tasks. If there are several pages, failures come first."""
    parts = list((task.parts or {}).values())
    if len(parts) > _PARTS_PER_PAGE and task.counts and any(task.counts[status] for status in FAILURES):
        parts.sort(key=lambda part: part.update.status not in FAILURES)
    page_rows = []
    for part in parts[page * _PARTS_PER_PAGE : (page + 1) * _PARTS_PER_PAGE]:
        look = look_of(part, state, gated)
        summary = part.reason or (part.update.inputs or {}).get("item") or part.update.detail or ""
        page_rows.append(
            {
                "id": part.id,
                "label": part.label,
                "look": look,
                "caption": caption(part, look),
                "summary": one_line(summary, 120),
            }
        )
    return {"rows": page_rows, "page": page, "page_count": math.ceil(len(parts) / _PARTS_PER_PAGE)}
