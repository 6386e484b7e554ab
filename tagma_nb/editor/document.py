"""A pipeline's text, read as far as it goes: its tracks and tasks with their places, finished or not."""

from typing import Any, NamedTuple

from ..spec.graph import References
from ..spec.problems import Where
from ..spec.reader import YamlError
from ..spec.shorthand import written_out
from .splicing import EditError
from .syntax import data_of


class WrittenTask(NamedTuple):
    where: Where
    track: str
    id: str
    keys: dict[str, Any]
    """With a function's name written out."""

    @property
    def full_id(self) -> str:
        return f"{self.track}.{self.id}"


class WrittenTrack(NamedTuple):
    where: Where
    """That of the pipeline itself, if it has `tasks` in place of `tracks`."""
    id: str
    keys: dict[str, Any]


class Document:
    def __init__(self, text: str) -> None:
        """Raises EditError if the text is not a YAML mapping."""
        try:
            data = data_of(text) or {}
        except YamlError:
            raise EditError("the text cannot be read. Correct it first.") from None
        self.text = text
        self.root: Where = ("pipeline",) if isinstance(data, dict) and "pipeline" in data else ()
        self.keys: dict[str, Any] = data["pipeline"] if self.root else data
        if not isinstance(self.keys, dict) or "workflow" in data:
            raise EditError("only a mapping with `tasks` or `tracks` can be edited by pointing. Edit the text.")
        self.has_tracks = "tracks" in self.keys
        self.tracks = [
            WrittenTrack(where, str(keys.get("id", "")), keys)
            for where, keys in parts_of(self.keys, self.root, "tracks")
            if isinstance(keys, dict)
        ]
        if not self.has_tracks:
            self.tracks = [WrittenTrack(self.root, "main", self.keys)]
        self.tasks = [
            WrittenTask(where, track.id, str(keys.get("id", "")), keys)
            for track in self.tracks
            for where, written in parts_of(track.keys, track.where, "tasks")
            for keys in [_as_mapping(written)]
        ]
        self._references = References(task.full_id for task in self.tasks)

    def find(self, ref: object, reader: WrittenTask) -> int | None:
        full_id = self._references.find(str(ref), reader.track)
        return None if full_id is None else self._references.index[full_id]

    def dependencies(self, task: WrittenTask) -> list[int]:
        """Those that are written, and that exist."""
        refs = [ref for key in ("depends_on", "continue_from") for _, ref in parts_of(task.keys, (), key)]
        return [index for ref in refs if (index := self.find(ref, task)) is not None]


def parts_of(keys: dict[str, Any], where: Where, key: str) -> list[tuple[Where, Any]]:
    """The items of a list, each with its place. A single value stands at its key."""
    value = keys.get(key)
    if isinstance(value, list):
        return [((*where, key, index), each) for index, each in enumerate(value)]
    return [((*where, key), value)] if value and value not in ("null", "~") else []


def _as_mapping(written: Any) -> dict[str, Any]:
    keys = written_out(written, {})
    return keys if isinstance(keys, dict) else {}
