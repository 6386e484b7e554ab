"""A run's place in a notebook: the live widget, and then the static view that replaces it."""

import concurrent.futures
import contextvars
import threading
from concurrent.futures import Future

from IPython.display import DisplayHandle

from ..api.run import Run
from ..views.layout import Layout
from ..views.static import MOST_DRAWN, run_bundle

_LAYOUT_PATIENCE = 3.0


class RunOutput:
    def __init__(self, run: Run, *, is_live: bool) -> None:
        self._run = run
        self._handle = DisplayHandle()
        self._layout = Layout(run.spec) if is_live or len(run.spec.tasks) <= MOST_DRAWN else None
        self._widget = None
        self._context = contextvars.copy_context()  # The kernel keeps in it which cell output belongs to.
        self.is_final: Future[None] = Future()
        """Done once the static view is in place."""
        self.is_final.set_running_or_notify_cancel()
        bundle = {"text/plain": f"{run.state.mask(run.spec.name)} is running."}
        if is_live and self._layout:
            from ..views.widget import RunWidget

            self._widget = RunWidget(run.runner, self._layout)
            bundle = self._widget._repr_mimebundle_()[0] | bundle  # type: ignore[index]
        self._handle.display(bundle, raw=True)
        run.runner.done.add_done_callback(
            lambda _: threading.Thread(target=self._finish, name="tagma-view", daemon=True).start()
        )

    def _finish(self) -> None:
        layout = self._layout if len(self._run.spec.tasks) <= MOST_DRAWN else None
        try:
            if layout:
                concurrent.futures.wait([layout.result], _LAYOUT_PATIENCE)
            elif self._layout:
                self._layout.give_up()
            is_whole = not layout or layout.result.done()
            self._show_static()
            if self._widget:
                self._widget.close()
            if layout and not is_whole:
                layout.result.add_done_callback(lambda _: self._show_static())
        finally:
            self.is_final.set_result(None)

    def _show_static(self) -> None:
        run = self._run
        bundle = run_bundle(run.spec, run.state, self._layout.result if self._layout else None, run.advice())
        self._context.run(self._handle.update, bundle, raw=True)
