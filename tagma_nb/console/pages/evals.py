"""The stored evals, and one of them compared with another."""

from collections.abc import Iterator
from html import escape

from ...evals import Report, open_eval, stored_evals
from ...evals.display import report_html
from ...spec.problems import TagmaError, plural
from ...views.plain import one_line
from ...views.values import message_html
from ..workspace import Workspace
from .base import ConsolePage, Fields, Part
from .markup import address_of, box, choice, cost, grid, heading, link, moment, status

_MOST_REPORTS, _MOST_CASES = 100, 100
_VERDICT_LOOKS = {"improved": "success", "regressed": "failed"}


class EvalsPage(ConsolePage):
    title, section = "Evals", "/evals"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._listed: tuple[list[str] | None, str] = None, ""

    def parts(self) -> Iterator[Part]:
        known = stored_evals(self.workdir)
        if known != self._listed[0]:
            self._listed = known, self._table(known[:_MOST_REPORTS])
        latest = f"the latest {_MOST_REPORTS} of " * (len(known) > _MOST_REPORTS)
        yield Part("heading", heading("Evals", latest + plural(len(known), "report")))
        yield Part("evals", box("", self._listed[1]))

    def _table(self, known: list[str]) -> str:
        rows, earlier = [], dict[str, Report]()
        for eval_id in reversed(known):
            try:
                report = open_eval(eval_id, self.workdir)
            except TagmaError as error:
                rows.append([escape(eval_id), message_html(str(error)), "", "", "", ""])
                continue
            change = ""
            if before := earlier.get(report.name):
                change = link(report.compare(before).verdict, address_of("evals", eval_id, against=before.id))
            earlier[report.name] = report
            name = link(report.name, address_of("evals", eval_id))
            facts = [f"{len(report.shares):,}", moment(report.started_at), cost(report.cost_usd)]
            rows.append([name, _passed(report), change, *facts])
        headings = ["Eval", "Passed", "Against the one before", "Cases", "Started", "Cost"]
        return grid(headings, rows[::-1], "No eval is stored here. `tagma eval FILE` makes one.")


class EvalPage(ConsolePage):
    section = "/evals"

    def __init__(self, workspace: Workspace, eval_id: str, against: str) -> None:
        super().__init__(workspace)
        self._report = report = open_eval(eval_id, self.workdir)
        self.title = one_line(report.name, 80)
        others = {"": "Compare with…"} | dict(self._others())
        chooser = f'<form data-on-input="compare">{choice("against", "Compare with", others, against)}</form>'
        self._parts = [Part("heading", heading(report.name, moment(report.started_at), chooser))]
        if against:
            other = open_eval(against, self.workdir)
            self._parts.append(Part("comparison", box(f"Against {_title(other)}", _comparison(report, other))))
        self._parts.append(Part("report", box("", report_html(report))))

    def parts(self) -> list[Part]:
        return self._parts

    def act(self, action: str, fields: Fields) -> str | None:
        return address_of("evals", self._report.id, against=str(fields.get("against", "")))

    def _others(self) -> Iterator[tuple[str, str]]:
        for eval_id in stored_evals(self.workdir)[:_MOST_REPORTS]:
            try:
                if eval_id != self._report.id:
                    yield eval_id, _title(open_eval(eval_id, self.workdir))
            except TagmaError:
                continue  # The list of evals says what is wrong with it.


def _title(report: Report) -> str:
    rate = f", {report.pass_rate:.0%} passed" if report.trials else ""
    return f"{one_line(report.name, 40)} of {moment(report.started_at)}{rate}"


def _passed(report: Report) -> str:
    if not report.trials:
        return status("failed", "✗ nothing was scored")
    return status("success" if report.success else "failed", f"{'✓' if report.success else '✗'} {report.pass_rate:.0%}")


def _comparison(report: Report, other: Report) -> str:
    found = report.compare(other)
    changed = [(case, status("failed", "▼ worse")) for case in found.worse]
    changed += [(case, status("success", "▲ better")) for case in found.better]
    rows = [
        [escape(one_line(case, 40)), how, f"{report.shares[case]:.0%}", escape(one_line(report.cases[case].input, 90))]
        for case, how in changed[:_MOST_CASES]
    ]
    verdict = f'<div class="tg-cause" data-look="{_VERDICT_LOOKS.get(found.verdict, "idle")}">{found!r}</div>'
    return verdict + grid(["Case", "Change", "Passes now", "Input"], rows, "No case has changed.")
