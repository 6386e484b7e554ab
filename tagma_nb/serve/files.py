"""The file watch of `start_on`. It has a thread, and waits for each run that it starts."""

import asyncio
import contextlib
import fnmatch
import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import wait
from pathlib import Path

from ..plugins.arrivals import Arrival, arrival_of, may_be_uploading
from ..store.serve_state import ServeState
from .schedule import StartRun

_POLL_SECONDS = 0.3
_LONGEST_BACKOFF_SECONDS = 60.0
_MOST_RUNS_IN_A_ROW = 3
_SCANNED = ""
"""Stored beside the file names, to tell an empty folder from one that was never scanned."""


def record_existing_files(workdir: Path, pattern: str, state: ServeState) -> int:
    """When a pattern is first served, record the existing files so that they start no run. Returns their count."""
    if state.read():
        return 0
    present = [name for name in _matching(workdir, pattern) if not may_be_uploading((workdir / name).stat())]
    state.change({_SCANNED, *present}, set())
    return len(present)


class FileWatch:
    def __init__(self, workdir: Path, pattern: str, state: ServeState, log: Callable[[str], object]) -> None:
        self._workdir, self._pattern, self._state, self._log = workdir, pattern, state, log
        self._handled = dict(map(_from_mark, state.read()))
        """Each file as it was when its run began. None for one that never runs again."""
        self._refusals: dict[str, tuple[int, float]] = {}
        """How often a file's run was refused, and when to try again."""
        self._inodes: dict[str, int] = {}
        """Of each file when its run ended, to tell when another has taken its name."""
        self._poll_seconds = _POLL_SECONDS
        self._growths = Counter[str]()
        """For how many runs in a row a file has grown during its run."""

    def run(self, start_run: StartRun, stop: threading.Event) -> None:
        while not stop.wait(self._poll_seconds):
            for name in self._scan():
                if not stop.is_set() and (arrival := asyncio.run(arrival_of(self._workdir / name))):
                    self._handle(name, arrival, start_run)

    def _scan(self) -> list[str]:
        """The files that need a run. Deleted files are forgotten, even during their run, so that they can reappear."""
        started, present = time.monotonic(), _matching(self._workdir, self._pattern)
        self._poll_seconds = max(_POLL_SECONDS, 10 * (time.monotonic() - started))
        if gone := self._handled.keys() - {_SCANNED, *present}:
            self._state.change(set(), {_to_mark(name, self._handled.pop(name)) for name in gone})
        self._refusals = {name: self._refusals[name] for name in self._refusals.keys() & present}
        due = (name for name in present if self._refusals.get(name, (0, 0))[1] <= time.monotonic())
        return sorted(
            name for name in due if name not in self._handled or self._has_grown(name) or self._was_replaced(name)
        )

    def _has_grown(self, name: str) -> bool:
        arrival = self._handled.get(name)
        return arrival is not None and arrival.has_grown(self._workdir / name)

    def _was_replaced(self, name: str) -> bool:
        with contextlib.suppress(OSError):
            if name in self._inodes and (path := self._workdir / name).stat().st_ino != self._inodes[name]:
                return Arrival.of(path) != self._handled[name]
        return False

    def _handle(self, name: str, arrival: Arrival, start_run: StartRun) -> None:
        run = start_run(
            f"{name}, which has changed since its last run" if name in self._handled else name, {"file": name}
        )
        refusals, _ = self._refusals.pop(name, (0, 0))
        if run is None:
            self._refusals[name] = refusals + 1, time.monotonic() + min(2 ** min(refusals, 9), _LONGEST_BACKOFF_SECONDS)
            return
        self._record(name, arrival)
        while not wait([run.done], self._poll_seconds).done:
            self._scan()
        self._inodes.pop(name, None)
        try:
            self._inodes[name] = (self._workdir / name).stat().st_ino
        except FileNotFoundError:
            self._scan()
        if not self._has_grown(name):
            del self._growths[name]
        elif run.has_written(self._workdir / name):
            with contextlib.suppress(FileNotFoundError):
                self._record(name, Arrival.of(self._workdir / name))
        else:
            self._note_growth(name)

    def _note_growth(self, name: str) -> None:
        """A program that a run starts may add to the file unseen, and the runs would then never end."""
        self._growths[name] += 1
        if self._growths[name] >= _MOST_RUNS_IN_A_ROW:
            self._refusals[name] = 0, math.inf
            self._log(f"{name} has grown during each of its runs. It gets its next when serving starts again.")

    def _record(self, name: str, arrival: Arrival) -> None:
        earlier = {_to_mark(name, self._handled[name])} if name in self._handled else set()
        self._state.change({_to_mark(name, arrival)}, earlier)
        self._handled[name] = arrival


def _to_mark(name: str, arrival: Arrival | None) -> str:
    return "\0".join(map(str, [name, *(arrival or ())]))


def _from_mark(mark: str) -> tuple[str, Arrival | None]:
    name, *rest = mark.split("\0")
    return name, Arrival(int(rest[0]), rest[1]) if rest else None


def _matching(workdir: Path, pattern: str) -> list[str]:
    """Skips hidden files, such as editors' temporary files and our own, unless the pattern names them."""
    relative = (workdir / pattern).relative_to(workdir)
    named = [part for part in relative.parts if part.startswith((".", "~$"))]

    def is_hidden(part: str) -> bool:
        return part == ".tagma" or (
            part.startswith((".", "~$")) and not any(fnmatch.fnmatch(part, each) for each in named)
        )

    found = (path.relative_to(workdir) for path in workdir.glob(str(relative)) if path.is_file())
    return [path.as_posix() for path in found if not any(map(is_hidden, path.parts))]
