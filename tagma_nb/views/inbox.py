"""Every open gate of a workdir, as cards with buttons."""

import functools
from collections.abc import Mapping
from typing import Any

import traitlets

from ..approvals import AnswerError
from ..spec.problems import TagmaError
from .base import Widget
from .cards import Cards, parse_answer
from .listings import gate_origin
from .resources import widget_script
from .values import message_html

_MAX_CARDS = 50


class InboxWidget(Widget):
    _esm = widget_script("inbox-widget.js")

    frame = traitlets.Dict().tag(sync=True)

    def __init__(self, inbox: Any) -> None:
        self._inbox = inbox
        self._log: list[str] = []
        self._serial = 0
        self._cards = Cards()
        super().__init__(frame=self._frame())
        self.on_msg(self._receive)

    def _frame(self) -> dict[str, Any]:
        requests, state_of = self._inbox[:_MAX_CARDS], functools.cache(self._inbox.state_of)
        cards = [
            card | {"run_id": request.run_id, "origin": gate_origin(request, self._inbox.pipelines[request.run_id])}
            for request, card in zip(
                requests, self._cards.frame(requests, lambda each: state_of(each.run_id)), strict=True
            )
        ]
        self._serial += 1  # An equal frame is not sent, and a repeated error must still enable the buttons.
        return {
            "cards": cards,
            "count": len(self._inbox),
            "log": list(map(message_html, self._log)),
            "serial": self._serial,
        }

    def _receive(self, _widget: object, message: Mapping[str, Any], _buffers: object) -> None:
        self._cards.note_error("", None)
        try:
            for request in (each for each in self._inbox if each.id == message.get("id")):
                answer = parse_answer(request, message)
                self._log.append(self._inbox.decide(request, message["outcome"], message.get("comment"), answer))
        except AnswerError as error:
            self._cards.note_error(message["id"], error)
        except TagmaError as error:
            self._log.append(str(error))
        self._inbox.refresh()
        self.frame = self._frame()
