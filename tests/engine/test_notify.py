"""Against a real SMTP server and a webhook, both on loopback."""

import email
import email.policy
import html
import re
import socket
import subprocess
import sys

import apprise
import pytest
from aiosmtpd.controller import Controller

from tagma_nb import evaluate, resume
from tests.support.waiting import free_port, until

TELL = "connections: {team: TEAM_URL}\ntasks: [{id: tell, notify: 'Done: {{inputs.what}}', to: team%s}]"


def test_mail_goes_to_the_authors_recipient_whatever_the_values_say(run, monkeypatch):
    class Box(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(envelope)
            return "250 OK"

    smtp = Controller(box := Box(), hostname="127.0.0.1", port=free_port())
    smtp.start()
    monkeypatch.setenv("TEAM_URL", f"mailto://127.0.0.1:{smtp.port}?from=bot@example.org&to=ada@example.org")
    what = "<b>é</b>\nBcc: eve@example.org"
    try:
        ended = run(TELL % ", env: {TEAM_URL: '{{inputs.what}}'}", inputs={"what": what})
    finally:
        smtp.stop()
    [envelope] = box
    message = email.message_from_bytes(envelope.content, policy=email.policy.default)
    assert (ended["tell"].value, envelope.rcpt_tos, message["Bcc"]) == (f"Done: {what}", ["ada@example.org"], None)
    assert (message.get_content_type(), "<b>é</b>" in message.get_content()) == ("text/plain", True)


def test_it_is_checked_before_the_run_and_never_shown(refusal, monkeypatch):
    text = TELL % ""
    assert "TEAM_URL, but it is not set" in str(refusal(text, inputs={"what": 1}))
    monkeypatch.setenv("TEAM_URL", "nonsense-hunter2")
    for wrong, said in [
        (text, "Apprise URL"),
        (text.replace("to: team", "to: taem"), "Did you mean `team`?"),
        (text.replace("TEAM_URL", "'slack://hunter2'"), "name of an environment variable"),
        (text.replace(", to: team", ""), "`to` names"),
    ]:
        error = str(refusal(wrong, inputs={"what": 1}))
        assert said in error and "hunter2" not in error


def test_a_refusal_is_retried_and_secrets_stay_out(run, hook, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "swordfish")
    hook.statuses = [500]
    ended = run(TELL % ", retry: {max_attempts: 2}", inputs={"what": "swordfish"})
    assert (ended.success, hook.got, "500" in ended["tell"].history[0].reason) == (True, ["Done: ***"] * 2, True)
    assert "hidden-token" not in ended.log_path.read_text()


def test_a_closed_port_is_a_certain_failure(run, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("TEAM_URL", f"json://127.0.0.1:{closed.getsockname()[1]}/hidden-token")
        task = run(TELL % "", inputs={"what": 1})["tell"]
    assert (task.status, "hidden-token" in task.reason) == ("failed", False)


def test_a_lost_answer_is_never_retried_or_resumed_but_can_be_rerun(run, hook):
    hook.statuses = [None]
    ended = run(TELL % ", retry: {max_attempts: 3}", inputs={"what": 1})
    assert ("may have arrived" in ended.reason, "may have been sent" in ended.resume().reason, len(hook.got)) == (
        True,
        True,
        1,
    )
    assert (ended.rerun("tell").success, len(hook.got)) == (True, 2)


def test_a_send_that_a_kill_cut_short_is_not_repeated(hook, tmp_path):
    (tmp_path / "p.yaml").write_text(TELL % "")
    hook.may_answer.clear()
    with subprocess.Popen(
        [sys.executable, "-m", "tagma_nb", "run", "p.yaml", "--input", "what=1"], cwd=tmp_path
    ) as process:
        until(lambda: hook.got)
        process.kill()
    hook.may_answer.set()
    assert (resume(None, tmp_path)["tell"].status, hook.got) == ("blocked", ["Done: 1"])


def test_a_gate_tells_once_that_it_is_open(hook, tmp_path):
    (tmp_path / "p.yaml").write_text("""
connections: {team: TEAM_URL}
tasks:
  - {id: ship, command: echo, trigger: {type: manual, message: Ship it?, notify: team}}
  - {id: early, command: echo, trigger: {type: manual, notify: team}}
  - {id: name, ask: Which?, to: team}
""")
    for command in (["run", "p.yaml", "--approve", "early"], ["resume"]):
        assert (
            subprocess.run(
                [sys.executable, "-m", "tagma_nb", *command], cwd=tmp_path, stdin=subprocess.DEVNULL
            ).returncode
            == 3
        )
    assert sorted(text.partition("\ntagma approve run_")[0] for text in hook.got) == [
        "name waits for you: Which?",
        "ship waits for you: Ship it?",
    ]


def test_an_eval_sends_nothing(load, hook):
    assert (evaluate(load(TELL % ""), [{"what": 1, "expected": "Done: 1"}], "equals").pass_rate, hook.got) == (1, [])


def test_a_resumed_fan_out_knows_its_messages_by_their_items(run, hook):
    text = "connections: {team: TEAM_URL}\ntasks: [{id: tell, notify: '{{inputs.item}}', to: team, for_each: who, max_concurrency: 1}]"
    hook.statuses = [500]
    first = run(text, inputs={"who": ["ann", "bob", "bob"]})
    assert (first.resume(inputs={"who": ["bob", "bob", "cy", "bob"]}).success, hook.got) == (
        True,
        ["ann", "bob", "bob", "cy", "bob"],
    )


def test_a_timeout_is_an_unknown_outcome_that_no_loop_takes_up(run, hook):
    hook.may_answer.clear()
    task = run(TELL % ", timeout: 300ms, loop: {to: tell, after: failure, max_laps: 3}", inputs={"what": 1})["tell"]
    assert (task.status, task.lap) == ("blocked", 1)


LONG = "\n".join(f"row {number} <é> & more" for number in range(600))
SERVICES = {
    "discord": (f"discord://{'1' * 18}/{'t' * 64}", 2000),
    "telegram": ("tgram://123456789:abcdefg_hijklmnop/100", 4096),
}


@pytest.fixture(params=SERVICES)
def limit(request, hook, monkeypatch):
    """Apprise's own client for the service, pointed at the hook."""
    address, limit = SERVICES[request.param]
    client = type(apprise.Apprise.instantiate(address))
    monkeypatch.setattr(client, "notify_url", f"http://127.0.0.1:{hook.server_port}/")
    monkeypatch.setattr(client, "throttle", lambda *arguments, **options: None)
    monkeypatch.setenv("TEAM_URL", address)
    return limit


def test_a_message_longer_than_its_service_allows_arrives_whole_in_parts(run, hook, limit):
    assert run(TELL % "", inputs={"what": LONG}).success
    parts = [html.unescape(re.sub(r"</?b>", "", each)) for each in hook.got]
    assert max(map(len, parts)) <= limit
    assert re.findall(r"row \d+ <é> & more", "\n".join(parts)) == LONG.splitlines()


def test_a_message_of_which_a_part_arrived_is_not_sent_again_unasked(run, hook, limit):
    hook.statuses += [200, 400]
    task = run(TELL % ", retry: {max_attempts: 2}", inputs={"what": LONG})["tell"]
    assert (task.status, task.attempt, "only a part" in task.reason) == ("blocked", 1, True)
