"""Values, answers and displays as HTML. Text from a task is escaped."""

import pprint
from collections.abc import Iterable, Mapping
from functools import cache
from html import escape
from itertools import islice
from typing import TYPE_CHECKING, Any

from ..engine.values.rendering import describe, is_table, shorten
from ..process.figures import figure_bundle
from ..store.masking import Masker
from .plain import clean_text, one_line

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_MAX_ROWS, _MAX_COLUMNS = 8, 12
_MAX_TEXT_LENGTH = 4000
_MAX_DISPLAY_LENGTH = 400_000


def pre(text: str, css_class: str = "") -> str:
    return f'<pre class="{css_class}">{escape(clean_text(text).rstrip())}</pre>'


def table(headings: Iterable[str], rows: Iterable[Iterable[str]], css_class: str = "tg-grid") -> str:
    """The headings and cells must already be HTML."""
    head = "".join(f'<th style="text-align:left">{heading}</th>' for heading in headings)
    body = "".join(
        "<tr>" + "".join(f'<td style="text-align:left">{cell}</td>' for cell in row) + "</tr>" for row in rows
    )
    thead = f"<thead><tr>{head}</tr></thead>" if head else ""
    return f'<table class="{css_class}">{thead}<tbody>{body}</tbody></table>'


def message_html(text: str) -> str:
    """Renders one of our messages as HTML, with `backticks` as code."""
    pieces = escape(clean_text(text)).split("`")
    if len(pieces) % 2 == 0:
        return "`".join(pieces)
    return "".join(f"<code>{piece}</code>" if index % 2 else piece for index, piece in enumerate(pieces))


def markdown(text: str) -> str:
    return f'<div class="tg-answer">{_markdown().render(clean_text(text))}</div>'


@cache
def _markdown() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Images are off: the browser fetches them at once, so a URL could leak anything that the agent had read.
    return MarkdownIt("commonmark", {"html": False, "breaks": True}).enable("table").disable("image")


def value_html(value: Any, mask: Masker) -> str:
    try:
        if is_table(value):
            return _table_html(value, mask)
        if is_figure(value):
            return display_html(figure_bundle(value.figure))
        return pre(
            shorten(mask(value[: 2 * _MAX_TEXT_LENGTH] if isinstance(value, str) else _repr(value)), _MAX_TEXT_LENGTH)
        )
    except Exception:  # It is the user's object, and may raise anything.
        return pre(type(value).__name__)


def is_figure(value: object) -> bool:
    """A matplotlib figure, or something that is drawn on one."""
    return type(value).__module__.startswith(("matplotlib", "seaborn")) and hasattr(value, "figure")


def display_html(bundle: Mapping[str, Any]) -> str:
    for kind in ("image/png", "image/jpeg"):
        if isinstance(encoded := bundle.get(kind), str) and len(encoded) < _MAX_DISPLAY_LENGTH:
            return f'<img alt="A figure" style="max-width:100%" src="data:{kind};base64,{escape(encoded.strip())}">'
    if isinstance(html := bundle.get("text/html"), str) and len(html) < _MAX_DISPLAY_LENGTH:
        return f'<div class="jp-RenderedHTMLCommon">{html}</div>'  # The user's own code asked for HTML.
    if isinstance(text := bundle.get("text/markdown"), str):
        return markdown(shorten(text, _MAX_TEXT_LENGTH))
    return pre(shorten(str(bundle.get("text/plain", "")), _MAX_TEXT_LENGTH))


def _repr(value: Any) -> str:
    if type(value) in (list, tuple, dict, set) and len(value) > 50:
        first = list(islice(value.items() if isinstance(value, dict) else value, 20))
        return f"{describe(value)}, which begins:\n{pprint.pformat(first, depth=3, width=100, compact=True)}"
    return pprint.pformat(value, depth=4, width=100, compact=True, sort_dicts=False)


def _table_html(value: Any, mask: Masker) -> str:
    def cell(content: object) -> str:
        return escape(one_line(mask(f"{content:.6g}" if isinstance(content, float) else str(content)), 60))

    head = value.head(_MAX_ROWS)
    head = head.to_frame() if len(head.shape) == 1 else head
    if hasattr(head, "itertuples"):
        columns, rows = [head.index.name or "", *head.columns], head.itertuples(name=None)
    else:
        columns, rows = head.columns, head.rows()
    grid = table(map(cell, columns[:_MAX_COLUMNS]), (map(cell, row[:_MAX_COLUMNS]) for row in rows))
    return f'<div class="tg-scroll">{grid}</div><div class="tg-muted">{escape(describe(value))}</div>'
