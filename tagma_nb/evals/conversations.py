"""A case that goes on after the graded prompt's first answer: by a script, or with a model in the user's part."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import pydantic

from ..api.chat import Chat
from ..engine.values.rendering import as_text
from ..spec.fields import Count, Model, Text
from .cases import Case, EvalError

_DONE = "[DONE]"
_INSTRUCTIONS = f"""You are a user who is talking to an assistant. Your goal: {{goal}}
Your first request was: {{request}}

The conversation so far, in which you are "you":
{{transcript}}

Write your next message, and nothing else. If the goal has been reached, or cannot be, write only {_DONE}"""


class SimulatedUser(Model):
    goal: Text
    max_turns: Count = 6
    driver: Any = None
    model: Text | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return self.model_dump(include={"driver", "model"}, exclude_none=True)


def conversation_of(case: Case) -> list[str] | SimulatedUser:
    written = case.get("conversation", [])
    if isinstance(written, list | tuple) and all(isinstance(each, str) and each.strip() for each in written):
        return list(written)
    try:
        return SimulatedUser.model_validate(written)
    except pydantic.ValidationError:
        raise EvalError(
            f"in {case.location}, `conversation` must be a list of the user's messages, or a mapping with a `goal` "
            "and perhaps `max_turns`, `driver` and `model`."
        ) from None


async def next_message(case: Case, chat: Chat, ask: Callable[[Mapping[str, Any], str], Awaitable[str]]) -> str | None:
    """None ends the conversation."""
    user, taken = conversation_of(case), len(chat.turns) // 2
    if isinstance(user, list):
        return user[taken] if taken < len(user) else None
    if taken >= user.max_turns:
        return None
    prompt = _INSTRUCTIONS.format(goal=user.goal, request=as_text(case.input), transcript=chat.transcript())
    message = await ask(user.settings, chat.mask(prompt))
    return None if _DONE in message else message
