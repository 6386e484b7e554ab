"""An ended run, with a slider that goes through it event by event."""

from collections.abc import Mapping
from typing import Any

from ..engine.journal.history import History
from ..engine.model import events
from ..engine.model.descriptions import describe_event
from ..engine.model.state import RunState
from ..engine.model.step_id import StepId
from ..spec.resolved import Spec
from . import frames
from .layout import Layout
from .looks import LOOKS
from .plain import one_line, without_backticks
from .resources import widget_script
from .view import View


class ReplayWidget(View):
    _esm = widget_script("replay-widget.js")

    def __init__(self, spec: Spec, ended: RunState, history: History, graph_layout: Layout) -> None:
        self._ended, self._history = ended, history
        self._events = list(history.to_the_end())
        self._at = len(self._events)
        self._rows = frames.rows(spec, ended, range(len(spec.tasks)))
        super().__init__(spec, ended, graph_layout, event_count=len(self._events))
        graph_layout.result.add_done_callback(lambda _: self._push(()))

    def _receive(self, message: Mapping[str, Any]) -> None:
        if message["do"] != "seek":
            self._look_at(message)
            self._push(())
            return
        self._seek(message["to"])
        before, self._rows = self._rows, frames.rows(self._spec, self._state, range(len(self._spec.tasks)))
        self._last_sent.pop("position", None)
        self._push([row["index"] for row, was in zip(self._rows, before, strict=True) if row != was])

    def _seek(self, to: int) -> None:
        if to == len(self._events):
            self._state, self._at = self._ended, to
            return
        if to < self._at:
            self._state, self._at = RunState(self._ended.run_id, self._ended.tasks, self._ended.mask), 0
        passed, self._at = self._events[self._at : to], to
        state = self._history.fold(self._state, passed)
        state.as_of = max(filter(None, [state.as_of, self._history.header.at, *map(events.time_of, passed)]))

    def _parts(self) -> dict[str, Any]:
        description = _caption(self._events[self._at - 1]) if self._at else "nothing has happened yet"
        return super()._parts() | {"position": {"index": self._at, "description": one_line(description, 200)}}


def _caption(event: events.Event) -> str:
    task = StepId(getattr(event, "task_id", None) or "").short
    text = without_backticks(describe_event(event))
    if isinstance(event, events.TaskUpdate):
        text = f"{LOOKS[event.status].symbol} {text}"
    return f"{task}: {text}" if task else text
