"""Memories: named stores of text that outlive runs, each a cover page and keyed cards."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from pathlib import Path

from ..spec.limits import MEMORY_ID
from ..spec.paths import existing_folder
from ..spec.problems import TagmaError
from .database import Database
from .folders import store_folder
from .masking import Masker, masker_of_process

MAX_CARDS = 200
MAX_TEXT_LENGTH = 64_000
MAX_KEY_LENGTH = 200
MAX_HITS = 20
_COVER = ""


class MemoryRefused(TagmaError, ValueError):
    """A write was not made, and the memory is as it was."""


class _Pages(Database):
    VERSION = 1
    SCHEMA = """
        CREATE TABLE pages (
            memory TEXT NOT NULL, key TEXT NOT NULL, text TEXT, previous TEXT, PRIMARY KEY (memory, key)
        )
    """

    def __init__(self, workdir: Path) -> None:
        super().__init__(store_folder(workdir) / "memories.sqlite")
        self.execute("PRAGMA secure_delete = ON")

    def read(self, memory: str, key: str) -> tuple[str | None, str | None]:
        """A page's text, and the version before it."""
        rows = self.execute("SELECT text, previous FROM pages WHERE memory = ? AND key = ?", memory, key)
        return rows[0] if rows else (None, None)


class Memory(MutableMapping[str, str]):
    """A mapping of cards by key. Overwriting text that has changed since this object read it is refused."""

    def __init__(self, id: str, workdir: str | os.PathLike[str] = ".") -> None:
        if not re.fullmatch(MEMORY_ID, id):
            raise MemoryRefused(f"`{id}` cannot name a memory. Use up to 64 of a-z, 0-9, `_` and `-`, a letter first.")
        self.id, self.workdir = id, existing_folder(workdir)
        self._seen: dict[str, str | None] = {}

    @property
    def cover(self) -> str:
        return self._read(_COVER) or ""

    @cover.setter
    def cover(self, text: str) -> None:
        self._replace(_COVER, text)

    def __getitem__(self, key: str) -> str:
        if not isinstance(key, str) or key == _COVER or (text := self._read(key)) is None:
            raise KeyError(key)
        return text

    def __setitem__(self, key: str, text: str) -> None:
        self._replace(_checked_key(key), text)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._write(key, lambda text, previous: None)

    def __contains__(self, key: object) -> bool:
        return key in self._texts()

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts())

    def __len__(self) -> int:
        return len(self._texts())

    def __repr__(self) -> str:
        return f"<Memory {self.id}: {len(self)} cards>"

    def cards(self) -> dict[str, str]:
        self._seen |= (texts := self._texts())
        return texts

    def _texts(self) -> dict[str, str]:
        with _Pages(self.workdir) as pages:
            select = "SELECT key, text FROM pages WHERE memory = ? AND key != '' AND text NOT NULL ORDER BY key"
            return dict(pages.execute(select, self.id))

    def add(self, key: str, text: str) -> None:
        def if_absent(current: str | None, _previous: str | None) -> str:
            if current is not None:
                raise MemoryRefused(f"there is already a card `{key}`. Read it and update it, or use another key.")
            return _checked_text(text)

        self._write(_checked_key(key), if_absent)

    def edit(self, key: str, change: Callable[[str], str]) -> None:
        """Change a card atomically. A new card starts as empty text."""
        self._write(_checked_key(key), lambda text, previous: _checked_text(change(text or "")))

    def restore(self, key: str | None = None) -> None:
        """Bring back the version before the last write or deletion: of a card, or else of the cover."""

        def earlier(_text: str | None, previous: str | None) -> str:
            if previous is None:
                raise MemoryRefused(f"{_describe_page(key)} has no earlier version.")
            return previous

        self._write(key or _COVER, earlier)

    def search(self, words: str) -> dict[str, str]:
        """The cards that hold any of the words, in any case; those with the most come first."""
        wanted, cards = set(words.casefold().split()), self._texts()
        hits = {key: sum(word in f"{key} {text}".casefold() for word in wanted) for key, text in cards.items()}
        found = {key: cards[key] for key in sorted(filter(hits.get, hits), key=lambda key: -hits[key])[:MAX_HITS]}
        self._seen |= found
        return found

    def has_read(self, key: str | None = None) -> bool:
        return (key or _COVER) in self._seen

    def _read(self, key: str) -> str | None:
        with _Pages(self.workdir) as pages:
            self._seen[key] = pages.read(self.id, key)[0]
        return self._seen[key]

    def _replace(self, key: str, text: str) -> None:
        def if_unchanged(current: str | None, _previous: str | None) -> str:
            if self._seen.get(key, current) != current:
                raise MemoryRefused(f"{_describe_page(key)} has been changed by another writer. Read it again first.")
            return _checked_text(text)

        self._write(key, if_unchanged)

    def _write(self, key: str, make: Callable[[str | None, str | None], str | None]) -> None:
        with _Pages(self.workdir) as pages, pages.transaction():
            current, previous = pages.read(self.id, key)
            text = make(current, previous)
            if key and current is None:
                [(count,)] = pages.execute("SELECT count(text) FROM pages WHERE memory = ? AND key != ''", self.id)
                if count >= MAX_CARDS:
                    raise MemoryRefused(f"the memory `{self.id}` is at its limit of {MAX_CARDS} cards. Update one.")
            if text != current:
                pages.execute(
                    "INSERT OR REPLACE INTO pages VALUES (?, ?, ?, ?)",
                    self.id,
                    key,
                    text,
                    current,
                )
        self._seen[key] = text


def stored_memories(workdir: Path) -> list[str]:
    """The ids of the memories that have been written to."""
    if not (workdir / ".tagma" / "memories.sqlite").exists():
        return []
    with _Pages(workdir) as pages:
        return [memory for (memory,) in pages.execute("SELECT DISTINCT memory FROM pages ORDER BY memory")]


def scrub_memories(workdir: Path, memories: Iterable[str], mask: Masker) -> None:
    """An agent writes from a process of its own, which does not know the run's secrets."""
    with _Pages(workdir) as pages, pages.transaction():
        for memory in memories:
            for row in pages.execute("SELECT key, text, previous FROM pages WHERE memory = ?", memory):
                if (masked := mask.data(row)) != list(row):
                    pages.execute("DELETE FROM pages WHERE memory = ? AND key = ?", memory, row[0])
                    pages.execute("INSERT OR REPLACE INTO pages VALUES (?, ?, ?, ?)", memory, *masked)


def _describe_page(key: str | None) -> str:
    return f"the card `{key}`" if key else "the cover"


def _checked_key(key: object) -> str:
    if not (isinstance(key, str) and key.strip() and len(key) <= MAX_KEY_LENGTH and key.isprintable()):
        raise MemoryRefused(f"a card's key is one line of text, of up to {MAX_KEY_LENGTH} characters.")
    if masker_of_process().finds(key):
        raise MemoryRefused("a card's key cannot hold a secret.")
    return key


def _checked_text(text: object) -> str:
    if not isinstance(text, str):
        raise MemoryRefused(f"a memory holds text, not a {type(text).__name__}. Use `str` or `json.dumps`.")
    if len(text) > MAX_TEXT_LENGTH:
        raise MemoryRefused(f"this text has {len(text):,} characters, and the limit is {MAX_TEXT_LENGTH:,}. Split it.")
    return masker_of_process()(text.encode(errors="replace").decode())
