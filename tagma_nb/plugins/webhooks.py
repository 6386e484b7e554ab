"""The one webhook server, for `start_on` and for the task trigger. Each port has a thread, and any number of paths."""

import asyncio
import contextlib
import hmac
import json
import threading
import urllib.parse
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, NamedTuple

from aiohttp import web

from ..process import LoopThread, in_thread
from ..spec.problems import TagmaError

_SIGNATURE_HEADERS = ("X-Tagma-Signature", "X-Hub-Signature-256")

Receiver = Callable[[Any], tuple[int, Mapping[str, Any]]]
"""Called on a thread with the request's body. Returns the response's status and JSON."""


class Address(NamedTuple):
    host: str
    port: int
    path: str
    secret: str | None
    max_body_bytes: int


class _Route(NamedTuple):
    address: Address
    receivers: list[Receiver]


class _Port:
    def __init__(self, host: str, port: int) -> None:
        self.routes: dict[str, _Route] = {}
        self._stop: Future[None] = Future()
        is_open: Future[None] = Future()
        self._stopped = LoopThread("tagma-webhook").run(self._serve(host, port, is_open))
        wait([is_open, self._stopped], return_when=FIRST_COMPLETED)
        try:
            if not is_open.done():
                self._stopped.result()
        except OSError as error:
            raise TagmaError(f"cannot listen on {host}:{port}: {error.strerror}. Choose another `port`.") from None

    def close(self) -> None:
        self._stop.set_result(None)
        self._stopped.result()

    async def _serve(self, host: str, port: int, is_open: Future[None]) -> None:
        runner = web.ServerRunner(web.Server(self._handle, auto_decompress=False), shutdown_timeout=2)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port).start()
            is_open.set_result(None)
            await asyncio.wrap_future(self._stop)
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        status, body = await self._answer(request)
        return web.json_response({"error": body} if isinstance(body, str) else body, status=status)

    async def _answer(self, request: web.BaseRequest) -> tuple[int, Mapping[str, Any] | str]:
        route = self.routes.get(request.path)
        if route is None:
            return 404, "no webhook has this path"
        if request.method != "POST":
            return 405, "a webhook takes POST"
        address, body = route.address, bytearray()
        async for piece in request.content.iter_any():
            body += piece
            if len(body) > address.max_body_bytes:
                return 413, f"the body is past the limit of {address.max_body_bytes:,} bytes"
        if address.secret and not _is_signed(request.headers, bytes(body), address.secret):
            return 401, f"{_SIGNATURE_HEADERS[0]} must be `sha256=` and the hex HMAC of the body"
        if not address.secret and "Origin" in request.headers:
            return 403, "a web page may not call a webhook that has no secret"
        try:
            payload = _parsed(bytes(body), request.content_type)
        except (ValueError, RecursionError):
            return 400, "the body must be JSON, or a form"
        if request.headers.get("X-GitHub-Event") == "ping":
            return 200, {}
        for receiver in list(route.receivers):
            if (reply := await in_thread(receiver, payload))[0] != 409:
                return reply
        return 409, "nothing is waiting for this webhook"


_ports: dict[tuple[str, int], _Port] = {}
_lock = threading.Lock()


@contextlib.contextmanager
def listening(address: Address, receiver: Receiver) -> Iterator[None]:
    """A request goes to the first receiver of its path that does not answer 409. This blocks, and raises TagmaError."""
    with _lock:
        port = _ports.get(address[:2]) or _ports.setdefault(address[:2], _Port(address.host, address.port))
        route = port.routes.setdefault(address.path, _Route(address, []))
        if route.address != address:
            raise TagmaError(f"{address.path} on port {address.port} is in use with another secret or limit.")
        route.receivers.append(receiver)
    try:
        yield
    finally:
        with _lock:
            route.receivers.remove(receiver)
            if not route.receivers:
                del port.routes[address.path]
            if not port.routes:
                _ports.pop(address[:2]).close()


def _parsed(body: bytes, content_type: str) -> Any:
    """`curl -d` calls JSON a form too. GitHub's form has its JSON in the field `payload`. Raises ValueError."""
    if content_type != "application/x-www-form-urlencoded" or body.lstrip()[:1] in b"{[":
        return json.loads(body or b"{}")
    fields = urllib.parse.parse_qs(body.decode(), keep_blank_values=True, strict_parsing=True, errors="strict")
    if list(fields) == ["payload"]:
        return json.loads(fields["payload"][0])
    return {name: values if len(values) > 1 else values[0] for name, values in fields.items()}


def _is_signed(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
    expected = f"sha256={hmac.new(secret.encode(), body, 'sha256').hexdigest()}".encode()
    given = (headers.get(name, "").encode(errors="replace") for name in _SIGNATURE_HEADERS)
    return any(hmac.compare_digest(each, expected) for each in given)
