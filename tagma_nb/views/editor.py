"""The editor, as a widget."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import traitlets

from ..spec.problems import TagmaError
from .base import Widget
from .resources import stylesheet, widget_script
from .values import message_html


class EditorWidget(Widget):
    _esm = widget_script("editor-widget.js")
    _css = stylesheet("looks.css", "shared.css", "graph.css", "view.css", "editor.css")

    frame = traitlets.Dict().tag(sync=True)

    def __init__(self, editor: Any) -> None:
        self._editor, self._lock = editor, threading.RLock()
        self._received, self._is_asking = 0, False
        super().__init__()
        self.frame = self._frame("")
        self.on_msg(lambda _widget, message, _buffers: self._receive(message))

    def _frame(self, error: str) -> dict[str, Any]:
        own = {
            "model_id": self.model_id,
            "received": self._received,
            "is_asking": self._is_asking,
            "error": message_html(error[:1].upper() + error[1:]),
        }
        return dict(self._editor.frame()) | own

    def _receive(self, message: Mapping[str, Any]) -> None:
        with self._lock:
            self._received = message["number"]
            self._show_after(lambda: self._handle(message))

    def _show_after(self, act: Callable[[], object]) -> None:
        error = ""
        try:
            act()
        except TagmaError as refusal:
            error = str(refusal)
        with self._lock:
            self.frame = self._frame(error)

    def _handle(self, message: Mapping[str, Any]) -> None:
        editor = self._editor
        match message:
            case {"do": "undo" | "redo" | "add_track" | "delete" | "accept" | "apply" as action}:
                getattr(editor, action)()
            case {"do": "type", "text": text}:
                editor.type(text)
            case {"do": "select", "what": what, "index": index}:
                editor.selection = what, index
            case {"do": "select_line", "line": line}:
                editor.select_line(line)
            case {"do": "add_task", "kind": kind, "function": function}:
                editor.add_task(kind, function)
            case {"do": "move", "by": by, "track": track}:
                editor.move(by, track)
            case {"do": "connect", "source": source, "target": target}:
                editor.connect(source, target)
            case {"do": "set", "name": name, "typed": typed}:
                editor.set(name, typed)
            case {"do": "fix", "problem": problem}:
                editor.fix(problem)
            case {"do": "discard"}:
                editor.proposal = None
            case {"do": "ask", "request": request, "driver": driver, "model": model} if not self._is_asking:
                self._is_asking = True
                threading.Thread(
                    target=self._ask, args=(request, driver, model), name="tagma-edit", daemon=True
                ).start()

    def _ask(self, *arguments: str) -> None:
        def ask() -> None:
            try:
                self._editor.ask(*arguments)
            finally:
                self._is_asking = False

        self._show_after(ask)
