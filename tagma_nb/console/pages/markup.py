"""The HTML that several pages use. Text is escaped here, unless a parameter is called `html`."""

from collections.abc import Container, Iterable, Mapping, Sequence
from datetime import datetime
from html import escape
from urllib.parse import quote, urlencode

from ...engine.model.descriptions import format_cost
from ...spec.durations import format_duration
from ...store.journal import RunRow
from ...views.looks import LOOKS
from ...views.plain import one_line
from ...views.values import message_html, table

_RUN_HEADINGS = ("Pipeline", "Status", "Started", "Duration", "Cost", "Run")


def address_of(*steps: str, **query: str) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return "/" + "/".join(quote(each, errors="replace") for each in steps) + (given and f"?{given}")


def link(text: str, address: str, css_class: str = "") -> str:
    return f'<a data-page class="{css_class}" href="{escape(address)}">{escape(one_line(text, 80))}</a>'


def heading(title: str, note: str = "", html: str = "") -> str:
    """`html` is for the buttons at its right."""
    text = f'<h1>{escape(one_line(title, 120))}</h1><span class="tg-muted">{message_html(note)}</span>'
    return f'<header class="tg-heading">{text}<span class="tg-gap"></span>{html}</header>'


def box(title: str, html: str) -> str:
    return f'<section class="tg-box">{title and f"<h2>{escape(title)}</h2>"}{html}</section>'


def empty(text: str) -> str:
    return f'<p class="tg-empty">{message_html(text)}</p>'


def grid(headings: Sequence[str], rows: Sequence[Sequence[str]], if_empty: str) -> str:
    """The cells are HTML."""
    return f'<div class="tg-scroll">{table(headings, rows, "tg-index")}</div>' if rows else empty(if_empty)


def submit(label: str, action: str, css_class: str = "") -> str:
    return f'<button class="{css_class}" value="{action}">{escape(label)}</button>'


def choice(name: str, label: str, options: Mapping[str, str], chosen: str) -> str:
    items = "".join(
        f'<option value="{escape(value)}"{" selected" * (value == chosen)}>{escape(one_line(text, 80))}</option>'
        for value, text in options.items()
    )
    return f'<select name="{name}" aria-label="{label}">{items}</select>'


def status(look: str, text: str = "") -> str:
    return f'<span class="tg-badge" data-look="{look}">{escape(text or str(LOOKS[look]))}</span>'


def moment(at: datetime) -> str:
    return f"{at.astimezone():%Y-%m-%d %H:%M}"


def cost(usd: float | None) -> str:
    return escape(format_cost(usd)) if usd else ""


def run_table(runs: Iterable[RunRow], at_gates: Container[str | None], *, can_pick: bool = False) -> str:
    """Its columns have fixed widths, so that several such tables on a page line up."""
    rows = []
    for run in runs:
        run_id = escape(run.id)
        pick = f'<input type="checkbox" value="{run_id}" aria-label="Compare {run_id}">' * can_pick
        label = f' <span class="tg-tag">{escape(one_line(run.label, 40))}</span>' if run.label else ""
        cells = (
            pick + link(run.name, address_of("runs", run.id)) + label,
            status("gate" if run.status == "running" and run.id in at_gates else run.status),
            moment(datetime.fromtimestamp(run.started_at)),
            format_duration(run.seconds) if run.seconds and run.status != "running" else "",
            cost(run.cost_usd),
            run_id,
        )
        rows.append(f"<tr><td>{'<td>'.join(cells)}")
    return f'<table class="tg-run-list"><thead><tr><th>{"<th>".join(_RUN_HEADINGS)}<tbody>{"".join(rows)}</table>'
