"""The list of runs, with its filters."""

from collections.abc import Iterator
from html import escape

from ...api.inbox import Inbox
from ...engine.model.status import RunStatus
from ...spec.problems import TagmaError
from ...store.journal import RunRow
from ..workspace import Workspace
from .base import ConsolePage, Fields, Part
from .markup import address_of, box, choice, empty, heading, run_table, submit

WENT_WRONG = ("failed", "interrupted")
_FIRST_ROWS, _MORE_ROWS = 50, 200
_STATUSES = {"": "Any status", "wrong": "failed or interrupted"} | {each.value: each.value for each in RunStatus}


class RunsPage(ConsolePage):
    title, section = "Runs", "/runs"

    def __init__(self, workspace: Workspace, query: Fields) -> None:
        super().__init__(workspace)
        self._set_filters(query)
        names = sorted({run.name for run in workspace.runs()} | {self._pipeline} - {""})
        # This is made once, so that it is not replaced while somebody types in it.
        self._form = (
            '<form class="tg-row" data-on-input="filter">'
            f'<input type="search" name="text" value="{escape(self._text)}" placeholder="Find a name, label or id" '
            'aria-label="Find a run">'
            + choice("pipeline", "Pipeline", {"": "Any pipeline"} | {name: name for name in names}, self._pipeline)
            + choice("status", "Status", _STATUSES, self._status)
            + "</form>"
        )

    def parts(self) -> Iterator[Part]:
        runs, at_gates = self.workspace.runs(), {each.run_id for each in Inbox(self.workdir)}
        shown = list(filter(self._matches, runs))
        count = f"{len(shown):,} of " * (len(shown) < len(runs)) + f"{len(runs):,} run{'s' * (len(runs) != 1)}"
        yield Part("heading", heading("Runs", count, f"<form>{submit('Compare two', 'compare')}</form>"))
        yield Part("filters", self._form)
        nothing = "No run fits these filters." if runs else "No run is stored here."
        yield Part(
            "runs", box("", run_table(shown[: self._limit], at_gates, can_pick=True) if shown else empty(nothing))
        )
        if (older := len(shown) - self._limit) > 0:
            more = submit(f"Show {min(older, _MORE_ROWS)} older runs", "more")
            yield Part("more", f"<form>{more}</form>", css_class="tg-more")

    def act(self, action: str, fields: Fields) -> str | None:
        if action == "filter":
            self._set_filters(fields)
            self.address = address_of("runs", text=self._text, pipeline=self._pipeline, status=self._status)
            return None
        if action == "more":
            self._limit += _MORE_ROWS
            return None
        if len(picked := fields.get("picked", ())) != 2:
            raise TagmaError("Tick exactly two runs to compare them.")
        return address_of("compare", *reversed(picked))  # The list has the latest first.

    def _set_filters(self, given: Fields) -> None:
        self._limit = _FIRST_ROWS
        self._text, self._pipeline, self._status = (str(given.get(key, "")) for key in ("text", "pipeline", "status"))

    def _matches(self, run: RunRow) -> bool:
        return (
            self._pipeline in ("", run.name)
            and (self._status in ("", run.status) or (self._status == "wrong" and run.status in WENT_WRONG))
            and self._text.strip().casefold() in f"{run.name} {run.label or ''} {run.id}".casefold()
        )
