"""Secrets are planted by every route, used in every way, and then looked for in all that is stored or shown."""

import base64
import collections
import contextlib
import dataclasses
import json
import os
import random
import re
import subprocess
import sys
import urllib.parse

import nbformat
import pytest
from nbclient import NotebookClient

from tagma_nb import evaluate, inbox, load_pipeline, open_run, resume
from tagma_nb.api.session import session
from tagma_nb.approvals import AnswerError
from tagma_nb.store.detection import secrets_within

DECLARED = {"secrets": ["CONN"], "env": {"CONN": "{{inputs.source}}"}}
FROM_VARIABLE = {"command": 'printf %s "$PLANTED"'}
ROUTES = {
    "declared variable": {"source": FROM_VARIABLE, "pipeline": {"secrets": ["PLANTED"]}},
    "named variable": {"source": {"command": 'printf %s "$MY_API_KEY"'}, "env": {"MY_API_KEY": "@"}},
    "address": {"source": FROM_VARIABLE, "env": {"DATABASE_URL": "postgres://ada:@@db/x"}},
    "command": {"source": FROM_VARIABLE, "user": DECLARED},
    "function": {"code": "def source(): return planted()", "user": DECLARED},
    "named in env": {"code": "def source(): return planted()", "user": {"env": {"DB_PASSWORD": "{{inputs.source}}"}}},
    "own input": {"code": "def source(): return planted()", "user": {"inputs": {"source": {"secret": True}}}},
    "output": {
        "source": {"command": """printf '{"it": "%s"}' "$PLANTED\"""", "outputs": {"it": {"secret": True}}},
        "path": "it",
    },
    "field": {
        "code": "def source(): return {'rows': [{'it': planted()}]}",
        "user": {"secrets": ["CONN"], "env": {"CONN": "x://{{inputs.source.rows.0.it}}"}},
        "path": "source.rows.0.it",
    },
    "items": {
        "code": "def source(): return [planted()]",
        "user": {"for_each": "source", "secrets": ["CONN"], "env": {"CONN": "{{inputs.item}}"}},
        "path": "source.0",
    },
    "returned settings": {"code": "def source(): return {'db': {'password': planted()}}", "path": "source.db.password"},
    "into a uses": {
        "code": "def source(): return planted()",
        "user": {"command": None, "uses": "inner.yaml", "inputs": {"source": {"from": "source"}}},
    },
    "out of a uses": {
        "source": {"uses": "login.yaml"},
        "user": {"secrets": ["CONN"], "env": {"CONN": "{{inputs.source.login}}"}},
        "path": "source.login",
    },
    "answer": {"source": {"ask": "Which?"}, "user": DECLARED, "is_answer": True},
    "password field": {
        "source": {"ask": "Which?", "outputs": {"it": {"secret": True}}},
        "path": "it",
        "is_answer": True,
    },
    "set in mid-run": {
        "code": "def source(): os.environ['LATE_API_KEY'] = planted(); print(planted()); return os.environ.pop('LATE_API_KEY')"
    },
    "settings": {"code": "cfg = {'llm': {'api_key': planted()}}\ndef source(cfg): return cfg['llm']['api_key']"},
    "settings object": {"code": "cfg = types.SimpleNamespace(password=planted())\ndef source(): return cfg.password"},
}
NOTEBOOK = """
import os, types, pandas
from IPython.display import display
def planted(): return os.environ['PLANTED']
def table(it): print(it); return pandas.DataFrame({'a': [it] * 3})
def many(it): return [it + str(n) for n in range(9000)]
def fail(it): raise ValueError(it)
def remember(it, notes): notes['card'] = f'it is {it}'
"""
USES = {
    "short": {"command": "echo {{inputs.it}}; echo {{inputs.it}} >&2"},
    "long": {"command": "echo {{inputs.it}}; seq 9000; echo {{inputs.it}}; seq 9000"},
    "long and failed": {"command": "echo {{inputs.it}}; seq 9000; false"},
    "checked": {"command": "echo {{inputs.it}}", "completion": {"type": "output_check", "check": "cat; false"}},
    "table": {"python": "table", "cache": True},
    "many": {"python": "many"},
    "fail": {"python": "fail", "retry": {"max_attempts": 2}},
    "remember": {"python": "remember", "memories": ["notes"]},
    "prompt": {"prompt": "Use {{inputs.it}}", "driver": "scripted", "cache": True},
    "gate": {"command": "true", "trigger": {"type": "manual", "message": "{{inputs.it}}?", "notify": "team"}},
    "message": {"notify": "It is {{inputs.it}}", "to": "team"},
}


def plant(route, chance, folder, monkeypatch, uses=None):
    """Returns the secret, the notebook's code, the pipeline and its options."""
    secret, how = "".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=20)) + "7", ROUTES[route]
    for name, value in {"PLANTED": "@", **how.get("env", {})}.items():
        monkeypatch.setenv(name, value.replace("@", secret, 1))
    (folder / "inner.yaml").write_text(json.dumps({"tasks": [{"id": "a", "command": "echo $CONN", **DECLARED}]}))
    (folder / "login.yaml").write_text(json.dumps({"tasks": [{"id": "login", **FROM_VARIABLE}]}))
    user = {"id": "user", "command": "true", "depends_on": "source", **how.get("user", {})}
    tasks = [
        {"id": "source", **how.get("source", {"python": "source"})},
        {key: each for key, each in user.items() if each},
    ]
    reads = {"depends_on": "source", "inputs": {"it": {"from": how.get("path", "source")}}}
    tasks += [{"id": name.replace(" ", "_"), **USES[name], **reads} for name in uses or chance.sample(list(USES), 6)]
    pipeline = {"connections": {"team": "TEAM_URL"}, "hooks": {"task_failure": "cat"}, "tasks": tasks}
    options = {"approve": True, "answers": {"source": secret} if how.get("is_answer") else {}}
    return secret, NOTEBOOK + how.get("code", ""), pipeline | how.get("pipeline", {}), options


def leaks(secret, folder, **shown):
    """The names of the texts and files that hold it, also under Base64."""
    found = {name: str(each).encode() for name, each in shown.items()}
    found |= {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}

    def holds(data):
        pieces = (each + b"===" for each in re.findall(rb"[A-Za-z0-9+/]{26,}", data) if len(each) % 4 != 1)
        return any(secret.encode() in each for each in (data, *map(base64.b64decode, pieces)))

    return [name for name, data in found.items() if holds(data)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("route", ROUTES)
def test_a_secret_reaches_its_tasks_and_nothing_else(tmp_path, monkeypatch, hook, route, seed):
    secret, code, pipeline, options = plant(
        route, random.Random(f"{route} {seed}"), tmp_path, monkeypatch, None if seed else USES
    )
    exec(code, names := {})
    events = []
    done = load_pipeline(pipeline, tmp_path).run(namespace=names, on_event=events.append, **options)
    assert done["user"].status == "success"
    assert "long" not in done or done["long"].value.split().count(secret) == 2
    again = done.resume(on_event=events.append, **options)
    assert again["source"].reused
    shown = {"live": [repr(again), again.to_dict(), again._repr_mimebundle_()], "events": events, "sent": hook.got}
    session.runs.clear()
    for name in ("PLANTED", *ROUTES[route].get("env", ())):
        monkeypatch.delenv(name)
    stored = open_run(done.id, tmp_path)
    assert leaks(secret, tmp_path, **shown, stored=[stored.to_dict(), stored._repr_mimebundle_()]) == []


@pytest.mark.parametrize("route", [each for each in ROUTES if each != "into a uses"])
def test_an_eval_report_holds_no_secret(tmp_path, monkeypatch, hook, route):
    secret, code, pipeline, options = plant(route, random.Random(route), tmp_path, monkeypatch, ["short"])
    exec(code, names := {})
    cases = [{"input": {}, "expected": "another"}]
    report = evaluate(load_pipeline(pipeline, tmp_path), cases, "equals", 1, task="short", namespace=names, **options)
    assert "***" in report.trials[0].value
    assert leaks(secret, tmp_path, report=[report, report.to_dict(), report._repr_mimebundle_()]) == []


def test_a_saved_notebook_holds_no_secret(tmp_path, monkeypatch, hook):
    secret, code, pipeline, _ = plant("settings", random.Random(0), tmp_path, monkeypatch, USES)
    code += "\ndef table(it): display(it); return pandas.DataFrame({'a': [it]})"
    cells = [
        "%load_ext tagma_nb",
        code,
        f"%%tagma r --no-raise --approve gate\n{json.dumps(pipeline)}",
        "r",
        "r.show()",
        "%tagma show",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert "***" in str(notebook.cells[-1].outputs)
    assert leaks(secret, tmp_path, notebook=nbformat.writes(notebook)) == []


def test_the_output_of_a_killed_run_shows_no_secret_and_its_resume_takes_it_out(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", secret := "made-up-0123456789")
    (tmp_path / "p.yaml").write_text("""
    tasks:
      - {id: a, command: 'echo $MY_TOKEN; seq 9000; test -e once'}
      - {id: b, command: 'test -e once || { touch once; kill -9 $PPID; }', depends_on: a, activation: always}
    """)
    subprocess.run([sys.executable, "-m", "tagma_nb", "run", "p.yaml"], cwd=tmp_path, capture_output=True)
    assert secret not in str(open_run(None, tmp_path).to_dict())
    resume(None, tmp_path)
    assert leaks(secret, tmp_path) == []


@pytest.mark.parametrize("secret", ["made$Up`0123", "made'up 0/123"])
def test_a_secret_is_masked_however_a_shell_or_an_address_would_quote_it(run, tmp_path, secret):
    def address(pw):
        print(urllib.parse.urlencode({"q": pw}), urllib.parse.quote(pw))

    command = "true {{inputs.pw}} \"{{inputs.pw}}\" '{{inputs.pw}}'"
    tasks = [{"id": "a", "command": command}, {"id": "b", "python": "address"}]
    assert run({"inputs": {"pw": {"secret": True}}, "tasks": tasks}, address, inputs={"pw": secret}).success
    assert leaks("made", tmp_path) == []


def test_a_secret_output_of_a_command_that_fails_is_masked(run, tmp_path, monkeypatch):
    monkeypatch.setenv("PLANTED", "made-up-0123")
    task = {"id": "a", "command": """printf '{"it": "%s"}' $PLANTED; exit 1""", "outputs": {"it": {"secret": True}}}
    assert leaks("made-up", tmp_path, run=run({"tasks": [task]}).to_dict()) == []


def test_words_in_variables_and_answers_that_only_sound_secret_are_not_masked(run):
    names = {
        "token": "running",
        "first_pass": "a draft",
        "stop_token": "Observation:",
        "target_key": "customer_lifetime_value",
    }
    said = " ".join([*names.values(), "no"])
    text = (
        f"tasks: [{{id: reset_password, ask: 'Reset?'}}, {{id: a, command: 'echo {said}', depends_on: reset_password}}]"
    )
    assert run(text, variables=names, answers={"reset_password": "no"})["a"].stdout == f"{said}\n"


class Client:
    def __init__(self, api_key):
        self.api_key = api_key


@dataclasses.dataclass(slots=True)
class Settings:
    accessToken: str


@pytest.mark.parametrize(
    ("value", "found"),
    [
        ({"token": "elephant", "key": "data/2026/part-0001.csv", "pass": "failed", "next_page_token": "1" * 20}, []),
        ([{"password": f"leaked{n}"} for n in range(100)], []),
        (Settings("abcdefghij0123456789"), ["abcdefghij0123456789"]),
        ({"pad_token": "<|reserved_special_token_0|>", "token_pattern": r"(?u)\b[a-z]{2,}\b|\d+"}, []),
        ({"file_key": "data/2024/01/part-0.parquet", "password_strength": "strong"}, []),
        ("connect(host=h, password=db_secret)\nPWD=/home/ada", []),
        (Client("made-up"), ["made-up"]),
        (collections.namedtuple("Login", "password")("hunter22"), ["hunter22"]),
        ("https://example.org/v1?api_key=made-up-1&page=2 db_password=hunter22", ["made-up-1", "hunter22"]),
        ("host=db password=hunter22 user=ada", ["hunter22"]),
        ("redis://:p%40ssword1@db", ["p%40ssword1", "p@ssword1"]),
        ("postgres://postgres:postgres@db", ["postgres:postgres@"]),
        ("https://ada:$PASSWORD@db https://example.org:8080/a@b connect(password=get())", []),
    ],
)
def test_what_counts_as_a_secret_inside_a_value(value, found):
    assert list(secrets_within("value", value)) == found


PASSWORD = "tasks: [{id: password, ask: 'Which?'}, {id: b, command: 'test $(echo {{inputs.password}} | wc -c) = 9', depends_on: password}]"


def test_a_password_is_not_taken_by_the_inbox_and_not_echoed_by_the_terminal(tmp_path):
    (tmp_path / "p.yaml").write_text(PASSWORD)
    command = [sys.executable, "-m", "tagma_nb"]
    subprocess.run([*command, "run", "p.yaml"], cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True)
    with pytest.raises(AnswerError, match="Resume the run"):
        inbox(tmp_path).decide(inbox(tmp_path)[0], "approved", value="hunter22")
    ours, theirs = os.openpty()
    with subprocess.Popen([*command, "resume"], cwd=tmp_path, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        screen = b""
        while not screen.endswith(b"> "):
            screen += os.read(ours, 4096)
        os.write(ours, b"hunter22\n")
        with contextlib.suppress(OSError):
            while piece := os.read(ours, 4096):
                screen += piece
    os.close(ours)
    assert (process.returncode, leaks("hunter22", tmp_path, screen=screen)) == (0, [])


def test_a_global_that_becomes_a_secret_is_not_among_the_recorded_inputs(run):
    names = {"__name__": "__main__"}
    exec("TEXT, SIZE = 'made-up-0123456789', 3\ndef f(): return TEXT[: 10 * SIZE]", names)
    user = "{id: b, secrets: [CONN], env: {CONN: '{{inputs.f}}'}, command: echo}"
    assert run(f"tasks: [f, {user}]", variables=names).inputs == {"SIZE": 3}
