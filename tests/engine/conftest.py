import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture
def hook(monkeypatch):
    """A service on loopback that takes messages. TEAM_URL is its address."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            fields = json.loads(body)
            server.got.append(fields.get("message") or fields.get("content") or fields["text"])
            server.may_answer.wait(60)
            if status := server.statuses.pop(0) if server.statuses else 200:
                self.send_response(status)
                self.end_headers()
                self.wfile.write(b'{"ok": true}')

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.got, server.statuses, server.may_answer = [], [], threading.Event()
        server.may_answer.set()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        monkeypatch.setenv("TEAM_URL", f"json://127.0.0.1:{server.server_port}/hidden-token")
        yield server
        server.may_answer.set()
        server.shutdown()
