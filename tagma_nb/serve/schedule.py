"""The schedule of `start_on`. It has a thread, and waits for each run that it starts."""

import threading
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from ..engine.model.events import now
from ..engine.run.control import RunControl
from ..spec.problems import did_you_mean
from ..store.serve_state import ServeState

_MAX_SLEEP_SECONDS = 5.0
"""Timers do not advance while a laptop sleeps, so the clock is checked this often."""

StartRun = Callable[[str, dict[str, Any]], RunControl | None]
"""Takes the reason for a run and its inputs. Returns None if the run is refused."""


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
        if run := start_run(f"{due.astimezone(ZoneInfo(timezone)):%Y-%m-%d %H:%M %Z}", {}):
            run.done.result()
        last = record_now()
