import asyncio
import io
import json
import os
import urllib.error
import urllib.request

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tagma_nb.approvals import ApprovalGateway, attach_stdin_approval_adapter, attach_websocket_approval_adapter
from tests.support.waiting import until

GATED = "tasks: [{id: a, command: ls, trigger: {type: manual, message: Go, metadata: {risk_level: 2}}}]"


@pytest.fixture
def gateway():
    return ApprovalGateway()


@pytest.fixture
def server(gateway):
    adapter = attach_websocket_approval_adapter(gateway, port=0)
    yield adapter
    adapter.detach()


def test_runs_that_share_a_gateway_keep_their_own_requests_and_events(load, gateway):
    heard = []
    gateway.subscribe(lambda event: 1 / 0)
    first, second = load(GATED).start(gateway=gateway), load(GATED).start(gateway=gateway, on_event=heard.append)
    until(lambda: len(gateway.pending()) == 2)
    first.abort()
    first.wait()
    (left,) = gateway.pending()
    assert gateway.resolve(left.id, "approved") and not gateway.resolve(left.id, "rejected")
    assert second.wait().success
    assert [each.type for each in heard if each.type.startswith("approval")] == [
        "approval_request",
        "approval_resolved",
    ]


def test_expiry_and_abort_are_decisions(gateway):
    kinds = []
    gateway.subscribe(lambda event: kinds.append(event.type))

    async def main():
        expired = await gateway.request(task_id="t.a", message="?", timeout_ms=10)
        asyncio.get_running_loop().call_soon(gateway.abort_all, "closing")
        return expired, await gateway.request(task_id="t.a", message="?")

    assert [(each.outcome, each.reason) for each in asyncio.run(main())] == [("timeout", None), ("aborted", "closing")]
    assert kinds == ["requested", "expired", "requested", "aborted"]


def test_piped_answers_are_all_used_and_the_end_of_input_is_noticed(run, gateway):
    adapter = attach_stdin_approval_adapter(
        gateway, input=io.StringIO(" YES \nn too risky\nperhaps\n"), output=io.StringIO()
    )
    done = run({"tasks": [{"id": each, "command": "ls", "trigger": "manual"} for each in "abcd"]}, gateway=gateway)
    adapter.detach()
    assert [task.status for task in done.tasks.values()] == ["success", "blocked", "blocked", "blocked"]
    assert done["b"].reason == "rejected by cli: too risky" and "input ended" in done["d"].reason


def test_an_answer_is_not_spent_on_a_request_that_expired(load, gateway):
    reading, writing = os.pipe()
    with open(reading) as answers, open(writing, "w", buffering=1) as person:
        adapter = attach_stdin_approval_adapter(gateway, input=answers, output=io.StringIO())
        run = load(
            "tasks:\n- {id: a, command: ls, trigger: {type: manual, timeout: 200ms}}\n- {id: b, command: ls, trigger: manual}"
        ).start(gateway=gateway)
        until(lambda: run["a"].status == "timeout")
        person.write("y\n")
        assert run.wait(20)["b"].status == "success"
        adapter.detach()


def test_a_websocket_client_sees_and_answers_requests(load, gateway, server):
    first = load(GATED).start(gateway=gateway)
    until(gateway.pending)
    with connect(
        f"ws://127.0.0.1:{server.port}/any", additional_headers={"x-tagma-token": server.token}, proxy=None
    ) as client:
        (request,) = json.loads(client.recv(20))["requests"]
        assert (
            request.items()
            >= {"taskId": "main.a", "message": "Go", "timeoutMs": 0, "metadata": {"risk_level": 2}}.items()
        )
        client.send(json.dumps({"type": "resolve", "approvalId": request["id"], "outcome": "approved"}))
        told = json.loads(client.recv(20))
        assert (told["type"], told["decision"]["actor"]) == ("approval_resolved", "websocket") and first.wait().success
        second = load(GATED).start(gateway=gateway)
        assert json.loads(client.recv(20))["type"] == "approval_requested"
        second.abort()
        assert json.loads(client.recv(20))["type"] == "approval_aborted"
        second.wait()


def test_bad_messages_get_errors_and_the_socket_stays_open(server):
    resolve = {"type": "resolve", "approvalId": "x", "outcome": "approved"}
    sent = ["x" * 4097, "{", json.dumps(resolve | {"outcome": "timeout"}), *[json.dumps(resolve)] * 30]
    with connect(server.url, proxy=None) as client:
        client.recv(20)
        for message in sent:
            client.send(message)
        errors = [json.loads(client.recv(20))["message"] for _ in sent]
    assert [error.split()[0:2] for error in errors[:4]] == [
        ["message", "too"],
        ["invalid", "JSON"],
        ["invalid", "message:"],
        ["approval", "x"],
    ]
    assert any("rate limit" in error for error in errors)


def test_the_server_wants_a_token_a_local_origin_and_loopback(gateway, server):
    for url, origin, status in [
        (f"ws://127.0.0.1:{server.port}/", None, 401),
        (server.url, "https://elsewhere.example", 403),
    ]:
        with pytest.raises(InvalidStatus, match=str(status)):
            connect(url, origin=origin, proxy=None)
    with pytest.raises(urllib.error.HTTPError, match="426"):
        urllib.request.urlopen(server.url.replace("ws:", "http:"))
    with pytest.raises(ValueError, match="loopback"):
        attach_websocket_approval_adapter(gateway, hostname="0.0.0.0")
