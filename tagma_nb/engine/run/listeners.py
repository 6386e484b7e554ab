"""Delivering events to a user's listeners, so that one that raises or hangs cannot harm the run."""

import asyncio
import inspect
import queue
import threading
from collections.abc import Awaitable, Callable, Sequence

from ...process import in_thread
from ..model.events import Event, Listener

GRACE = 5.0
"""How long the end of a run waits for a listener that makes no progress."""


class Listeners:
    """On a caller's own loop, listeners are called like any callback there. Otherwise each has a thread to itself."""

    def __init__(self, *, on_callers_loop: bool, on_error: Callable[[str], object]) -> None:
        self._on_callers_loop = on_callers_loop
        self._on_error = on_error
        self._listeners: dict[object, Listener | _ListenerThread] = {}
        self._awaited: set[asyncio.Task[None]] = set()
        self._have_raised: set[int] = set()
        self._is_closed = False

    def __bool__(self) -> bool:
        return bool(self._listeners)

    def add(self, listener: Listener) -> Callable[[], None]:
        token = object()
        is_inline = self._on_callers_loop or inspect.iscoroutinefunction(listener)
        self._listeners[token] = listener if is_inline else _ListenerThread(lambda event: self._call(listener, event))

        def remove() -> None:
            if isinstance(removed := self._listeners.pop(token, None), _ListenerThread):
                removed.close()

        if self._is_closed:  # Checked last, since the run may be ending on another thread.
            remove()
        return remove

    def deliver(self, events: Sequence[Event]) -> None:
        for event in events:
            for listener in list(self._listeners.values()):
                if isinstance(listener, _ListenerThread):
                    listener.send(event)
                else:
                    self._call(listener, event)

    async def close(self) -> None:
        self._is_closed = True
        threads = [each for each in list(self._listeners.values()) if isinstance(each, _ListenerThread)]
        self._listeners.clear()
        if self._awaited:
            for hung in (await asyncio.wait(self._awaited, timeout=GRACE))[1]:
                hung.cancel()
        for thread in threads:
            thread.close()
        for thread in threads:
            await in_thread(thread.join)

    def _call(self, listener: Listener, event: Event) -> None:
        try:
            returned = listener(event)
            if inspect.iscoroutine(returned):
                self._awaited.add(task := asyncio.ensure_future(self._await(listener, returned)))
                task.add_done_callback(self._awaited.discard)
        except (Exception, SystemExit) as error:
            self._report(listener, error)

    async def _await(self, listener: Listener, returned: Awaitable[object]) -> None:
        try:
            await returned
        except (Exception, SystemExit) as error:
            self._report(listener, error)

    def _report(self, listener: Listener, error: BaseException) -> None:
        if id(listener) not in self._have_raised:
            self._have_raised.add(id(listener))
            self._on_error(f"a listener raised {type(error).__name__}: {error}")


class _ListenerThread:
    def __init__(self, call: Listener) -> None:
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, args=[call], name="tagma-listener", daemon=True)
        self._thread.start()
        self.send = self._events.put

    def close(self) -> None:
        self._events.put(None)

    def join(self) -> None:
        """Wait for as long as it makes progress."""
        left = None
        while self._thread.is_alive() and left != self._events.qsize():
            left = self._events.qsize()
            self._thread.join(GRACE)

    def _serve(self, call: Listener) -> None:
        for event in iter(self._events.get, None):
            call(event)
