"""A file gets a run on all of it, however slowly it comes."""

import base64
import json
import os
import secrets
import subprocess
import sys
import time
import urllib.request

import pytest

from tagma_nb import open_run, runs
from tagma_nb.plugins import arrivals
from tagma_nb.serve import Server
from tests.support.waiting import free_port, until

SERVED = "start_on: {file: '*.csv'}\ntasks: [{id: a, command: '%s'}]"
COUNT = "wc -c < {{inputs.file}}"
CHUNK = 1024**2


def values(folder, count):
    until(lambda: sum(run.status != "running" for run in runs(folder)) >= count)
    return [open_run(run.id, folder)["a"].value.strip() for run in reversed(runs(folder))]


def add(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.fixture
def jupyter(tmp_path, tmp_path_factory):
    """Calls the contents API of a real server."""
    port, token, home = free_port(), secrets.token_hex(8), str(tmp_path_factory.mktemp("home"))

    def call(method, path, **model):
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/api/contents/{path}",
            json.dumps(model).encode() if model else None,
            {"Authorization": f"token {token}"},
            method=method,
        )
        with urllib.request.urlopen(request, timeout=30) as response:
            return response.status

    def is_up():
        try:
            return call("GET", "")
        except OSError:
            return False

    options = [f"--port={port}", f"--IdentityProvider.token={token}", "--ip=127.0.0.1", "--allow-root"]
    with subprocess.Popen(
        [sys.executable, "-m", "jupyter_server", *options],
        cwd=tmp_path,
        env={**os.environ, "HOME": home},
        stderr=subprocess.DEVNULL,
    ) as server:
        try:
            until(is_up, 90)
            yield call
        finally:
            server.kill()


def test_an_upload_over_a_slow_line_gives_one_run_on_the_whole_file(load, tmp_path, jupyter):
    data = b"1,2\n" * 1_500_000
    waiting = load("tasks: [{id: a, command: wc -c < big.csv, trigger: {type: file, path: big.csv}}]")
    with Server(load(SERVED % COUNT)):
        triggered = waiting.start(background=True)
        for number, start in enumerate(range(0, len(data), CHUNK), 1):
            content = base64.b64encode(data[start : start + CHUNK]).decode()
            chunk = -1 if start + CHUNK >= len(data) else number
            jupyter("PUT", "big.csv", type="file", format="base64", content=content, chunk=chunk)
            time.sleep(1.5 if number == 2 else 0.4)
        assert (triggered.wait().success, values(tmp_path, 2)) == (True, [str(len(data))] * 2)


def test_a_file_of_whole_megabytes_runs_once_no_more_has_come(load, tmp_path, monkeypatch):
    monkeypatch.setattr(arrivals, "_UPLOAD_PAUSE_SECONDS", 0.5)
    with Server(load(SERVED % COUNT)):
        (tmp_path / "a.csv").write_bytes(bytes(CHUNK))
        assert values(tmp_path, 1) == [str(CHUNK)]


def test_a_file_that_grows_gets_another_run_also_across_a_restart(load, tmp_path):
    pipeline = load(SERVED % f"{COUNT}; touch begun; until test -e go; do sleep 0.02; done")
    with Server(pipeline):
        add(tmp_path / "a.csv", "1")
        until((tmp_path / "begun").exists)
        add(tmp_path / "a.csv", "2")
        (tmp_path / "go").touch()
        values(tmp_path, 2)
    add(tmp_path / "a.csv", "3")
    with Server(pipeline):
        assert values(tmp_path, 3) == ["1", "2", "3"]


@pytest.mark.parametrize(("adds", "count"), [("echo >> {{inputs.file}}", 1), ("sh add.sh {{inputs.file}}", 3)])
def test_a_run_that_adds_to_its_own_file_does_not_start_runs_for_ever(load, tmp_path, adds, count):
    (tmp_path / "add.sh").write_text('echo >> "$1"')
    with Server(load(SERVED % adds)):
        add(tmp_path / "a.csv", "1")
        values(tmp_path, count)
        time.sleep(1.5)
        assert len(runs(tmp_path)) == count


def test_a_file_whose_run_was_refused_is_tried_again(load, tmp_path):
    names = {"a": lambda file: file}
    with Server(load("start_on: {file: '*.csv'}\ntasks: [{id: a, python: a}]"), namespace=names) as server:
        function = names.pop("a")
        add(tmp_path / "a.csv", "1")
        until(lambda: "No run for a.csv" in repr(server))
        names["a"] = function
        assert values(tmp_path, 1) == ["a.csv"]


@pytest.mark.parametrize("attempts", [1, 2])
def test_a_task_whose_trigger_file_grows_does_not_succeed_on_a_part(load, tmp_path, attempts):
    add(tmp_path / "a.csv", "1")
    command = "wc -c < a.csv; touch begun; until test -e go; do sleep 0.02; done"
    trigger = {"type": "file", "path": "a.csv"}
    task = {"id": "a", "command": command, "trigger": trigger, "retry": {"max_attempts": attempts}}
    run = load({"tasks": [task]}).start(background=True)
    until((tmp_path / "begun").exists)
    add(tmp_path / "a.csv", "2")
    (tmp_path / "go").touch()
    assert "`a.csv` grew" in run.wait()["a"].history[0].reason
    assert (run if attempts > 1 else run.resume())["a"].value.strip() == "2"


def test_a_file_that_takes_the_name_of_another_gets_a_run(load, tmp_path):
    with Server(load(SERVED % COUNT)):
        add(tmp_path / "a.csv", "one")
        values(tmp_path, 1)
        time.sleep(0.5)
        add(tmp_path / "next", "other")
        (tmp_path / "next").replace(tmp_path / "a.csv")
        assert values(tmp_path, 2) == ["3", "5"]
