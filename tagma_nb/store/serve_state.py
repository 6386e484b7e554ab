"""What `tagma serve` has already acted on, so that a restart neither repeats nor misses it."""

from pathlib import Path

from .database import Database
from .folders import store_folder


class ServeState(Database):
    """What one `start_on` entry has handled: the names of files, or the time of its last scheduled run."""

    VERSION = 1
    SCHEMA = "CREATE TABLE marks (starter TEXT NOT NULL, mark BLOB NOT NULL, PRIMARY KEY (starter, mark))"

    def __init__(self, workdir: Path, entry_key: str) -> None:
        self._entry_key = entry_key
        super().__init__(store_folder(workdir) / "serve.sqlite")

    def read(self) -> set[str]:
        rows = self.execute("SELECT mark FROM marks WHERE starter = ?", self._entry_key)
        return {value.decode(errors="surrogateescape") for (value,) in rows}

    def change(self, added: set[str], removed: set[str]) -> None:
        with self.transaction():
            for values, statement in (
                (removed, "DELETE FROM marks WHERE starter = ? AND mark = ?"),
                (added, "INSERT OR IGNORE INTO marks VALUES (?, ?)"),
            ):
                for value in values:
                    self.execute(statement, self._entry_key, value.encode(errors="surrogateescape"))
