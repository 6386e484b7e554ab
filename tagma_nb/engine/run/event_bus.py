"""Taking each event to the run's state, its journal, its log, its views and its listeners."""

import asyncio
import contextlib
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

from ...store.folders import StoreError
from ...store.journal import Journal
from ...store.logger import Level, Logger, LogRecord
from ..journal.entries import Entry, ResultRecord
from ..journal.recorder import Recorder, unrecorded
from ..model.events import Event, Listener, RunEnd, RunError, TaskLog
from ..model.state import RunState
from ..model.status import RunStatus
from ..plan.prepared import PreparedRun
from .listeners import Listeners
from .log_format import log_event, log_header


class EventBus:
    """Its methods are for the run's own loop, except `call_soon`."""

    def __init__(
        self,
        prepared: PreparedRun,
        state: RunState,
        journal: Journal | None,
        loop: asyncio.AbstractEventLoop,
        on_error: Callable[[Exception], None],
    ) -> None:
        """`on_error` ends the run when the journal or the log cannot be written."""
        self.state = state
        self.loop = loop
        self.recorder = Recorder(journal, state)
        self.listeners = Listeners(on_callers_loop=prepared.loop is not None, on_error=self._warn)
        self.watchers: list[Listener] = []
        """Our own views. They are called on the loop, and see every event."""
        self.on_error = on_error
        self._spec = prepared.spec
        self._logger = Logger(prepared.log_root, state.run_id)
        self._unpublished: list[Event] = []
        self._for_listeners: list[Event] = []

    def call_soon(self, function: Callable[..., object], *arguments: Any) -> None:
        """From any thread. Once the run has ended, this does nothing."""
        with contextlib.suppress(RuntimeError):
            self.loop.call_soon_threadsafe(lambda: self.state.status is not RunStatus.RUNNING or function(*arguments))

    def emit(self, event: Event, record: ResultRecord | None = None) -> None:
        """The state changes now. The rest follow at the loop's next turn, once the next work has started.

        A `record` holds the event, and goes into the journal instead of it.
        """
        self.state.apply(event)
        self.recorder.pending.append(record or event)
        if not self._unpublished:
            self.loop.call_soon(self.flush)
        self._unpublished.append(event)

    def commit(self, *entries: Entry) -> None:
        """Journal all that has happened, and these entries. No work starts until what led to it is committed.

        If the journal cannot be written, the run fails and this raises CancelledError.
        """
        self.recorder.pending += entries
        try:
            self.recorder.commit()
        except StoreError as error:
            self.fail_unrecorded(error)

    def fail_unrecorded(self, error: StoreError) -> NoReturn:
        self.on_error(unrecorded(error))
        raise asyncio.CancelledError from None

    def log(self, level: Level, task_id: str | None, message: str) -> None:
        self.flush()
        self._write_log(lambda: self._logger.write(level, task_id, self.state.mask(message)))

    def log_header(self) -> None:
        self._write_log(lambda: log_header(self._logger, self._spec, self.state))

    def flush(self) -> None:
        with contextlib.suppress(asyncio.CancelledError):
            self.commit()
        events, self._unpublished = self._unpublished, []
        if events:
            self._write_log(lambda: self._publish(events))

    def finish(self, end: RunEnd) -> None:
        """Record and publish the run's end."""
        self.flush()
        end = RunEnd(end.run_id, RunStatus.FAILED if self.state.reason else end.status, end.abort_reason, end.reason)
        try:
            self.recorder.finish(end)
        except StoreError as error:
            self.emit(RunError(end.run_id, str(unrecorded(error))))
            end = RunEnd(end.run_id, RunStatus.FAILED)
        self.emit(end)
        self.flush()
        self.close_log()

    def close_log(self) -> None:
        with contextlib.suppress(OSError):  # It was reported when it first failed.
            self._logger.close()

    def _publish(self, events: list[Event]) -> None:
        for watcher in self.watchers:
            for event in events:
                watcher(event)
        # As in Tagma, listeners get only log lines from a run that its first hook blocked.
        is_delivered = self.listeners and (self.state.started_at or self.state.has_error)
        for event in events:
            try:
                log_event(self._logger, event, self.state)
            finally:
                if is_delivered:
                    self._for_listeners.append(event)

    def _write_log(self, write: Callable[[], object]) -> None:
        """Write to the log, then give listeners the new lines and events in the order of the log."""
        self._logger.on_record = self._note_line if self.listeners else None
        try:
            write()
            self._logger.flush()
        except OSError as error:
            self.on_error(error)
        if self._for_listeners:
            events, self._for_listeners = self._for_listeners, []
            self.listeners.deliver(events)

    def _note_line(self, record: LogRecord) -> None:
        self._for_listeners.append(TaskLog(self.state.run_id, *record))

    def _warn(self, message: str) -> None:
        with contextlib.suppress(Warning):
            warnings.warn(self.state.mask(message), RuntimeWarning, stacklevel=1)
