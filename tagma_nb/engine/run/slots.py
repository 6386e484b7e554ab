"""Giving up a `max_concurrency` slot while waiting for a person, and taking one again afterwards."""

import asyncio

from ...process import settle
from ..schedule.scheduler import Scheduler
from .task_group import TaskGroup

StepKey = tuple[int, int | None]
"""A task's index, and its item if it is one."""


class Slots:
    def __init__(self, scheduler: Scheduler, group: TaskGroup, outer: "tuple[Slots, StepKey] | None") -> None:
        """`outer` is the `uses` task around this pipeline, which holds one slot for all of it."""
        self._scheduler, self._group, self._outer = scheduler, group, outer
        self._wanted: dict[StepKey, asyncio.Future[None]] = {}
        self._has_released_outer = False
        self._acquiring_outer: asyncio.Future[None] | None = None

    def release(self, step: StepKey) -> None:
        self._group.submit(self._scheduler.paused(*step))

    async def acquire(self, step: StepKey) -> None:
        granted = self._wanted[step] = asyncio.get_running_loop().create_future()
        self._group.submit(self._scheduler.unpaused(*step))
        await granted

    def grant(self, step: StepKey) -> None:
        settle(self._wanted.pop(step), None)

    def on_idle(self, is_idle: bool) -> None:
        """While all of an inner pipeline waits for people, so does the `uses` task around it."""
        assert self._outer
        slots, step = self._outer
        if is_idle and not self._has_released_outer:
            self._has_released_outer = True
            slots.release(step)
        slots._group.count_waiting(1 if is_idle else -1)

    async def acquire_outer(self) -> None:
        """After a gate, wait until every `uses` task around this pipeline has its slot again."""
        if self._outer and self._has_released_outer:
            self._has_released_outer = False
            self._acquiring_outer = asyncio.ensure_future(self._acquire_from_outermost(*self._outer))
        if self._acquiring_outer:
            await asyncio.shield(self._acquiring_outer)

    def close(self) -> None:
        if self._acquiring_outer:
            self._acquiring_outer.cancel()

    @staticmethod
    async def _acquire_from_outermost(slots: "Slots", step: StepKey) -> None:
        await slots.acquire_outer()
        await slots.acquire(step)
