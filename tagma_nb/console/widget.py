"""The console in a cell. It talks through the kernel's comm, so it needs no port and no token."""

from collections.abc import Mapping
from typing import Any

from ..views.base import Widget
from ..views.resources import stylesheet, widget_script
from .visit import Visit
from .workspace import Workspace

_MOST_VIEWS = 4
"""A page that is reloaded does not say goodbye, so the oldest views are dropped."""


class ConsoleWidget(Widget):
    _esm = widget_script("console-widget.js")
    _css = stylesheet("looks.css", "shared.css", "graph.css", "view.css", "console.css")

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._visits: dict[str, Visit] = {}
        super().__init__()
        self.on_msg(self._receive)

    def close(self) -> None:
        while self._visits:
            self._visits.popitem()[1].close()
        super().close()

    def _receive(self, _widget: object, message: Mapping[str, Any], _buffers: object) -> None:
        view, request = message["view"], message["request"]
        if request is None:
            if view in self._visits:
                self._visits.pop(view).close()
            return
        visit = self._visits.pop(view, None) or Visit(self.workspace, lambda news: self.send({"view": view, **news}))
        self._visits[view] = visit
        visit.receive(request)
        if len(self._visits) > _MOST_VIEWS:
            self._visits.pop(next(iter(self._visits))).close()
