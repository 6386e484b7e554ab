"""The base class of our widgets."""

from collections.abc import Mapping
from typing import Any

import anywidget

from .resources import stylesheet


class Widget(anywidget.AnyWidget):
    _css = stylesheet("looks.css", "shared.css", "graph.css", "view.css")

    def bundle(self, fallback: Mapping[str, str]) -> dict[str, Any]:
        """Returns the MIME bundle to display. A front end without widgets shows `fallback`."""
        return {**self._repr_mimebundle_()[0], **fallback}  # type: ignore[index]

    def close(self) -> None:
        if self.comm is not None:
            super().close()
            self.layout.close()  # The layout is a widget too, and would leak.
