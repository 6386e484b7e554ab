"""A finished run, with a slider that replays it event by event."""

import bisect
import itertools
from collections.abc import Mapping
from typing import Any

from ..engine.journal.history import History
from ..engine.model import events
from ..engine.model.descriptions import describe_event
from ..engine.model.state import RunState
from ..engine.model.step_id import StepId
from ..engine.reuse.definitions import stored_spec
from ..spec.resolved import Spec
from . import frames
from .layout import Layout
from .looks import LOOKS
from .plain import one_line, without_backticks
from .resources import widget_script
from .view import View


class ReplayWidget(View):
    _esm = widget_script("replay-widget.js")

    def __init__(self, spec: Spec, final_state: RunState, history: History, graph_layout: Layout) -> None:
        self._final_state, self._history = final_state, history
        sessions = [*(each.events for each in history.sessions[:-1]), list(history.to_the_end())]
        self._events = list(itertools.chain.from_iterable(sessions))
        self._starts = list(itertools.accumulate(map(len, sessions[:-1]), initial=0))
        """Where the run started, and each resume. The state begins afresh there."""
        self._position = len(self._events)
        self._rows = frames.rows(spec, final_state, range(len(spec.tasks)))
        super().__init__(spec, final_state, graph_layout, event_count=len(self._events))
        graph_layout.result.add_done_callback(lambda _: self._push(()))

    def _receive(self, message: Mapping[str, Any]) -> None:
        if message["do"] != "seek":
            self._handle_view_message(message)
            self._push(())
            return
        self._seek(message["to"])
        previous_rows, self._rows = self._rows, frames.rows(self._spec, self._state, range(len(self._spec.tasks)))
        self._last_sent.pop("position", None)
        self._push([row["index"] for row, previous in zip(self._rows, previous_rows, strict=True) if row != previous])

    def _seek(self, to: int) -> None:
        if to == len(self._events):
            self._state, self._position = self._final_state, to
            return
        session = max(bisect.bisect_left(self._starts, to) - 1, 0)
        header = self._history.sessions[session].header
        if to < self._position or self._position <= self._starts[session]:
            final, earlier_tasks = self._final_state, stored_spec(header.definitions[0], self._spec.workdir).tasks
            self._state = RunState(
                final.run_id, dict.fromkeys([*final.tasks, *(task.id for task in earlier_tasks)]), final.mask
            )
            self._position = self._starts[session]
        new_events, self._position = self._events[self._position : to], to
        state = self._history.fold(self._state, new_events)
        state.as_of = max(filter(None, [state.as_of, header.at, *map(events.time_of, new_events)]))

    def _sections(self) -> dict[str, Any]:
        description = _event_caption(self._events[self._position - 1]) if self._position else "nothing has happened yet"
        return super()._sections() | {"position": {"index": self._position, "description": one_line(description, 200)}}


def _event_caption(event: events.Event) -> str:
    task = StepId(getattr(event, "task_id", None) or "").short
    text = without_backticks(describe_event(event))
    if isinstance(event, events.TaskUpdate):
        text = f"{LOOKS[event.status].symbol} {text}"
    return f"{task}: {text}" if task else text
