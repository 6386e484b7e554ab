"""A conversation with an agent, as a widget."""

import threading
from collections.abc import Mapping
from concurrent.futures import wait
from html import escape
from typing import Any

import traitlets

from ..spec.problems import TagmaError
from .base import Widget
from .cards import Cards
from .looks import usage_caption
from .page import page
from .plain import clean_text
from .resources import widget_script
from .values import markdown, message_html
from .widget import decide

_UPDATE_INTERVAL = 0.11


class ChatWidget(Widget):
    _esm = widget_script("chat-widget.js")

    frame = traitlets.Dict().tag(sync=True)

    def __init__(self, chat: Any) -> None:
        self._chat, self._cards = chat, Cards()
        self._serial = 0
        self._turn: Any = None
        super().__init__(frame=self._frame())
        self.on_msg(self._receive)

    def _frame(self, **fields: str) -> dict[str, Any]:
        chat = self._chat
        turns = [{"speaker": speaker, "html": markdown(chat.mask(text))} for speaker, text in chat.turns]
        return {"title": chat.title, "turns": turns, "usage": usage_caption(chat.usage), **self._gates(), **fields}

    def show_turns(self) -> None:
        if not self._turn:
            self.frame = self._frame()

    def _gates(self) -> dict[str, Any]:
        turn = self._turn
        requests = list(turn.state.gates.values()) if turn else []
        return {"gates": self._cards.frame(requests, lambda _: turn.state), "serial": self._serial}

    def _receive(self, _widget: object, message: Mapping[str, Any], _buffers: object) -> None:
        if message["do"] == "stop" and self._turn:
            self._turn.stop("the run was aborted")
        elif message["do"] == "decide" and self._turn:
            self._cards.errors = decide(self._turn, message)
            self._serial += 1  # An equal frame is not sent, and a repeated error must still enable the buttons.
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
            so_far = clean_text(turn.state.tasks[self._chat.STEP].tail("stdout", 8000))
            self.frame = frame | self._gates() | {"partial_answer": so_far}
            wait([turn.done], _UPDATE_INTERVAL)
        error_html = ""
        try:
            self._chat.conclude(message, turn)
        except TagmaError as error:
            error_html = message_html(str(error))
        self._turn = None
        self.frame = self._frame(error=error_html)


def chat_bundle(chat: Any) -> dict[str, str]:
    """The conversation for a notebook that has no kernel."""
    turns = "".join(
        f'<div class="tg-turn tg-{speaker}"><div class="tg-label">{speaker}</div>{markdown(chat.mask(text))}</div>'
        for speaker, text in chat.turns
    )
    head = f'<div class="tg-head"><b class="tg-title">Chat with {escape(chat.title)}</b></div>'
    return {"text/html": page(head + turns, repr(chat)), "text/plain": repr(chat)}
