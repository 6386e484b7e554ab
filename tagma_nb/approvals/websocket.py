"""Answering requests over a WebSocket, with the messages of Tagma's own adapter."""

import asyncio
import json
import secrets
import socket
import time
from collections import deque
from concurrent.futures import Future
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import parse_qs, urlsplit

import msgspec
from pydantic.alias_generators import to_camel

from ..process import LoopThread
from .gateway import ApprovalGateway, GatewayEvent
from .messages import AnswerError

if TYPE_CHECKING:
    from websockets.asyncio.server import ServerConnection
    from websockets.http11 import Request, Response

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_MAX_MESSAGE_LENGTH = 4096
_MAX_MESSAGES_PER_SECOND = 10


class _Resolve(msgspec.Struct, rename="camel"):
    type: Literal["resolve"]
    approval_id: str
    outcome: Literal["approved", "rejected"]
    actor: str | None = None
    reason: str | None = None
    value: Any = None


class WebSocketAdapter:
    """A server on a thread of its own. Clients connect to `url`, which holds the `token`."""

    def __init__(self, gateway: ApprovalGateway, hostname: str, port: int, token: str, allow_any_origin: bool) -> None:
        if hostname not in _LOOPBACK:
            raise ValueError(f"the adapter listens on loopback only, not on `{hostname}`. Reach it through a tunnel.")
        host, family = ("::1", socket.AF_INET6) if hostname == "::1" else ("127.0.0.1", socket.AF_INET)
        listener = socket.create_server((host, port), family=family)
        self.port: int = listener.getsockname()[1]
        self.token = token
        self.url = f"ws://{'[::1]' if hostname == '::1' else host}:{self.port}/?token={token}"
        self._gateway = gateway
        self._allow_any_origin = allow_any_origin
        self._clients: set[ServerConnection] = set()
        self._stop: Future[None] = Future()
        self._stopped = LoopThread("tagma-ws").run(self._serve(listener))

    def detach(self) -> None:
        if not self._stop.done():
            self._stop.set_result(None)
        self._stopped.result()

    async def _serve(self, listener: socket.socket) -> None:
        from websockets.asyncio.server import broadcast, serve

        loop = asyncio.get_running_loop()
        unsubscribe = self._gateway.subscribe(
            lambda event: loop.call_soon_threadsafe(broadcast, self._clients, _encode_event(event))
        )
        async with serve(self._serve_client, sock=listener, process_request=self._authorize, close_timeout=1):
            await asyncio.wrap_future(self._stop)
            unsubscribe()

    def _authorize(self, connection: "ServerConnection", request: "Request") -> "Response | None":
        origins = request.headers.get_all("Origin")
        if not self._allow_any_origin and not all(map(_is_loopback, origins)):
            return connection.respond(HTTPStatus.FORBIDDEN, "This origin may not answer approvals.\n")
        offered = request.headers.get_all("x-tagma-token") or parse_qs(request.path.partition("?")[2]).get(
            "token", [""]
        )
        if not secrets.compare_digest(offered[0].encode(errors="replace"), self.token.encode()):
            return connection.respond(HTTPStatus.UNAUTHORIZED, "The token is missing or wrong.\n")
        return None

    async def _serve_client(self, connection: "ServerConnection") -> None:
        from websockets.exceptions import ConnectionClosed

        recent: deque[float] = deque(maxlen=_MAX_MESSAGES_PER_SECOND + 1)
        self._clients.add(connection)
        try:
            await connection.send(
                json.dumps({"type": "pending", "requests": list(map(_to_wire, self._gateway.pending()))})
            )
            async for message in connection:
                recent.append(time.monotonic())
                too_fast = len(recent) > _MAX_MESSAGES_PER_SECOND and recent[-1] - recent[0] < 1
                if error := self._handle_message(message, too_fast):
                    await connection.send(json.dumps({"type": "error", "message": error}))
        except ConnectionClosed:
            pass
        finally:
            self._clients.discard(connection)

    def _handle_message(self, message: str | bytes, too_fast: bool) -> str | None:
        if len(message) > _MAX_MESSAGE_LENGTH:
            return f"message too large: the limit is {_MAX_MESSAGE_LENGTH} characters"
        if too_fast:
            return f"rate limit exceeded: {_MAX_MESSAGES_PER_SECOND} messages a second"
        try:
            asked = msgspec.json.decode(message, type=_Resolve)
            actor = asked.actor or "websocket"
            if self._gateway.resolve(
                asked.approval_id, asked.outcome, actor=actor, reason=asked.reason, value=asked.value
            ):
                return None
        except (msgspec.ValidationError, AnswerError) as error:
            return f"invalid message: {error}"
        except (msgspec.DecodeError, RecursionError):
            return "invalid JSON"
        return f"approval {asked.approval_id} is unknown or already resolved"


def attach_websocket_approval_adapter(
    gateway: ApprovalGateway,
    *,
    port: int = 3000,
    hostname: str = "localhost",
    token: str | None = None,
    allow_any_origin: bool = False,
) -> WebSocketAdapter:
    """Serve the gateway's requests on loopback. Without a `token` one is generated; port 0 takes any free port."""
    return WebSocketAdapter(gateway, hostname, port, token or secrets.token_urlsafe(24), allow_any_origin)


def _is_loopback(origin: str) -> bool:
    try:
        return urlsplit(origin).hostname in _LOOPBACK
    except ValueError:
        return False


def _to_wire(message: msgspec.Struct) -> dict[str, Any]:
    fields = msgspec.to_builtins(message, enc_hook=str)
    return {to_camel(name): value for name, value in fields.items() if value is not None}


def _encode_event(event: GatewayEvent) -> str:
    message = {"type": f"approval_{event.type}", "request": _to_wire(event.request)}
    if event.decision and event.type == "resolved":
        message["decision"] = _to_wire(event.decision)
    return json.dumps(message | ({"reason": event.reason} if event.type == "aborted" else {}))
