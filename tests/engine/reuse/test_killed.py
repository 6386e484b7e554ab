"""A run with loops, fan-out and gates is killed at random moments, and resumed each time."""

import json
import random
import subprocess
import sys
import time
from collections import Counter

from tagma_nb import open_run, runs
from tagma_nb.engine.journal.history import history_of

PIPELINE = """
tasks:
  - {id: plan, python: plan}
  - {id: each, python: each, depends_on: plan, for_each: plan, max_concurrency: 2, retry: {max_attempts: 2}}
  - {id: shell, command: "echo main.shell {{inputs.lap}} 1 >> ran; echo {{inputs.plan}}", depends_on: plan}
  - {id: inner, python: inner, depends_on: plan, loop: {to: inner, when: lap < 3, max_laps: 3}}
  - {id: total, python: total, depends_on: [each, shell, inner], trigger: manual, loop: {to: plan, when: lap < 40, max_laps: 40}}
  - {id: name, ask: Who?, depends_on: total}
  - {id: end, command: "echo {{inputs.name}} {{inputs.total}}", depends_on: name}
"""
SCRIPT = """
import json, sys, time
from tagma_nb import load_pipeline, resume, runs
from tagma_nb.approvals import ApprovalGateway

def ran(*words):
    with open("ran", "a") as file:
        file.write(" ".join(map(str, words)) + "\\n")
    time.sleep(0.006)

def plan(lap, previous): ran("main.plan", lap, 1); return [(previous or 0) + index for index in range(5)]
def each(item, plan, lap, attempt):
    ran(f"main.each[{plan.index(item)}]", lap, attempt)
    assert attempt > 1 or item % 3
    return item * item
def inner(plan, lap, previous): return (previous or plan[0]) + lap
def total(each, shell, inner, lap): ran("main.total", lap, 1); return (sum(each) + len(shell) + inner) % 1009

gateway = ApprovalGateway()
gateway.subscribe(lambda event: event.type == "requested" and gateway.resolve(event.request.id, "approved", value="Ada"))
options = dict(gateway=gateway, background=True)
run = resume(**options) if runs() else load_pipeline("p.yaml").start(**options)
print("going", flush=True)
print(json.dumps({id: task.value for id, task in run.wait().tasks.items()}))
"""


def start(folder):
    folder.mkdir(exist_ok=True)
    (folder / "p.yaml").write_text(PIPELINE)
    process = subprocess.Popen([sys.executable, "-c", SCRIPT], cwd=folder, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline() == "going\n"
    return process


def finish(process):
    with process:
        return json.loads(process.stdout.read())


def times_run(folder):
    return Counter((folder / "ran").read_text().splitlines() if (folder / "ran").exists() else ())


def test_fifty_kills_change_nothing_and_repeat_no_recorded_success(tmp_path):
    unbroken = finish(start(tmp_path / "unbroken"))
    folder, chance, when_recorded, kills = tmp_path / "killed0", random.Random(6), {}, 0
    while kills < 50:
        with start(folder) as process:
            time.sleep(chance.uniform(0, 0.07))
            process.kill()
        [stored] = runs(folder)
        if stored.status == "interrupted":
            kills += 1
            assert open_run(stored.id, folder).status == "interrupted"
            counts = times_run(folder)
            for update in (kept.update for kept in history_of(folder, stored.id).results):
                if update.status == "success":
                    line = f"{update.task_id} {update.lap} {update.attempt}"
                    when_recorded.setdefault(line, counts[line])
        if stored.status != "interrupted" or kills == 50:
            assert finish(start(folder)) == unbroken
            counts = times_run(folder)
            assert {line: counts[line] for line in when_recorded} == when_recorded
            assert set(counts) == set(times_run(tmp_path / "unbroken"))
            folder, when_recorded = tmp_path / f"killed{kills}", {}
