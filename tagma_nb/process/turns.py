"""Keeping a function that seeds a global random generator apart from all other functions of this process."""

import asyncio
import contextvars
import threading

_POLL_SECONDS = 0.002

_lock = threading.Lock()
_running: dict[object, bool] = {}
"""For each call, whether it must run alone."""
_waiting_alone: set[object] = set()
_enclosing: contextvars.ContextVar[tuple[object, ...]] = contextvars.ContextVar("tagma_turns", default=())
"""A function may start a run and wait for it, so that run's functions must not wait for the function."""


class Turn:
    """Runs on several loops share it, so waiting is done by polling."""

    def __init__(self, *, is_alone: bool) -> None:
        self._is_alone = is_alone

    async def __aenter__(self) -> None:
        enclosing = _enclosing.get()
        try:
            while not self._take(enclosing):
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            _waiting_alone.discard(self)
        self._token = _enclosing.set((*enclosing, self))

    async def __aexit__(self, *_: object) -> None:
        with _lock:
            del _running[self]
        _enclosing.reset(self._token)

    def _take(self, enclosing: tuple[object, ...]) -> bool:
        with _lock:
            others = (
                [is_alone for turn, is_alone in _running.items() if turn not in enclosing]
                if enclosing
                else _running.values()
            )
            if self._is_alone and others:
                _waiting_alone.add(self)
                return False
            if any(others) or (_waiting_alone and not (self._is_alone or enclosing)):
                return False
            _running[self] = self._is_alone
            return True
