"""An ended run, with a slider that goes through it event by event."""

from collections.abc import Mapping
from typing import Any

from ..engine import events
from ..engine.recording.history import History
from ..engine.state import RunState, short_id
from ..spec.resolved import Spec
from . import frames
from .layout import Layout
from .looks import LOOKS
from .plain import one_line
from .view import View


class ReplayWidget(View):
    def __init__(self, spec: Spec, ended: RunState, history: History, graph_layout: Layout) -> None:
        self._ended, self._history = ended, history
        self._events = list(history.to_the_end())
        self._at = len(self._events)
        self._rows = frames.rows(spec, ended, range(len(spec.tasks)))
        super().__init__(spec, ended, graph_layout, events=len(self._events))
        graph_layout.result.add_done_callback(lambda _: self._push(()))

    def _receive(self, message: Mapping[str, Any]) -> None:
        if message["do"] != "seek":
            self._look_at(message)
            self._push(())
            return
        self._seek(message["to"])
        before, self._rows = self._rows, frames.rows(self._spec, self._state, range(len(self._spec.tasks)))
        self._last_sent.pop("position", None)
        self._push([row[0] for row, was in zip(self._rows, before, strict=True) if row != was])

    def _seek(self, to: int) -> None:
        if to == len(self._events):
            self._state, self._at = self._ended, to
            return
        if to < self._at:
            self._state, self._at = RunState(self._ended.run_id, self._ended.tasks, self._ended.mask), 0
        passed, self._at = self._events[self._at : to], to
        state = self._history.fold(self._state, passed)
        state.as_of = max(filter(None, [state.as_of, self._history.opening.at, *map(events.moment_of, passed)]))

    def _parts(self) -> dict[str, Any]:
        said = _account(self._events[self._at - 1]) if self._at else "nothing has happened yet"
        return super()._parts() | {"position": {"at": self._at, "said": one_line(said, 200)}}


def _account(event: events.Event) -> str:
    task = short_id(getattr(event, "task_id", None) or "")
    match event:
        case events.TaskUpdate():
            return f"{task} {LOOKS[event.status]}" + f" ({event.reason})".replace("`", "") * bool(event.reason)
        case events.TaskRetry():
            return f"{task} failed attempt {event.failed.attempt}, and will try again"
        case events.TaskExpand():
            return (
                f"{task} has {len(event.tasks)} inner tasks"
                if event.items is None
                else f"{task} has {event.items:,} items"
            )
        case events.TaskReady():
            return f"{task} is ready"
        case events.LapStart():
            return f"lap {event.lap} begins at {task}"
        case events.ApprovalRequested():
            return f"{task} waits for a person"
        case events.ApprovalResolved():
            return f"{task}: {event.outcome}" + f" by {event.actor}" * bool(event.actor)
        case events.RunStart():
            return "the run begins"
        case events.RunEnd():
            return f"the run ends: {event.status}"
    return "the run cannot go on"
