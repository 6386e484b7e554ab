"""Every open gate of a workdir, as cards with buttons."""

from collections.abc import Mapping
from typing import Any

import traitlets

from ..approvals import AnswerError
from ..spec.problems import TagmaError
from . import frames
from .base import Widget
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
        super().__init__(frame=self._frame({}))
        self.on_msg(self._receive)

    def _frame(self, errors: Mapping[str, str]) -> dict[str, Any]:
        cards = [
            frames.card(request, errors.get(request.id, ""))
            | {"run_id": request.run_id, "origin": gate_origin(request, self._inbox.pipelines[request.run_id])}
            for request in self._inbox[:_MAX_CARDS]
        ]
        self._serial += 1  # An equal frame is not sent, and a repeated error must still enable the buttons.
        return {
            "cards": cards,
            "count": len(self._inbox),
            "log": list(map(message_html, self._log)),
            "serial": self._serial,
        }

    def _receive(self, _widget: object, message: Mapping[str, Any], _buffers: object) -> None:
        errors = {}
        try:
            for request in (each for each in self._inbox if each.id == message.get("id")):
                answer = frames.parse_answer(request, message)
                self._log.append(self._inbox.decide(request, message["outcome"], message.get("comment"), answer))
        except AnswerError as error:
            errors[message["id"]] = str(error)
        except TagmaError as error:
            self._log.append(str(error))
        self._inbox.refresh()
        self.frame = self._frame(errors)
