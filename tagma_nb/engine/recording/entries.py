"""What the journal holds: events, and beside them what a resume needs. A change here is a change of its format."""

import json
from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from ...plugins import Usage
from ..events import Event, TaskUpdate

Passes = tuple[int, ...]
"""How many results a task has had in earlier laps; before that, the same for each `uses` around it."""


class Place(NamedTuple):
    """One pass of a task or an item. It means the same in a run and in that run's resume."""

    step: str
    passes: Passes

    @property
    def parent(self) -> "Place | None":
        """The `for_each` or the `uses` that this is a part of."""
        if self.step.endswith("]"):
            return Place(self.step.rpartition("[")[0], self.passes)
        return Place(self.step.rpartition("/")[0], self.passes[:-1]) if "/" in self.step else None


class Kept(Struct, omit_defaults=True, tag="kept", tag_field="type", gc=False):
    """An attempt's result."""

    update: TaskUpdate
    passes: Passes = (0,)
    is_event: bool = True
    """Whether `update` also stands here as an event."""
    is_attempt: bool = True
    """If not, the task was turned away before it began, or this is the sum of its items."""
    value: bytes | None = None
    """Frozen. Without it, the value is in the output or in the cache, or was not stored."""
    outputs: dict[str, bytes] = {}
    value_is_output: bool = False
    output_sizes: tuple[int, int] = (0, 0)
    output_has_secret: bool = False
    cache_key: str | None = None
    cached_at: str | None = None
    elements: str = ""
    """The digests of the `for_each` elements that it worked on, from the outermost in."""
    items: int | None = None
    way_back: int | None = None
    lap_granted: bool = False
    was_retried: bool = False
    was_passed_over: bool = False
    """The scheduler skipped it, and will again."""
    calls: tuple[str, ...] = ()

    @property
    def place(self) -> Place:
        return Place(self.update.task_id, self.passes)


class Stored(Struct, omit_defaults=True):
    """An input or a variable: frozen if it can be, or else glanced at. A secret is neither."""

    frozen: bytes | None = None
    glance: str | None = None


class Signature(Struct, omit_defaults=True):
    code: str
    """The digest of a function's code."""
    required: list[str] = []
    optional: list[str] = []


class Definition(Struct, omit_defaults=True):
    """A pipeline as a run had it."""

    name: str
    raw: bytes
    is_whole: bool = True
    """If not, secrets or objects were left out of `raw`."""
    functions: dict[str, Signature] = {}
    variables: dict[str, Stored] = {}
    children: dict[str, int] = {}
    """For each `uses` task, the index of its pipeline among the definitions."""


class Opening(Struct, omit_defaults=True, tag="opening", tag_field="type"):
    """A run is started or resumed. Its state is the fold of the events after the last of these."""

    at: datetime
    definitions: list[Definition]
    file: str | None = None
    cell: str | None = None
    inputs: dict[str, Stored] = {}
    approved: list[str] = []
    answers: dict[str, bytes | None] = {}
    only: list[str] = []
    spent: Usage = Usage()
    kept: list[int] = []
    """Which of the results so far still stand. The rest are dropped, and these are numbered afresh."""


class Send(Struct, tag="send", tag_field="type"):
    """A message is about to be sent; or, in a later entry, how that came out."""

    step: str
    place: str
    content: str
    """Its digest."""
    outcome: Literal["unknown", "delivered", "failed"] = "unknown"


Entry = Event | Kept | Opening | Send

_encoder = msgspec.json.Encoder(enc_hook=str)


def encode(value: Any) -> bytes:
    try:
        return _encoder.encode(value)
    except (UnicodeEncodeError, TypeError):  # A file's name may not be valid text, and metadata may have any keys.
        plain = msgspec.to_builtins(value, enc_hook=str)
        return json.dumps(plain, ensure_ascii=False, skipkeys=True).encode(errors="replace")
