"""The cell that shows a live run, so that a reloaded page can put the run back there."""

from typing import NamedTuple


class CellOrigin(NamedTuple):
    cell_id: str
    source: str
    execution_count: int
    requested_at: float
    """When the cell was sent to the kernel, in milliseconds by the browser's clock."""
