"""What all our widgets share."""

from collections.abc import Mapping
from typing import Any

import anywidget

from .resources import stylesheet


class Widget(anywidget.AnyWidget):
    _css = stylesheet("looks.css", "shared.css", "graph.css", "view.css")

    def bundle(self, fallback: Mapping[str, str]) -> dict[str, Any]:
        """As output, with what a page that has no widgets shows in its place."""
        return {**self._repr_mimebundle_()[0], **fallback}  # type: ignore[index]

    def close(self) -> None:
        if self.comm is not None:
            super().close()
            self.layout.close()  # It is a widget too, and ipywidgets would keep it for ever.
