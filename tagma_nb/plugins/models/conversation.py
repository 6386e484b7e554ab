"""A prompt put to a model: its history, the schema of its answer, and the loop in which it calls tools."""

import contextlib
import functools
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any, cast

import pydantic_ai
from pydantic_ai.exceptions import AgentRunError, ToolFailed, UsageLimitExceeded, UserError
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelRequest, ModelResponse, TextPart
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings

from .. import Context, Reply, Request, TaskError, Tool, ToolError
from .clients import Clients, open_clients
from .endpoint import Endpoint, ModelOptions, is_openai_reasoner
from .requests import SchemaRefused, TaskModel, without_thinking

Perform = Callable[[Mapping[str, Any]], Awaitable[str]]


async def converse(endpoint: Endpoint, options: ModelOptions, request: Request, context: Context) -> Reply:
    clients, name = await context.shared(open_clients), request.model or ""
    model = TaskModel(await clients.model(endpoint, name), endpoint, options, request, context)
    history, settings = _history(request.session_id, context), _settings(endpoint, options, request)
    system = request.system or next(
        (each.instructions for each in reversed(history) if isinstance(each, ModelRequest)), None
    )
    try:
        if request.tools or request.mcp:
            messages = await _with_tools(model, history, replace(request, system=system), settings, context)
        else:
            messages = [*history, ModelRequest.user_text_prompt(request.prompt, instructions=system)]
            messages.append(await _answer(model, messages, request, settings, clients, (endpoint, name)))
    except UsageLimitExceeded:
        raise TaskError(
            f"the model was still calling tools after {request.max_turns} turns. Raise `max_turns`"
        ) from None
    except (AgentRunError, UserError) as error:
        raise TaskError(str(error)) from None
    thinking, answer = without_thinking(cast(ModelResponse, messages[-1]).text or "")
    context.think(thinking)
    saved = context.new_file(ModelMessagesTypeAdapter.dump_json(messages).decode(), ".json")
    return Reply(answer.lstrip("\n"), f"{saved.parent.name}/{saved.name}")


async def _answer(
    model: TaskModel,
    messages: list[ModelMessage],
    request: Request,
    settings: ModelSettings,
    clients: Clients,
    key: tuple[Endpoint, str],
) -> ModelResponse:
    """A server that takes no schema is left with what the prompt says of the format."""
    was_refused = False
    if request.schema and key not in clients.refuses_schemas and model.profile.get("supports_json_schema_output"):
        schema = OutputObjectDefinition(dict(request.schema), "answer")
        try:
            parameters = ModelRequestParameters(
                output_mode="native", output_object=schema, prompted_output_template=False
            )
            return await model.ask(messages, settings, parameters)
        except SchemaRefused:
            was_refused = True
    response = await model.ask(messages, settings, ModelRequestParameters())
    if was_refused:
        clients.refuses_schemas.add(key)
    return response


async def _with_tools(
    model: TaskModel, history: list[ModelMessage], request: Request, settings: ModelSettings, context: Context
) -> list[ModelMessage]:
    """No schema is sent, since with one many servers let the model call no tool."""
    async with contextlib.AsyncExitStack() as servers:
        tools = [_as_tool(each, None, context) for each in request.tools]
        if request.mcp:
            from .mcp_tools import tools_of_servers

            found = await servers.enter_async_context(tools_of_servers(request.mcp, context))
            tools += [_as_tool(each, perform, context) for each, perform in found]
        agent = pydantic_ai.Agent(
            model, instructions=request.system, tools=tools, retries=request.max_turns, name="task"
        )
        limits = pydantic_ai.UsageLimits(request_limit=request.max_turns)
        result = await agent.run(request.prompt, message_history=history, model_settings=settings, usage_limits=limits)
    return result.all_messages()


def _as_tool(tool: Tool, perform: Perform | None, context: Context) -> pydantic_ai.Tool[Any]:
    async def call(**arguments: Any) -> str:
        try:
            return await context.call_tool(tool.name, arguments, perform and functools.partial(perform, arguments))
        except ToolError as error:
            raise ToolFailed(str(error)) from None

    return pydantic_ai.Tool.from_schema(call, tool.name, tool.description, tool.parameters, sequential=True)


def _settings(endpoint: Endpoint, options: ModelOptions, request: Request) -> ModelSettings:
    is_openai = endpoint.provider == "openai"
    chosen = {
        "temperature": None
        if is_openai and is_openai_reasoner(request.model or "") and not options.temperature
        else options.temperature,
        "max_tokens": options.max_tokens,
        "seed": options.seed,
        "extra_body": options.extra_body or None,
        "timeout": options.timeout or None,
        "max_retries": 0,
        "openai_reasoning_effort" if is_openai else "thinking": request.reasoning_effort,
    }
    return cast(ModelSettings, {name: value for name, value in chosen.items() if value is not None})


def _history(session_id: str | None, context: Context) -> list[ModelMessage]:
    """The APIs keep no conversation, so each is a file among its run's logs."""
    if session_id is None:
        return []
    try:
        saved = json.loads((context.log_dir.parent / session_id).read_bytes())
    except FileNotFoundError:
        raise TaskError("the conversation to continue was pruned with its run's logs. Run its task again") from None
    if "role" not in saved[0]:
        return list(ModelMessagesTypeAdapter.validate_python(saved))
    return [  # As a run of format 1 stored it.
        ModelRequest.user_text_prompt(each["content"])
        if each["role"] == "user"
        else ModelResponse([TextPart(each["content"])])
        for each in saved
    ]
