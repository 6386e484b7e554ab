"""The states of tasks and runs."""

from enum import StrEnum


class _PlainEnum(StrEnum):
    """Its members print as their text, also inside lists."""

    def __repr__(self) -> str:
        return repr(self.value)


class Status(_PlainEnum):
    IDLE = "idle"
    WAITING = "waiting"
    RUNNING = "running"
    SUCCESS = "success"
    FAILED = "failed"
    TIMEOUT = "timeout"
    BLOCKED = "blocked"
    SKIPPED = "skipped"
    CANCELLED = "cancelled"


class RunStatus(_PlainEnum):
    RUNNING = "running"
    SUSPENDED = "suspended"
    SUCCESS = "success"
    FAILED = "failed"
    ABORTED = "aborted"
    INTERRUPTED = "interrupted"
    """Its process died. Only a stored run can be seen like this."""


class AbortReason(_PlainEnum):
    TIMEOUT = "timeout"
    STOP_ALL = "stop_all"
    EXTERNAL = "external"
    COST = "cost"


UNFINISHED = frozenset({Status.IDLE, Status.WAITING, Status.RUNNING})
FAILURES = frozenset({Status.FAILED, Status.TIMEOUT, Status.BLOCKED})
RECOVERABLE = frozenset({Status.FAILED, Status.TIMEOUT})
"""The failures that a retry or a loop may recover from. A rejection is not one."""

VERBS = {
    Status.FAILED: "failed",
    Status.TIMEOUT: "timed out",
    Status.BLOCKED: "was blocked",
    Status.SKIPPED: "was skipped",
    Status.CANCELLED: "was cancelled",
}
