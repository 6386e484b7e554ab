"""What `tagma serve` has already acted on, so that a restart neither repeats nor misses it."""

from pathlib import Path

from .database import Database
from .folders import store_folder


class Marks(Database):
    """A set of texts for each entry of a `start_on`."""

    VERSION = 1
    SCHEMA = "CREATE TABLE marks (starter TEXT NOT NULL, mark BLOB NOT NULL, PRIMARY KEY (starter, mark))"

    def __init__(self, workdir: Path, starter: str) -> None:
        self._starter = starter
        super().__init__(store_folder(workdir) / "serve.sqlite")

    def read(self) -> set[str]:
        rows = self.execute("SELECT mark FROM marks WHERE starter = ?", self._starter)
        return {mark.decode(errors="surrogateescape") for (mark,) in rows}

    def change(self, added: set[str], removed: set[str]) -> None:
        with self.transaction():
            for marks, statement in (
                (removed, "DELETE FROM marks WHERE starter = ? AND mark = ?"),
                (added, "INSERT OR IGNORE INTO marks VALUES (?, ?)"),
            ):
                for mark in marks:
                    self.execute(statement, self._starter, mark.encode(errors="surrogateescape"))
