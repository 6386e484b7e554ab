"""The `webhook` trigger."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, model_validator

from ..process import in_thread, wait_out
from ..spec.start_on import ListenOptions, Port, UrlPath
from . import Context, Duration, TaskError
from .extras import missing_extra

if TYPE_CHECKING:
    from .webhooks import Address


class Webhook:
    """Waits for a POST. Each one wakes the task that has waited longest; its body does not reach the task."""

    class Options(ListenOptions):
        port: Port = Field(description="The port to listen on.")
        path: UrlPath = Field("/webhook", description="The path to post to.")
        timeout: Duration = Field(7200, description="How long to wait for it.")

        @model_validator(mode="after")
        def _signed_beyond_loopback(self) -> Self:
            if self.host not in ("127.0.0.1", "localhost", "::1") and not self.secret_env:
                raise ValueError("a webhook that other machines can reach needs `secret_env`.")
            return self

    def lacks(self, options: Options) -> str | None:
        return missing_extra("serve", "aiohttp")

    async def watch(self, options: Options, context: Context) -> None:
        from .webhooks import Address

        secret = options.secret_env and context.env.get(options.secret_env)
        if options.secret_env and not secret:
            raise TaskError(f"the webhook's secret is not set. Set the environment variable {options.secret_env}")
        waiters = await context.shared(
            _WaitQueue(Address(options.host, options.port, options.path, secret, options.max_body_bytes))
        )
        called: Future[None] = Future()
        waiters.append(called)
        await asyncio.wrap_future(called)


@dataclass(frozen=True)
class _WaitQueue:
    """Opens the queue of one run's tasks that wait at an address, and listens until the run ends."""

    address: "Address"

    @contextlib.asynccontextmanager
    async def __call__(self, context: Context) -> AsyncIterator[deque[Future[None]]]:
        from .webhooks import listening

        waiting: deque[Future[None]] = deque()

        def wake_one(_body: object) -> tuple[int, dict[str, Any]]:
            with contextlib.suppress(IndexError):
                while not (called := waiting.popleft()).set_running_or_notify_cancel():
                    pass  # It has timed out.
                called.set_result(None)
                return 202, {"run_id": context.run_id}
            return 409, {}

        stack = contextlib.ExitStack()
        try:
            await wait_out(in_thread(stack.enter_context, listening(self.address, wake_one)))
            yield waiting
        finally:
            await wait_out(in_thread(stack.close))
