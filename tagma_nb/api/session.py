"""What this process knows beyond the journal: its own runs, its notebook's cells, and how its callers wait."""

import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..engine.plan.options import LaunchMode, RunOptions
from ..engine.plan.prepared import prepare_run
from ..engine.run.control import PendingLaunch, RunControl
from ..engine.run.launch import launch
from ..process.capture import ipython
from ..spec.resolved import Spec
from .front_end import in_kernel
from .waiting import Waiter


class Session:
    def __init__(self) -> None:
        self._waiter = Waiter()
        self.cells: dict[tuple[Path, str], Spec] = {}
        """Each `%%tagma` cell's pipeline as it was last read, by workdir and by the cell's key."""
        self.runs: weakref.WeakValueDictionary[tuple[Path, str], RunControl] = weakref.WeakValueDictionary()
        """By workdir and id. They may hold values that the journal cannot."""

    @property
    def waiter(self) -> Waiter:
        if type(self._waiter) is Waiter and in_kernel():
            from .kernel import KernelWaiter

            self._waiter = KernelWaiter(ipython().kernel)
        return self._waiter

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
