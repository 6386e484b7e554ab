"""OpenAI's chat API, as the many servers that imitate it speak it."""

from collections.abc import AsyncIterator
from typing import Any

from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai import OpenAIProvider

from .endpoint import is_openai_reasoner


class _Response(OpenAIStreamedResponse):
    async def validate_chunks(self) -> AsyncIterator[Any]:
        """Keep what the library would drop: a cost that the server reports, and thinking among the content's parts."""
        chunk: Any
        async for chunk in super().validate_chunks():
            if (cost := getattr(chunk.usage, "cost", None)) is not None:
                self.provider_details = {**(self.provider_details or {}), "cost": cost}
            for delta in (choice.delta for choice in chunk.choices or () if choice.delta):
                if isinstance(delta.content, list):
                    delta.reasoning_content = "".join(map(_thinking_in, delta.content))
            yield chunk


class _Model(OpenAIChatModel):
    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _Response


def _thinking_in(part: Any) -> str:
    thinking = part.get("thinking", "") if isinstance(part, dict) else ""
    return thinking if isinstance(thinking, str) else "".join(each.get("text", "") for each in thinking)


def chat_model(name: str, options: dict[str, Any]) -> OpenAIChatModel:
    profile = OpenAIModelProfile(
        supports_json_schema_output=True,
        openai_chat_streaming_requires_finish_reason=True,
        openai_chat_supports_max_completion_tokens=is_openai_reasoner(name) or not options["base_url"],
    )
    return _Model(name, provider=OpenAIProvider(**options), profile=profile)
