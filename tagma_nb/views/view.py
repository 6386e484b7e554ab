"""The widget that shows a run's state. Those for a live run and for a replay feed it.

The browser only ever sends custom messages, since traits that it sets jam while a cell is running.
"""

import time
from collections.abc import Collection, Mapping
from typing import Any

import traitlets

from ..engine.model.state import RunState
from ..spec.resolved import Spec
from . import frames
from .base import Widget
from .drawing import draw
from .layout import Layout
from .looks import elapsed
from .static import MOST_DRAWN
from .timeline import Timeline


class View(Widget):
    outline = traitlets.Dict().tag(sync=True)
    graph = traitlets.Dict().tag(sync=True)
    snapshot = traitlets.Dict().tag(sync=True)
    """The whole state. A view starts from this, since it misses the messages sent before it was drawn."""

    def __init__(self, spec: Spec, state: RunState, graph_layout: Layout, **outline: object) -> None:
        self._spec, self._state, self._graph_layout = spec, state, graph_layout
        self.is_seen = False
        self.pages: set[object] = set()
        """The page loads that have shown it."""
        self._needs_snapshot = False
        self._selection: frames.Selection | None = None
        self._wants_timeline = False
        self._panel = frames.Panel(spec)
        self._last_sent: dict[str, Any] = {}
        self._faults: dict[str, str] = {}
        initial_tab = "Graph" if len(spec.tasks) <= MOST_DRAWN else "Table"
        super().__init__(
            outline=frames.outline(spec, state) | {"initial_tab": initial_tab, **outline},
            graph=self._drawn(),
            snapshot=self._whole(),
        )
        self.on_msg(lambda _widget, message, _buffers: self._receive(message))

    def _receive(self, message: Mapping[str, Any]) -> None:
        raise NotImplementedError

    def _look_at(self, message: Mapping[str, Any]) -> None:
        """Act on a message that changes only what is shown."""
        match message:
            case {"do": "hello"}:
                self.is_seen = self._needs_snapshot = True
                self._wants_timeline = False
                self.pages.add(message.get("page"))
            case {"do": "select", "task": None}:
                self._selection = None
            case {"do": "select", "task": task, "path": path, "page": page, "whole_log": whole_log}:
                self._selection = frames.Selection(task, tuple(map(tuple, path)), page, whole_log)
                self._last_sent.pop("panel", None)
            case {"do": "show_tab", "tab": tab}:
                self._wants_timeline = tab == "Timeline"
                if tab == "Graph":
                    self._graph_layout.hurry()

    def _push(self, changed: Collection[int]) -> None:
        if self.comm is None:
            return
        if self._needs_snapshot or not self.is_seen or (not self.graph and self._graph_layout.result.done()):
            with self.hold_sync():
                self.graph = self.graph or self._drawn()
                self.snapshot = self._whole()
            self._needs_snapshot = False
            self._last_sent = {}
            return
        parts = self._parts()
        news = {key: part for key, part in parts.items() if part != self._last_sent.get(key)}
        self._last_sent = parts
        if changed:
            news["rows"] = frames.rows(self._spec, self._state, changed)
        if news:
            self.send(news | {"elapsed": elapsed(self._state)})

    def _parts(self) -> dict[str, Any]:
        return {
            "head": frames.head(self._spec, self._state),
            "cards": frames.cards(self._state, self._faults),
            "panel": self._selection and self._panel.frame(self._state, self._selection),
            "timeline": self._timeline() if self._wants_timeline else None,
        }

    def _timeline(self) -> str:
        return Timeline(self._spec, self._state).svg()

    def _whole(self) -> dict[str, Any]:
        rows = frames.rows(self._spec, self._state, range(len(self._spec.tasks)))
        return self._parts() | {"rows": rows, "elapsed": elapsed(self._state), "taken_at": time.time()}

    def _drawn(self) -> dict[str, str]:
        result = self._graph_layout.result
        if not result.done():
            return {}
        if error := result.exception():
            return {"error": str(error)}
        return {"svg": draw(self._spec, result.result(), self._state)}
