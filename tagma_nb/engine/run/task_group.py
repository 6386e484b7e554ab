"""The asyncio tasks that a pipeline's work runs on.

A worker that finishes one piece of work goes straight on to the first that follows from it. So a chain of tasks is one
asyncio task, which saves the loop's turns between them.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, NamedTuple, TypeVar

from ...process import wait_out
from ..schedule.instructions import Instruction
from .patched_asyncio import repair_current_task

T = TypeVar("T")

_LONGEST_TURN = 0.005


class Work(NamedTuple):
    coroutine: Coroutine[Any, Any, list[Instruction]]
    is_hook: bool = False
    """An abort lets hooks finish."""


class TaskGroup:
    _to_work: Callable[[list[Instruction]], Iterator[Work]]

    def __init__(self, on_idle: Callable[[bool], None], on_error: Callable[[Exception], None]) -> None:
        """`on_idle` is told when all the workers are waiting for people, and when that is no longer so."""
        repair_current_task()
        self._on_idle, self._on_error = on_idle, on_error
        self._workers: set[asyncio.Task[Any]] = set()
        self._cancellable: dict[asyncio.Task[Any], bool] = {}
        """The workers that have started, each with whether it is in a hook. The others cannot be cancelled yet."""
        self._waiting = 0
        self._is_idle = False
        self._is_finished = False
        self._deferred: list[Instruction] | None = []
        """What was submitted before `run`."""
        self._drained: asyncio.Future[None] | None = None

    def __len__(self) -> int:
        return len(self._workers)

    @property
    def has_started(self) -> bool:
        return self._deferred is None

    async def run(self, first: list[Instruction], to_work: Callable[[list[Instruction]], Iterator[Work]]) -> None:
        """Returns once `finish` has been called and every worker has ended."""
        self._to_work, self._drained = to_work, asyncio.get_running_loop().create_future()
        deferred, self._deferred = self._deferred or [], None
        self.submit(deferred + first)
        await wait_out(self._drained)

    def submit(self, instructions: list[Instruction]) -> None:
        """Carry out instructions that did not come from a worker's own work."""
        if self._deferred is not None:
            self._deferred += instructions
            return
        try:
            for work in list(self._to_work(instructions)):
                self._start_worker(work)
        except Exception as error:
            self._on_error(error)
        self._check_progress()

    def finish(self) -> None:
        self._is_finished = True
        self._check_progress()

    def cancel(self, *, hooks_too: bool = False) -> None:
        for worker, is_hook in self._cancellable.items():
            if (hooks_too or not is_hook) and worker is not asyncio.current_task():
                worker.cancel()

    async def cancellable(self, work: Coroutine[Any, Any, T], *, is_hook: bool = False) -> T | None:
        """Await work that has no worker, so that `cancel` can reach it. Returns None if it does."""
        task = asyncio.current_task()
        assert task
        self._cancellable[task] = is_hook
        try:
            return await work
        except asyncio.CancelledError:
            task.uncancel()
            return None
        finally:
            del self._cancellable[task]

    @contextlib.contextmanager
    def waiting_for_person(self) -> Iterator[None]:
        self.count_waiting(1)
        try:
            yield
        finally:
            self.count_waiting(-1)

    def count_waiting(self, change: int) -> None:
        self._waiting += change
        self._check_progress()

    def _start_worker(self, work: Work) -> None:
        self._workers.add(asyncio.create_task(self._work(work)))

    async def _work(self, work: Work | None) -> None:
        worker = asyncio.current_task()
        assert worker
        turn_ends = time.monotonic() + _LONGEST_TURN
        try:
            while work:
                self._cancellable[worker] = work.is_hook
                instructions = await work.coroutine
                del self._cancellable[worker]
                while worker.cancelling():
                    worker.uncancel()
                following = iter(list(self._to_work(instructions)))
                work = next(following, None)
                for other in following:
                    self._start_worker(other)
                if work and time.monotonic() > turn_ends:  # Work that never waits must not block the loop.
                    with contextlib.suppress(asyncio.CancelledError):
                        await asyncio.sleep(0)
                    turn_ends = time.monotonic() + _LONGEST_TURN
        except Exception as error:
            self._on_error(error)
        finally:
            self._cancellable.pop(worker, None)
            self._workers.discard(worker)
            self._check_progress()

    def _check_progress(self) -> None:
        is_idle = 0 < len(self._workers) <= self._waiting
        if is_idle != self._is_idle:
            self._is_idle = is_idle
            self._on_idle(is_idle)
        if self._is_finished and not self._workers and self._drained and not self._drained.done():
            self._drained.set_result(None)
