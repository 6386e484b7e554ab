"""The first page, and the inbox."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape

from ...api.inbox import Inbox
from ...engine.model.descriptions import format_cost
from ...engine.model.step_id import StepId
from ...store.journal import RunRow
from ...views.listings import gate_origin
from ...views.plain import one_line
from ...views.values import message_html
from ..gates import ResumingInbox
from ..workspace import Workspace
from .base import ConsolePage, Part
from .markup import address_of, box, cost, empty, grid, heading, link, run_table
from .runs import WENT_WRONG

_DAYS = 7
_MOST_ROWS = 6


class OverviewPage(ConsolePage):
    title, section = "Overview", "/"

    def parts(self) -> Iterator[Part]:
        runs, inbox = self.workspace.runs(), Inbox(self.workdir)
        at_gates, since = {each.run_id for each in inbox}, time.time() - _DAYS * 86400
        recent = [run for run in runs if run.started_at >= since]
        running = [run for run in runs if run.status == "running"]
        failed = [run for run in recent if run.status in WENT_WRONG]
        spent = sum(run.cost_usd or 0 for run in recent)
        tiles = [
            _tile("Needs you", f"{len(inbox):,}", "gate" if inbox else "idle", "/inbox"),
            _tile("Running", f"{len(running):,}", "running" if running else "idle", "/runs?status=running"),
            _tile(f"Failed in {_DAYS} days", f"{len(failed):,}", "failed" if failed else "idle", "/runs?status=wrong"),
            _tile(
                f"Spent in {_DAYS} days", format_cost(spent) if 0 < spent < 0.1 else f"${spent:,.2f}", "idle", "/runs"
            ),
        ]
        yield Part("heading", heading("Overview", str(self.workdir)))
        yield Part("tiles", f'<div class="tg-tiles">{"".join(tiles)}</div>')
        if not runs:
            start = link("Start a pipeline", "/pipelines")
            yield Part("none", box("", f'<p class="tg-empty">Nothing has run here yet. {start}.</p>'))
        if inbox:
            yield Part("gates", box("Needs you", _gate_table(inbox)))
        ended = [run for run in runs if run.status == "success"]
        for title, own in (("Running", running), ("Failed", failed), ("Succeeded lately", ended)):
            if own:
                yield Part(title, box(title, run_table(own[:_MOST_ROWS], at_gates)))
        if spent:
            yield Part("spent", box(f"Spent in {_DAYS} days", _spending(recent)))
        for file, server in self.workspace.servers.items():
            lines = [server] if isinstance(server, str) else list(server.log)[-_MOST_ROWS:]
            log = "".join(f'<div class="tg-text">{message_html(line)}</div>' for line in lines)
            yield Part(f"server {file}", box(f"{'Not serving' if isinstance(server, str) else 'Serving'} {file}", log))


class InboxPage(ConsolePage):
    title, section = "Inbox", "/inbox"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._inbox = ResumingInbox(workspace)
        self._seen: set[str | None] = set()

    def parts(self) -> Iterator[Part]:
        self._inbox.refresh()
        at_gates = {each.run_id for each in self._inbox}
        self._seen |= at_gates  # A run stays listed after its answer, to show how it goes on.
        yield Part("heading", heading("Inbox", "An answer also resumes a suspended run."))
        yield Part.of(self._inbox.cards(), "tg-gates")
        if runs := [run for run in self.workspace.runs() if run.id in self._seen]:
            yield Part("runs", box("Their runs", run_table(runs, at_gates)))


def _tile(label: str, figure: str, look: str, address: str) -> str:
    return f'<a data-page class="tg-tile" data-look="{look}" href="{address}"><b>{escape(figure)}</b>{label}</a>'


def _gate_table(inbox: Inbox) -> str:
    rows = [
        [
            link(StepId(each.asked_by).short, address_of("runs", each.run_id or "")),
            escape(one_line(each.message, 100)),
            escape(gate_origin(each, inbox.pipelines[each.run_id])),
        ]
        for each in inbox[:_MOST_ROWS]
    ]
    more = empty(f"The inbox has {len(inbox) - len(rows):,} more.") if len(inbox) > len(rows) else ""
    return grid(["Task", "Asks", "From"], rows, "") + more


def _spending(runs: Sequence[RunRow]) -> str:
    counts, totals = Counter(run.name for run in runs), dict[str, float]()
    for run in runs:
        if run.cost_usd:
            totals[run.name] = totals.get(run.name, 0) + run.cost_usd
    rows = [
        [link(name, address_of("runs", pipeline=name)), f"{counts[name]:,}", cost(totals[name])]
        for name in sorted(totals, key=lambda name: -totals[name])[:_MOST_ROWS]
    ]
    return grid(["Pipeline", "Runs", "Cost"], rows, "")
