"""Calls that were cancelled and still run, since a thread cannot be killed."""

import asyncio
import contextlib
import math
from collections.abc import Iterable
from pathlib import Path

from ...plugins import TaskError
from ...process import capture, in_thread, wait_out
from ...process.function_call import FunctionCall
from ...process.system import keep_stdin_open
from ...store.folders import StoreError, busy_locks, busy_name, is_locked
from .context import TaskContext

_POLL_SECONDS = 0.02
_SHORTEST_WAIT = 10.0
_SECONDS_TO_NOTICE = 0.2


class AbandonedCalls:
    """A function never runs beside its own abandoned call: not in a retry, a resume or a rerun, in any process."""

    def __init__(self, earlier_folders: Iterable[Path]) -> None:
        self._locks = {name: path for folder in earlier_folders for name, path in busy_locks(folder).items()}

    def __bool__(self) -> bool:
        return bool(self._locks)

    async def cancel(self, context: TaskContext, call: FunctionCall) -> None:
        """End the call's processes, and abandon it if it then still runs."""
        call.is_cancelled = True
        if call.has_processes:
            await wait_out(in_thread(call.end_processes))
            await wait_out(asyncio.ensure_future(wait_for_end(call, _SECONDS_TO_NOTICE)))
        if not call.is_running:
            return
        context.result.caveat = "A thread cannot be killed, so the function runs on; its result will be discarded"
        keep_stdin_open()
        until_its_end, folder, name = contextlib.ExitStack(), context.resources.folder, busy_name(context.task_id)
        until_its_end.enter_context(capture.capturing())  # Otherwise it would print into the notebook after the run.
        with contextlib.suppress(StoreError):  # The run is about to fail for the same reason.
            until_its_end.callback(folder.mark_busy(context.task_id))
        self._locks[name] = folder.path / name
        call.at_end(until_its_end.close)

    async def wait(self, context: TaskContext) -> None:
        """Raises TaskError if the task has a timeout, and an earlier call outlasts that too."""
        lock = self._locks.get(busy_name(context.task_id))
        if not (lock and is_locked(lock)):
            return
        context.write("Waiting for the function's cancelled call to end. Ending its process would stop it.\n", "stderr")
        loop, timeout = asyncio.get_running_loop(), context.task.config.timeout
        deadline = loop.time() + (max(timeout, _SHORTEST_WAIT) if timeout else math.inf)
        while is_locked(lock):
            if loop.time() > deadline:
                raise TaskError(
                    "the thread of an earlier attempt is still running and cannot be killed, so no other starts"
                )
            await asyncio.sleep(_POLL_SECONDS)


async def wait_for_end(call: FunctionCall, seconds: float) -> None:
    deadline = asyncio.get_running_loop().time() + seconds
    while call.is_running and asyncio.get_running_loop().time() < deadline:
        await asyncio.sleep(0.002)
