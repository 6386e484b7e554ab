"""A pipeline's `max_cost_usd`."""

from collections.abc import Callable

from ..model.descriptions import format_cost
from ..model.status import AbortReason
from .event_bus import EventBus

_GRACE = 0.25
"""A driver that reports its cost as it returns keeps the answer that it paid for. One that goes on is stopped."""


class Budget:
    def __init__(
        self,
        limit: float | None,
        spent: float,
        outer: "Budget | None",
        bus: EventBus,
        abort: Callable[[AbortReason, str], None],
    ) -> None:
        """What an inner pipeline spends also counts against the `outer` one."""
        self._limit, self._spent, self._outer = limit, spent, outer
        self._bus, self._abort = bus, abort

    @property
    def is_limited(self) -> bool:
        return bool(self._limit or (self._outer and self._outer.is_limited))

    def spend(self, dollars: float) -> None:
        """This may be called from any thread."""
        self._spent += dollars
        if dollars and self._limit:
            self._bus.call_soon(self._bus.loop.call_later, _GRACE, self.enforce)
        if self._outer:
            self._outer.spend(dollars)

    def enforce(self) -> None:
        if self._limit and self._spent >= self._limit:
            self._abort(
                AbortReason.COST, f"the run has cost {format_cost(self._spent)}, and `max_cost_usd` is {self._limit:g}"
            )
        if self._outer:
            self._outer.enforce()
