"""One run, and two side by side."""

from collections.abc import Iterator
from datetime import datetime
from html import escape

from ...api.comparing import RunFacts, diff
from ...api.hints import how_to_resume
from ...api.history import find_run
from ...engine.journal.history import History, history_of, stored_row
from ...engine.model.descriptions import describe_event
from ...engine.model.step_id import StepId
from ...engine.values.previews import cell_text
from ...store.journal import Journal, RunRow
from ...views.layout import Layout
from ...views.listings import diff_html
from ...views.plain import one_line
from ...views.replay import ReplayWidget
from ...views.values import message_html, table
from ...views.widget import RunWidget
from ..following import FollowingWidget
from ..gates import ResumingInbox
from ..hosting import HostedWidget
from ..workspace import Workspace
from .base import ConsolePage, Fields, Part
from .markup import address_of, box, heading, link, moment, submit

_MOST_FACTS = 50
_ELSEWHERE = (
    "Another process is carrying out this run, and only that can cancel it. A task's output shows once it ends."
)


class _ShownRun:
    """A run's view. It is replaced when the run ends or is resumed."""

    def __init__(self, workspace: Workspace, ref: str) -> None:
        self._workspace = workspace
        self.row = find_run(workspace.workdir, ref)
        self._phase: object = None
        self._hosted: HostedWidget

    def part(self, css_class: str = "") -> Part:
        workdir = self._workspace.workdir
        with Journal(workdir) as journal:
            self.row = row = stored_row(journal, self.row.id)
        control = self._workspace.live_run(row.id)
        phase = control or (row.status if row.status == "running" else row)
        if phase != self._phase or self._hosted.widget.comm is None:
            self.history = history = history_of(workdir, row.id)
            self._spec = spec = RunFacts(history).spec
            if control:
                advice = how_to_resume(spec, control.state)
                self._hosted = HostedWidget(lambda: RunWidget(control, Layout(control.spec), advice))
            elif row.status == "running":
                self._hosted = HostedWidget(lambda: FollowingWidget(spec, history.state(spec)))
            else:
                self._hosted = HostedWidget(lambda: ReplayWidget(spec, history.state(spec), history, Layout(spec)))
            self._phase = phase
        elif isinstance(self._hosted.widget, FollowingWidget):
            latest = history_of(workdir, row.id)
            if len(latest.sessions) != len(self.history.sessions):  # It was resumed, perhaps with other tasks.
                self._phase = None
                return self.part(css_class)
            self._hosted.widget.follow(latest.state(self._spec))
        return Part.of(self._hosted, f"{css_class} {'' if control else 'tg-not-steered'}")

    @property
    def is_own(self) -> bool:
        return isinstance(self._hosted.widget, RunWidget)


class RunPage(ConsolePage):
    section = "/runs"

    def __init__(self, workspace: Workspace, ref: str) -> None:
        super().__init__(workspace)
        self._run = _ShownRun(workspace, ref)
        self._inbox = ResumingInbox(workspace, self._run.row.id)
        self._facts: tuple[History | None, list[Part]] = None, []
        self.title = one_line(self._run.row.name, 80)

    def parts(self) -> Iterator[Part]:
        view, row = self._run.part(), self._run.row
        self._inbox.refresh()
        if self._inbox.refusal:
            self.notice, self._inbox.refusal = self._inbox.refusal, ""
        buttons = link("Runs of this pipeline", address_of("runs", pipeline=row.name), "tg-button")
        if row.status not in ("running", "success"):
            buttons += f"<form>{submit('Resume', 'resume')}</form>"
        yield Part("heading", heading(row.name, _summary(row), buttons))
        if self._inbox and not self._run.is_own:
            yield Part.of(self._inbox.cards(), "tg-gates tg-bare")
        yield view
        if row.status == "running" and not self._run.is_own:
            yield Part("elsewhere", _ELSEWHERE, css_class="tg-muted")
        if self._facts[0] is not self._run.history:
            self._facts = self._run.history, list(_facts_of(self._run.history))
        yield from self._facts[1]

    def act(self, action: str, fields: Fields) -> str | None:
        return address_of("runs", self.workspace.resume(self._run.row.id))


class ComparisonPage(ConsolePage):
    title, section = "Two runs", "/runs"

    def __init__(self, workspace: Workspace, before: str, after: str) -> None:
        super().__init__(workspace)
        self._runs = _ShownRun(workspace, before), _ShownRun(workspace, after)
        self._diff: tuple[list[RunRow], str] = [], ""

    def parts(self) -> Iterator[Part]:
        views, rows = [each.part("tg-half") for each in self._runs], [each.row for each in self._runs]
        if rows != self._diff[0]:
            self._diff = rows, diff_html(diff(*(RunFacts(each.history) for each in self._runs)))
        yield Part("heading", heading("Two runs"))
        yield Part("diff", box("What differs", f'<div class="tg-scroll">{self._diff[1]}</div>'))
        for side, row in enumerate(rows):
            name = link(row.label or row.id, address_of("runs", row.id))
            yield Part(f"name {side}", f'{name} <span class="tg-muted">{_started(row)}</span>', css_class="tg-half")
        yield from views


def _started(row: RunRow) -> str:
    return moment(datetime.fromtimestamp(row.started_at))


def _summary(row: RunRow) -> str:
    return " · ".join(filter(None, [row.label, _started(row), row.id, row.rerun_of and f"rerun of {row.rerun_of}"]))


def _facts_of(history: History) -> Iterator[Part]:
    inputs = [
        [f"<code>{escape(name)}</code>", escape(one_line(cell_text(fact.value), 200))]
        for name, fact in RunFacts(history).inputs.items()
    ]
    decisions = [
        [moment(each.at), f"<code>{escape(StepId(each.task_id).short)}</code>", message_html(describe_event(each))]
        for each in history.decisions
    ]
    for title, rows in (("Inputs", inputs), ("Decisions", decisions)):
        if rows:
            yield Part(title, box(title, table((), rows[-_MOST_FACTS:], "tg-index tg-facts")))
