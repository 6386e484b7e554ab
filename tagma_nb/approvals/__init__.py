"""Approvals and questions: the gateway that holds them, and the adapters through which people answer."""

from .gateway import ApprovalGateway, GatewayEvent
from .messages import AnswerError, ApprovalRequest, Decision, DecisionOutcome, FormField
from .terminal import TerminalAdapter, attach_stdin_approval_adapter
from .websocket import WebSocketAdapter, attach_websocket_approval_adapter

InMemoryApprovalGateway = ApprovalGateway

__all__ = [
    "AnswerError",
    "ApprovalGateway",
    "ApprovalRequest",
    "Decision",
    "DecisionOutcome",
    "FormField",
    "GatewayEvent",
    "InMemoryApprovalGateway",
    "TerminalAdapter",
    "WebSocketAdapter",
    "attach_stdin_approval_adapter",
    "attach_websocket_approval_adapter",
]
