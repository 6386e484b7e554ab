"""The id of a step: a task, an item of a `for_each`, or a task inside a `uses`."""

import re
from typing import NamedTuple

_ITEM = re.compile(r"\[(\d+)\]")
_LAST_ITEM = re.compile(r"\[(\d+)\]$")


class Segment(NamedTuple):
    """One level of a step's id."""

    task: str
    item: int | None


class StepId(str):
    """`track.task`, an item `track.task[3]`, or an inner task `track.task/track.task`, nested to any depth.

    Events and the journal hold ids as plain text. Wrap one in this class to take it apart.
    """

    __slots__ = ()

    @staticmethod
    def of_item(task: str, item: int) -> str:
        return f"{task}[{item}]"

    @staticmethod
    def of_inner(outer: str, task: str) -> str:
        return f"{outer}/{task}"

    @staticmethod
    def parent_of(step: str) -> str:
        """Empty for a task of the outermost pipeline."""
        return step.rpartition("[" if step.endswith("]") else "/")[0]

    @property
    def segments(self) -> list[Segment]:
        """Outermost first."""
        return [Segment(_LAST_ITEM.sub("", part), StepId(part).item) for part in self.split("/")]

    @property
    def item(self) -> int | None:
        """Its index, if it is an item."""
        found = _LAST_ITEM.search(self) if self.endswith("]") else None
        return int(found[1]) if found else None

    @property
    def parent(self) -> "StepId | None":
        """The `for_each` or `uses` step that it is a part of."""
        outer = self.parent_of(self)
        return StepId(outer) if outer else None

    @property
    def root(self) -> str:
        """The task of the outermost pipeline that it belongs to."""
        return self.partition("/")[0].partition("[")[0]

    @property
    def local(self) -> "StepId":
        """The id within its own pipeline."""
        return StepId(self.rpartition("/")[2])

    @property
    def without_items(self) -> "StepId":
        return StepId(_ITEM.sub("", self))

    @property
    def short(self) -> str:
        """As users write it, without the default track `main`."""
        return self.removeprefix("main.").replace("/main.", "/")

    def is_within(self, outer: str) -> bool:
        """Whether it is that step, or an item or inner task of it."""
        return f"{self}/".startswith((f"{outer}/", f"{outer}["))

    def matches(self, ref: str) -> bool:
        """Whether `ref` spells this id, with or without the track at each level."""
        own, other = self.split("/"), ref.split("/")
        return len(own) == len(other) and all(
            written in (full, full.partition(".")[2]) for full, written in zip(own, other, strict=True)
        )
