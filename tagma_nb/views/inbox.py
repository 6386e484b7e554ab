"""Every open gate of a workdir, as cards with buttons."""

import functools
from collections.abc import Mapping
from typing import Any

import traitlets

from ..approvals import AnswerError, Decision
from ..spec.problems import TagmaError
from .base import Widget
from .cards import Cards, decisions_in, parse_answer
from .listings import gate_origin
from .resources import widget_script
from .values import message_html

_MAX_LOG_LINES = 10


class InboxWidget(Widget):
    _esm = widget_script("inbox-widget.js")

    frame = traitlets.Dict().tag(sync=True)

    def __init__(self, inbox: Any) -> None:
        self._inbox = inbox
        self._log: list[str] = []
        self._serial = 0
        self._cards = Cards(
            lambda request: {"run_id": request.run_id, "origin": gate_origin(request, inbox.pipelines[request.run_id])}
        )
        super().__init__(frame=self._frame())
        self.on_msg(self._receive)

    def _frame(self) -> dict[str, Any]:
        state_of = functools.cache(self._inbox.state_of)
        self._serial += 1  # An equal frame is not sent, and a repeated error must still enable the buttons.
        return {
            "gates": self._cards.frame(self._inbox, lambda each: state_of(each.run_id)),
            "count": len(self._inbox),
            "log": list(map(message_html, self._log[-_MAX_LOG_LINES:])),
            "serial": self._serial,
        }

    def _receive(self, _widget: object, message: Mapping[str, Any], _buffers: object) -> None:
        requests, decisions = {each.id: each for each in self._inbox}, []
        errors = self._cards.errors = {}
        for each in decisions_in(message):
            if request := requests.get(each["id"]):
                try:
                    answer = parse_answer(request, each)
                    decisions.append(Decision(request.id, each["outcome"], reason=each.get("comment"), value=answer))
                except AnswerError as error:
                    errors[request.id] = error
        try:
            if decisions:
                self._log.append(self._inbox.decide_all(requests[decisions[0].approval_id].run_id, decisions))
        except AnswerError as error:
            errors |= {each.approval_id: error for each in decisions}
        except TagmaError as error:
            self._log.append(str(error))
        self._inbox.refresh()
        self.frame = self._frame()
