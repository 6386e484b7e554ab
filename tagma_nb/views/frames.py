"""What the live view is told about a run, as plain data."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from ..approvals import ApprovalRequest
from ..engine.model.state import RunState, TaskState
from ..engine.model.status import FAILURES, UNFINISHED, RunStatus
from ..engine.model.step_id import StepId
from ..spec.resolved import Spec, Task
from .looks import LOOKS, caption, gated_steps, kind_of, lap_captions, look_of, run_look, tally, usage_caption
from .panel import facts, output
from .plain import as_shown, one_line
from .values import sentence

_MOST_CARDS = 20
_PARTS_A_PAGE = 50
_TEXT_BYTES = 12_000
_WHOLE_LOG_BYTES = 2_000_000
_VISIBLE = {code: 0x2400 + code for code in range(32) if chr(code) not in "\n\t"}


class Selection(NamedTuple):
    """What the panel shows: a task, and then at each level which of its laps or attempts, and which of its parts."""

    task: int
    path: tuple[tuple[int | None, str | None], ...] = ((None, None),)
    page: int = 0
    whole_log: bool = False


def outline(spec: Spec, state: RunState) -> dict[str, Any]:
    """What never changes."""
    tasks = [
        [
            spec.ref_of(task),
            one_line(state.mask(task.config.name), 60) if task.config.name else 0,
            kind_of(task),
            task.dependencies,
            int(task.kind == "prompt"),
        ]
        for task in spec.tasks
    ]
    return {"name": one_line(state.mask(spec.name), 80), "tasks": tasks}


def rows(spec: Spec, state: RunState, indexes: Iterable[int]) -> list[list[Any]]:
    gated = gated_steps(state)
    made = []
    for index in indexes:
        task = state.tasks[spec.tasks[index].id]
        look = look_of(task, state, gated)
        said = task.reason or task.note
        made.append([index, look, caption(task, look), task.duration, one_line(said, 160) if said else ""])
    return made


def head(spec: Spec, state: RunState) -> dict[str, Any]:
    look, cause = run_look(state), state.first_cause()
    return {
        "look": look,
        "status": str(LOOKS[look]),
        "live": state.status is RunStatus.RUNNING and state.as_of is None,
        "tally": " · ".join(filter(None, [tally(state), usage_caption(state.usage)])),
        "counts": {status.value: count for status, count in state.counts.items() if count > 0},
        "ended": sum(count for status, count in state.counts.items() if status not in UNFINISHED),
        "cause": sentence(one_line(cause, 400)) if cause else "",
        "notes": sentence(" ".join(state.notes)),
        "ready": [spec.references.index[task_id] for task_id in islice(state.ready, 50)],
        "laps": lap_captions(spec, state),
        "more_cards": max(len(state.gates) - _MOST_CARDS, 0),
    }


def cards(state: RunState, faults: Mapping[str, str]) -> list[dict[str, Any]]:
    """`faults` says, by request, what was wrong with its last answer."""
    requests = (
        islice(state.gates.values(), _MOST_CARDS) if state.status is RunStatus.RUNNING and state.as_of is None else ()
    )
    return [card(request) | {"fault": sentence(faults.get(request.id, ""))} for request in requests]


def card(request: ApprovalRequest) -> dict[str, Any]:
    return {
        "id": request.id,
        "task": StepId(request.asked_by).short,
        "kind": request.kind,
        "message": as_shown(request.message),
        # Control characters are shown and not obeyed, so that the card cannot hide part of what would run.
        "detail": request.detail and request.detail.translate(_VISIBLE),
        "values": {name: text.translate(_VISIBLE) for name, text in request.values.items()},
        "form": msgspec.to_builtins(request.form, enc_hook=str),
    }


def answer_of(request: ApprovalRequest, message: Mapping[str, Any]) -> Any:
    """What was typed into a card. Raises AnswerError."""
    if request.kind != "question" or message["outcome"] != "approved":
        return None
    typed = message.get("answer")
    return {field.name: field.parse(message["answer"].get(field.name, "")) for field in request.form} or typed


class Panel:
    """The selected task's panel. Its facts are rendered again only when the task has changed."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._rendered: tuple[object, str] = None, ""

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
        key = (
            shown.id,
            shown.update,
            shown.result and (shown.result.detail, len(shown.displays), bool(shown.result.inputs)),
        )
        if key != self._rendered[0]:
            self._rendered = key, facts(shown, definition, _TEXT_BYTES)
        limit = _WHOLE_LOG_BYTES if selection.whole_log else _TEXT_BYTES
        streams = (shown.result.stdout, shown.result.stderr) if shown.result else ()
        return {
            "task": selection.task,
            "depth": depth,
            "title": StepId(shown.id).short,
            "look": look,
            "caption": caption(shown, look),
            "facts": self._rendered[1],
            "output": output(shown, limit),
            "is_cut": not selection.whole_log and any(stream and stream.size > limit for stream in streams),
            "passes": len(latest.earlier) + 1,
            "pass": len(latest.earlier) if shown is latest else selection.path[depth][0],
            "pass_label": f"lap {shown.lap}, attempt {shown.attempt}"
            if shown.started_at or shown.finished_at
            else "next",
            **_parts(shown, state, gated, selection.page),
        }


def _parts(task: TaskState, state: RunState, gated: set[str], page: int) -> dict[str, Any]:
    """A page of the task's items or inner tasks. Among many, those that failed come first."""
    parts = list((task.parts or {}).values())
    if len(parts) > _PARTS_A_PAGE and task.counts and any(task.counts[status] for status in FAILURES):
        parts.sort(key=lambda part: part.update.status not in FAILURES)
    listed = []
    for part in parts[page * _PARTS_A_PAGE : (page + 1) * _PARTS_A_PAGE]:
        look = look_of(part, state, gated)
        about = part.reason or (part.update.inputs or {}).get("item") or part.update.detail or ""
        listed.append([part.id, part.label, look, caption(part, look), one_line(about, 120)])
    return {"parts": listed, "page": page, "pages": -(-len(parts) // _PARTS_A_PAGE)}
