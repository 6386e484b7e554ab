"""How a caller waits for a run. In a kernel the extension puts its own way here, in which clicks still arrive."""

import asyncio
import concurrent.futures
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .run import Run


class Waiter:
    def block(self, run: "Run", timeout: float | None) -> None:
        concurrent.futures.wait([run.runner.done], timeout)

    async def wait(self, run: "Run") -> None:
        await asyncio.shield(asyncio.wrap_future(run.runner.done))

    def carry_out(self, run: "Run") -> "Run":
        """Start a resume or a rerun, and wait for it."""
        run.runner.start()
        return self.see_through(run)

    def see_through(self, run: "Run") -> "Run":
        """Block until the run has ended. An interrupt aborts it, and is raised after the end."""
        interrupt = None
        while not run.runner.done.done():
            try:
                self.block(run, None)
            except KeyboardInterrupt as raised:
                interrupt = raised
                run.runner.call_soon(run.runner.stop, "the run was interrupted")
        if interrupt:
            raise interrupt
        return run


current = Waiter()
