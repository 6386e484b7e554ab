"""One request to a model: paced, streamed to the task, tried again after a fault of the service, and checked."""

import asyncio
import math
import re
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from .. import Context, Request, TaskError, TransportError, Usage
from ..throttle import open_throttles
from .endpoint import Endpoint, ModelOptions

_BACKOFFS = (0.5, 2.0)
_MAX_RETRY_AFTER = 600
_PROMPT_FAULTS = (exceptions.ModelContextWindowExceededError, exceptions.ContentFilterError)
_CUT_SHORT = {"length", "max_tokens", "model_length", "content_filter", "error", "abort", "cancelled"}
_UNSPACED = re.compile(r"[\u3040-\u9fff]")


class SchemaRefused(TransportError):
    """The request had a schema, and the server may have refused it for that."""


class TaskModel(WrapperModel):
    """The model as one task uses it."""

    def __init__(
        self, model: Model, endpoint: Endpoint, options: ModelOptions, call: Request, context: Context
    ) -> None:
        super().__init__(model)
        self._endpoint, self._options, self._call, self._context = endpoint, options, call, context

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        """For the agent's loop. A resume gets the same responses again, so the same tool calls come up."""

        async def ask() -> str:
            response = await self.ask(messages, model_settings, model_request_parameters)
            return ModelMessagesTypeAdapter.dump_json([response]).decode()

        [response] = ModelMessagesTypeAdapter.validate_json(await self._context.once(ask))
        assert isinstance(response, ModelResponse)
        return response

    async def ask(
        self, messages: list[ModelMessage], settings: ModelSettings | None, parameters: ModelRequestParameters
    ) -> ModelResponse:
        """Raises TaskError."""
        context, address, backoffs = self._context, repr(self._endpoint), iter(_BACKOFFS)
        throttles = await context.shared(open_throttles)
        throttle = throttles[address, math.inf]
        while True:
            with context.off_the_clock():
                if self._call.rate_limit:
                    await throttles[address, self._call.rate_limit].wait()
                sent_at = await throttle.wait()
            try:
                response = await self._stream(messages, settings, parameters)
            except exceptions.AgentRunError as error:
                status, wait = getattr(error, "status_code", None), getattr(error, "retry_after", None)
                can_wait = (wait or 0) <= _MAX_RETRY_AFTER and not isinstance(error, exceptions.ModelQuotaExceededError)
                if status == 429 and can_wait and throttle.refused(sent_at, wait):
                    continue
                is_passing = status >= 500 or status == 408 if status else not isinstance(error, _PROMPT_FAULTS)
                if not (is_passing and can_wait and (backoff := next(backoffs, 0))):
                    raise self._failure(error, has_schema=parameters.output_mode == "native") from None
                await asyncio.sleep(backoff if wait is None else wait)
            else:
                throttle.succeeded()
                self._check(response, messages)
                return response

    async def _stream(
        self, messages: list[ModelMessage], settings: ModelSettings | None, parameters: ModelRequestParameters
    ) -> ModelResponse:
        context = self._context
        async with self.wrapped.request_stream(messages, settings, parameters) as stream:
            try:
                async for event in stream:
                    match event:
                        case (
                            PartStartEvent(part=TextPart(content=text))
                            | PartDeltaEvent(delta=TextPartDelta(content_delta=text))
                        ):
                            context.write(text)
                        case (
                            PartStartEvent(part=ThinkingPart(content=thought))
                            | PartDeltaEvent(delta=ThinkingPartDelta(content_delta=str(thought)))
                        ):
                            context.think(thought)
            finally:
                context.add_usage(self._usage(response := stream.get()))
        has_ending = response.finish_reason or (response.provider_details or {}).get("finish_reason")
        if not has_ending:
            raise exceptions.ModelAPIError(self.model_name, "the stream was cut off before its answer was complete")
        return response

    def _usage(self, response: ModelResponse) -> Usage:
        usage, options, cost = response.usage, self._options, (response.provider_details or {}).get("cost")
        if not (usage.input_tokens or usage.output_tokens):
            return Usage()
        if options.has_prices:
            cost = (
                usage.input_tokens * (options.input_price or 0) + usage.output_tokens * (options.output_price or 0)
            ) / 1e6
        elif cost is None:
            cost = self._endpoint.listed_cost(self.model_name, usage)
        return Usage(usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, cost)

    def _failure(self, error: exceptions.AgentRunError, *, has_schema: bool) -> TaskError:
        if not isinstance(error, exceptions.ModelHTTPError):
            cause = error.__cause__ and error.__cause__.__cause__
            reason = f"{str(error).rstrip('.')} at {self._endpoint!r}: {cause or ''}".removesuffix(": ")
        else:
            reason = f"{_message_of(error.body)} (HTTP {error.status_code})"
            if has_schema and error.status_code in (400, 422, 500, 501) and not isinstance(error, _PROMPT_FAULTS):
                return SchemaRefused(reason)
        return TaskError(reason) if isinstance(error, _PROMPT_FAULTS) else TransportError(reason)

    def _check(self, response: ModelResponse, messages: list[ModelMessage]) -> None:
        details, read, options = response.provider_details or {}, response.usage.input_tokens, self._options
        if refusal := details.get("refusal"):
            raise TaskError(f"the model refused: {refusal}")
        for ending in _CUT_SHORT & {response.finish_reason, str(details.get("finish_reason")).lower()}:
            cause = "output limit" if response.finish_reason == "length" else ending
            raise TaskError(f"the answer was cut short by the model's {cause}")
        if not (response.tool_calls or without_thinking(response.text or "")[1].strip()):
            raise TaskError("the model gave an empty answer")
        if (
            self._call.needs_cost
            and not read
            and (options.input_price or options.output_price or not options.has_prices)
        ):
            raise TransportError("the server reports no usage, so `max_cost_usd` cannot be kept. Remove it")
        if read >= 1000 and was_cut(_text_of(messages), read):
            raise TransportError(
                f"the server read only {read:,} tokens of a longer prompt. Shorten it, or raise the server's context "
                "length, as OLLAMA_CONTEXT_LENGTH does"
            )


def was_cut(prompt: str, tokens_read: int) -> bool:
    """Whether that is too few for any tokenizer; or is too few for a usual one, and just fills a common window."""
    words = len(prompt.split()) + len(_UNSPACED.findall(prompt)) / 3
    fills_window = any(0 <= 2**power - tokens_read <= 8 for power in range(10, 18))
    return tokens_read < (1.25 if fills_window else 0.7) * words


def without_thinking(text: str) -> tuple[str, str]:
    """The thinking and the answer. Some templates open the thinking in the prompt, so only its end is in the text."""
    match = re.match(r"(?:\s*<think>)?(.*?)(?:(?<![`'\"])</think>)\s*", text, re.DOTALL) if "</think>" in text else None
    return (match[1], text[match.end() :]) if match else ("", text)


def _text_of(messages: list[ModelMessage]) -> str:
    """Without earlier thinking, which most servers leave out."""
    parts = (part for message in messages for part in message.parts if not isinstance(part, ThinkingPart))
    return "\n".join(content for part in parts if isinstance(content := getattr(part, "content", ""), str))


def _message_of(body: Any) -> str:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return str(body or "the request was refused")
