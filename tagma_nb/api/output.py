"""A run's cell output: the live widget, and then the static view that replaces it."""

import concurrent.futures
import contextvars
import threading
import time
from concurrent.futures import Future

from IPython.display import DisplayHandle

from ..engine.model.events import ApprovalRequested, ApprovalResolved, Event, TaskReady
from ..engine.model.status import RunStatus
from ..engine.run.control import RunControl
from ..views.layout import Layout
from ..views.page import page, with_graph_copy
from ..views.static import MAX_DRAWN_TASKS, run_bundle
from ..views.values import message_html
from .front_end import hides_copies, in_voila, running_cell
from .hints import how_to_resume, next_steps, without_buttons

_LAYOUT_TIMEOUT = 3.0
_LARGE_LAYOUT_DELAY = 0.3
"""A large run opens on its table, and may well be over before anybody wants its graph."""
_WIDGET_CLOSE_DELAY = 1.0
"""After a quick run the page may still send the widget its first message, and the kernel warns if it is closed."""
_WIDGET_LOAD_TIMEOUT = 4.0
_EMPTY_COPY = {"text/latex": "", "text/plain": ""}


class RunOutput:
    def __init__(self, control: RunControl, *, is_live: bool) -> None:
        self._control = control
        self._handle = DisplayHandle()
        is_large = len(control.spec.tasks) > MAX_DRAWN_TASKS
        delay = _LARGE_LAYOUT_DELAY if is_large else 0
        self._layout = Layout(control.spec, delay) if is_live or not is_large else None
        self._widget = None
        self._hint: DisplayHandle | None = None
        self._context = contextvars.copy_context()  # The kernel uses it to route output to this cell.
        self.is_final: Future[None] = Future()
        """Done once the static view is in place."""
        self.is_final.set_running_or_notify_cancel()
        bundle = {"text/plain": f"{control.state.mask(control.spec.name)} is running."}
        if is_live and self._layout:
            from ..views.widget import RunWidget

            hint = how_to_resume(control.spec, control.state)
            self._widget = RunWidget(control, self._layout, hint, is_replaced=not in_voila(), origin=running_cell())
            bundle = self._widget.bundle(bundle)
            control.watch(self._on_event)
        self._handle.display(bundle, raw=True)
        self._graph_copy = DisplayHandle() if hides_copies() else None
        if self._graph_copy:
            self._graph_copy.display(_EMPTY_COPY, raw=True)
        if self._widget:
            self._widget.outputs = [bundle, _EMPTY_COPY] if self._graph_copy else [bundle]
        control.done.add_done_callback(
            lambda _: threading.Thread(target=self._finish, name="tagma-view", daemon=True).start()
        )

    def _on_event(self, event: Event) -> None:
        if type(event) in (ApprovalRequested, ApprovalResolved, TaskReady) and self._may_need_hint():
            self._control.call_later(0 if self._hint else _WIDGET_LOAD_TIMEOUT, self._show_hint)

    def _may_need_hint(self) -> bool:
        return self._hint is not None or not (self._widget and self._widget.is_displayed)

    def _show_hint(self) -> None:
        """If the widget has not loaded, show how to answer without it."""
        is_wanted = self._widget and not self._widget.is_displayed and self._control.state.status is RunStatus.RUNNING
        lines = without_buttons(self._control.spec, self._control.state) if is_wanted else []
        html = (
            page(
                f'<div class="tg-cause" data-look="gate">{"<br>".join(map(message_html, lines))}</div>',
                "\n".join(lines),
            )
            if lines
            else ""
        )
        bundle = {"text/html": html, "text/plain": "\n".join(lines)}
        if self._hint:
            self._context.copy().run(self._hint.update, bundle, raw=True)
        elif lines:
            self._hint = DisplayHandle()
            self._context.copy().run(self._hint.display, bundle, raw=True)

    def _finish(self) -> None:
        layout = self._layout if len(self._control.spec.tasks) <= MAX_DRAWN_TASKS else None
        try:
            if layout:
                concurrent.futures.wait([layout.result], _LAYOUT_TIMEOUT)
            elif self._layout:
                self._layout.cancel()
            has_layout = not layout or layout.result.done()
            self._show_static()
            if self._hint:
                self._show_hint()
            if layout and not has_layout:
                layout.result.add_done_callback(lambda _: self._show_static())
        finally:
            self.is_final.set_result(None)
        if self._widget and self._widget.is_replaced:
            time.sleep(0 if self._widget.is_displayed else _WIDGET_CLOSE_DELAY)
            self._widget.close()

    def _show_static(self) -> None:
        spec, state = self._control.spec, self._control.state
        hints = next_steps(spec, state, in_cell=bool(self._control.prepared.mode.cell))
        bundle = run_bundle(spec, state, self._layout.result if self._layout else None, hints)
        bundles = with_graph_copy(bundle) if self._graph_copy else [bundle]
        for handle, each in zip(filter(None, [self._handle, self._graph_copy]), bundles, strict=False):
            self._context.copy().run(handle.update, each, raw=True)
        if self._widget:
            self._widget.offer_final_outputs(bundles)
