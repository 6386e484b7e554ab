"""Events in words, for the log, the terminal and the replay."""

import math

from ...approvals import ApprovalRequest
from ...approvals.messages import describe_decision
from ...spec.durations import format_duration
from .events import (
    ApprovalRequested,
    ApprovalResolved,
    Event,
    LapStart,
    RunEnd,
    RunError,
    RunStart,
    TaskExpand,
    TaskLog,
    TaskReady,
    TaskRetry,
    TaskUpdate,
)
from .status import UNFINISHED
from .step_id import StepId


def describe_event(event: Event) -> str:
    """What happened. The text leaves out the task's id, which each caller puts in front in its own way."""
    match event:
        case TaskUpdate():
            return _describe_update(event)
        case TaskRetry(failed=failed, backoff=backoff):
            wait = f" in {format_duration(backoff)}" if backoff else ""
            return _describe_update(failed, f", trying again{wait}")
        case TaskExpand(items=None):
            return f"has {len(event.tasks):,} inner tasks"
        case TaskExpand():
            return f"has {event.items:,} items"
        case TaskReady():
            return "is ready"
        case LapStart():
            return f"lap {event.lap} begins"
        case ApprovalRequested():
            return f"waiting for a person: {event.request.message}"
        case ApprovalResolved():
            return describe_decision(
                "stopped" if event.outcome == "aborted" and event.actor else event.outcome, event.actor, event.reason
            )
        case RunStart():
            return "the run begins"
        case RunError():
            return event.error
        case RunEnd():
            return f"the run ends: {event.status}"
        case TaskLog():
            return event.text


def _describe_update(update: TaskUpdate, what_follows: str = "") -> str:
    if update.status in UNFINISHED:
        return update.status.value
    if update.reused:
        return f"{update.status}, {update.note}"
    took = "" if update.duration_ms is None else f" in {format_duration(update.duration_ms / 1000)}"
    note = f" ({update.note})" if update.note else ""
    reason = f": {update.reason}" if update.reason else ""
    return f"{update.status}{took}{what_follows}{note}{reason}"


def approve_arguments(request: ApprovalRequest) -> list[str]:
    """The arguments of the `tagma` command that says yes to the request."""
    arguments = ["approve", request.run_id or "", StepId(request.asked_by).short]
    return [*arguments, "ANSWER"] if request.kind == "question" else arguments


def format_cost(dollars: float) -> str:
    """To four decimals, or to two significant digits if that takes more."""
    decimals = max(4, 1 - math.floor(math.log10(dollars))) if 0 < dollars < 1 else 4
    return f"${dollars:.{decimals}f}"
