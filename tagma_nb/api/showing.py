"""Displaying a run."""

from collections.abc import Sequence

from ..engine.journal.history import history_of
from ..engine.model.state import RunState
from ..engine.model.status import RunStatus
from ..engine.run.control import RunControl
from ..spec.resolved import Spec
from .front_end import display_lasting, hides_copies, in_kernel, running_cell
from .hints import how_to_resume


def show(spec: Spec, state: RunState, control: RunControl | None, hints: Sequence[str]) -> None:
    from ..views.static import run_bundle, run_text, wait_for_layout

    if not in_kernel():
        print(run_text(spec, state, hints))
        return
    from IPython.display import display

    from ..views.layout import Layout
    from ..views.page import as_stand_in
    from ..views.replay import ReplayWidget
    from ..views.widget import RunWidget

    if control and state.status is not RunStatus.RUNNING and not control.prepared.mode.is_recorded:
        display_lasting(run_bundle(spec, state, wait_for_layout(spec), hints))  # There is nothing to replay.
        return
    static = run_bundle(spec, state, wait_for_layout(spec), hints)
    if control and state.status is RunStatus.RUNNING:
        widget: RunWidget | ReplayWidget = RunWidget(
            control, Layout(spec), how_to_resume(spec, state), origin=running_cell()
        )
    else:
        widget = ReplayWidget(spec, state, history_of(spec.workdir, state.run_id), Layout(spec))
    if isinstance(widget, ReplayWidget) and hides_copies():
        display(widget.bundle({"text/plain": ""}), raw=True)
        display_lasting(as_stand_in(static))
    else:
        bundle = widget.bundle(static)
        if isinstance(widget, RunWidget):
            widget.outputs = [bundle]
        display(bundle, raw=True)
