"""What plugins open once for a whole run, such as a cluster or a server."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any, TypeVar

T = TypeVar("T")


class SharedResources:
    def __init__(self) -> None:
        self._opening: dict[object, asyncio.Task[Any]] = {}
        self._open = AsyncExitStack()

    async def get(self, key: object, open_it: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """The first task to ask may be cancelled while others wait, so the opening is a task of its own."""
        known = self._opening.get(key)
        if known is None or (known.done() and known.exception()):
            known = self._opening[key] = asyncio.create_task(self._open.enter_async_context(open_it()))
        opened: T = await asyncio.shield(known)
        return opened

    async def close(self) -> list[str]:
        """Close everything. Errors are returned as messages, because it is too late to fail a task."""
        if not self._opening:
            return []
        for opening in self._opening.values():
            opening.cancel()
        await asyncio.gather(*self._opening.values(), return_exceptions=True)
        self._opening.clear()
        try:
            await self._open.aclose()
        except Exception as error:
            return [f"a plugin could not close what it had opened: {error!r}"]
        return []
