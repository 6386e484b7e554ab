"""The open requests of one or more runs. Every method may be called from any thread."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, get_args

from ..process import settle
from .messages import ApprovalRequest, Decision, DecisionOutcome

_EVENT_OF: dict[DecisionOutcome, Literal["resolved", "expired", "aborted"]] = {
    "approved": "resolved",
    "rejected": "resolved",
    "timeout": "expired",
    "aborted": "aborted",
}


class GatewayEvent(NamedTuple):
    type: Literal["requested", "resolved", "expired", "aborted"]
    request: ApprovalRequest
    decision: Decision | None = None

    @property
    def reason(self) -> str | None:
        return self.decision.reason if self.decision else None


class ApprovalGateway:
    def __init__(self) -> None:
        self._open: dict[str, tuple[ApprovalRequest, asyncio.Future[Decision]]] = {}
        self._listeners: dict[object, Callable[[GatewayEvent], object]] = {}

    async def request(self, request: ApprovalRequest | None = None, /, **fields: Any) -> Decision:
        """Open a request, given whole or as its fields, and wait. Expiry and abort are decisions, not errors."""
        request = request or ApprovalRequest(**fields)
        loop = asyncio.get_running_loop()
        decided: asyncio.Future[Decision] = loop.create_future()
        self._open[request.id] = request, decided
        expiry = (
            loop.call_later(request.timeout_ms / 1000, self.resolve, request.id, "timeout")
            if request.timeout_ms
            else None
        )
        self._emit(GatewayEvent("requested", request))
        try:
            return await decided
        finally:
            if expiry:
                expiry.cancel()
            self.resolve(request.id, "aborted", reason="the run stopped waiting")

    def resolve(
        self,
        approval_id: str,
        outcome: DecisionOutcome,
        *,
        actor: str | None = None,
        reason: str | None = None,
        value: Any = None,
    ) -> bool:
        """Decide a request. False means that it is unknown or already decided: the first answer wins.

        `value` answers a question. If it does not fit, this raises AnswerError and the request stays open.
        """
        if outcome not in get_args(DecisionOutcome):
            raise ValueError(f"the outcome must be 'approved' or 'rejected', not {outcome!r}.")
        entry = self._open.get(approval_id)
        if entry is None:
            return False
        request, decided = entry
        decision = Decision(
            approval_id, outcome, actor, reason or None, request.check(value) if outcome == "approved" else None
        )
        if self._open.pop(approval_id, None) is None:
            return False
        with contextlib.suppress(RuntimeError):  # The asker's loop has closed.
            decided.get_loop().call_soon_threadsafe(settle, decided, decision)
        self._emit(GatewayEvent(_EVENT_OF[outcome], request, decision))
        return True

    def pending(self) -> list[ApprovalRequest]:
        """The open requests, oldest first."""
        return [request for request, _ in list(self._open.values())]

    def is_open(self, approval_id: str) -> bool:
        return approval_id in self._open

    def abort_all(self, reason: str) -> None:
        for request in self.pending():
            self.resolve(request.id, "aborted", reason=reason)

    def subscribe(self, listener: Callable[[GatewayEvent], object]) -> Callable[[], object]:
        """Returns the function that unsubscribes."""
        token = object()
        self._listeners[token] = listener
        return lambda: self._listeners.pop(token, None)

    def _emit(self, event: GatewayEvent) -> None:
        for listener in list(self._listeners.values()):
            try:
                listener(event)
            except Exception:
                logging.getLogger("tagma_nb").exception("A gateway listener raised")
