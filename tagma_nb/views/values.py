"""Values, answers and displays as HTML. Text from a task is escaped."""

import contextlib
from collections.abc import Iterable, Mapping
from functools import cache
from html import escape
from typing import TYPE_CHECKING, Any

from ..engine.values.previews import MAX_TEXT_LENGTH, is_figure, preview_of, preview_of_saved
from ..engine.values.rendering import shorten
from ..process.figures import figure_bundle
from ..store.masking import Masker
from ..store.objects import ObjectGone
from ..store.values import Preview, SavedValue
from .plain import clean_text, one_line

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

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
    if is_figure(value):
        with contextlib.suppress(Exception):  # The user's own artists are drawn.
            return display_html(figure_bundle(value.figure))
    return _preview_html(preview_of(value, mask))


def saved_html(saved: SavedValue, mask: Masker) -> str:
    """From its stored preview, so nothing is unpickled."""
    preview, why = preview_of_saved(saved, mask), saved.why_gone()
    html = _preview_html(preview) if saved.ref.preview or not why else ""
    if preview.image:
        with contextlib.suppress(ObjectGone):
            html = display_html({"image/png": bytes(saved.loader.objects.read(preview.image)).decode()})
    return html + (f'<div class="tg-muted">{message_html(f"The value is gone, because {why}.")}</div>' if why else "")


def display_html(bundle: Mapping[str, Any]) -> str:
    for kind in ("image/png", "image/jpeg"):
        if isinstance(encoded := bundle.get(kind), str) and len(encoded) < _MAX_DISPLAY_LENGTH:
            return f'<img alt="A figure" style="max-width:100%" src="data:{kind};base64,{escape(encoded.strip())}">'
    if isinstance(html := bundle.get("text/html"), str) and len(html) < _MAX_DISPLAY_LENGTH:
        return f'<div class="jp-RenderedHTMLCommon">{html}</div>'  # The user's own code asked for HTML.
    if isinstance(text := bundle.get("text/markdown"), str):
        return markdown(shorten(text, MAX_TEXT_LENGTH))
    return pre(shorten(str(bundle.get("text/plain", "")), MAX_TEXT_LENGTH))


def _preview_html(preview: Preview) -> str:
    if preview.table is None:
        return pre(preview.description if preview.text is None else preview.text)
    headings, *rows = ([escape(one_line(cell, 60)) for cell in row] for row in preview.table)
    return (
        f'<div class="tg-scroll">{table(headings, rows)}</div><div class="tg-muted">{escape(preview.description)}</div>'
    )
