"""Runs that nobody watches, which are suspended at a gate."""

from tagma_nb import Run
from tagma_nb.api.resuming import prepare_resume
from tagma_nb.api.session import session
from tagma_nb.engine.plan.options import LaunchMode
from tagma_nb.engine.reuse.resume_plan import ResumeRequest


def unattended(desk, text):
    run = Run.of(session.launch(desk.load(text).spec, {}, {"namespace": desk.names}, LaunchMode(attended=False)))
    run.control.start()
    return run.wait()


def resumed_unattended(desk, run):
    again = Run.of(
        prepare_resume(ResumeRequest(desk.folder, run.id), {"namespace": desk.names}, LaunchMode(attended=False))()
    )
    again.control.start()
    return again.wait()
