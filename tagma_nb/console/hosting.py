"""Our widgets inside a console's page, where a stand-in takes the place of the kernel's comm."""

import threading
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import anywidget

from ..views.base import Widget, comm_of_host

Send = Callable[[dict[str, Any]], object]


class HostedWidget:
    """To its widget this is the comm. `assets/console-host.js` is the other end."""

    kernel = True  # ipywidgets sends nothing to a comm that has none.

    def __init__(self, make: Callable[[], Widget]) -> None:
        self.comm_id = uuid.uuid4().hex
        self._send: Send | None = None
        self._lock = threading.RLock()
        token = comm_of_host.set(self)
        try:
            self.widget = make()
        finally:
            comm_of_host.reset(token)

    def connect(self, send: Send) -> None:
        """Sends the widget's code and state, and from then on its changes."""
        widget = self.widget
        own = [key for key in widget.keys if not key.startswith("_") and not hasattr(anywidget.AnyWidget, key)]
        with self._lock:  # A change from another thread must not overtake the state that it changes.
            self._send = send
            code = widget.get_state(["_esm", "_css"])
            state = widget.get_state(own)
            send({"type": "open", "id": self.comm_id, "esm": code["_esm"], "css": code["_css"], "state": state})

    def receive(self, content: Mapping[str, Any]) -> None:
        self._deliver({"content": {"data": {"method": "custom", "content": content}}, "buffers": []})

    def on_msg(self, callback: Callable[[dict[str, Any]], object]) -> None:
        self._deliver = callback

    def send(self, data: Mapping[str, Any], buffers: object = None) -> None:
        with self._lock:
            if self._send and data["method"] == "update":
                self._send({"type": "update", "id": self.comm_id, "state": data["state"]})
            elif self._send and data["method"] == "custom":
                self._send({"type": "custom", "id": self.comm_id, "content": data["content"]})

    def close(self) -> None:
        with self._lock:
            self._send = None
