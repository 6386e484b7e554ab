"""A run's events, as lines of `pipeline.log`."""

from ...spec.resolved import Spec
from ...store.logger import Logger
from ..model.descriptions import describe_event
from ..model.events import (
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
from ..model.state import RunState
from ..model.status import FAILURES


def log_header(logger: Logger, spec: Spec, state: RunState) -> None:
    logger.quiet(f"# Pipeline log\n# run: {state.run_id}\n# name: {state.mask(spec.name)}")
    logger.section("Configuration")
    logger.quiet(f"workdir: {spec.workdir}\nmax_concurrency: {spec.config.max_concurrency}")
    logger.section("Graph")
    tasks = spec.tasks
    lines = (
        f"{task.id} ({task.kind}) after [{', '.join([tasks[each].id for each in task.dependencies])}]" for task in tasks
    )
    logger.quiet("\n".join(lines))


def log_event(logger: Logger, event: Event, state: RunState) -> None:
    if type(event) is TaskUpdate:
        if not event.reused:
            _log_output(logger, event)
        has_failed = event.status in FAILURES and not event.reused
        logger.write("error" if has_failed else "info", event.task_id, describe_event(event))
    elif type(event) is TaskRetry and not event.failed.reused:
        _log_output(logger, event.failed)
        logger.write("warn", event.task_id, describe_event(event))
    elif isinstance(event, LapStart | ApprovalRequested | ApprovalResolved):
        logger.write("info", event.task_id, describe_event(event))
    elif type(event) is RunStart:
        for note in event.notes:
            logger.write("info", None, note)
    elif type(event) is RunError:
        logger.write("error", None, describe_event(event))
    elif type(event) is RunEnd:
        logger.section("Summary")
        counts = ", ".join(f"{count} {name}" for name, count in state.summary.items() if count)
        cause = None if event.success else state.first_cause()
        logger.write("info", None, f"{event.status}: {counts}. {cause}" if cause else f"{event.status}: {counts}")


def _log_output(logger: Logger, update: TaskUpdate) -> None:
    for label, text in (("resolved", update.detail), ("stdout", update.stdout), ("stderr", update.stderr)):
        if text:
            logger.quiet(f"--- {label} ({update.task_id}) ---\n{text.rstrip()}\n--- end {label} ---", update.task_id)
