"""What the kernel can tell about the program that shows its output."""

import os
import sys
from collections.abc import Mapping
from typing import Any

from ..process.capture import ipython


def in_kernel() -> bool:
    return hasattr(ipython(), "kernel")


def in_voila() -> bool:
    return "VOILA_REQUEST_URL" in os.environ or "VOILA_KERNEL_ID" in os.environ


def cell_id(kernel: Any) -> str | None:
    return kernel.get_parent("shell").get("metadata", {}).get("cellId") or None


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
