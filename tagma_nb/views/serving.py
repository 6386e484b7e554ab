"""A server's log, with a Stop button."""

import threading
from typing import Any

import traitlets

from .base import Widget
from .resources import widget_script
from .values import message_html

_MAX_LINES = 30


class ServerWidget(Widget):
    _esm = widget_script("server-widget.js")

    frame = traitlets.Dict().tag(sync=True)

    def __init__(self, server: Any) -> None:
        self._server = server
        super().__init__()
        self._refresh()
        server.on_line = self._refresh
        self.on_msg(lambda *_: threading.Thread(target=server.stop, name="tagma-stop", daemon=True).start())

    def _refresh(self, _line: str = "") -> None:
        server = self._server
        lines = list(map(message_html, list(server.log)[-_MAX_LINES:]))
        self.frame = {"name": server.pipeline.name, "lines": lines, "stopped": server.has_stopped.is_set()}
