"""The one handle by which code outside the engine steers a run."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...approvals import ApprovalRequest
from ...process.loop_thread import running_loop
from ..model.events import Listener
from .runner import Runner


class RunControl:
    """Its methods may be called from any thread. Once the run has ended, those that steer it do nothing."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._bus, self._gates = runner, runner.bus, runner.services.gates
        self.prepared, self.spec, self.state = runner.prepared, runner.prepared.spec, runner.state
        self.done = runner.done
        self.gateway = self._gates.gateway

    @property
    def is_on_current_loop(self) -> bool:
        return running_loop() is self._bus.loop

    def start(self) -> None:
        self._runner.start()

    def stop(self, why: str, *, force: bool = False) -> None:
        """`force` stops the closing hooks too."""
        self._bus.call_soon(self._runner.stop, why, force)

    def leave_unattended(self) -> None:
        """Nobody can answer any more, so the run is suspended once only gates are left."""
        self._bus.call_soon(self._runner.leave_unattended)

    def step(self, task: int | None) -> None:
        """Let a held task go: this one, or the one that has waited longest."""
        root = self._runner.root
        self._bus.call_soon(lambda: root.group.submit(root.scheduler.step(task)))

    def stop_stepping(self) -> None:
        root = self._runner.root
        self._bus.call_soon(lambda: root.group.submit(root.scheduler.stop_stepping()))

    def open_requests(self, step_id: str) -> list[ApprovalRequest]:
        return self._gates.open_requests(step_id)

    def has_asked(self, step_id: str) -> bool:
        """Whether the step has opened a gate in this run."""
        return step_id in self._gates.have_opened

    def has_written(self, path: Path) -> bool:
        """Whether one of its tasks was seen to write this file."""
        return self._runner.services.baseline.resources.was_written(path)

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """For a user's listener. Returns the function that unsubscribes."""
        return self._bus.listeners.add(listener)

    def watch(self, view: Listener) -> None:
        """For our own views, which are called on the run's loop and must not block or raise."""
        self._bus.watchers.append(view)

    def call_soon(self, function: Callable[..., object], *arguments: Any) -> None:
        """Call a function on the run's loop, where its state holds still."""
        self._bus.call_soon(function, *arguments)

    def call_later(self, seconds: float, function: Callable[[], object]) -> None:
        self._bus.call_soon(self._bus.loop.call_later, seconds, function)


PendingLaunch = Callable[[], RunControl]
"""The part of a launch that hashes and stores variables. It blocks, on any thread, and must be called once."""
