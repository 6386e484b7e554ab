"""A driver for any endpoint that speaks OpenAI's chat API."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from ..process import in_thread
from . import Context, PluginOptions, Reply, Request, TaskError, Usage
from .extras import missing_extra


class OpenAI:
    """Asks a model directly, with no agent program. It has no tools, so it reads and writes nothing."""

    class Options(PluginOptions):
        base_url: str | None = Field(
            None, description="The endpoint. By default OPENAI_BASE_URL, or else OpenAI's own."
        )
        api_key_env: str | None = Field(None, description="The variable that holds the key.")
        temperature: float | None = Field(None, ge=0, description="By default, the endpoint's own.")
        max_tokens: int | None = Field(None, ge=1, description="An answer that reaches this fails the task.")
        input_price: float | None = Field(None, ge=0, description="US dollars for a million tokens read.")
        output_price: float | None = Field(None, ge=0, description="US dollars for a million tokens written.")

    def lacks(self, options: Options, request: Request, env: Mapping[str, str]) -> str | None:
        variable = options.api_key_env or (None if options.base_url or env.get("OPENAI_BASE_URL") else "OPENAI_API_KEY")
        if variable and not env.get(variable):
            return (
                f"the `openai` driver has no key. Set {variable}, or give the driver the `base_url` of a local server."
            )
        if not request.model:
            return "the `openai` driver needs a `model`."
        if request.mcp:
            return "the `openai` driver has no tools, so it cannot use `mcp`. Choose an agent program."
        return missing_extra("openai", "openai")

    async def run(self, options: Options, request: Request, context: Context) -> Reply:
        import openai

        messages = [*_history(request.session_id, context), {"role": "user", "content": request.prompt}]
        # OPENAI_API_KEY is never sent to an endpoint that only the pipeline names.
        key = context.env.get(options.api_key_env or ("" if options.base_url else "OPENAI_API_KEY")) or "none"
        base_url = options.base_url or context.env.get("OPENAI_BASE_URL") or None
        try:
            async with await in_thread(lambda: openai.AsyncOpenAI(base_url=base_url, api_key=key)) as client:
                answer = await _stream(client, messages, options, request, context)
        except openai.APIStatusError as error:
            raise TaskError(f"{error.message} (HTTP {error.status_code})") from None
        except openai.APIError as error:
            raise TaskError(
                f"{error.message.rstrip('.')} at {client.base_url}: {error.__cause__ or ''}".removesuffix(": ")
            ) from None
        saved = context.new_file(json.dumps([*messages, {"role": "assistant", "content": answer}]), ".json")
        return Reply(answer, f"{saved.parent.name}/{saved.name}")


async def _stream(client: Any, messages: list[Any], options: OpenAI.Options, request: Request, context: Context) -> str:
    chosen = {
        "temperature": options.temperature,
        "max_tokens": options.max_tokens,
        "reasoning_effort": request.reasoning_effort,
    }
    stream = await client.chat.completions.create(
        model=request.model,
        messages=messages,
        stream=True,
        stream_options={"include_usage": True},
        **{name: value for name, value in chosen.items() if value is not None},
    )
    pieces, finish, usage = [], None, None
    try:
        async for chunk in stream:
            usage = chunk.usage or usage
            for choice in chunk.choices or ():
                finish = choice.finish_reason or finish
                if choice.delta and choice.delta.content:
                    pieces.append(choice.delta.content)
                    context.write(choice.delta.content)
    finally:
        if usage:
            context.add_usage(_usage(usage, options))
    if finish is None:
        raise TaskError("the model's stream was cut off before its answer was complete")
    if finish != "stop":
        raise TaskError(f"the answer was cut short by the model's {'output limit' if finish == 'length' else finish}")
    if not "".join(pieces).strip():
        raise TaskError("the model gave an empty answer")
    return "".join(pieces)


def _usage(usage: Any, options: OpenAI.Options) -> Usage:
    read, written = usage.prompt_tokens or 0, usage.completion_tokens or 0
    cost = getattr(usage, "cost", None)
    if options.input_price is not None or options.output_price is not None:
        cost = (read * (options.input_price or 0) + written * (options.output_price or 0)) / 1e6
    return Usage(read, written, getattr(usage.prompt_tokens_details, "cached_tokens", 0) or 0, cost)


def _history(session_id: str | None, context: Context) -> list[Any]:
    """The API keeps no conversation, so each is a file among its run's logs."""
    if session_id is None:
        return []
    try:
        return list(json.loads((context.log_dir.parent / session_id).read_bytes()))
    except FileNotFoundError:
        raise TaskError("the conversation to continue was pruned with its run's logs. Run its task again") from None
