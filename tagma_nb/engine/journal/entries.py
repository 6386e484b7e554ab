"""What the journal holds: events, and beside them what a resume needs. A change here is a change of its format."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct, field

from ...plugins import Usage
from ...store.values import ValueRef
from ..model.events import Event, TaskUpdate
from ..model.fingerprint import Fingerprint
from ..model.step_id import StepId

Passes = tuple[int, ...]
"""How many results a task has had in earlier laps; before that, the same for each `uses` around it."""


class Pass(NamedTuple):
    """One pass of a task or an item. It means the same in a run and in that run's resume."""

    step: str
    passes: Passes

    @property
    def parent(self) -> "Pass | None":
        """The `for_each` or the `uses` that this is a part of."""
        step = StepId(self.step)
        if step.parent is None:
            return None
        return Pass(str(step.parent), self.passes[:-1] if step.item is None else self.passes)


class ResultRecord(Struct, omit_defaults=True, tag="kept", tag_field="type", gc=False):
    """An attempt's result."""

    update: TaskUpdate
    passes: Passes = (0,)
    is_event: bool = True
    """Whether `update` also stands here as an event."""
    is_attempt: bool = True
    """If not, the task was turned away before it began, or this is the sum of its items."""
    value: ValueRef | None = field(default=None, name="ref")
    outputs: dict[str, ValueRef] = field(default={}, name="output_refs")
    streams: dict[str, ValueRef] = {}
    """For `stdout` and `stderr`, where `update` does not hold all of it."""
    displays: ValueRef | None = None
    inner_tasks: dict[str, str] | None = None
    """For a `uses`, the step that gives each entry of its value."""
    fingerprint: Fingerprint | None = None
    steering_seen: dict[str, str] = {}
    is_provisional: bool = False
    """It holds only once a `Verified` entry covers it."""
    value_is_output: bool = False
    output_sizes: tuple[int, int] = (0, 0)
    output_has_secret: bool = False
    output_is_unchecked: bool = False
    """It is long and of a task that failed, so it was not searched for secrets."""
    elements: str = ""
    """The digests of the `for_each` elements that it worked on, from the outermost in."""
    parameters: bytes | None = None
    items: int | None = None
    back_edge: int | None = field(default=None, name="way_back")
    lap_granted: bool = False
    rejection: str | None = None
    was_retried: bool = False
    was_passed_over: bool = False
    """The scheduler skipped it, and will again."""
    calls: tuple[str, ...] = ()
    # Format 1 held plain values in the record, and others only in its cache.
    frozen_value: bytes | None = field(default=None, name="value")
    frozen_outputs: dict[str, bytes] = field(default={}, name="outputs")
    cache_key: str | None = None
    cached_at: str | None = None

    @property
    def objects(self) -> list[str]:
        refs = self.value, self.displays, *self.outputs.values(), *self.streams.values()
        return [each for ref in refs if ref for each in ref.all_objects]

    @property
    def key(self) -> Pass:
        return Pass(self.update.task_id, self.passes)


class StoredValue(Struct, omit_defaults=True):
    """An input or a variable."""

    ref: ValueRef | None = None
    is_tracked: bool = False
    """Tasks may change it, so each result's fingerprint has the version that it saw."""
    # Format 1 held a plain value, or a hash of a sample of any other, or nothing for a secret.
    frozen: bytes | None = None
    glance: str | None = None


class Signature(Struct, omit_defaults=True):
    code: str
    """The hash of a function's code and of all that it reaches."""
    required: list[str] = []
    optional: list[str] = []
    versions: dict[str, str] = {}
    """What `code` is the hash of, by label. Format 1 has none."""


class Definition(Struct, omit_defaults=True):
    """A pipeline as a run had it."""

    name: str
    raw: bytes
    is_whole: bool = True
    """If not, secrets or objects were left out of `raw`."""
    functions: dict[str, Signature] = {}
    variables: dict[str, StoredValue] = {}
    children: dict[str, int] = {}
    """For each `uses` task, the index of its pipeline among the definitions."""
    inferred: dict[int, list[int]] = {}
    """By task, those that it needs because of the names that it reads."""
    code_dir: str = "."
    tools: dict[str, str] = {}
    """For each prompt that has tools or a schema, their version."""


class RunHeader(Struct, omit_defaults=True, tag="opening", tag_field="type"):
    """A run is started or resumed. Its state is the fold of the events after the last of these."""

    at: datetime
    definitions: list[Definition]
    file: str | None = None
    cell: str | None = None
    inputs: dict[str, StoredValue] = {}
    approved: list[str] = []
    answers: dict[str, bytes | None] = {}
    only: list[str] = []
    spent: Usage = Usage()
    kept: list[int] = []
    """Which of the results so far still stand. The rest are dropped, and these are numbered afresh."""
    left: dict[str, str] = {}
    """The resources that are still as the run's own tasks left them."""
    initial: dict[str, str] = {}
    """The version of each variable that tasks may change, before any did. It has that again in a new process."""
    settings: dict[str, StoredValue] = {}
    """For comparing runs: the declared inputs as they were applied, and the small globals that its functions read."""
    commit: str | None = None
    overrides: list[str] = []


class Left(Struct, tag="left", tag_field="type"):
    """At a run's end, the version of each resource that its tasks have changed."""

    versions: dict[str, str]


class Verified(Struct, tag="verified", tag_field="type"):
    """No item of this step had altered a shared argument by this time."""

    step: str
    at: datetime


class Send(Struct, tag="send", tag_field="type"):
    """A message is about to be sent; or, in a later entry, how that came out."""

    step: str
    key: str = field(name="place")
    """Which of the run's messages it is."""
    content: str
    """Its digest."""
    outcome: Literal["unknown", "delivered", "failed"] = "unknown"


class ToolTurn(Struct, omit_defaults=True, tag="turn", tag_field="type"):
    """A model's response or a tool's result, within an attempt that has tools."""

    attempt: str
    """Names the attempt and all that it was given, and is the same after a resume."""
    number: int
    text: str
    is_error: bool = False
    seen: dict[str, str] = {}
    """The resources that the attempt's tools have read so far."""


Entry = Event | ResultRecord | RunHeader | Send | ToolTurn | Left | Verified


def objects_of(entries: Iterable[Entry]) -> set[str]:
    """Those in the store that these entries point at."""
    found: set[str] = set()
    for entry in entries:
        if isinstance(entry, ResultRecord):
            found.update(entry.objects)
        elif isinstance(entry, RunHeader):
            stored = [
                *entry.inputs.values(),
                *(each for definition in entry.definitions for each in definition.variables.values()),
            ]
            found.update(name for each in stored if each.ref for name in each.ref.all_objects)
    return found


_encoder = msgspec.json.Encoder(enc_hook=str)


def encode(value: Any) -> bytes:
    try:
        return _encoder.encode(value)
    except (UnicodeEncodeError, TypeError):  # A file's name may not be valid text, and metadata may have any keys.
        plain = msgspec.to_builtins(value, enc_hook=str)
        return json.dumps(plain, ensure_ascii=False, skipkeys=True).encode(errors="replace")
