"""What all the tasks of one run share."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ...plugins.shared import SharedResources
from ...process import ProcessGroup
from ...store.folders import RunFolder
from ...store.masking import Masker
from ..journal.entries import ToolTurn
from ..plan.options import LaunchMode


@dataclass(frozen=True)
class RunResources:
    run_id: str
    workdir: Path
    """Of the outermost pipeline, which has the store."""
    folder: RunFolder
    processes: ProcessGroup
    shared: SharedResources
    mask: Masker
    environment: Mapping[str, str]
    """The environment that the run started with, before any pipeline added to it."""
    mode: LaunchMode
    turns: Mapping[tuple[str, int], ToolTurn]
    """Those from before a resume, by attempt and number."""
    model_calls: Counter[str]
    """How often each task has called its driver, or the model of one of its checks."""

    def grace(self) -> float:
        """How long cancelled code may take to end; enough for it to end a process."""
        return self.processes.grace + 0.3
