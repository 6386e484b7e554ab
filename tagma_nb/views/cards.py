"""Open gates as cards and tables, and reading what was typed into them. `assets/messages.d.ts` declares the types."""

import re
from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import Any

import msgspec

from ..approvals import AnswerError, ApprovalRequest
from ..engine.model.state import RunState
from ..engine.model.step_id import StepId
from ..engine.values.rendering import shorten
from ..spec.names import python_name
from .evidence import evidence_of
from .plain import clean_text, without_backticks
from .values import message_html

_MAX_CARDS, _MAX_ROWS = 20, 2000
_LONGEST_ROW = 1000
_CONTROL_PICTURES = {code: 0x2400 + code for code in range(32) if chr(code) not in "\n\t"}


class FormError(AnswerError):
    def __init__(self, by_field: Mapping[str, str]) -> None:
        super().__init__(" ".join(by_field.values()))
        self.by_field = by_field


class Cards:
    """Each card and row is made once, since rendering the values behind it may take a while."""

    def __init__(self, origin_of: Callable[[ApprovalRequest], dict[str, Any]] = lambda _: {}) -> None:
        self._origin_of = origin_of
        self._made: dict[str, dict[str, Any]] = {}
        self.errors: dict[str, AnswerError] = {}
        """Why each of the last answers was invalid, by its request's id."""

    def frame(
        self, requests: Iterable[ApprovalRequest], state_of: Callable[[ApprovalRequest], RunState]
    ) -> dict[str, Any]:
        earlier, self._made = self._made, {}
        cards: list[dict[str, Any]] = []
        tables: dict[str, dict[str, Any]] = {}
        hidden_count = 0
        for request in requests:
            is_shown = len(self._made) - len(cards) < _MAX_ROWS if request.row_of else len(cards) < _MAX_CARDS
            if not is_shown:
                hidden_count += 1
                continue
            made = earlier.get(request.id) or (_row(request) if request.row_of else _card(request, state_of(request)))
            self._made[request.id] = made
            if error := self.errors.get(request.id):
                made = made | errors_of(error)
            if not request.row_of:
                cards.append(made | self._origin_of(request))
                continue
            if (key := f"{request.run_id} {request.row_of}") not in tables:
                tables[key] = _table(key, request) | self._origin_of(request)
            tables[key]["rows"].append(made)
        for table in tables.values():
            table["rows"].sort(key=itemgetter("item"))
        return {"cards": cards, "tables": list(tables.values()), "hidden_count": hidden_count}


def decisions_in(message: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return list(message["rows"]) if message["do"] == "decide_rows" else [message] * (message["do"] == "decide")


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


def _table(key: str, first: ApprovalRequest) -> dict[str, Any]:
    return {
        "id": key,
        "task": StepId(first.row_of).short,
        "form": msgspec.to_builtins(first.form, enc_hook=str),
        "secret": first.secret,
        "rows": [],
    }


def _row(request: ApprovalRequest) -> dict[str, Any]:
    return {
        "id": request.id,
        "item": StepId(request.asked_by).item,
        "message": shorten(clean_text(request.as_text()), _LONGEST_ROW),
        "defaults": msgspec.to_builtins([field.default for field in request.form], enc_hook=str),
    }


def errors_of(error: AnswerError) -> dict[str, Any]:
    if isinstance(error, FormError):
        return {"field_errors": {name: _beside_field(name, why) for name, why in error.by_field.items()}}
    return {"error": message_html(str(error))}


def _beside_field(name: str, why: str) -> str:
    why = re.sub(
        r"^does not fit its schema at \$\.?(\S*): ",
        lambda match: match[1] and f"at `{match[1]}`, ",
        why.removeprefix(f"`{name}` "),
    )
    return message_html(f"This {why}" if why.startswith(("must", "needs", "is ")) else why[:1].upper() + why[1:])
