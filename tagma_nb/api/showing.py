"""Displaying a run."""

from collections.abc import Sequence

from ..engine.journal.history import history_of
from ..engine.model.state import RunState
from ..engine.model.status import RunStatus
from ..engine.run.control import RunControl
from ..process.capture import ipython
from ..spec.resolved import Spec


def in_kernel() -> bool:
    return hasattr(ipython(), "kernel")


def show(spec: Spec, state: RunState, control: RunControl | None, hints: Sequence[str]) -> None:
    from ..views.static import run_bundle, run_text, wait_for_layout

    if not in_kernel():
        print(run_text(spec, state, hints))
        return
    from IPython.display import display

    from ..views.layout import Layout
    from ..views.replay import ReplayWidget
    from ..views.widget import RunWidget

    if control and state.status is RunStatus.RUNNING:
        widget: RunWidget | ReplayWidget = RunWidget(control, Layout(spec))
    else:
        widget = ReplayWidget(spec, state, history_of(spec.workdir, state.run_id), Layout(spec))
    display(widget.bundle(run_bundle(spec, state, wait_for_layout(spec), hints)), raw=True)
