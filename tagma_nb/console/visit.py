"""One browser tab, or one view of the cell: the page that it shows, kept up to date.

`assets/console-messages.d.ts` declares what is sent.
"""

import contextlib
import logging
import queue
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

from ..api.inbox import Inbox
from ..spec.problems import TagmaError
from ..store.masking import masker_of_process
from ..views.values import message_html
from .hosting import HostedWidget, Send
from .pages.base import ConsolePage, Part
from .routes import open_page
from .workspace import Workspace

_POLL_SECONDS = 0.4
_IDLE_FOR_EACH_BUSY = 5
"""A page that is slow to read, such as that of a large live run, is read less often."""


class Visit:
    """Its pages live on its own thread, so that a slow one holds up nobody else. `send` is called on any thread."""

    def __init__(self, workspace: Workspace, send: Send) -> None:
        self._workspace, self._send = workspace, send
        self._page: ConsolePage | None = None
        self._sent: dict[str, Any] = {}
        self._hosted: dict[str, HostedWidget] = {}
        self._requests: queue.SimpleQueue[Mapping[str, Any] | None] = queue.SimpleQueue()
        self._serial = 0
        threading.Thread(target=self._work, name="tagma-console-visit", daemon=True).start()

    def receive(self, request: Mapping[str, Any]) -> None:
        self._requests.put(request)

    def close(self) -> None:
        self._requests.put(None)

    def _work(self) -> None:
        due = time.monotonic()
        while True:
            try:
                request = self._requests.get(timeout=max(due - time.monotonic(), 0) if self._page else None)
            except queue.Empty:
                request = {}
            if request is None:
                break
            with self._reporting():
                self._handle(request)
            if request.get("do") != "widget" or time.monotonic() >= due:
                began = time.monotonic()
                self._show()
                now = time.monotonic()
                due = now + max(_POLL_SECONDS, min(_IDLE_FOR_EACH_BUSY * (now - began), 5))
        self._leave()

    def _handle(self, request: Mapping[str, Any]) -> None:
        match request:
            case {"do": "go", "address": str(address)}:
                self._go(address)
            case {"do": "act", "action": str(action), "fields": dict(fields)} if self._page:
                self._page.notice = ""
                if next_address := self._page.act(action, fields):
                    self._go(next_address)
            case {"do": "widget", "id": str(widget_id), "content": dict(content)} if widget_id in self._hosted:
                self._hosted[widget_id].receive(content)

    def _go(self, address: str) -> None:
        self._leave()
        self._serial += 1
        self._page = ConsolePage(self._workspace)  # It shows the error, if the page cannot be opened.
        try:
            self._page = open_page(self._workspace, address)
        finally:
            self._page.address = address

    def _leave(self) -> None:
        self._keep_only({})
        if self._page:
            self._page.close()

    def _show(self) -> None:
        if (page := self._page) is None:
            return
        parts: list[Part] = []
        waiting = 0
        with self._reporting():
            parts += page.parts()
            waiting = len(Inbox(self._workspace.workdir))
        self._keep_only({part.widget.comm_id: part.widget for part in parts if part.widget})
        notice = masker_of_process()(page.notice)
        frame = {
            "type": "page",
            "serial": self._serial,
            "address": page.address,
            "title": page.title,
            "section": page.section,
            "workdir": self._workspace.workdir.name,
            "waiting": waiting,
            "notice": message_html(notice[:1].upper() + notice[1:]),
            "parts": [part.frame() for part in parts],
        }
        if frame != self._sent:
            self._sent = frame
            self._send(frame)

    def _keep_only(self, shown: dict[str, HostedWidget]) -> None:
        for widget_id in self._hosted.keys() - shown.keys():
            self._hosted[widget_id].widget.close()
        for widget_id in shown.keys() - self._hosted.keys():
            shown[widget_id].connect(self._send)
        self._hosted = shown

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        """An error goes to the top of the page, and the visit goes on."""
        try:
            yield
        except Exception as error:
            is_expected = isinstance(error, TagmaError | OSError)
            notice = str(error) if is_expected else f"The console met a fault of its own: {error!r}"
            if self._page and notice != self._page.notice:
                self._page.notice = notice
                if not is_expected:
                    logging.getLogger(__name__).exception("the console could not show %s", self._page.address)
