"""Keeping clicks and interrupts working while a cell waits for a run."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import queue
import signal
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from ..engine.model.events import ApprovalRequested, Event, TaskReady
from ..engine.run.control import RunControl
from .front_end import in_voila
from .output import RunOutput
from .waiting import Waiter

_SECONDS_BEFORE_VIEW = 0.2
_COMM_MESSAGES = ("comm_open", "comm_msg", "comm_close")


def someone_can_click(kernel: Any) -> bool:
    """False under nbclient, nbconvert and papermill, which all send `allow_stdin: false`. So does Voila."""
    return in_voila() or bool(kernel.get_parent("shell").get("content", {}).get("allow_stdin"))


@contextlib.contextmanager
def on_interrupt(handler: Callable[[], object]) -> Iterator[None]:
    """The kernel's own handler neither wakes an idle loop nor handles a second interrupt."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, lambda *_: handler())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


class CommTap:
    """Takes widgets' messages out of the queue behind the running cell.

    Before 7.4, ipykernel holds them until the cell ends. From 7.4 it delivers them to a cell that awaits, but not
    to one that blocks, and without the `idle` status that ipywidgets waits for. All comms are tapped, not only
    ours, since a reloaded page asks for its widgets over one of its own.
    """

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._stream = kernel.shell_stream
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._users = 0
        self._cell: dict[str, Any] = {}
        """The running cell's request. In a queued callback, ipykernel 7.0 cannot say which that is."""
        self._kernel_callback: Any = None

    @contextlib.contextmanager
    def open(self) -> Iterator[None]:
        self._users += 1
        self._cell = self._kernel.get_parent("shell")
        if self._users == 1:
            self._kernel_callback = (
                self._kernel_callback or self._stream._recv_callback
            )  # pyzmq has no public way to read it.
            self._listen(self._route)
        try:
            yield
        finally:
            self._users -= 1
            if not self._users:
                self._listen(self._kernel_callback)

    def pump(self) -> None:
        """Deliver messages while the main thread is blocked, and so not running the event loop."""
        if self._is_on_main_loop():
            self._stream.flush(1)  # zmq.POLLIN
        self._deliver()

    def _is_on_main_loop(self) -> bool:
        return self._stream.io_loop is self._kernel.io_loop

    def _listen(self, callback: Any) -> None:
        if self._is_on_main_loop():
            self._stream.on_recv(callback, copy=False)
        else:
            self._stream.io_loop.add_callback(self._stream.on_recv, callback, copy=False)

    def _route(self, frames: Any) -> Any:
        session = self._kernel.session
        identities, parts = session.feed_identities(frames, copy=False)
        if session.deserialize(parts, content=False, copy=False)["header"]["msg_type"] not in _COMM_MESSAGES:
            return self._kernel_callback(frames)
        self._inbox.put((identities, parts))
        self._kernel.io_loop.add_callback(self._deliver)
        return None

    def _deliver(self) -> None:
        with contextlib.suppress(queue.Empty):
            while True:
                identities, parts = self._inbox.get_nowait()
                self._handle(identities, self._kernel.session.deserialize(parts, content=True, copy=False))

    def _handle(self, identities: Any, message: dict[str, Any]) -> None:
        kernel = self._kernel
        kernel.shell_handlers[message["header"]["msg_type"]](self._stream, identities, message)
        self._publish("idle", message)
        if self._users:
            self._publish("busy", self._cell)

    def _publish(self, state: str, parent: dict[str, Any]) -> None:
        self._kernel.session.send(self._kernel.iopub_socket, "status", {"execution_state": state}, parent=parent)


class KernelWaiter(Waiter):
    """`run.wait()` and `await run` in a notebook."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self.tap = CommTap(kernel)
        self.from_magic: weakref.WeakSet[RunControl] = weakref.WeakSet()

    def block(self, control: RunControl, timeout: float | None) -> None:
        if threading.current_thread() is not threading.main_thread():
            return super().block(control, timeout)
        self._suspend_if_unattended(control)
        return self.pump_until(control.done, timeout)

    def run_to_end(self, control: RunControl) -> None:
        """A resume or rerun of a cell's run gets a view at once. Any other run gets one when it needs a person."""
        if threading.current_thread() is not threading.main_thread():
            return super().run_to_end(control)
        can_click, outputs = someone_can_click(self._kernel), []
        if control.prepared.mode.cell:
            self.from_magic.add(control)
            outputs.append(RunOutput(control, is_live=can_click))
        elif can_click and not control.prepared.options.get("gateway"):
            self._when_person_is_needed(control, lambda: outputs.append(RunOutput(control, is_live=True)))
        with self.tap.open():
            super().run_to_end(control)
            for output in outputs:
                self.pump_until(output.is_final, None)
        return None

    def _when_person_is_needed(self, control: RunControl, show: Callable[[], object]) -> None:
        """A gate that was answered in advance, or at once by a listener, needs nobody."""
        context = contextvars.copy_context()  # The kernel uses it to route output to this cell.
        show_once = functools.cache(lambda: context.run(show))

        def check() -> None:
            if control.state.gates or control.state.ready:
                show_once()

        def on_event(event: Event) -> None:
            if type(event) in (ApprovalRequested, TaskReady):
                control.call_later(_SECONDS_BEFORE_VIEW, check)

        control.watch(on_event)

    def pump_until(self, done: concurrent.futures.Future[Any], timeout: float | None) -> None:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        with self.tap.open():
            while not done.done() and time.monotonic() < deadline:
                concurrent.futures.wait([done], 0.01)
                self.tap.pump()

    async def wait(self, control: RunControl) -> None:
        if threading.current_thread() is not threading.main_thread():
            return await super().wait(control)
        self._suspend_if_unattended(control)
        done = asyncio.wrap_future(control.done)
        with self.tap.open():
            while not done.done():
                await asyncio.wait([done], timeout=0.2)  # An interrupt is noticed only when the loop wakes.
        return None

    def _suspend_if_unattended(self, control: RunControl) -> None:
        """A later cell may still answer a background run's gate, but not once the notebook waits for that run."""
        if control in self.from_magic and not someone_can_click(self._kernel):
            control.leave_unattended()
