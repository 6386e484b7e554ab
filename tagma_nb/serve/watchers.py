"""The schedules and file watches of `start_on`. Each has a thread, and waits for the run that it starts."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from ..engine.model.events import now
from ..plugins.triggers import is_fully_written
from ..spec.problems import did_you_mean
from ..store.serve_state import ServeState

_MAX_SLEEP_SECONDS = 5.0
"""Timers do not advance while a laptop sleeps, so the clock is checked this often."""
_POLL_SECONDS = 0.3
_SCANNED = ""
"""Stored beside the file names, to tell an empty folder from one that was never scanned."""

StartRun = Callable[[str, dict[str, Any]], "Future[None]"]
"""Takes the reason for a run and its inputs. Returns a future that is done when the run ends."""


def next_time(cron: str, timezone: str, after: datetime) -> datetime:
    """The next time, in UTC: times in one zone compare by wall clock. Raises ValueError for the user."""
    from cronsim import CronSim, CronSimError

    try:
        times = (each.astimezone(UTC) for each in CronSim(cron, after.astimezone(ZoneInfo(timezone))))
        return next(each for each in times if each > after)  # From a repeated hour, the first may be in the past.
    except (ZoneInfoNotFoundError, OSError, ValueError):
        raise ValueError(
            f"there is no time zone `{timezone}`.{did_you_mean(timezone, available_timezones())}"
        ) from None
    except (CronSimError, StopIteration) as error:
        why = str(error).lower() or "it never comes"
        raise ValueError(f"`{cron}` is no schedule: {why}. Write minute, hour, day, month and weekday.") from None


def run_schedule(cron: str, timezone: str, state: ServeState, start_run: StartRun, stop: threading.Event) -> None:
    """Times missed while not serving start one run in total. Times that pass during a run are skipped."""

    def record_now() -> datetime:
        state.change({(moment := now()).isoformat()}, state.read())
        return moment

    last = next(map(datetime.fromisoformat, state.read()), None) or record_now()
    while not stop.is_set():
        due = next_time(cron, timezone, last)
        if (remaining := (due - now()).total_seconds()) > 0:
            stop.wait(min(remaining, _MAX_SLEEP_SECONDS))
            continue
        record_now()
        start_run(f"{due.astimezone(ZoneInfo(timezone)):%Y-%m-%d %H:%M %Z}", {}).result()
        last = record_now()


def record_existing_files(workdir: Path, pattern: str, state: ServeState) -> int:
    """When a pattern is first served, record the existing files so that they start no run. Returns their count."""
    if state.read():
        return 0
    state.change({_SCANNED, *(present := _matching(workdir, pattern))}, set())
    return len(present)


def watch_files(workdir: Path, pattern: str, state: ServeState, start_run: StartRun, stop: threading.Event) -> None:
    known = state.read()

    def scan() -> set[str]:
        """Returns the new files. Deleted files are forgotten, even during their run, so that they can reappear."""
        present = {_SCANNED, *_matching(workdir, pattern)}
        if gone := known - present:
            state.change(set(), gone)
            known.difference_update(gone)
        return present - known

    while not stop.wait(_POLL_SECONDS):
        for name in sorted(scan()):
            if not stop.is_set() and asyncio.run(is_fully_written(workdir / name)):
                state.change({name}, set())
                known.add(name)
                ended = start_run(name, {"file": name})
                while not wait([ended], _POLL_SECONDS).done:
                    scan()
                scan()


def _matching(workdir: Path, pattern: str) -> list[str]:
    """Skips hidden files, such as editors' temporary files and our own, unless the pattern names them."""
    relative = (workdir / pattern).relative_to(workdir)
    named = {part for part in relative.parts if part != ".tagma"}
    found = (path.relative_to(workdir) for path in workdir.glob(str(relative)) if path.is_file())
    return [
        path.as_posix() for path in found if not any(part.startswith((".", "~$")) for part in {*path.parts} - named)
    ]
