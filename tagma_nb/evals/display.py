"""A report as text and as HTML, and the progress of an eval."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from html import escape

from ..api.front_end import in_kernel
from ..spec.durations import format_duration
from ..views.looks import usage_caption
from ..views.page import page
from ..views.panel import badge
from ..views.plain import one_line
from ..views.values import message_html, pre, table
from .report import Report, Trial

_MAX_ROWS = 100
_MAX_LINES = 10
_GRID_BYTES = 700_000


def report_text(report: Report) -> str:
    failed = [trial for own in report.by_case.values() for trial in [each for each in own if not each.passed][:1]]
    lines = [f"  ✗ {trial.case}: {one_line(trial.reason, 160)}" for trial in failed[:_MAX_LINES]]
    if len(failed) > len(lines):
        lines.append(f"  ... and {len(failed) - len(lines):,} more cases")
    return "\n".join([f"{report.name}: {_headline(report)}", " · ".join(_metrics(report)), *_stopped(report), *lines])


def report_html(report: Report) -> str:
    rows, bytes_left = [], _GRID_BYTES
    for case in sorted(report.shares, key=lambda case: report.shares[case] == 1)[:_MAX_ROWS]:
        summary, own = report.cases[case], report.by_case[case]
        cells = [_cell(trial, summary.expected) for trial in own] + [""] * (report.repeats - len(own))
        rows.append(
            [escape(one_line(case, 40)), *cells, f'<span class="tg-muted">{escape(one_line(summary.input, 90))}</span>']
        )
        if (bytes_left := bytes_left - sum(len(cell.encode()) for cell in rows[-1])) < 0:
            rows.pop()
            break
    title = f'<b class="tg-title">{escape(one_line(report.name, 80))}</b>'
    left_out = len(report.shares) - len(rows)
    footer = f'<p class="tg-muted">… and {left_out:,} more, in <code>to_frame()</code>.</p>' if left_out else ""
    return page(
        f'<div class="tg-head">{title} {badge("success" if report.success else "failed", _headline(report))}</div>'
        f'<p class="tg-muted">{escape(" · ".join(_metrics(report)))}</p>'
        + "".join(f'<div class="tg-cause" data-look="gate">{message_html(line)}</div>' for line in _stopped(report))
        + table(["Case", *map(str, range(1, report.repeats + 1)), "Input"], rows, "tg-tasks tg-trials")
        + footer,
        report_text(report),
    )


@contextlib.contextmanager
def progress_bar(name: str, total: int) -> Iterator[Callable[[int, int], object]]:
    """Yields a function to call with the number of trials that have ended, and the number that passed."""
    if in_kernel():
        from IPython.display import DisplayHandle

        def bundle(ended: int, passed: int) -> dict[str, str]:
            text = f"{name}: {ended:,} of {total:,}, {passed:,} passed"
            return {
                "text/html": f'<progress value="{ended}" max="{total}"></progress> {escape(text)}',
                "text/plain": text,
            }

        handle = DisplayHandle()
        handle.display(bundle(0, 0), raw=True)
        yield lambda ended, passed: handle.update(bundle(ended, passed), raw=True)
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(
            console=Console(stderr=True), transient=True, redirect_stdout=False, redirect_stderr=False
        ) as progress:
            bar = progress.add_task("", total=total)
            yield lambda ended, passed: progress.update(
                bar, completed=ended, description=f"{passed:,} of {ended:,} passed"
            )
    else:
        yield lambda ended, passed: None


def _headline(report: Report) -> str:
    if not report.trials:
        return "✗ nothing was scored" if report.unscored else "✗ nothing ran"
    low, high = report.interval
    return f"{'✓' if report.success else '✗'} {report.pass_rate:.0%} passed (95% interval: {low:.0%} to {high:.0%})"


def _metrics(report: Report) -> list[str]:
    metrics = [f"{len(report.shares):,} cases, {len(report.trials):,} trials"]
    if report.reliability is not None:
        metrics += [
            f"{report.reliability:.0%} always pass",
            f"{report.pass_at_k:.0%} at least once",
            f"{len(report.flaky):,} flaky",
        ]
    latency = f"median {format_duration(report.latency.p50)}, p95 {format_duration(report.latency.p95)}"
    return list(filter(None, [*metrics, latency, usage_caption(report.usage), report.id]))


def _stopped(report: Report) -> list[str]:
    made = f"{len(report.trials):,} of {len(report.cases) * report.repeats:,} trials"
    lines = [f"It stopped after {made}, because {report.stopped}."] if report.stopped else []
    if unscored := report.unscored:
        lines.append(f"Trials with no score: {len(unscored):,}. In the first, {one_line(unscored[0].reason, 300)}")
    return lines


def _cell(trial: Trial, expected: str) -> str:
    if trial.passed:
        return badge("success", "✓")
    facts: tuple[tuple[str, str], ...] = (("Value", trial.value), ("Expected", expected), ("Output", trial.output))
    if label := trial.diagnosis:
        facts += (("Likely wrong (model-labelled)", f"The {label.cause}. {label.why}"),)
    body = "".join(f'<div class="tg-label">{label}</div>{pre(text[:1500])}' for label, text in facts if text)
    return f"<details><summary>{badge('failed', '✗')}</summary><div>{message_html(trial.reason)}</div>{body}</details>"
