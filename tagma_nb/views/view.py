"""The base class of the widgets for a live run and for a replay.

The browser sends only custom messages, because its trait updates stall while a cell is running.
"""

import time
from collections.abc import Collection, Mapping
from typing import Any

import traitlets

from ..engine.model.state import RunState
from ..spec.resolved import Spec
from . import frames
from .base import Widget
from .cards import Cards
from .drawing import draw
from .layout import Layout
from .looks import elapsed
from .pace import Pace
from .static import MAX_DRAWN_TASKS
from .timeline import Timeline


class View(Widget):
    outline = traitlets.Dict().tag(sync=True)
    graph = traitlets.Dict().tag(sync=True)
    snapshot = traitlets.Dict().tag(sync=True)
    """The whole state. A browser view starts from this, since it misses updates sent before it was rendered."""

    def __init__(self, spec: Spec, state: RunState, graph_layout: Layout, **outline: object) -> None:
        self._spec, self._state, self._graph_layout = spec, state, graph_layout
        self.is_displayed = False
        """Whether a browser has rendered the widget."""
        self._page_loads: set[object] = set()
        """An id for each page load that has rendered the widget."""
        self._needs_snapshot = False
        self._selection: frames.Selection | None = None
        self._wants_timeline = False
        self._panel = frames.Panel(spec)
        self._last_sent: dict[str, Any] = {}
        self._cards, self._pace = Cards(), Pace(spec)
        initial_tab = "Graph" if len(spec.tasks) <= MAX_DRAWN_TASKS else "Table"
        super().__init__(
            outline=frames.outline(spec, state) | {"initial_tab": initial_tab, **outline},
            graph=self._graph_image(),
            snapshot=self._take_snapshot(),
        )
        self.on_msg(lambda _widget, message, _buffers: self._receive(message))

    def _receive(self, message: Mapping[str, Any]) -> None:
        raise NotImplementedError

    def _handle_view_message(self, message: Mapping[str, Any]) -> None:
        """Handles the messages that change what is shown, and not the run."""
        match message:
            case {"do": "hello"}:
                self.is_displayed = self._needs_snapshot = True
                self._wants_timeline = False
                self._page_loads.add(message.get("page"))
            case {"do": "select", "task": None}:
                self._selection = None
            case {"do": "select", "task": task, "path": path, "page": page, "whole_log": whole_log}:
                self._selection = frames.Selection(task, tuple(map(tuple, path)), page, whole_log)
                self._last_sent.pop("panel", None)
            case {"do": "show_tab", "tab": tab}:
                self._wants_timeline = tab == "Timeline"
                if tab == "Graph":
                    self._graph_layout.start_now()

    def _push(self, changed: Collection[int]) -> None:
        """Sends the rows of the `changed` tasks and every section that differs, or a snapshot if one is needed."""
        if self.comm is None:
            return
        if self._needs_snapshot or not self.is_displayed or (not self.graph and self._graph_layout.result.done()):
            with self.hold_sync():
                self.graph = self.graph or self._graph_image()
                self.snapshot = self._take_snapshot()
            self._needs_snapshot = False
            self._last_sent = {}
            return
        sections = self._sections()
        update = {key: section for key, section in sections.items() if section != self._last_sent.get(key)}
        self._last_sent = sections
        if changed:
            update["rows"] = frames.rows(self._spec, self._state, changed)
        if update:
            self.send(update | {"elapsed": elapsed(self._state)})

    def _sections(self) -> dict[str, Any]:
        open_gates = list(self._state.gates.values()) if frames.is_live(self._state) else ()
        return {
            "head": frames.head(self._spec, self._state, self._pace.caption(self._state)),
            "gates": self._cards.frame(open_gates, lambda _: self._state),
            "panel": self._selection and self._panel.frame(self._state, self._selection),
            "timeline": self._timeline() if self._wants_timeline else None,
        }

    def _timeline(self) -> str:
        return Timeline(self._spec, self._state).svg()

    def _take_snapshot(self) -> dict[str, Any]:
        rows = frames.rows(self._spec, self._state, range(len(self._spec.tasks)))
        return self._sections() | {"rows": rows, "elapsed": elapsed(self._state), "taken_at": time.time()}

    def _graph_image(self) -> dict[str, str]:
        result = self._graph_layout.result
        if not result.done():
            return {}
        if error := result.exception():
            return {"error": str(error)}
        return {"svg": draw(self._spec, result.result(), self._state)}
