"""The built-in triggers. The engine enforces the `timeout` of each."""

import asyncio
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import Field

from ..process import in_thread, wait_out
from . import Context, Duration, PluginOptions, Template, WorkdirPath
from .arrivals import STEADY_SECONDS, Arrival, arrival_of


class Manual:
    """Waits for a person to approve."""

    class Options(PluginOptions):
        message: Template | None = Field(None, description="What the approver is asked.")
        timeout: Duration = Field(0, description="How long to wait for a decision.")
        metadata: dict[str, Any] | None = Field(None, description="Passed on to the approval gateway.")
        notify: str | None = Field(None, description="The connection to notify when the gate opens.")

    async def watch(self, options: Options, context: Context) -> None:
        default = f'Manual confirmation required for task "{context.task_id}"'
        message = context.fill(options.message) if options.message else default
        await context.approval(message, timeout=options.timeout, metadata=options.metadata, notify=options.notify)


class File:
    """Waits for a file that is there and no longer being written."""

    class Options(PluginOptions):
        path: WorkdirPath = Field(description="The file, from the workdir.")
        timeout: Duration = Field(0, description="How long to wait for it.")

    async def watch(self, options: Options, context: Context) -> tuple[Path, Arrival]:
        while True:
            await _wait_until_exists(lambda: context.path(options.path), Path.is_file)
            if arrival := await arrival_of(path := context.path(options.path)):
                return path, arrival
            await asyncio.sleep(STEADY_SECONDS)


class Directory:
    """Waits for a folder to exist."""

    class Options(PluginOptions):
        path: WorkdirPath = Field(description="The folder, from the workdir.")
        timeout: Duration = Field(0, description="How long to wait for it.")

    async def watch(self, options: Options, context: Context) -> None:
        await _wait_until_exists(lambda: context.path(options.path), Path.is_dir)


async def _wait_until_exists(locate: Callable[[], Path], exists: Callable[[Path], bool]) -> None:
    while not exists(path := locate()):
        path.parent.mkdir(parents=True, exist_ok=True)
        stop = threading.Event()
        watching = in_thread(_wait_for_entry, path, exists, stop)
        try:
            await asyncio.shield(watching)
        finally:
            stop.set()
            await wait_out(watching)


def _wait_for_entry(path: Path, exists: Callable[[Path], bool], stop: threading.Event) -> None:
    import watchfiles

    # The timeouts catch what has no event: a file made before the watch began, or by another machine on NFS.
    for _ in watchfiles.watch(
        path.parent,
        watch_filter=None,
        recursive=False,
        debounce=50,
        step=10,
        stop_event=stop,
        rust_timeout=250,
        yield_on_timeout=True,
        raise_interrupt=False,
    ):
        if exists(path) or not path.parent.is_dir():
            return
