"""Every open gate of a workdir, as cards with buttons."""

from collections.abc import Mapping
from typing import Any

import traitlets

from ..approvals import AnswerError
from ..spec.problems import TagmaError
from . import frames
from .base import Widget
from .drawing import assets
from .values import sentence

_MOST_CARDS = 50


class InboxWidget(Widget):
    _esm = assets("dom.js", "cards.js", "inbox.js")

    frame = traitlets.Dict().tag(sync=True)

    def __init__(self, inbox: Any) -> None:
        self._inbox = inbox
        self._said: list[str] = []
        self._serial = 0
        super().__init__(frame=self._frame({}))
        self.on_msg(self._receive)

    def _frame(self, faults: Mapping[str, str]) -> dict[str, Any]:
        cards = [
            frames.card(request) | {"run": request.run_id, "fault": sentence(faults.get(request.id, ""))}
            for request in self._inbox[:_MOST_CARDS]
        ]
        self._serial += 1  # The same fault twice must still free the card's buttons.
        return {
            "cards": cards,
            "count": len(self._inbox),
            "said": list(map(sentence, self._said)),
            "serial": self._serial,
        }

    def _receive(self, _widget: object, message: Mapping[str, Any], _buffers: object) -> None:
        faults = {}
        try:
            for request in (each for each in self._inbox if each.id == message.get("id")):
                answer = frames.answer_of(request, message)
                self._said.append(self._inbox.decide(request, message["outcome"], message.get("comment"), answer))
        except AnswerError as error:
            faults[message["id"]] = str(error)
        except TagmaError as error:
            self._said.append(str(error))
        self._inbox.refresh()
        self.frame = self._frame(faults)
