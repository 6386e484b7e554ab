"""The values and figures of the tasks before a gate, as the notebook would show them."""

import base64
import contextlib
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from itertools import islice
from typing import Any

from ..engine.model.results import IN_STDOUT, NOT_HELD
from ..engine.model.state import TaskState
from ..engine.model.status import Status
from ..engine.values.previews import is_figure
from ..engine.values.rendering import is_table
from ..store.masking import Masker
from ..store.plain import FROZEN_NONE
from .values import display_html, markdown, pre, saved_html, value_html

_MAX_TASKS = 6
_MAX_DISPLAYS = 4
_MAX_TEXT_LENGTH = 8000
_MAX_HTML_LENGTH = 400_000
_NO_NETWORK = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_FRAME_STYLE = "body { margin: 6px; font: 14px system-ui, sans-serif; color: #1f2937 }"


def evidence_of(tasks: Iterable[TaskState]) -> Iterator[dict[str, Any]]:
    """`is_rich` is false for plain text or data, which a request's own `values` show as well."""
    for task in islice((each for each in tasks if each.status is Status.SUCCESS and each.result), _MAX_TASKS):
        displays = [_display(each) for each in _displays_of(task)]
        value, is_rich = _value(task, has_figure=bool(displays))
        if value or displays:
            html = "".join([value, *displays])
            yield {"task": task.label, "html": html, "is_rich": is_rich or bool(displays)}


def _displays_of(task: TaskState) -> list[Mapping[str, Any]]:
    return list(islice((display for each in task.walk() for display in each.displays), _MAX_DISPLAYS))


def _value(task: TaskState, *, has_figure: bool) -> tuple[str, bool]:
    """Its HTML, and whether that is more than plain text."""
    result, mask = task.result, task.mask
    assert result
    value = result.held
    if answer := task.update.normalized_output:
        return markdown(answer), True
    if value is IN_STDOUT:
        printed = task.tail("stdout", _MAX_TEXT_LENGTH)
        return pre(printed) if printed.strip() else "", False
    if value is None or task.is_remote or (has_figure and is_figure(value)):
        return "", False
    if value is NOT_HELD:
        saved = result.saved
        if saved is None or saved.ref.data == FROZEN_NONE:
            return "", False
        return saved_html(saved, mask), not saved.ref.is_plain
    if bundle := None if is_table(value) or is_figure(value) else _own_bundle(value, mask):
        return _display(bundle), True
    return value_html(value, mask), type(value).__module__ != "builtins"


def _own_bundle(value: Any, mask: Masker) -> Mapping[str, Any] | None:
    """What the object offers a notebook, such as an estimator's diagram."""
    for method, kind in (
        ("_repr_markdown_", "text/markdown"),
        ("_repr_html_", "text/html"),
        ("_repr_png_", "image/png"),
    ):
        with contextlib.suppress(Exception):  # It is the user's object, and may raise anything.
            shown = getattr(value, method)()
            shown = shown[0] if isinstance(shown, tuple) else shown
            if shown and len(shown) < _MAX_HTML_LENGTH:
                return {kind: base64.b64encode(shown).decode() if isinstance(shown, bytes) else mask(shown)}
    return None


def _display(bundle: Mapping[str, Any]) -> str:
    """HTML goes into a frame with no scripts and no network, where it cannot touch the buttons beside it."""
    html = bundle.get("text/html")
    if not isinstance(html, str) or len(html) >= _MAX_HTML_LENGTH or "image/png" in bundle:
        return display_html({kind: each for kind, each in bundle.items() if kind != "text/html"})
    head = f'<meta http-equiv="Content-Security-Policy" content="{_NO_NETWORK}"><style>{_FRAME_STYLE}</style>'
    return f'<iframe title="A value" sandbox="allow-same-origin" srcdoc="{escape(head + html)}"></iframe>'
