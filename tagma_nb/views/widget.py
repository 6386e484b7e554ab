"""The live view of a run: it sends what changed, at most ten times a second."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..approvals import AnswerError
from ..approvals.messages import local_user
from ..engine.model.events import Event, LapStart, RunEnd, RunStart
from ..engine.model.status import RunStatus, Status
from ..engine.model.step_id import StepId
from ..engine.run.control import RunControl
from .cards import decisions_in, parse_answer
from .layout import Layout
from .looks import elapsed
from .origin import CellOrigin
from .resources import widget_script
from .values import message_html
from .view import View

_UPDATE_INTERVAL = 0.11
_SNAPSHOT_TASKS_PER_SECOND = 2000
"""Until a browser renders the widget, every update is a full snapshot, so large runs update less often."""


class RunWidget(View):
    _esm = widget_script("run-widget.js")

    def __init__(
        self,
        control: RunControl,
        graph_layout: Layout,
        how_to_resume: str,
        *,
        is_replaced: bool = False,
        origin: CellOrigin | None = None,
    ) -> None:
        self._replace_at_end = is_replaced
        self._origin = origin
        self._was_restored = False
        self.outputs: list[Mapping[str, Any]] = []
        """The bundles that were displayed for this run, which a reloaded page may have lost."""
        self._control = control
        self._changed: set[int] = set()
        self._is_scheduled = False
        self._sent_at = time.monotonic()
        self._timeline_svg = ""
        self._next_timeline_at = 0.0
        super().__init__(
            control.spec,
            control.state,
            graph_layout,
            how_to_resume=message_html(how_to_resume),
            requested_at=origin and origin.requested_at,
        )
        control.watch(self._on_event)
        graph_layout.result.add_done_callback(lambda _: self._call_on_run_loop(self._schedule))

    @property
    def is_replaced(self) -> bool:
        """Whether the kernel replaces the widget at the end. Not after a reload: that page could go blank."""
        return self._replace_at_end and not self._was_reloaded

    @property
    def _was_reloaded(self) -> bool:
        return self._was_restored or len(self._page_loads) > 1

    def offer_final_outputs(self, bundles: Sequence[Mapping[str, str]]) -> None:
        """A reloaded page no longer takes the kernel's updates of an output, so there the widget replaces itself."""
        if self._was_reloaded:
            self.send({"elapsed": elapsed(self._state), "final": {"model_id": self.model_id, "bundles": bundles}})

    def _on_event(self, event: Event) -> None:
        index = self._spec.references.index
        if type(event) is LapStart:
            self._changed.update(index[task_id] for task_id in event.reset if task_id in index)
        if task_id := getattr(event, "task_id", None):
            self._changed.add(index[task_id if task_id in index else StepId(task_id).root])
        elif type(event) in (RunStart, RunEnd):
            self._changed.update(range(len(index)))
        if type(event) is RunEnd:
            self._send_update()
        elif not self._is_scheduled:
            self._schedule()

    def _call_on_run_loop(self, function: Callable[..., object], *arguments: Any) -> None:
        if self._state.status is RunStatus.RUNNING:
            self._control.call_soon(function, *arguments)
        else:
            function(*arguments)

    def _schedule(self) -> None:
        if self._state.status is not RunStatus.RUNNING:
            self._send_update()
        elif not self._is_scheduled:
            self._is_scheduled = True
            is_cheap = self.is_displayed or len(self._spec.tasks) < _SNAPSHOT_TASKS_PER_SECOND * _UPDATE_INTERVAL
            interval = _UPDATE_INTERVAL if is_cheap else min(len(self._spec.tasks) / _SNAPSHOT_TASKS_PER_SECOND, 0.5)
            self._control.call_later(self._sent_at + interval - time.monotonic(), self._send_update)

    def _send_update(self) -> None:
        self._is_scheduled = False
        self._sent_at = time.monotonic()
        if self._state.status is not RunStatus.RUNNING and self.is_replaced:
            return
        changed, self._changed = self._changed, set()
        self._push(changed)
        needs_polling = self._wants_timeline or (self._selection and self._state.counts[Status.RUNNING])
        if self._state.status is RunStatus.RUNNING and needs_polling:
            self._schedule()

    def _timeline(self) -> str:
        """Drawing scans the whole run, so it is throttled to about 5% of the elapsed time."""
        start = time.monotonic()
        if start >= self._next_timeline_at or self._state.status is not RunStatus.RUNNING:
            self._timeline_svg = super()._timeline()
            self._next_timeline_at = start + max(20 * (time.monotonic() - start), 2 * _UPDATE_INTERVAL)
        return self._timeline_svg

    def _receive(self, message: Mapping[str, Any]) -> None:
        """This may be called on any thread."""
        self._call_on_run_loop(self._handle_message, message)

    def _handle_message(self, message: Mapping[str, Any]) -> None:
        control = self._control
        match message if self._state.status is RunStatus.RUNNING else None:
            case {"do": "decide" | "decide_rows"}:
                self._cards.errors = decide(control, message)
                self._last_sent.pop("gates", None)
            case {"do": "restore"} if self._origin:
                self._restore(self._origin)
            case {"do": "cancel"}:
                control.stop("the run was cancelled")
            case {"do": "force_stop"}:
                control.stop("the run was cancelled", force=True)
            case {"do": "step", "task": task}:
                control.step(task)
            case {"do": "stop_stepping"}:
                control.stop_stepping()
            case _:
                self._handle_view_message(message)
        self._schedule()

    def _restore(self, origin: CellOrigin) -> None:
        """Tells the JupyterLab extension where the widget belongs."""
        self._was_restored = self._needs_snapshot = True  # The page may have got an old snapshot from the trait.
        place = {"cell_id": origin.cell_id, "source": origin.source, "execution_count": origin.execution_count}
        shown = {"model_id": self.model_id, "bundles": self.outputs}
        self.send({"elapsed": elapsed(self._state), "origin": place | shown})


def decide(control: RunControl, message: Mapping[str, Any]) -> dict[str, AnswerError]:
    """Sends the decisions of a card or a table to the gateway. Returns the errors of invalid answers, by id."""
    errors, actor = {}, local_user()
    for each in decisions_in(message):
        if request := control.state.gates.get(each["id"]):
            try:
                answer = parse_answer(request, each)
                control.gateway.resolve(
                    request.id, each["outcome"], actor=actor, reason=each.get("comment"), value=answer
                )
            except AnswerError as error:
                errors[request.id] = error
    return errors
