"""The tools of a task's MCP servers, for a model that is asked directly."""

import contextlib
import functools
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import IO, Any

import httpx2
import mcp
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from ...spec.models import McpServer
from ...store.streams import tail_lines
from .. import Context, Tool, ToolError, TransportError

Offered = tuple[Tool, Callable[[Mapping[str, Any]], Awaitable[str]]]


@contextlib.asynccontextmanager
async def tools_of_servers(servers: Mapping[str, McpServer], context: Context) -> AsyncIterator[list[Offered]]:
    """Each is named `SERVER_TOOL`. The library's task groups would wrap an error, so it is raised after they close."""
    offered: list[Offered] = []
    failure: Exception | None = None
    async with contextlib.AsyncExitStack() as stack:
        for name, server in servers.items():
            log = context.new_file("", ".mcp")
            try:
                transport = await _transport(server, context, stack.enter_context(log.open("a")), stack)
                client = await stack.enter_async_context(mcp.Client(transport))
                offered += [each async for each in _tools_of(name, client)]
            except Exception as error:
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                said = tail_lines(log.read_text(errors="replace"), 1)
                failure = TransportError(f"the MCP server `{name}` did not start: {said or error}")
                break
        try:
            if failure is None:
                yield offered
        except Exception as error:
            failure = error
    if failure:
        raise failure


async def _transport(server: McpServer, context: Context, log: IO[str], stack: contextlib.AsyncExitStack) -> Any:
    if server.url and server.type == "sse":
        return sse_client(server.url, server.headers)
    if server.url:
        http = await stack.enter_async_context(
            httpx2.AsyncClient(headers=server.headers, timeout=httpx2.Timeout(30, read=None))
        )
        return streamable_http_client(server.url, http_client=http)
    env = {**context.env, **server.env}
    program = mcp.StdioServerParameters(command=server.command or "", args=list(server.args), env=env, cwd=context.cwd)
    return stdio_client(program, log)  # type: ignore[arg-type]


async def _tools_of(server: str, client: mcp.Client) -> AsyncIterator[Offered]:
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        for each in page.tools:
            name = re.sub(r"[^\w-]", "_", f"{server}_{each.name}", flags=re.ASCII)[-64:]
            yield Tool(name, each.description or "", each.input_schema), functools.partial(_call, client, each.name)
        if not (cursor := page.next_cursor):
            return


async def _call(client: mcp.Client, name: str, arguments: Mapping[str, Any]) -> str:
    try:
        result = await client.call_tool(name, dict(arguments))
    except mcp.MCPError as error:
        raise ToolError(str(error)) from None
    text = "\n".join(getattr(each, "text", None) or f"({each.type}, which cannot be shown)" for each in result.content)
    if result.is_error:
        raise ToolError(text)
    return text
