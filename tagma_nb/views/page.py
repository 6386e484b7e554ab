"""Our HTML as an output that stays readable wherever a notebook goes."""

from collections.abc import Mapping
from html import escape

from .plain import clean_text
from .resources import stylesheet

_NO_MATHS = "tex2jax_ignore mathjax_ignore"
"""These stop MathJax from treating dollar signs as maths."""
_CLASSES = f"tg tg-static {_NO_MATHS}"


def page(html: str, text: str) -> str:
    """Wraps HTML with our styles. `text` takes its place in a sanitized HTML export.

    That export shows most tags as text, and drops `style` and `hidden`. Its style sheet hides the outer `div` by its
    class. So it hides the HTML and shows the text, and everything else does the reverse.
    """
    rich = f'<div class="{_CLASSES}"><style>{stylesheet("looks.css", "shared.css")}</style>{html}</div>'
    code = f"<code>{escape(clean_text(text).rstrip())}</code>"
    plain = f'<pre class="{_NO_MATHS}" hidden style="display:none">{code}</pre>'
    return f'<div class="jp-LastModified-hidden" style="display:block">{rich}</div>{plain}'


def with_graph_copy(bundle: Mapping[str, str]) -> list[dict[str, str]]:
    """The bundle, and its graph again as an output of its own, since a sanitized export allows no image inside HTML.

    The export prefers SVG to LaTeX. JupyterLab prefers LaTeX, and so shows nothing.
    """
    if "image/svg+xml" not in bundle:
        return [dict(bundle)]
    return [
        _marked(bundle, "tg-has-copy"),
        {"image/svg+xml": bundle["image/svg+xml"], "text/latex": "", "text/plain": ""},
    ]


def as_stand_in(bundle: Mapping[str, str]) -> dict[str, str]:
    """To follow a widget. It is hidden while that is live, and hides it once it has no kernel."""
    return _marked(bundle, "tg-stand-in")


def _marked(bundle: Mapping[str, str], css_class: str) -> dict[str, str]:
    return {**bundle, "text/html": bundle["text/html"].replace(_CLASSES, f"{_CLASSES} {css_class}", 1)}
