"""Lists of runs, of open gates and of a dry run's steps, as text and as HTML."""

from collections.abc import Mapping, Sequence
from html import escape
from itertools import compress, islice
from typing import Any

from ..approvals import ApprovalRequest
from ..engine.model.descriptions import format_cost
from ..engine.model.events import now
from ..engine.model.step_id import StepId
from ..engine.plan.dry_run import PlannedStep
from ..engine.values.previews import cell_text
from ..spec.durations import format_duration
from ..spec.problems import plural
from ..store.eviction import format_size
from .looks import LOOKS
from .page import page
from .panel import badge
from .plain import clean_text, one_line
from .values import message_html, pre, table

_NO_DIFFERENCE = "These runs have the same inputs, code and results."
_MAX_COMPARED_COLUMNS = 8
_NO_RUNS = "No run is stored here."
_NOTHING_RAN = "This was a dry run: nothing has run."
_MAX_HTML_ROWS = 100
_MAX_LARGEST_RUNS = 10


def runs_text(runs: Sequence[Any], differing: Mapping[str, Mapping[str, Any]]) -> str:
    return _aligned(_run_grid(runs, differing)) + _more_columns(differing, "\n") if runs else _NO_RUNS


def runs_html(runs: Sequence[Any], differing: Mapping[str, Mapping[str, Any]]) -> str:
    shown = runs[:_MAX_HTML_ROWS]
    headings, *rows = ([*map(escape, row)] for row in _run_grid(shown, differing))
    for row, run in zip(rows, shown, strict=True):
        row[0], row[headings.index("Status")] = f"<code>{row[0]}</code>", badge(run.status)
    older = f"… and {len(runs) - len(rows):,} older. " * (len(runs) > len(rows))
    more = f'<p class="tg-muted">{older}{message_html(_more_columns(differing))}</p>'
    return page(
        f'<div class="tg-scroll">{table(headings, rows, "tg-runs")}</div>{more}' if runs else _NO_RUNS,
        runs_text(shown, differing),
    )


def diff_text(diff: Any) -> str:
    return _aligned(_diff_grid(diff)) if diff else _NO_DIFFERENCE


def diff_html(diff: Any) -> str:
    headings, *rows = ([*map(escape, row)] for row in _diff_grid(diff))
    rows = [[f"<b>{part}</b>", f"<code>{name}</code>", *values] for part, name, *values in rows]
    return page(table(headings, rows, "tg-runs") if diff else _NO_DIFFERENCE, diff_text(diff))


def steps_text(steps: Sequence[PlannedStep]) -> str:
    width = max((len(step.task) for step in steps), default=0)
    indent = "\n" + " " * (width + 2)
    lines = []
    for step in steps:
        line = f"{step.task:{width}}  {clean_text(step.does).strip()}"
        if step.note:
            line += f"\n({step.note})"
        lines.append(line.replace("\n", indent))
    return "\n".join([*lines, _NOTHING_RAN])


def steps_html(steps: Sequence[PlannedStep]) -> str:
    rows = [
        [escape(step.task), step.kind, f'{pre(step.does)}<div class="tg-muted">{message_html(step.note)}</div>']
        for step in steps[:_MAX_HTML_ROWS]
    ]
    more = f"… and {len(steps) - len(rows):,} more. " if len(steps) > len(rows) else ""
    return page(
        f'{table(["Task", "Kind", "Would run"], rows, "tg-tasks")}<p class="tg-muted">{more}{_NOTHING_RAN}</p>',
        steps_text(steps[:_MAX_HTML_ROWS]),
    )


def gate_origin(request: ApprovalRequest, pipeline: str) -> str:
    """Such as `nightly · 3 hours ago`."""
    seconds = (now() - request.created_at).total_seconds()
    ages = (
        plural(int(seconds // size), unit)
        for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60))
        if seconds >= size
    )
    age = next(ages, None)
    return f"{one_line(pipeline, 40)} · {f'{age} ago' if age else 'just now'}"


def inbox_text(requests: Sequence[ApprovalRequest], pipelines: Mapping[str | None, str], approve_command: str) -> str:
    lines = []
    for request in requests:
        lines.append(f"{request.run_id}  {StepId(request.asked_by).short}  {clean_text(request.as_text())}")
        lines.append(f"  {gate_origin(request, pipelines[request.run_id])}")
        if request.form:
            lines.append(f"  fields: {', '.join(each.name for each in request.form)}")
    hint = f"Answer with {approve_command}, or with `reject`. For a question, add the answer."
    return "\n".join([*lines, hint]) if requests else "No gate is open."


def disk_usage_text(usage: Any) -> str:
    totals = {"Values": usage.store, "Journal": usage.journal, "Logs": usage.logs, "Older cache": usage.older_cache}
    lines = [
        " · ".join(f"{label} {format_size(size)}" for label, size in totals.items() if size)
        or "Nothing is stored here."
    ]
    rows = [
        [
            run.run_id,
            one_line(run.pipeline, 40),
            f"{run.last_used.astimezone():%Y-%m-%d %H:%M}",
            format_size(run.size),
            format_size(run.own_size),
            "live, waiting or labelled" * run.is_protected,
        ]
        for run in usage.runs[:_MAX_LARGEST_RUNS]
    ]
    if rows:
        lines.append(_aligned([["Run", "Pipeline", "Last used", "Values", "Its own", ""], *rows]))
    return "\n".join(
        [
            *lines,
            "Nothing was freed: this was a dry run." if usage.freed is None else f"Freed {format_size(usage.freed)}.",
        ]
    )


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _run_grid(runs: Sequence[Any], differing: Mapping[str, Mapping[str, Any]]) -> list[list[str]]:
    """The headings, and a row for each run. A column that is empty for every run is left out."""
    names = _differing_names(differing)[:_MAX_COMPARED_COLUMNS]
    headings = ["Run", "Pipeline", "Label", "Status", *map(_cell, names), "Started", "Duration", "Cost", "Rerun of"]
    rows = [
        [
            run.id,
            one_line(run.name, 40),
            one_line(run.label or "", 40),
            str(LOOKS[run.status]),
            *(_cell(own[name], 24) if name in (own := differing.get(run.id, {})) else "" for name in names),
            f"{run.started_at.astimezone():%Y-%m-%d %H:%M}",
            format_duration(run.duration) if run.duration else "",
            "" if run.cost_usd is None else format_cost(run.cost_usd),
            run.rerun_of or "",
        ]
        for run in runs
    ]
    used = [any(row[index] for row in rows) for index in range(len(headings))]
    return [list(compress(row, used)) for row in (headings, *rows)]


def _differing_names(differing: Mapping[str, Mapping[str, Any]]) -> list[str]:
    return list({name: None for row in differing.values() for name in row})


def _more_columns(differing: Mapping[str, Mapping[str, Any]], lead: str = "") -> str:
    count = len(_differing_names(differing)) - _MAX_COMPARED_COLUMNS
    return f"{lead}They differ in {plural(count, 'more column')}, which `runs().to_frame()` has." if count > 0 else ""


def _diff_grid(diff: Any) -> list[list[str]]:
    rows = [["", "", *map(_cell, diff.runs)]]
    for part, found in (("Inputs", diff.inputs), ("Code", diff.code), ("Results", diff.results)):
        for position, (name, values) in enumerate(islice(found.items(), _MAX_HTML_ROWS)):
            rows.append(["" if position else part, _cell(name), *_told_apart(*values)])
        if len(found) > _MAX_HTML_ROWS:
            rows.append(["", f"… and {len(found) - _MAX_HTML_ROWS:,} more", "", ""])
    return rows


def _told_apart(*values: Any) -> list[str]:
    """Where rounding or cutting would make them look the same, this shows the place at which they part."""
    cells = ["—" if each is None else _cell(each) for each in values]
    if cells[0] != cells[1]:
        return cells
    texts = list(map(repr, values))
    start = max(
        next((index for index, (one, other) in enumerate(zip(*texts, strict=False)) if one != other), 0) - 25, 0
    )
    return [_cell("…" * bool(start) + text[start:]) for text in texts]


def _cell(value: Any, length: int = 60) -> str:
    return one_line(cell_text(value), length)
