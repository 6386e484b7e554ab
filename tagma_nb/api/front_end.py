"""What the kernel can tell about the program that shows its output."""

import os
import sys
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from ..process.capture import ipython
from ..views.origin import CellOrigin


def in_kernel() -> bool:
    return hasattr(ipython(), "kernel")


def in_voila() -> bool:
    return "VOILA_REQUEST_URL" in os.environ or "VOILA_KERNEL_ID" in os.environ


def cell_id(kernel: Any) -> str | None:
    return kernel.get_parent("shell").get("metadata", {}).get("cellId") or None


def running_cell() -> CellOrigin | None:
    """None if the request names no cell, as when a widget's callback is running."""
    shell = ipython()
    request, cell = shell.kernel.get_parent("shell"), cell_id(shell.kernel)
    sent_at, source = request.get("header", {}).get("date"), request.get("content", {}).get("code")
    if not (cell and source and isinstance(sent_at, datetime)):
        return None
    return CellOrigin(cell, source, shell.displayhook.prompt_count, sent_at.timestamp() * 1000)


def hides_copies() -> bool:
    """Whether it is Jupyter's own, which can hide an output that is only there for an export or a reopened notebook."""
    if not in_kernel() or in_voila() or "google.colab" in sys.modules or "DATABRICKS_RUNTIME_VERSION" in os.environ:
        return False
    return not (cell_id(ipython().kernel) or "").startswith("vscode")


def display_lasting(bundle: Mapping[str, str]) -> None:
    from IPython.display import display

    from ..views.page import with_graph_copy

    for each in with_graph_copy(bundle) if hides_copies() else [bundle]:
        display(each, raw=True)
