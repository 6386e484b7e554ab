"""Noticing a task that prints for ever. It would fill the disk, and so lose other work than its own."""

import asyncio
import shutil
from collections.abc import Callable
from pathlib import Path

from ..model.state import RunState, TaskState

_RESERVE = 1024**3
_POLL_SECONDS = 0.25


async def guard_disk(folder: Path, state: RunState, stop: Callable[[str], None]) -> None:
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        if shutil.disk_usage(folder).free <= _RESERVE:
            for task in filter(_is_flooding, list(state.steps.values())):
                stop(f"the run was stopped because the output of `{task.label}` was about to fill the disk")
                return


def _is_flooding(task: TaskState) -> bool:
    result = task.result
    streams = (result.stdout, result.stderr) if result and not result.finished_at else ()
    return any(stream and stream.size > _RESERVE / 4 for stream in streams)
