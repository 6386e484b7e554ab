"""A run's events, as lines of `pipeline.log`."""

from ..spec.resolved import Spec
from ..store.logger import Logger
from .events import (
    ApprovalRequested,
    ApprovalResolved,
    Event,
    LapStart,
    RunEnd,
    RunError,
    RunStart,
    TaskRetry,
    TaskUpdate,
)
from .state import RunState
from .status import FAILURES, Status


def introduce(logger: Logger, spec: Spec, state: RunState) -> None:
    logger.quiet(f"# Pipeline log\n# run: {state.run_id}\n# name: {state.mask(spec.name)}")
    logger.section("Configuration")
    logger.quiet(f"workdir: {spec.workdir}\nmax_concurrency: {spec.config.max_concurrency}")
    logger.section("Graph")
    tasks = spec.tasks
    logger.quiet(
        "\n".join(
            f"{task.id} ({task.kind}) after [{', '.join([tasks[each].id for each in task.dependencies])}]"
            for task in tasks
        )
    )


def narrate(logger: Logger, event: Event, state: RunState) -> None:
    if type(event) is TaskUpdate:
        _narrate_update(logger, event)
    elif type(event) is LapStart:
        logger.write("info", event.task_id, f"lap {event.lap} begins")
    elif type(event) is TaskRetry and not event.failed.reused:
        _narrate_update(logger, event.failed)
        logger.write("warn", event.task_id, f"attempt {event.failed.attempt + 1} follows in {event.backoff:g} s")
    elif type(event) is ApprovalRequested:
        logger.write("info", event.task_id, f"waiting for a person: {event.request.message}")
    elif type(event) is ApprovalResolved:
        said = "".join([f" by {event.actor}" * bool(event.actor), f": {event.reason}" * bool(event.reason)])
        logger.write("info", event.task_id, f"{event.outcome}{said}")
    elif type(event) is RunStart:
        for note in event.notes:
            logger.write("info", None, note)
    elif type(event) is RunError:
        logger.write("error", None, event.error)
    elif type(event) is RunEnd:
        logger.section("Summary")
        counts = ", ".join(f"{count} {name}" for name, count in state.summary.items() if count)
        cause = None if event.success else state.first_cause()
        logger.write("info", None, f"{event.status}: {counts}" + f". {cause}" * bool(cause))


def _narrate_update(logger: Logger, update: TaskUpdate) -> None:
    if update.note and update.status is not Status.RUNNING:
        logger.write("info", update.task_id, update.note)
    if update.reused:
        return
    if update.status is Status.RUNNING:
        logger.write("info", update.task_id, "running")
        return
    for label, text in (("resolved", update.detail), ("stdout", update.stdout), ("stderr", update.stderr)):
        if text:
            logger.quiet(f"--- {label} ({update.task_id}) ---\n{text.rstrip()}\n--- end {label} ---", update.task_id)
    took = update.duration_ms
    line = (
        f"{update.status}{'' if took is None else f' in {took:.0f} ms'}{f': {update.reason}' if update.reason else ''}"
    )
    logger.write("error" if update.status in FAILURES else "info", update.task_id, line)
