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
from ..plugins.triggers import is_finished
from ..spec.problems import did_you_mean
from ..store.marks import Marks

_LONGEST_NAP = 5.0
"""A laptop's sleep does not count towards a timer, so the clock is looked at again this often."""
_POLL_SECONDS = 0.3
_HAS_LOOKED = ""

StartRun = Callable[[str, dict[str, Any]], "Future[None]"]
"""It is given why, and inputs. It gives the run's end."""


def next_time(cron: str, timezone: str, after: datetime) -> datetime:
    """In UTC, since times of one zone compare by their clocks. Raises ValueError, with a message for the user."""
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


def keep_schedule(cron: str, timezone: str, marks: Marks, start_run: StartRun, stop: threading.Event) -> None:
    """Times that passed while nothing was serving give one run. Those that pass during a run give none."""

    def mark_now() -> datetime:
        marks.change({(moment := now()).isoformat()}, marks.read())
        return moment

    last = next(map(datetime.fromisoformat, marks.read()), None) or mark_now()
    while not stop.is_set():
        due = next_time(cron, timezone, last)
        if (early := (due - now()).total_seconds()) > 0:
            stop.wait(min(early, _LONGEST_NAP))
            continue
        mark_now()
        start_run(f"{due.astimezone(ZoneInfo(timezone)):%Y-%m-%d %H:%M %Z}", {}).result()
        last = mark_now()


def note_files(workdir: Path, pattern: str, marks: Marks) -> int:
    """The files that are there when a pattern is first served have not appeared. Gives how many there are."""
    if marks.read():
        return 0
    marks.change({_HAS_LOOKED, *(there := _matching(workdir, pattern))}, set())
    return len(there)


def watch_files(workdir: Path, pattern: str, marks: Marks, start_run: StartRun, stop: threading.Event) -> None:
    known = marks.read()

    def look() -> set[str]:
        """A name that has gone is forgotten, so that it can appear again: also while its own run goes on."""
        there = {_HAS_LOOKED, *_matching(workdir, pattern)}
        if gone := known - there:
            marks.change(set(), gone)
            known.difference_update(gone)
        return there - known

    while not stop.wait(_POLL_SECONDS):
        for name in sorted(look()):
            if not stop.is_set() and asyncio.run(is_finished(workdir / name)):
                marks.change({name}, set())
                known.add(name)
                ended = start_run(name, {"file": name})
                while not wait([ended], _POLL_SECONDS).done:
                    look()
                look()


def _matching(workdir: Path, pattern: str) -> list[str]:
    """Hidden files are editors' and downloads' work in progress, or our own; unless the pattern names them."""
    relative = (workdir / pattern).relative_to(workdir)
    named = {part for part in relative.parts if part != ".tagma"}
    found = (path.relative_to(workdir) for path in workdir.glob(str(relative)) if path.is_file())
    return [
        path.as_posix() for path in found if not any(part.startswith((".", "~$")) for part in {*path.parts} - named)
    ]
