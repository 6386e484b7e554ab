"""Problems in a pipeline, and helpers for wording them."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from .source import Source

Where = tuple[str | int, ...]
"""The keys and indexes that lead from the top of a pipeline to one of its parts."""

_MAX_SHOWN = 40
_MAX_COMPARED = 2_000


class TagmaError(Exception):
    """An error whose message says all that a user needs, so front ends show it without a traceback."""

    def _render_traceback_(self) -> list[str]:
        return [f"\x1b[31m{type(self).__name__}\x1b[0m: {self}"]


@dataclass(frozen=True)
class Problem:
    """One error or warning about a pipeline. `line` is None when the pipeline did not come from text."""

    path: str
    line: int | None
    message: str
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        place = ", ".join(filter(None, [f"line {self.line}" if self.line else "", self.path]))
        return f"{place}: {self.message}" if place else self.message


class PipelineError(TagmaError):
    """A pipeline was refused before any task ran. `problems` lists every reason."""

    def __init__(self, problems: Sequence[Problem], origin: str | None = None) -> None:
        super().__init__(problems, origin)
        self.problems = sorted(problems, key=lambda problem: problem.line or 0)
        self.origin = origin

    @classmethod
    def of(cls, message: str) -> "PipelineError":
        return cls([Problem("", None, message)])

    def __str__(self) -> str:
        count = len(self.problems)
        lines = [f"{plural(count, 'problem')} in {self.origin or 'the pipeline'}; nothing was run."]
        lines += [f"  {problem}".replace("\n", "\n    ") for problem in self.problems[:_MAX_SHOWN]]
        if count > _MAX_SHOWN:
            lines.append(f"  ... and {count - _MAX_SHOWN} more, in this error's .problems")
        return "\n".join(lines)


class Problems:
    """Collects problems, so that all of them are reported together."""

    def __init__(self, source: "Source | None" = None) -> None:
        self.found: list[Problem] = []
        self._source = source

    def line_of(self, where: Where) -> int | None:
        return self._source.line_of(where) if self._source and where else None

    def add(self, where: Where, message: str) -> None:
        self.found.append(Problem(format_location(where), self.line_of(where), message))

    def hint(self, word: str, known: Iterable[str]) -> str:
        """Like `did_you_mean`, but skips the slow search for problems that the message will not show."""
        return did_you_mean(word, known) if len(self.found) < _MAX_SHOWN else ""

    def as_error(self) -> PipelineError:
        return PipelineError(list(dict.fromkeys(self.found)), self._source.origin if self._source else None)

    def raise_any(self) -> None:
        if self.found:
            raise self.as_error()


def format_location(where: Where) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in where).lstrip(".")


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_folded = {name.casefold(): name for name in islice(known, _MAX_COMPARED)}
    matches = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known word, with a leading space. Empty if none is close."""
    meant = nearest(word, known)
    return f" Did you mean `{meant}`?" if meant else ""


def plural(count: int, noun: str) -> str:
    """Such as `1 task` or `3 tasks`."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listing(words: Iterable[object], last: str = "or") -> str:
    *others, final = [f"`{word}`" for word in words]
    return f"{', '.join(others)} {last} {final}" if others else final
