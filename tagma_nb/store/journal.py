"""The journal: every run's entries, and the gates that are open. The engine decides what the entries mean."""

import os
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import ClassVar, NamedTuple

from .database import Database
from .folders import StoreError, is_owned, store_folder

MAX_RUNS = 1000
MAX_BYTES = 1024**3
FORMAT_1_SUBJECT = "format 1:"
_SPAN = 2**32
"""A run's batches have consecutive keys, from its number times this. So a commit touches one page of one tree."""
_CHATS = "CREATE TABLE chats (run_id TEXT NOT NULL, key TEXT NOT NULL, chat BLOB NOT NULL, UNIQUE (run_id, key))"


class RunRow(NamedTuple):
    number: int
    id: str
    name: str
    status: str
    started_at: float
    seconds: float
    cost_usd: float | None
    rerun_of: str | None
    label: str | None
    bytes: int


class GateRow(NamedTuple):
    run_id: str
    place: str
    """Which gate of the run it is. This stays the same across resumes."""
    request: bytes
    decision: bytes | None
    subject: str
    """The fingerprint of what it is about, which its request shows only in part."""


class Journal(Database):
    VERSION = 3
    MIGRATIONS: ClassVar = {
        1: f"UPDATE gates SET subject = '{FORMAT_1_SUBJECT}' || subject",
        2: f"ALTER TABLE runs ADD COLUMN label TEXT; {_CHATS}",
    }
    """The entries of format 1 stay as they are, and are converted when they are read."""
    SCHEMA = f"""
        {_CHATS};
        CREATE TABLE runs (
            number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, name TEXT NOT NULL,
            status TEXT NOT NULL, started_at REAL NOT NULL, seconds REAL NOT NULL DEFAULT 0, cost_usd REAL,
            rerun_of TEXT, bytes INTEGER NOT NULL DEFAULT 0, touched_at REAL NOT NULL, label TEXT
        );
        CREATE TABLE batches (key INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, entries BLOB NOT NULL);
        CREATE TABLE gates (
            run_id TEXT NOT NULL, place TEXT NOT NULL, request BLOB NOT NULL, decision BLOB,
            subject TEXT NOT NULL, UNIQUE (run_id, place)
        )
    """

    def __init__(self, workdir: Path) -> None:
        self.workdir = workdir
        super().__init__(store_folder(workdir) / "journal.sqlite")
        self._path_text = str(self.path)

    @staticmethod
    def exists(workdir: Path) -> bool:
        return (workdir / ".tagma" / "journal.sqlite").exists()

    def runs(self, run_id: str | None = None) -> list[RunRow]:
        """All, or the one with this id; the one last started or resumed comes first."""
        select = f"SELECT {', '.join(RunRow._fields)} FROM runs"
        rows = (
            self.execute(f"{select} WHERE id = ?", run_id)
            if run_id
            else self.execute(f"{select} ORDER BY touched_at DESC, number DESC")
        )
        return [
            row._replace(status=self._status(row)) if row.status == "running" else row
            for row in map(RunRow._make, rows)
        ]

    def begin(self, run_id: str, name: str, moment: float, rerun_of: str | None) -> int:
        """Mark a new or resumed run as running. Returns the key of its next batch."""
        self.execute(
            "INSERT INTO runs (id, name, status, started_at, touched_at, rerun_of) "
            "VALUES (?1, ?2, 'running', ?3, ?3, ?4) "
            "ON CONFLICT (id) DO UPDATE SET name = ?2, status = 'running', touched_at = ?3",
            *(run_id, name, moment, rerun_of),
        )
        [(number,)] = self.execute("SELECT number FROM runs WHERE id = ?", run_id)
        [(last,)] = self.execute("SELECT max(key) FROM batches WHERE key BETWEEN ? AND ?", *_keys(number))
        return int(number * _SPAN if last is None else last + 1)

    def set_label(self, run_id: str, label: str | None) -> None:
        self.execute("UPDATE runs SET label = ? WHERE id = ?", label, run_id)

    def append(self, key: int, entries: bytes) -> None:
        self.execute("INSERT INTO batches VALUES (?, ?, ?)", key, zlib.crc32(entries), entries)

    def update_totals(self, run_id: str, status: str, cost_usd: float | None, seconds: float, size: int) -> None:
        """`seconds` and `size` are added to the run's own."""
        self.execute(
            "UPDATE runs SET status = ?, cost_usd = ?, seconds = seconds + ?, bytes = bytes + ? WHERE id = ?",
            *(status, cost_usd, seconds, size, run_id),
        )

    def batches(self, run: RunRow, most: int = -1) -> list[bytes]:
        first, last = _keys(run.number)
        rows = self.execute("SELECT * FROM batches WHERE key BETWEEN ? AND ? ORDER BY key LIMIT ?", first, last, most)
        if not rows or any(
            key != expected or not isinstance(entries, bytes) or zlib.crc32(entries) != checksum
            for expected, (key, checksum, entries) in enumerate(rows, first)
        ):
            raise self.damaged(f"the record of {run.id} is not as it was written")
        return [entries for _, _, entries in rows]

    def gates(self, run_id: str | None = None) -> list[GateRow]:
        rows = self.execute("SELECT * FROM gates WHERE ?1 IS NULL OR run_id = ?1 ORDER BY rowid", run_id)
        return list(map(GateRow._make, rows))

    def open_gate(self, run_id: str, place: str, request: bytes, subject: str) -> None:
        self.execute("INSERT INTO gates VALUES (?, ?, ?, NULL, ?)", run_id, place, request, subject)

    def decide(self, gate: GateRow, decision: bytes) -> bool:
        """False means that the gate is closed or decided: the first answer wins."""
        self.execute(
            "UPDATE gates SET decision = ? WHERE run_id = ? AND place = ? AND request = ? AND decision IS NULL",
            *(decision, *gate[:3]),
        )
        return self.execute("SELECT changes()") == [(1,)]

    def decisions(self, run_id: str) -> list[bytes]:
        rows = self.execute("SELECT decision FROM gates WHERE run_id = ? AND decision NOT NULL", run_id)
        return [decision for (decision,) in rows]

    def take_gate(self, run_id: str, place: str) -> GateRow | None:
        """Remove a gate, and give it as it stood. This is for use inside a transaction."""
        rows = self.execute("SELECT * FROM gates WHERE run_id = ? AND place = ?", run_id, place)
        self.execute("DELETE FROM gates WHERE run_id = ? AND place = ?", run_id, place)
        return GateRow(*rows[0]) if rows else None

    def close_gates(self, run_id: str, still_open: Collection[str] | None) -> None:
        """A run that has gates `still_open` also keeps the decisions that it has not yet reached."""
        for gate in self.gates(run_id):
            if still_open is None or not (gate.decision or gate.place in still_open):
                self.take_gate(run_id, gate.place)

    def withdraw_gates(self, run_id: str) -> None:
        """Take a run's undecided gates out of the inbox. If it is resumed after all, it asks again."""
        self.execute("DELETE FROM gates WHERE run_id = ? AND decision IS NULL", run_id)

    def chat(self, run_id: str, key: str) -> bytes | None:
        rows = self.execute("SELECT chat FROM chats WHERE run_id = ? AND key = ?", run_id, key)
        return bytes(rows[0][0]) if rows else None

    def save_chat(self, run_id: str, key: str, chat: bytes) -> None:
        self.execute("INSERT OR REPLACE INTO chats VALUES (?, ?, ?)", run_id, key, chat)

    def waiting_runs(self) -> set[str]:
        """Those that are suspended, or that were interrupted at a gate."""
        return {run_id for (run_id,) in self.execute("SELECT DISTINCT run_id FROM gates")}

    def kept_runs(self) -> set[str]:
        """Those that wait, or have a label. Neither they nor their values are pruned."""
        return self.waiting_runs() | {run_id for (run_id,) in self.execute("SELECT id FROM runs WHERE label NOT NULL")}

    def prune(self, keep: int) -> None:
        """Delete the oldest runs past `keep`, or past the size limit, but none that is live or kept.

        A run counts for a tenth of the limit at most, so that one very large run does not push out all the others.
        """
        size_of_run = f"min(bytes, {MAX_BYTES // 10})"
        [(count, size)] = self.execute(f"SELECT count(*), total({size_of_run}) FROM runs")
        if count <= keep and size <= MAX_BYTES:
            return
        with self.transaction():
            kept = self.kept_runs()
            for number, run_id, own in self.execute(f"SELECT number, id, {size_of_run} FROM runs ORDER BY touched_at"):
                if count <= keep and size <= MAX_BYTES:
                    break
                if run_id not in kept and not is_owned(self.workdir, run_id):
                    self.execute("DELETE FROM batches WHERE key BETWEEN ? AND ?", *_keys(number))
                    self.execute("DELETE FROM chats WHERE run_id = ?", run_id)
                    self.execute("DELETE FROM runs WHERE number = ?", number)
                    count, size = count - 1, size - own

    def check_exists(self) -> None:
        """SQLite goes on writing to a file that has been deleted, and nobody could ever read that."""
        if not os.access(self._path_text, os.F_OK):
            raise StoreError(f"{self.path.parent} was deleted while the run was going. Run the pipeline again.")

    def _status(self, run: RunRow) -> str:
        if is_owned(self.workdir, run.id):
            return "running"
        ended = self.execute("SELECT status FROM runs WHERE id = ? AND status != 'running'", run.id)  # Just now, maybe.
        return str(ended[0][0]) if ended else "interrupted"


def _keys(number: int) -> tuple[int, int]:
    return number * _SPAN, (number + 1) * _SPAN - 1
