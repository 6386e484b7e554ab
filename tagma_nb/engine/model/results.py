"""The result of an attempt: the live objects that events only describe."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from ...plugins import Elsewhere, Usage
from ...spec.problems import TagmaError
from ...store.streams import Stream
from .events import Conversation
from .glances import glance
from .status import Status

_NOTHING: Mapping[str, Any] = {}
NOT_HELD: Any = object()
IN_STDOUT: Any = object()


class NoValue(TagmaError):
    """A task's value was read, but it has none."""


class Result:
    # Most results set few of these, so the defaults live on the class.
    status = Status.WAITING
    reason: str | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    held: Any = None
    """The value, or IN_STDOUT, or NOT_HELD, or an Elsewhere."""
    outputs = _NOTHING
    exit_code: int | None = None
    stdout: Stream | None = None
    stderr: Stream | None = None
    normalized_output: str | None = None
    conversation: Conversation | None = None
    tool_calls: tuple[str, ...] = ()
    usage: Usage | None = None
    exception: BaseException | None = None
    displays: tuple[Mapping[str, Any], ...] = ()
    """What a function showed with `display()` or pyplot, as MIME bundles."""
    detail: str | None = None
    inputs: dict[str, str] | None = None
    back_edge: int | None = None
    lap_granted = False
    route: frozenset[int] | None = None
    comment: str | None = None
    """What its approver said."""
    caveat: str | None = None
    note: str | None = None
    output_is_lost = False
    glance: str | None = None
    """Hash of the value when the task finished, to detect later mutation."""
    model_calls: tuple[str, ...] = ()
    """The counters behind `Request.call` that this attempt advanced."""
    cache_key: str | None = None
    cached_at: str | None = None
    is_from_cache = False
    lineage: str | None = None
    """The digest of it and of all that ran before it, once a cached task has wanted that."""
    recorded_at: datetime | None = None
    """If it was only recomputed, the end of the attempt that the journal has."""

    @property
    def value(self) -> Any:
        if self.held is IN_STDOUT:
            return self.stdout.text().rstrip("\r\n") if self.stdout else ""
        self.fetch()
        if self.held is NOT_HELD:
            raise NoValue("the value was not kept")
        return self.held

    def fetch(self) -> None:
        """If the value is on an executor's workers, fetch it. This blocks."""
        if isinstance(self.held, Elsewhere):
            self.held = self.held.fetch()
            self.glance = glance(self.held)

    def end(self, status: Status, reason: str | None = None) -> None:
        self.status, self.reason = status, reason

    def add_note(self, note: str) -> None:
        self.note = f"{self.note}; {note}" if self.note else note

    def drop_large_values(self) -> None:
        """Drop what may be large, so that a long loop does not keep every lap's objects alive."""
        self.exception, self.displays = None, ()
        if self.held is not IN_STDOUT and not _is_small(self.held):
            self.held = NOT_HELD
        if self.outputs:
            self.outputs = {name: value for name, value in self.outputs.items() if _is_small(value)}


def _is_small(value: object, depth: int = 2) -> bool:
    if type(value) is str:
        return len(value) <= 16_384
    if isinstance(value, list | tuple | dict) and type(value) in (list, tuple, dict):
        parts = value.values() if isinstance(value, dict) else value
        return depth > 0 and len(value) <= 32 and all(_is_small(part, depth - 1) for part in parts)
    return value is None or type(value) in (int, float, bool)
