"""The result of an attempt: the live objects that events only describe."""

import contextlib
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from ...plugins import Elsewhere, Usage
from ...spec.problems import TagmaError
from ...store.objects import ObjectGone
from ...store.streams import Stream
from ...store.values import LoadedOnUse, SavedOutput, SavedValue
from .events import Conversation, ToolCall
from .fingerprint import Fingerprint
from .status import Status

_NOTHING: Mapping[str, Any] = {}
NOT_HELD: Any = object()
IN_STDOUT: Any = object()
_VALUE_FIELDS = (
    *("held", "outputs", "exit_code", "normalized_output", "conversation", "tool_calls", "detail", "inputs"),
    *("calls", "thinking"),
    *("saved", "saved_outputs", "saved_streams", "saved_displays", "fingerprint"),
)


class NoValue(TagmaError):
    """A task's value was read, but it has none."""


class Result:
    # Most results set few of these, so the defaults live on the class.
    status = Status.WAITING
    reason: str | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    held: Any = None
    """The value, or IN_STDOUT, or an Elsewhere; or NOT_HELD until it is loaded from `saved`."""
    outputs = _NOTHING
    exit_code: int | None = None
    stdout: Stream | None = None
    stderr: Stream | None = None
    normalized_output: str | None = None
    conversation: Conversation | None = None
    tool_calls: tuple[str, ...] = ()
    calls: tuple[ToolCall, ...] = ()
    thinking = ""
    model: str | None = None
    is_transport_error = False
    usage: Usage | None = None
    exception: BaseException | None = None
    displays: tuple[Mapping[str, Any], ...] = ()
    """What a function showed with `display()` or pyplot, as MIME bundles."""
    detail: str | None = None
    inputs: dict[str, str] | None = None
    parameters: bytes | None = None
    """For an item, what it is: its parameters by name, frozen."""
    cpu_seconds = 0.0
    """Of the thread that called its function."""
    back_edge: int | None = None
    lap_granted = False
    route: frozenset[int] | None = None
    comment: str | None = None
    """What its approver said."""
    rejection: str | None = None
    """The comment of the person who rejected it, which may be empty."""
    caveat: str | None = None
    note: str | None = None
    model_calls: tuple[str, ...] = ()
    """The counters behind `Request.call` that this attempt advanced."""
    saved: SavedValue | None = None
    """The value as it was when the task ended."""
    saved_outputs: Mapping[str, SavedValue] = _NOTHING
    saved_streams: Mapping[str, SavedOutput] = _NOTHING
    saved_displays: SavedValue | None = None
    fingerprint: Fingerprint | None = None
    steering_seen: Mapping[str, str] = _NOTHING
    """The resources that its `when`, `for_each`, `route` and `loop` read."""
    is_reused = False
    is_provisional = False
    """It is of an item that shared an argument with others, and holds only if none of them alters that."""

    @property
    def value(self) -> Any:
        """Raises ObjectGone."""
        if self.held is IN_STDOUT:
            return self.text_of("stdout").rstrip("\r\n")
        self.fetch()
        return self.held

    @property
    def is_remote(self) -> bool:
        """Whether its value is still on an executor's workers."""
        return isinstance(self.held, Elsewhere) and not self.held.fetched

    @property
    def is_at_hand(self) -> bool:
        """Whether reading `value` takes no time."""
        return not isinstance(self.held, Elsewhere) and (
            self.held is not NOT_HELD or not self.saved or self.saved.is_small
        )

    def fetch(self) -> None:
        """Get the value from the store, or from an executor's workers. This blocks. Raises ObjectGone."""
        if self.held is NOT_HELD:
            if self.saved is None:
                raise ObjectGone("it was not stored")
            self.held = self.saved.load()
        if isinstance(self.held, Elsewhere):
            self.held = self.held.fetch()

    def text_of(self, name: str) -> str:
        """All of `stdout` or `stderr`."""
        stream = self.saved_streams.get(name) or getattr(self, name)
        return stream.text() if stream else ""

    def all_displays(self) -> Sequence[Mapping[str, Any]]:
        if self.saved_displays and not self.displays:
            with contextlib.suppress(ObjectGone):
                self.displays = self.saved_displays.load_plain()
        return self.displays

    def take_value_of(self, other: "Result") -> None:
        for name in _VALUE_FIELDS:
            setattr(self, name, getattr(other, name))

    def end(self, status: Status, reason: str | None = None) -> None:
        self.status, self.reason = status, reason

    def add_note(self, note: str) -> None:
        self.note = f"{self.note}; {note}" if self.note else note

    def drop_large_values(self) -> None:
        """Drop what may be large, so that a long loop does not keep every lap's objects alive."""
        self.exception, self.displays = None, ()
        self.saved = self.saved and self.saved.released()
        self.held = IN_STDOUT if self.held is IN_STDOUT else NOT_HELD
        self.saved_outputs = {name: each.released() for name, each in self.saved_outputs.items()}
        self.outputs = LoadedOnUse(self.saved_outputs) if self.saved_outputs else _NOTHING
        self.saved_displays = self.saved_displays and self.saved_displays.released()
