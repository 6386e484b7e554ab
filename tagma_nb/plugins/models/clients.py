"""The clients of one run. Its calls share their connections, and what has been learnt about each endpoint."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

from pydantic_ai.models import Model

from ...process import in_thread
from .endpoint import Endpoint


class Clients:
    def __init__(self, cleanup: contextlib.AsyncExitStack) -> None:
        self.refuses_schemas: set[tuple[Endpoint, str]] = set()
        self._cleanup, self._lock = cleanup, asyncio.Lock()
        self._models: dict[tuple[Endpoint, str], Model] = {}

    async def model(self, endpoint: Endpoint, name: str) -> Model:
        if (endpoint, name) not in self._models:
            async with self._lock:
                if (endpoint, name) not in self._models:  # Loading certificates takes a while.
                    self._models[endpoint, name], http = await in_thread(_connect, endpoint, name)
                    self._cleanup.push_async_callback(http.aclose)
        return self._models[endpoint, name]


@contextlib.asynccontextmanager
async def open_clients(_: object) -> AsyncIterator[Clients]:
    async with contextlib.AsyncExitStack() as cleanup:
        yield Clients(cleanup)


def _connect(endpoint: Endpoint, name: str) -> tuple[Model, Any]:
    """The task's `max_concurrency` is the only limit on connections."""
    import httpx2

    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
    http = httpx2.AsyncClient(limits=limits, timeout=None, follow_redirects=True)
    options: dict[str, Any] = {"base_url": endpoint.base_url, "api_key": endpoint.key or "none", "http_client": http}
    if endpoint.provider == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(name, provider=AnthropicProvider(**options)), http
    if endpoint.provider == "google":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(name, provider=GoogleProvider(**options)), http
    from .chat_api import chat_model

    return chat_model(name, options), http
