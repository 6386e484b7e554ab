"""The live view of a run that another process is carrying out, read from the journal."""

from collections.abc import Mapping
from typing import Any

from ..engine.model.state import RunState
from ..spec.resolved import Spec
from ..views import frames
from ..views.layout import Layout
from ..views.resources import widget_script
from ..views.view import View


class FollowingWidget(View):
    _esm = widget_script("run-widget.js")

    def __init__(self, spec: Spec, state: RunState) -> None:
        self._rows = frames.rows(spec, state, range(len(spec.tasks)))
        super().__init__(spec, state, Layout(spec))

    def follow(self, state: RunState) -> None:
        self._state = state
        earlier, self._rows = self._rows, frames.rows(self._spec, state, range(len(self._spec.tasks)))
        self._push([row["index"] for row, before in zip(self._rows, earlier, strict=True) if row != before])

    def _receive(self, message: Mapping[str, Any]) -> None:
        self._handle_view_message(message)
        self._push(())

    def _sections(self) -> dict[str, Any]:
        """Its gates are answered through the journal, so the page shows them as an inbox."""
        return super()._sections() | {"gates": {"cards": [], "tables": [], "hidden_count": 0}}
