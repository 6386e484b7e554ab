"""An event loop on a thread of its own."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_GRACE = 5.0


class LoopThread:
    """`loop` accepts callbacks from the start, and runs them once `run` has been called."""

    def __init__(self, name: str) -> None:
        self.loop = asyncio.new_event_loop()
        self._name = name

    def run(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Run the coroutine on a daemon thread. The future is done once the loop has been closed."""
        ended: Future[T] = Future()
        ended.set_running_or_notify_cancel()
        task = self.loop.create_task(work)
        threading.Thread(target=self._serve, args=[task, ended], name=self._name, daemon=True).start()
        return ended

    def _serve(self, task: "asyncio.Task[T]", ended: Future[T]) -> None:
        try:
            try:
                result = self.loop.run_until_complete(task)
            finally:
                self._close()
        except BaseException as error:
            ended.set_exception(error)
        else:
            ended.set_result(result)

    def _close(self) -> None:
        """Unlike `asyncio.run`, this does not wait for ever on a task that ignores its cancellation."""
        try:
            if left := [task for task in asyncio.all_tasks(self.loop) if task.cancel()]:
                self.loop.run_until_complete(asyncio.wait(left, timeout=_GRACE))
        finally:
            self.loop.close()


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
