"""Reading a program's output line by line while it runs."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from ...process import wait_out
from ...store.streams import Stream, private_opener

_POLL_SECONDS = 0.02


async def follow_lines(running: Coroutine[Any, Any, int], stdout: Stream, on_line: Callable[[str], object]) -> int:
    """Await a program while handing on each line that it writes."""
    program: asyncio.Task[int] = asyncio.create_task(running)
    try:
        with open(stdout.path, "ab+", opener=private_opener) as file:
            file.seek(0)
            partial = bytearray()
            while True:
                had_ended = program.done()
                while piece := file.readline():
                    partial += piece
                    if piece.endswith(b"\n"):
                        on_line(partial.decode(errors="replace"))
                        partial.clear()
                        await asyncio.sleep(0)
                if had_ended:
                    if partial:
                        on_line(partial.decode(errors="replace"))
                    return program.result()
                await asyncio.wait([program], timeout=_POLL_SECONDS)
    finally:
        if program.cancel():
            await wait_out(asyncio.ensure_future(asyncio.wait([program])))
