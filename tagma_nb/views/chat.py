"""A conversation with an agent, as a widget."""

import threading
from collections.abc import Mapping
from concurrent.futures import wait
from typing import Any

import traitlets

from ..spec.problems import TagmaError
from .base import Widget
from .looks import usage_caption
from .plain import clean_text
from .resources import widget_script
from .values import markdown, message_html

_UPDATE_INTERVAL = 0.11


class ChatWidget(Widget):
    _esm = widget_script("chat-widget.js")

    frame = traitlets.Dict().tag(sync=True)

    def __init__(self, chat: Any) -> None:
        self._chat = chat
        self._turn: Any = None
        super().__init__(frame=self._frame())
        self.on_msg(self._receive)

    def _frame(self, **fields: str) -> dict[str, Any]:
        chat = self._chat
        turns = [{"speaker": speaker, "html": markdown(chat.mask(text))} for speaker, text in chat.turns]
        return {"title": chat.title, "turns": turns, "usage": usage_caption(chat.usage), **fields}

    def _receive(self, _widget: object, message: Mapping[str, Any], _buffers: object) -> None:
        if message["do"] == "stop" and self._turn:
            self._turn.stop("the run was aborted")
        elif message["do"] == "send" and not self._turn:
            try:
                self._turn = self._chat.begin(message["text"])
            except TagmaError as error:
                self.frame = self._frame(error=message_html(str(error)))
            else:
                self._turn.start()
                threading.Thread(
                    target=self._stream_answer, args=[message["text"]], name="tagma-chat", daemon=True
                ).start()

    def _stream_answer(self, message: str) -> None:
        turn, frame = self._turn, self._frame(pending=markdown(self._chat.mask(message)))
        while not turn.done.done():
            self.frame = frame | {"partial_answer": clean_text(turn.state.tasks[self._chat.STEP].tail("stdout", 8000))}
            wait([turn.done], _UPDATE_INTERVAL)
        error_html = ""
        try:
            self._chat.conclude(message, turn)
        except TagmaError as error:
            error_html = message_html(str(error))
        self._turn = None
        self.frame = self._frame(error=error_html)
