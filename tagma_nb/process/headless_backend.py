"""A matplotlib backend for worker processes, in which `plt.show()` does what it does in a notebook."""

from matplotlib.backends.backend_agg import FigureCanvasAgg as FigureCanvas

from .capture import current
from .figures import show_open_figures

__all__ = ["FigureCanvas", "show"]


def show(*_: object, **__: object) -> None:
    if sink := current.get():
        show_open_figures(sink)
