"""The live view: one widget, fed what changed at most ten times a second.

The browser only ever sends custom messages, since traits that it sets jam while a cell is running.
"""

import time
from collections.abc import Callable, Mapping
from typing import Any

import anywidget
import traitlets

from ..approvals import AnswerError, ApprovalGateway, ApprovalRequest
from ..engine.events import Event, LapStart, RunEnd, RunStart
from ..engine.gates import local_user
from ..engine.runner import Runner
from ..engine.status import RunStatus, Status
from . import frames
from .drawing import assets, draw
from .layout import Layout
from .looks import elapsed
from .static import MOST_DRAWN

_INTERVAL = 0.11
_TASKS_A_SECOND_UNSEEN = 2000


class RunWidget(anywidget.AnyWidget):
    _esm = assets("dom.js", "graph.js", "table.js", "panel.js", "cards.js", "view.js")
    _css = assets("looks.css", "shared.css", "graph.css", "view.css")

    outline = traitlets.Dict().tag(sync=True)
    graph = traitlets.Dict().tag(sync=True)
    snapshot = traitlets.Dict().tag(sync=True)
    """The whole state. A view starts from this, since it misses the messages sent before it was drawn."""

    def __init__(self, runner: Runner, graph_layout: Layout) -> None:
        self._runner, self._graph_layout = runner, graph_layout
        self._spec, self._state = runner.root.spec, runner.state
        self.is_seen = False
        self._needs_snapshot = False
        self._changed: set[int] = set()
        self._selection: frames.Selection | None = None
        self._panel = frames.Panel(self._spec)
        self._last_sent: dict[str, Any] = {}
        self._faults: dict[str, str] = {}
        self._is_scheduled = False
        self._sent_at = time.monotonic()
        opens_on = "graph" if len(self._spec.tasks) <= MOST_DRAWN else "table"
        super().__init__(
            outline=frames.outline(self._spec, self._state) | {"opens_on": opens_on}, snapshot=self._whole()
        )
        self.on_msg(self._receive)
        runner.watchers.append(self._note)
        graph_layout.result.add_done_callback(lambda _: self._on_loop(self._schedule))

    def _note(self, event: Event) -> None:
        index = self._spec.references.index
        if type(event) is LapStart:
            self._changed.update(index[task_id] for task_id in event.reset if task_id in index)
        if task_id := getattr(event, "task_id", None):
            self._changed.add(
                index[task_id] if task_id in index else index[task_id.partition("/")[0].partition("[")[0]]
            )
        elif type(event) in (RunStart, RunEnd):
            self._changed.update(range(len(index)))
        if type(event) is RunEnd:
            self._send_frame()
        elif not self._is_scheduled:
            self._schedule()

    def _on_loop(self, function: Callable[..., object], *arguments: Any) -> None:
        if self._state.status is RunStatus.RUNNING:
            self._runner.call_soon(function, *arguments)
        else:
            function(*arguments)

    def _schedule(self) -> None:
        if self._state.status is not RunStatus.RUNNING:
            self._send_frame()
        elif not self._is_scheduled:
            self._is_scheduled = True
            is_cheap = self.is_seen or len(self._spec.tasks) < _TASKS_A_SECOND_UNSEEN * _INTERVAL
            interval = _INTERVAL if is_cheap else min(len(self._spec.tasks) / _TASKS_A_SECOND_UNSEEN, 0.5)
            self._runner.loop.call_later(self._sent_at + interval - time.monotonic(), self._send_frame)

    def _send_frame(self) -> None:
        self._is_scheduled = False
        if self.comm is None:
            return
        self._sent_at = time.monotonic()
        if self._needs_snapshot or not self.is_seen or (not self.graph and self._graph_layout.result.done()):
            with self.hold_sync():
                self.graph = self.graph or self._drawn()
                self.snapshot = self._whole()
            self._needs_snapshot = False
            self._last_sent = {}
        else:
            self._send_changes()
        self._changed.clear()
        is_tailing = self._selection and self._state.counts[Status.RUNNING]
        if self._state.status is RunStatus.RUNNING and is_tailing:
            self._schedule()

    def _send_changes(self) -> None:
        parts = self._parts()
        news = {key: part for key, part in parts.items() if part != self._last_sent.get(key)}
        self._last_sent = parts
        if self._changed:
            news["rows"] = frames.rows(self._spec, self._state, self._changed)
        if news:
            self.send(news | {"elapsed": elapsed(self._state)})

    def _parts(self) -> dict[str, Any]:
        panel = self._selection and self._panel.frame(self._state, self._selection)
        cards = frames.cards(self._state, self._faults)
        return {"head": frames.head(self._spec, self._state), "cards": cards, "panel": panel}

    def _whole(self) -> dict[str, Any]:
        rows = frames.rows(self._spec, self._state, range(len(self._spec.tasks)))
        return self._parts() | {"rows": rows, "elapsed": elapsed(self._state), "at": time.time()}

    def _drawn(self) -> dict[str, str]:
        result = self._graph_layout.result
        if not result.done():
            return {}
        return (
            {"error": str(result.exception())}
            if result.exception()
            else {"svg": draw(self._spec, result.result(), self._state)}
        )

    def _receive(self, _widget: object, message: Mapping[str, Any], _buffers: object) -> None:
        """This may be called on any thread."""
        self._on_loop(self._act_on, message)

    def _act_on(self, message: Mapping[str, Any]) -> None:
        runner, is_live = self._runner, self._state.status is RunStatus.RUNNING
        match message:
            case {"do": "hello"}:
                self.is_seen = self._needs_snapshot = True
            case {"do": "select", "task": None}:
                self._selection = None
            case {"do": "select", "task": task, "path": path, "page": page, "whole_log": whole_log}:
                self._selection = frames.Selection(task, tuple(map(tuple, path)), page, whole_log)
                self._last_sent.pop("panel", None)
            case {"do": "decide", "id": request_id} if is_live:
                fault = decide(runner.gates.gateway, self._state.gates.get(request_id), message)
                self._faults = {request_id: fault} if fault else {}
                self._last_sent.pop("cards", None)
            case {"do": "cancel"} if is_live:
                runner.stop("the run was cancelled")
            case {"do": "step", "task": task} if is_live:
                runner.root.tell(runner.root.scheduler.step(task))
            case {"do": "run_on"} if is_live:
                runner.root.tell(runner.root.scheduler.stop_stepping())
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
