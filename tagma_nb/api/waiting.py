"""How a caller waits for a run."""

import asyncio
import concurrent.futures

from ..engine.run.control import RunControl


class Waiter:
    """A kernel has a subclass, under which clicks still arrive."""

    def block(self, control: RunControl, timeout: float | None) -> None:
        concurrent.futures.wait([control.done], timeout)

    async def wait(self, control: RunControl) -> None:
        await asyncio.shield(asyncio.wrap_future(control.done))

    def run_to_end(self, control: RunControl) -> None:
        """Start the run and block until it has ended. An interrupt aborts it, and is raised after the end."""
        control.start()
        interrupt = None
        while not control.done.done():
            try:
                self.block(control, None)
            except KeyboardInterrupt as raised:
                control.stop("the run was interrupted", force=interrupt is not None)
                interrupt = raised
        if interrupt:
            raise interrupt
