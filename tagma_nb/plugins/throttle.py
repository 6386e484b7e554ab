"""Pacing the calls to one endpoint: to a ceiling that is declared, and to a limit that only its refusals show."""

import asyncio
import contextlib
import math
import time
from collections import deque
from collections.abc import AsyncIterator

_MAX_REFUSED_ROUNDS = 10
_MAX_PAUSE = 60.0
_WINDOW = 60.0


class Throttle:
    """It starts with no limit. After a refusal it pauses, and goes on at a little under the rate that got through."""

    def __init__(self, ceiling: float = math.inf) -> None:
        self._ceiling, self._rate = ceiling, math.inf
        self._turn = asyncio.Lock()
        self._next_at = self._paused_until = self._round_began = 0.0
        self._accepted: deque[float] = deque()
        """When each call of this round was sent, unless it has been refused. A round lasts until a pause is over."""
        self._refused_rounds = 0

    async def wait(self) -> float:
        """Until a call may be sent. Returns that time, for `refused`."""
        async with self._turn:
            while (delay := max(self._next_at, self._paused_until) - time.monotonic()) > 0:
                await asyncio.sleep(delay)
            now = time.monotonic()
            if self._paused_until:
                self._begin_round(now)
            interval = 1 / min(self._ceiling, self._rate_at(now))
            self._next_at = max(self._next_at, now - interval / 10) + interval  # A late timer costs no throughput.
            self._accepted.append(now)
            while self._accepted[0] < now - _WINDOW:
                self._accepted.popleft()
            return now

    def succeeded(self) -> None:
        self._refused_rounds = 0

    def refused(self, sent_at: float, retry_after: float | None) -> bool:
        """Returns whether to try again, which is not so once the endpoint has long accepted nothing."""
        if self._refused_rounds >= _MAX_REFUSED_ROUNDS:
            return False
        if sent_at >= self._round_began or retry_after:
            self._refused_rounds += not self._paused_until
            pause = min(2.0 ** (self._refused_rounds - 1), _MAX_PAUSE) if retry_after is None else retry_after
            self._paused_until = max(self._paused_until, time.monotonic() + pause)
        with contextlib.suppress(ValueError):
            self._accepted.remove(sent_at)
        return True

    def _begin_round(self, now: float) -> None:
        if self._accepted:
            got_through = len(self._accepted) / (self._paused_until - self._accepted[0])
            self._rate = min(got_through, 0.93 * self._rate_at(self._paused_until))
        self._round_began, self._paused_until = now, 0.0
        self._accepted.clear()

    def _rate_at(self, now: float) -> float:
        """It creeps up near the known limit. If no refusal comes, the limit was not real, and it climbs fast."""
        seconds = min(now - self._round_began, 3600)
        return self._rate * (1 + 0.003 * seconds + (seconds / 40) ** 3) if self._round_began else math.inf


class Throttles(dict[tuple[str, float], Throttle]):
    """By endpoint and ceiling."""

    def __missing__(self, key: tuple[str, float]) -> Throttle:
        return self.setdefault(key, Throttle(key[1]))


@contextlib.asynccontextmanager
async def open_throttles(_: object) -> AsyncIterator[Throttles]:
    yield Throttles()
