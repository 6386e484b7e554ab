import hmac
import http.client
import json
import signal
import subprocess
import sys
import threading
import urllib.parse
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from tagma_nb import PipelineError, inbox, open_run, runs
from tagma_nb.serve import Server, schedule
from tagma_nb.store.serve_state import ServeState
from tests.support.waiting import free_port, until

SECRET = "a-made-up-secret"


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("HOOK", SECRET)


def post(port, body=b"{}", *, path="/in", method="POST", header="X-Tagma-Signature", secret=SECRET, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    connection.request(
        method, path, body, {header: f"sha256={hmac.new(secret.encode(), body, 'sha256').hexdigest()}", **headers}
    )
    with connection.getresponse() as response:
        return response.status, json.load(response)


def ended(folder, count):
    until(lambda: sum(run.status != "running" for run in runs(folder)) >= count)
    return [open_run(run.id, folder) for run in reversed(runs(folder))]


def test_a_webhook_starts_a_run_with_its_body_as_inputs(load, tmp_path):
    port = free_port()
    text = f"""
    start_on: {{webhook: /in, port: {port}, secret_env: HOOK, max_body_bytes: 200, inputs: {{fixed: ours}}}}
    inputs: {{count: {{type: number, required: true}}, fixed: {{type: string}}}}
    tasks: [{{id: a, command: "echo {{{{inputs.count}}}} {{{{inputs.fixed}}}} {{{{inputs.mine}}}} $HOOK"}}]
    """
    with Server(load(text), namespace={"mine": "kept"}):
        refused = [
            post(port, secret="wrong"),
            post(port, header="X-Other"),
            post(port, path="/out"),
            post(port, method="PUT"),
            post(port, b" " * 201),
            post(port, b"{"),
            post(port, b"[]"),
            post(port, b'{"count": "many"}'),
            post(port, **{"X-GitHub-Event": "ping"}),
        ]
        assert ([status for status, _ in refused], runs(tmp_path)) == (
            [401, 401, 404, 405, 413, 400, 400, 400, 200],
            [],
        )
        status, reply = post(port, b'{"count": 3, "fixed": "theirs", "mine": "theirs"}', header="X-Hub-Signature-256")
        [run] = ended(tmp_path, 1)
        assert (status, reply["run_id"], run["a"].stdout) == (202, run.id, "3 ours kept ***\n")
        with pytest.raises(PipelineError, match="being served already"):
            Server(load(text), namespace={"mine": 1}).start()
    with pytest.raises(ConnectionRefusedError):
        post(port)


def test_each_file_that_appears_starts_one_run_also_across_a_restart(load, tmp_path):
    pipeline = load("start_on: {file: 'in/*.csv'}\ntasks: [{id: a, command: 'cat {{inputs.file}}'}]")
    (folder := tmp_path / "in").mkdir()
    (folder / "old.csv").write_text("old")
    with Server(pipeline), (folder / "a b.csv").open("w", buffering=1) as slow:
        (folder / ".hidden.csv").touch()
        slow.write("half\n")
        (folder / "z.csv").write_text("quick")
        ended(tmp_path, 1)
        slow.write("whole")
        slow.close()
        ended(tmp_path, 2)
    (folder / "meanwhile.csv").write_text("meanwhile")
    with Server(pipeline):
        assert [run["a"].value for run in ended(tmp_path, 3)] == ["quick", "half\nwhole", "meanwhile"]


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 2 * * *", "2027-03-27T00:00", ["27T01:30", "28T01:00", "29T00:30"]),
        ("30 2 * * *", "2027-10-30T00:00", ["30T00:30", "31T00:30", "01T01:30"]),
        ("0 * * * *", "2027-10-30T23:30", ["31T00:00", "31T01:00", "31T02:00"]),
    ],
    ids=["a skipped hour", "a repeated hour", "hourly through it"],
)
def test_a_schedule_is_right_across_daylight_saving(cron, after, expected):
    times = [datetime.fromisoformat(after).replace(tzinfo=UTC)]
    for _ in expected:
        times.append(schedule.next_time(cron, "Europe/Oslo", times[-1] + timedelta(seconds=1)))
    assert [f"{each:%dT%H:%M}" for each in times[1:]] == expected


def test_a_daily_job_that_ends_in_the_repeated_hour_does_not_run_again():
    assert schedule.next_time("30 2 * * *", "Europe/Oslo", datetime(2027, 10, 31, 1, 10, tzinfo=UTC)).day == 1


def test_downtime_gives_one_run(tmp_path):
    class StopsWhenIdle(threading.Event):
        def wait(self, seconds):
            self.set()

    def start(why, inputs):
        started.append(why)

    started = []
    with ServeState(tmp_path, "x") as state:
        schedule.run_schedule("0 0 1 1 *", "UTC", state, start, StopsWhenIdle())
        state.change({"2001-06-01T00:00:00+00:00"}, state.read())
        for _ in range(2):
            schedule.run_schedule("0 0 1 1 *", "UTC", state, start, StopsWhenIdle())
    assert started == ["2002-01-01 00:00 UTC"]


def test_scheduled_runs_do_not_overlap_and_the_command_stops_cleanly(tmp_path):
    (tmp_path / "p.yaml").write_text(
        "start_on: {cron: '* * * * * *', timezone: UTC}\ntasks: [{id: a, command: sleep 1.3}, {id: b, command: echo, trigger: manual}]"
    )
    with subprocess.Popen(
        [sys.executable, "-m", "tagma_nb", "serve", "p.yaml"], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as process:
        done = ended(tmp_path, 2)[:2]
        process.send_signal(signal.SIGTERM)
        assert (process.wait(), "tagma approve" in process.stdout.read()) == (0, True)
    assert all(one.finished_at <= other.started_at for one, other in pairwise(done))
    assert ([run.status for run in done], len(inbox(tmp_path)) >= 2) == (["suspended"] * 2, True)


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("[]", "no `start_on`"),
        ("{cron: '0 9 * * *'}", "needs its `timezone`"),
        ("{cron: '0 9 * * *', timezone: Europe/Olso}", "Did you mean `Europe/Oslo`?"),
        ("{cron: '0 25 * * *', timezone: UTC}", "bad hour"),
        ("{webhook: /in}", "needs `secret_env`"),
        ("{webhook: /in, secret_env: UNSET}", "is not set"),
        ("{file: .}", "not a folder"),
        ("{file: x, port: 1}", "no meaning"),
        ("{file: '../*'}", "workdir"),
    ],
)
def test_what_cannot_be_served_is_refused(load, entry, said):
    with pytest.raises(PipelineError) as caught:
        Server(load(f"start_on: {entry}\ntasks: [{{id: a, command: echo}}]")).start()
    assert said in str(caught.value)


def test_the_task_trigger_wakes_one_waiter_for_each_post(load):
    port = free_port()
    trigger = f"trigger: {{type: webhook, port: {port}, path: /in}}"
    run = load(
        f"tasks: [{{id: a, command: echo, {trigger}}}, {{id: b, command: echo, {trigger}}}, {{id: c, ask: Go?}}]"
    ).start(background=True)

    def is_listening():
        try:
            return post(port, method="GET")[0] == 405
        except ConnectionRefusedError:
            return False

    until(is_listening)
    assert post(port, Origin="http://localhost")[0] == 403
    until(lambda: post(port, b"")[0] == 202)
    until(lambda: run["a"].status == "success")
    assert (run["b"].status, post(port)[0], post(port)[0]) == ("waiting", 202, 409)
    run.answer("c", "yes")
    assert (run.wait().success, is_listening()) == (True, False)


def test_a_trigger_that_other_machines_can_reach_needs_a_secret(refusal, run):
    assert "needs `secret_env`" in str(
        refusal("tasks: [{id: a, command: echo, trigger: {type: webhook, port: 1, host: 0.0.0.0}}]")
    )
    assert (
        run(f"tasks: [{{id: a, command: echo, trigger: {{type: webhook, port: {free_port()}, timeout: 50ms}}}}]")[
            "a"
        ].status
        == "timeout"
    )


def test_a_name_that_comes_again_during_its_own_run_starts_another(load, tmp_path):
    (folder := tmp_path / ".drop").mkdir()
    with Server(
        load(
            "start_on: {file: .drop/*}\ntasks: [{id: a, command: 'cat {{inputs.file}}; rm {{inputs.file}}; sleep 1; test -e once || { touch once; echo 2 > .drop/d; }'}]"
        )
    ):
        (folder / "d").write_text("1")
        assert [run["a"].value for run in ended(tmp_path, 2)] == ["1", "2"]


@pytest.mark.parametrize(
    ("body", "printed"),
    [
        (urllib.parse.urlencode({"payload": '{"ref": "é & b"}'}), "é & b"),
        ("ref=a+b&other=", "a b"),
        ("ref=a&ref=b", '["a","b"]'),
        ('{"ref": "a=b"}', "a=b"),
    ],
)
def test_a_webhook_takes_a_form(load, tmp_path, body, printed):
    port, form = free_port(), {"Content-Type": "application/x-www-form-urlencoded"}
    start_on = {"webhook": "/in", "port": port, "secret_env": "HOOK"}
    with Server(load({"start_on": start_on, "tasks": [{"id": "a", "command": "echo {{inputs.ref}}"}]})):
        assert post(port, body.encode(), header="X-Hub-Signature-256", **form)[0] == 202
        assert ended(tmp_path, 1)[0]["a"].value == printed
