"""Running in a process where something else has applied nest-asyncio."""

import asyncio
import sys
from typing import Any


def repair_current_task() -> None:
    """Make `asyncio.current_task` see the pure-Python tasks that nest-asyncio switches to.

    From Python 3.14 on it does not, so nothing could be cancelled or time out. In any other process this does nothing.
    """
    tasks: Any = asyncio.tasks
    if sys.version_info < (3, 14) or tasks.Task is not tasks._PyTask or tasks.current_task is not tasks._c_current_task:
        return

    def current_task(loop: asyncio.AbstractEventLoop | None = None) -> Any:
        return tasks._py_current_task(loop) or tasks._c_current_task(loop)

    asyncio.current_task = tasks.current_task = current_task
