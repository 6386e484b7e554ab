"""The asyncio tasks on which a pipeline's work runs.

A lane that ends one piece of work goes straight on to the first that follows from it. So a chain of tasks is one
asyncio task, and the loop's turns between them are saved.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, TypeVar

from ..process import wait_out
from .instructions import Instruction
from .patched_asyncio import mend_current_task

T = TypeVar("T")
Work = Coroutine[Any, Any, list[Instruction]]

_LONGEST_TURN = 0.005


class Lanes:
    def __init__(
        self,
        carry_out: Callable[[list[Instruction]], Iterator[tuple[Work, bool]]],
        on_idle: Callable[[bool], None],
        on_fault: Callable[[Exception], None],
    ) -> None:
        mend_current_task()
        self._carry_out, self._on_idle, self._on_fault = carry_out, on_idle, on_fault
        self._lanes: set[asyncio.Task[Any]] = set()
        self._in_work: dict[asyncio.Task[Any], bool] = {}
        """The lanes that have begun, each with whether it is in a hook. One that has not cannot take a cancellation."""
        self._waiting = 0
        self._is_idle = False
        self._is_over = False
        self._deferred: list[Instruction] | None = []
        self._drained: asyncio.Future[None] | None = None

    def __len__(self) -> int:
        return len(self._lanes)

    @property
    def have_begun(self) -> bool:
        return self._deferred is None

    async def run(self, begin: Callable[[], list[Instruction]]) -> None:
        """Until `finish` has been called and every lane has ended."""
        self._drained = asyncio.get_running_loop().create_future()
        early, self._deferred = self._deferred or [], None
        self.spread(early + begin())
        await wait_out(self._drained)

    def spread(self, instructions: list[Instruction]) -> None:
        """Carry out instructions that did not come from a lane's own work."""
        if self._deferred is not None:
            self._deferred += instructions
            return
        try:
            for work in list(self._carry_out(instructions)):
                self._open(work)
        except Exception as error:
            self._on_fault(error)
        self._review()

    def finish(self) -> None:
        self._is_over = True
        self._review()

    def cancel(self, *, hooks_too: bool = False) -> None:
        for lane, is_hook in self._in_work.items():
            if (hooks_too or not is_hook) and lane is not asyncio.current_task():
                lane.cancel()

    async def cancellable(self, work: Coroutine[Any, Any, T], *, is_hook: bool = False) -> T | None:
        """Await work that is outside the lanes, where `cancel` can reach it. If it does, this gives None."""
        task = asyncio.current_task()
        assert task
        self._in_work[task] = is_hook
        try:
            return await work
        except asyncio.CancelledError:
            task.uncancel()
            return None
        finally:
            del self._in_work[task]

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        self.count_waiting(1)
        try:
            yield
        finally:
            self.count_waiting(-1)

    def count_waiting(self, change: int) -> None:
        self._waiting += change
        self._review()

    def _open(self, work: tuple[Work, bool]) -> None:
        self._lanes.add(asyncio.create_task(self._drive(work)))

    async def _drive(self, work: tuple[Work, bool] | None) -> None:
        lane = asyncio.current_task()
        assert lane
        turn_ends = time.monotonic() + _LONGEST_TURN
        try:
            while work:
                self._in_work[lane] = work[1]
                instructions = await work[0]
                del self._in_work[lane]
                while lane.cancelling():
                    lane.uncancel()
                following = iter(list(self._carry_out(instructions)))
                work = next(following, None)
                for other in following:
                    self._open(other)
                if work and time.monotonic() > turn_ends:  # Work that never waits must not hold up the loop.
                    with contextlib.suppress(asyncio.CancelledError):
                        await asyncio.sleep(0)
                    turn_ends = time.monotonic() + _LONGEST_TURN
        except Exception as error:
            self._on_fault(error)
        finally:
            self._in_work.pop(lane, None)
            self._lanes.discard(lane)
            self._review()

    def _review(self) -> None:
        is_idle = 0 < len(self._lanes) <= self._waiting
        if is_idle != self._is_idle:
            self._is_idle = is_idle
            self._on_idle(is_idle)
        if self._is_over and not self._lanes and self._drained and not self._drained.done():
            self._drained.set_result(None)
