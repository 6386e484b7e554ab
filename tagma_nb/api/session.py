"""What this process knows beyond the journal: its own runs, its notebook's cells, and how its callers wait."""

import asyncio
import concurrent.futures
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..engine.plan.options import LaunchMode, RunOptions
from ..engine.plan.prepared import prepare_run
from ..engine.run.control import PendingLaunch, RunControl
from ..engine.run.launch import launch
from ..spec.resolved import Spec


class Waiter:
    """How a caller waits for a run. A kernel has a subclass, under which clicks still arrive."""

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


class Session:
    def __init__(self) -> None:
        self.waiter = Waiter()
        self.cells: dict[tuple[Path, str], Spec] = {}
        """Each `%%tagma` cell's pipeline as it was last read, by workdir and by the cell's key."""
        self.runs: weakref.WeakValueDictionary[tuple[Path, str], RunControl] = weakref.WeakValueDictionary()
        """By workdir and id. They may hold values that the journal cannot."""

    def launch(self, spec: Spec, inputs: Mapping[str, Any], options: RunOptions, mode: LaunchMode) -> RunControl:
        """A run that is ready to start. Raises PipelineError."""
        return self.begin_launch(spec, inputs, options, mode)()

    def begin_launch(
        self, spec: Spec, inputs: Mapping[str, Any], options: RunOptions, mode: LaunchMode
    ) -> PendingLaunch:
        """This imports the user's modules, which some only allow on the main thread. Raises PipelineError."""
        prepared = prepare_run(spec, inputs, options, mode)
        return lambda: self.remember(launch(prepared))

    def remember(self, control: RunControl) -> RunControl:
        self.runs[control.spec.workdir, control.state.run_id] = control
        return control


session = Session()
