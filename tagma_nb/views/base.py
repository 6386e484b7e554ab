"""The base class of our widgets."""

import contextvars
from collections.abc import Callable, Mapping
from typing import Any

import anywidget
import traitlets

from .resources import stylesheet

comm_of_host: contextvars.ContextVar[Any] = contextvars.ContextVar("comm_of_host", default=None)
"""The console sets this while it makes a widget, which then talks to the console and not to a kernel."""


class Widget(anywidget.AnyWidget):
    _css = stylesheet("looks.css", "shared.css", "graph.css", "view.css")

    comm = traitlets.Any(allow_none=True)  # ipywidgets 7 allows only a kernel's.

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._cell_context = contextvars.copy_context()
        self._is_hosted = comm_of_host.get() is not None
        super().__init__(*arguments, **options | ({"comm": comm_of_host.get()} if self._is_hosted else {}))

    def send(self, content: Any, buffers: Any = None) -> None:
        self._in_cell_context(super().send, content, buffers)

    def send_state(self, key: Any = None) -> None:
        self._in_cell_context(super().send_state, key)

    def bundle(self, fallback: Mapping[str, str]) -> dict[str, Any]:
        """Returns the MIME bundle to display. A front end without widgets shows `fallback`."""
        return {**self._repr_mimebundle_()[0], **fallback}  # type: ignore[index]

    def close(self) -> None:
        if self.comm is not None:
            self._in_cell_context(super().close)
            if not self._is_hosted:
                self._in_cell_context(self.layout.close)  # The layout is a widget too, and would leak.

    def _in_cell_context(self, method: Callable[..., object], *arguments: Any) -> None:
        """ipykernel 7.0 raises if a message is sent from a thread's context, which names no request to answer."""
        context = self._cell_context.copy()
        for variable, value in contextvars.copy_context().items():
            context.run(variable.set, value)
        context.run(method, *arguments)
