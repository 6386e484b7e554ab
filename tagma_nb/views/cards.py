"""The card of an open gate, and reading what was typed into it. `assets/messages.d.ts` declares its type."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

from ..approvals import AnswerError, ApprovalRequest
from ..engine.model.state import RunState
from ..engine.model.step_id import StepId
from ..spec.names import python_name
from .evidence import evidence_of
from .plain import clean_text, without_backticks
from .values import message_html

MAX_CARDS = 20
_CONTROL_PICTURES = {code: 0x2400 + code for code in range(32) if chr(code) not in "\n\t"}


class FormError(AnswerError):
    def __init__(self, by_field: Mapping[str, str]) -> None:
        super().__init__(" ".join(by_field.values()))
        self.by_field = by_field


class Cards:
    """Each card is made once, since rendering the values behind it may take a while."""

    def __init__(self) -> None:
        self._made: dict[str, dict[str, Any]] = {}
        self._errors: dict[str, AnswerError] = {}

    def note_error(self, request_id: str, error: AnswerError | None) -> None:
        self._errors = {request_id: error} if error else {}

    def frame(
        self, requests: Iterable[ApprovalRequest], state_of: Callable[[ApprovalRequest], RunState]
    ) -> list[dict[str, Any]]:
        self._made = {each.id: self._made.get(each.id) or _card(each, state_of(each)) for each in requests}
        return [card | _errors_of(self._errors.get(card["id"])) for card in self._made.values()]


def parse_answer(request: ApprovalRequest, message: Mapping[str, Any]) -> Any:
    """Returns the answer that was typed into a card. Raises AnswerError if it is invalid."""
    if request.kind != "question" or message["outcome"] != "approved":
        return None
    answers, errors = {}, {}
    for field in request.form:
        try:
            typed = message["answer"].get(field.name)
            answers[field.name] = field.parse(typed or "", was_prefilled=typed is not None and not field.secret)
        except AnswerError as error:
            errors[field.name] = str(error)
    if errors:
        raise FormError(errors)
    return answers or message.get("answer")


def _card(request: ApprovalRequest, state: RunState) -> dict[str, Any]:
    message = clean_text(request.message)
    evidence = list(evidence_of(state.steps[step] for step in request.follows if step in state.steps))
    shown_in_full = {python_name(each["task"]) for each in evidence if each["is_rich"]}
    return {
        "id": request.id,
        "task": StepId(request.asked_by).short,
        "kind": request.kind,
        # We write a lap's message. The others are the user's text, and keep their backticks.
        "message": without_backticks(message) if request.kind == "lap" else message,
        # Control characters become visible symbols, so that they cannot hide part of what would run.
        "detail": request.detail and request.detail.translate(_CONTROL_PICTURES),
        "values": {
            name: text.translate(_CONTROL_PICTURES)
            for name, text in request.values.items()
            if name not in shown_in_full
        },
        "evidence": [each for each in evidence if each["is_rich"] or python_name(each["task"]) not in request.values],
        "form": msgspec.to_builtins(request.form, enc_hook=str),
        "secret": request.secret,
        "expires_at": request.timeout_ms and request.created_at.timestamp() * 1000 + request.timeout_ms,
        "if_rejected": message_html(request.if_rejected),
        "sends_back": request.sends_back,
    }


def _errors_of(error: AnswerError | None) -> dict[str, Any]:
    if isinstance(error, FormError):
        return {"error": "", "field_errors": {name: _beside_field(name, why) for name, why in error.by_field.items()}}
    return {"error": message_html(str(error or "")), "field_errors": {}}


def _beside_field(name: str, why: str) -> str:
    why = re.sub(
        r"^does not fit its schema at \$\.?(\S*): ",
        lambda match: match[1] and f"at `{match[1]}`, ",
        why.removeprefix(f"`{name}` "),
    )
    return message_html(f"This {why}" if why.startswith(("must", "needs", "is ")) else why[:1].upper() + why[1:])
