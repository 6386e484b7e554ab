"""Who is answered, and what a page may touch. Each test talks to a real `tagma ui` without a browser."""

import contextlib
import http.client
import http.server
import json
import threading

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tagma_nb import runs
from tests.support.console import running_console, tagma
from tests.support.waiting import until

pytestmark = pytest.mark.posix

TRAPS = """
import pathlib
pathlib.Path(__file__).with_name("imported").touch()

class Trap:
    def __reduce__(self):
        return pathlib.Path.touch, (pathlib.Path(__file__).with_name("unpickled"),)

def make():
    return Trap()
"""
WITH_CODE = """
plugins: [traps]
tasks:
  - {id: make, python: "traps:make"}
  - {id: tell, command: "echo $SHOP_KEY", secrets: [SHOP_KEY]}
  - {id: ship, command: echo, depends_on: [make, tell], trigger: manual}
"""


@contextlib.contextmanager
def visiting(console):
    """Yields a function that sends a request, and returns all that came up to the page or the text that it wants."""
    with connect(console.link("/socket").replace("http", "ws", 1), proxy=None, max_size=None) as socket:

        def ask(wanted=None, **request):
            socket.send(json.dumps(request))
            news = []
            while not news or not (
                wanted in str(news[-1]) if wanted else news[-1].get("address") == request["address"]
            ):
                news.append(json.loads(socket.recv(30)))
            return news

        yield ask


def test_a_request_with_no_token_or_from_another_origin_gets_nothing(tmp_path):
    def get(path, **headers):
        with contextlib.closing(http.client.HTTPConnection(console.url.removeprefix("http://"))) as connection:
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            return response.status, response.getheader("Set-Cookie"), b"<" in response.read()

    with running_console(tmp_path) as console:
        status, cookie, has_page = get(f"/?token={console.token}")
        assert (status, has_page, "HttpOnly" in cookie) == (200, True, True)
        cookie = cookie.partition(";")[0]
        assert get("/runs", Cookie=cookie)[0] == 200
        for path in ("/", "/runs", "/console.js", "/socket"):
            refused = [
                get(path),
                get(f"{path}?token=wr%C3%B6ng"),
                get(path, Cookie=f"{cookie}x"),
                get(f"{path}?token={console.token}", Origin="http://example.org"),
                get(path, Cookie=cookie, Origin="http://127.0.0.1:1"),
                get(path, Cookie=cookie, Origin="null"),
                get(f"{path}?token={console.token}", Host="example.org"),
            ]
            assert set(refused) == {(403, None, False)}
        socket = f"{console.url}/socket".replace("http", "ws", 1)
        for origin, headers in ((console.url, {}), ("http://127.0.0.1:1", {"Cookie": cookie})):
            with pytest.raises(InvalidStatus, match="403"):
                connect(socket, origin=origin, additional_headers=headers, proxy=None)
        second = tagma(tmp_path, "ui", "--port", "0")
        assert (second.returncode, f"a console already, at {console.url}." in second.stderr) == (2, True)
    assert console.process.returncode == 0
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and console.token.encode() in file.read_bytes()]


def test_showing_pages_runs_no_code_shows_no_secret_and_keeps_to_the_workdir(tmp_path, monkeypatch):
    (workdir := tmp_path / "work").mkdir()
    (workdir / "traps.py").write_text(TRAPS)
    (workdir / "p.yaml").write_text(WITH_CODE)
    (tmp_path / "outside.yaml").write_text("tasks: [{id: elsewhere, command: echo}]")
    (workdir / "link.yaml").symlink_to(tmp_path / "outside.yaml")
    with monkeypatch.context() as patch:
        patch.setenv("SHOP_KEY", "hunter2-hunter2")
        assert tagma(workdir, "run", "p.yaml").returncode == 3
    for mark in ("imported", "unpickled"):
        (workdir / mark).unlink(missing_ok=True)
    run_id, seen = runs(workdir)[0].id, []
    with running_console(workdir) as console, visiting(console) as ask:
        pages = ["/", "/inbox", "/runs", f"/compare/{run_id}/{run_id}", "/pipelines", "/pipelines/p.yaml"]
        for address in [*pages, "/edit/p.yaml", "/evals", "/memories", f"/runs/{run_id}"]:
            seen += ask(do="go", address=address)
            assert seen[-1]["notice"] == "", address
        replay = next(each["id"] for each in reversed(seen) if "outline" in each.get("state", ()))
        select = {"do": "select", "task": 0, "path": [[None, None]], "page": 0, "whole_log": False}
        seen += ask("Trap", do="widget", id=replay, content=select)
        for name in ("../outside.yaml", "link.yaml", "..%2Foutside.yaml", f"%2F{tmp_path}/outside.yaml"):
            for page in ("pipelines", "edit"):
                seen += ask(do="go", address=f"/{page}/{name}")
                assert "is not inside the workdir" in seen[-1]["notice"]
    assert ("***" in str(seen), "hunter2" in str(seen), '"elsewhere"' in json.dumps(seen)) == (True, False, False)
    assert not (workdir / "imported").exists() and not (workdir / "unpickled").exists()


def test_a_served_run_tells_of_its_gate_with_a_link_and_no_token(tmp_path, monkeypatch):
    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            got.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"])
            self.send_response(200)
            self.end_headers()

    got = []
    (tmp_path / "in").mkdir()
    (tmp_path / "p.yaml").write_text("""
start_on: {file: in/*}
connections: {team: TEAM_URL}
tasks: [{id: ship, command: "echo {{inputs.file}}", trigger: {type: manual, notify: team}}]
""")
    with http.server.HTTPServer(("127.0.0.1", 0), Hook) as hook:
        monkeypatch.setenv("TEAM_URL", f"json://127.0.0.1:{hook.server_port}")
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        with running_console(tmp_path, "--serve") as console:
            next(line for line in console.process.stdout if "Watching" in line)
            (tmp_path / "in" / "order").write_text("1")
            until(lambda: got and runs(tmp_path)[0].status == "suspended")
        assert tagma(tmp_path, "resume").returncode == 3  # With no console there is no link, but it is not told again.
        hook.shutdown()
    [message] = got
    assert message.endswith(f"\n{console.url}/runs/{runs(tmp_path)[0].id}") and console.token not in message
