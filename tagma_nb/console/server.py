"""The console over HTTP: one page, its script, and a WebSocket that carries all the rest."""

import asyncio
import contextlib
import hmac
import json
import re
import secrets
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Self

from aiohttp import WSMsgType, web

from ..engine.journal.entries import encode
from ..process import LoopThread
from ..spec.problems import TagmaError
from ..store.console_address import announce_console
from ..views.resources import stylesheet, widget_script
from .visit import Visit
from .workspace import Workspace

USUAL_PORT = 8246
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
"""With any port, since an SSH tunnel may have another at its near end."""
_LARGEST_REQUEST = 32 * 1024**2
_NO_TOKEN = "Open the link that `tagma ui` printed, which has the token. After that, this link works too."
_HEADERS = {
    # HTML that a task displayed can run no script, fetch nothing and submit nothing.
    "Content-Security-Policy": "default-src 'none'; script-src 'self' blob:; style-src 'unsafe-inline'; "
    "img-src data:; connect-src 'self'; form-action 'none'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_PAGE = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Tagma</title>
<link rel="icon" href="data:,">
<style>{stylesheet("looks.css", "shared.css", "graph.css", "view.css", "console.css")}</style>
<script type="module" src="/console.js"></script>
<body class="tg-standalone"></body>
</html>"""
_SCRIPT = widget_script("console-page.js").replace("export default () => loadModules(", "loadModules(")


class ConsoleServer:
    """Listens on loopback, on a thread of its own. Without a port it takes the usual one, or else any that is free."""

    def __init__(self, workspace: Workspace, port: int | None = None) -> None:
        self.token = secrets.token_urlsafe(24)
        self.url = ""
        self._workspace = workspace
        self._ports = [USUAL_PORT, 0] if port is None else [port]
        self._cookie = ""
        self._sockets: set[web.WebSocketResponse] = set()
        self._stop: Future[None] = Future()
        self._cleanup = contextlib.ExitStack()

    @property
    def link(self) -> str:
        return f"{self.url}/?token={self.token}"

    def __enter__(self) -> Self:
        """Raises TagmaError."""
        is_open: Future[None] = Future()
        stopped = LoopThread("tagma-console").run(self._serve(is_open))
        wait([is_open, stopped], return_when=FIRST_COMPLETED)
        if not is_open.done():
            stopped.result()
        with contextlib.ExitStack() as undo:
            undo.callback(stopped.result)
            undo.callback(self._stop.set_result, None)
            undo.enter_context(announce_console(self._workspace.workdir, self.url))
            self._cleanup = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    async def _serve(self, is_open: Future[None]) -> None:
        runner = web.ServerRunner(web.Server(self._handle, access_log=None), shutdown_timeout=1)
        await runner.setup()
        try:
            port = await self._listen(runner)
            self.url, self._cookie = f"http://127.0.0.1:{port}", f"tagma-{port}"  # Ports share their cookies.
            is_open.set_result(None)
            await asyncio.wrap_future(self._stop)
            await asyncio.gather(*(each.close() for each in self._sockets))
        finally:
            await runner.cleanup()

    async def _listen(self, runner: web.ServerRunner) -> int:
        for port in self._ports:
            try:
                await web.TCPSite(runner, "127.0.0.1", port).start()
                return int(runner.addresses[0][1])
            except OSError as error:
                why = error.strerror
        raise TagmaError(f"cannot listen on port {port}: {why}. Choose another with `--port`.")

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if refusal := self._refusal(request):
            return web.Response(status=403, text=refusal, headers=_HEADERS)
        if request.method != "GET":
            return web.Response(status=405, text="The console takes only GET.", headers=_HEADERS)
        if request.path == "/socket":
            return await self._talk(request)
        if request.path == "/console.js":
            return web.Response(text=_SCRIPT, content_type="text/javascript", headers=_HEADERS)
        response = web.Response(text=_PAGE, content_type="text/html", headers=_HEADERS)
        # Not `Strict`, which would keep it from a link that is followed from a message.
        response.set_cookie(self._cookie, self.token, httponly=True, samesite="Lax")
        return response

    def _refusal(self, request: web.BaseRequest) -> str | None:
        host = request.headers.get("Host", "")
        if not _LOOPBACK.fullmatch(host):
            return "The console answers only to 127.0.0.1 and localhost."
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            return "The console does not answer the pages of another origin."
        given = request.query.get("token", ""), request.cookies.get(self._cookie, "")
        is_known = any(hmac.compare_digest(each.encode(errors="replace"), self.token.encode()) for each in given)
        return None if is_known else _NO_TOKEN

    async def _talk(self, request: web.BaseRequest) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(timeout=1, heartbeat=30, compress=False, max_msg_size=_LARGEST_REQUEST)
        await socket.prepare(request)
        loop, outgoing = asyncio.get_running_loop(), asyncio.Queue[str]()

        def send(news: dict[str, Any]) -> None:
            with contextlib.suppress(RuntimeError):  # The loop is closed, so nobody is left to tell.
                loop.call_soon_threadsafe(outgoing.put_nowait, encode(news).decode())

        async def write() -> None:
            with contextlib.suppress(ConnectionError):
                while True:
                    await socket.send_str(await outgoing.get())

        visit, writer = Visit(self._workspace, send), asyncio.create_task(write())
        self._sockets.add(socket)
        try:
            async for message in socket:
                with contextlib.suppress(ValueError, RecursionError):
                    if message.type is WSMsgType.TEXT and isinstance(parsed := json.loads(message.data), dict):
                        visit.receive(parsed)
        finally:
            self._sockets.discard(socket)
            writer.cancel()
            visit.close()
        return socket
