"""The live view of a run: fed what changed, at most ten times a second."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from ..approvals import AnswerError, ApprovalGateway, ApprovalRequest
from ..approvals.messages import local_user
from ..engine.model.events import Event, LapStart, RunEnd, RunStart
from ..engine.model.status import RunStatus, Status
from ..engine.model.step_id import StepId
from ..engine.run.control import RunControl
from . import frames
from .layout import Layout
from .resources import widget_script
from .view import View

_INTERVAL = 0.11
_TASKS_A_SECOND_UNSEEN = 2000


class RunWidget(View):
    _esm = widget_script("run-widget.js")

    def __init__(self, control: RunControl, graph_layout: Layout, *, is_replaced: bool = False) -> None:
        self._is_to_be_replaced = is_replaced
        self._control = control
        self._changed: set[int] = set()
        self._is_scheduled = False
        self._sent_at = time.monotonic()
        self._last_timeline = "", 0.0
        super().__init__(control.spec, control.state, graph_layout)
        control.watch(self._note)
        graph_layout.result.add_done_callback(lambda _: self._on_loop(self._schedule))

    @property
    def is_replaced(self) -> bool:
        """Whether a static view takes its place at the end. A reloaded page misses that update, and would be blank."""
        return self._is_to_be_replaced and len(self.pages) < 2

    def _note(self, event: Event) -> None:
        index = self._spec.references.index
        if type(event) is LapStart:
            self._changed.update(index[task_id] for task_id in event.reset if task_id in index)
        if task_id := getattr(event, "task_id", None):
            self._changed.add(index[task_id if task_id in index else StepId(task_id).root])
        elif type(event) in (RunStart, RunEnd):
            self._changed.update(range(len(index)))
        if type(event) is RunEnd:
            self._send_frame()
        elif not self._is_scheduled:
            self._schedule()

    def _on_loop(self, function: Callable[..., object], *arguments: Any) -> None:
        if self._state.status is RunStatus.RUNNING:
            self._control.call_soon(function, *arguments)
        else:
            function(*arguments)

    def _schedule(self) -> None:
        if self._state.status is not RunStatus.RUNNING:
            self._send_frame()
        elif not self._is_scheduled:
            self._is_scheduled = True
            is_cheap = self.is_seen or len(self._spec.tasks) < _TASKS_A_SECOND_UNSEEN * _INTERVAL
            interval = _INTERVAL if is_cheap else min(len(self._spec.tasks) / _TASKS_A_SECOND_UNSEEN, 0.5)
            self._control.call_later(self._sent_at + interval - time.monotonic(), self._send_frame)

    def _send_frame(self) -> None:
        self._is_scheduled = False
        self._sent_at = time.monotonic()
        if self._state.status is not RunStatus.RUNNING and self.is_replaced:
            return
        changed, self._changed = self._changed, set()
        self._push(changed)
        is_moving = self._wants_timeline or (self._selection and self._state.counts[Status.RUNNING])
        if self._state.status is RunStatus.RUNNING and is_moving:
            self._schedule()

    def _timeline(self) -> str:
        """It takes a pass over the whole run, so it gets a twentieth of the run's time at most."""
        began = time.monotonic()
        if began >= self._last_timeline[1] or self._state.status is not RunStatus.RUNNING:
            self._last_timeline = super()._timeline(), began + max(20 * (time.monotonic() - began), 2 * _INTERVAL)
        return self._last_timeline[0]

    def _receive(self, message: Mapping[str, Any]) -> None:
        """This may be called on any thread."""
        self._on_loop(self._act_on, message)

    def _act_on(self, message: Mapping[str, Any]) -> None:
        control = self._control
        match message if self._state.status is RunStatus.RUNNING else None:
            case {"do": "decide", "id": request_id}:
                fault = decide(control.gateway, self._state.gates.get(request_id), message)
                self._faults = {request_id: fault} if fault else {}
                self._last_sent.pop("cards", None)
            case {"do": "cancel"}:
                control.stop("the run was cancelled")
            case {"do": "step", "task": task}:
                control.step(task)
            case {"do": "stop_stepping"}:
                control.stop_stepping()
            case _:
                self._look_at(message)
        self._schedule()


def decide(gateway: ApprovalGateway, request: ApprovalRequest | None, message: Mapping[str, Any]) -> str | None:
    """Pass on a card's decision. Gives what is wrong with its answer, if anything is."""
    if request is None:
        return None
    try:
        answer = frames.answer_of(request, message)
        gateway.resolve(request.id, message["outcome"], actor=local_user(), reason=message.get("comment"), value=answer)
    except AnswerError as error:
        return str(error)
    return None
