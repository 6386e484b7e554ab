"""Giving each task pyplot figures of its own.

pyplot keeps one table of open figures, the last of which is current. Two tasks that plotted at once would draw on each
other's, and the notebook would show what they left under whichever cell ended next.
"""

import base64
import io
import sys
import weakref
from collections import OrderedDict
from collections.abc import Iterator, MutableMapping
from typing import Any

from .capture import Sink, current

_by_task: "weakref.WeakKeyDictionary[Sink, OrderedDict[Any, Any]]" = weakref.WeakKeyDictionary()


class _FiguresByTask(MutableMapping[Any, Any]):
    """Replaces pyplot's table. Outside a task, it delegates to the original."""

    def __init__(self, shared: OrderedDict[Any, Any]) -> None:
        self._shared = shared

    @property
    def _table(self) -> OrderedDict[Any, Any]:
        sink = current.get()
        return self._shared if sink is None else _by_task.setdefault(sink, OrderedDict())

    def __getitem__(self, number: Any) -> Any:
        return self._table[number]

    def __setitem__(self, number: Any, manager: Any) -> None:
        self._table[number] = manager

    def __delitem__(self, number: Any) -> None:
        del self._table[number]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._table)

    def __len__(self) -> int:
        return len(self._table)

    def values(self) -> Any:
        return self._table.values()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._table, name)


class _OnImport:
    """An import hook that finds nothing. It patches pyplot's table just before the first import, and removes itself."""

    def find_spec(self, name: str, *rest: object) -> None:
        if name == "matplotlib.pyplot":
            _separate()
            # A new list: the import system is iterating over the old one, and a removal would skip a finder.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]


_hook: Any = _OnImport()


def separate_figures() -> None:
    if "matplotlib.pyplot" in sys.modules:
        _separate()
    elif _hook not in sys.meta_path:
        sys.meta_path.insert(0, _hook)


def _separate() -> None:
    from matplotlib._pylab_helpers import Gcf

    if not isinstance(Gcf.figs, _FiguresByTask):
        Gcf.figs = _FiguresByTask(Gcf.figs)  # type: ignore[assignment]


def show_open_figures(sink: Sink) -> None:
    """Display the task's open figures and drop them, as the end of a cell does."""
    if _by_task and sink in _by_task:
        for manager in _by_task.pop(sink).values():
            sink.display(figure_bundle(manager.canvas.figure))


def figure_bundle(figure: Any) -> dict[str, str]:
    png = io.BytesIO()
    figure.savefig(png, format="png", bbox_inches="tight")
    return {"image/png": base64.b64encode(png.getvalue()).decode(), "text/plain": repr(figure)}
