"""Putting a run on the screen."""

from typing import TYPE_CHECKING

from ..engine.status import RunStatus
from ..process.capture import ipython
from .stored import history_of

if TYPE_CHECKING:
    from .run import Run


def in_kernel() -> bool:
    return hasattr(ipython(), "kernel")


def show(run: "Run") -> None:
    if not in_kernel():
        print(run)
        return
    from IPython.display import display

    from ..views.layout import Layout
    from ..views.replay import ReplayWidget
    from ..views.widget import RunWidget

    is_live = run.status is RunStatus.RUNNING and run.origins
    layout = Layout(run.spec)
    widget = (
        RunWidget(run.runner, layout)
        if is_live
        else ReplayWidget(run.spec, run.state, history_of(run.spec.workdir, run.id), layout)
    )
    display(widget.bundle(run._repr_mimebundle_()), raw=True)
