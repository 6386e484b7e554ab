"""Random projects are broken off and edited. Reuse then gives what a fresh run would, and redoes nothing untouched."""

import json
import os
import random
import subprocess
import sys

import pytest

from tagma_nb import open_run
from tests.support import projects
from tests.support.projects import KINDS, Project

IS_LONG = os.environ.get("HYPOTHESIS_PROFILE") == "long"
CASES = [("same process", seed) for seed in range(300 if IS_LONG else 16)]
CASES += [("new process", 1000 + seed) for seed in range(40 if IS_LONG else 3)]


@pytest.fixture
def act(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names = {"__name__": "__main__"}

    def act(how, where, environment):
        (tmp_path / "calls").write_text("")
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        if where == "same process":
            return projects.act(how, names)
        done = subprocess.run([sys.executable, "-P", projects.__file__, how], capture_output=True, text=True)
        assert done.returncode in (0, -9), done.stderr
        return json.loads(done.stdout or "null")

    yield act
    for name in [name for name in sys.modules if name.startswith("helpers_t")]:
        del sys.modules[name]


@pytest.mark.parametrize("mode", ["resume", "rerun", "cache"])
@pytest.mark.parametrize(("where", "seed"), CASES)
def test_reuse_gives_what_a_fresh_run_gives_and_redoes_only_what_an_edit_touches(act, tmp_path, mode, where, seed):
    chance = random.Random(f"{mode} {seed}")
    project = Project.random(chance)
    functions = [step for step in project.steps if KINDS[step.kind]]
    fault = chance.choice(["fault", "kill"] if where == "new process" else ["fault", "fault", None])
    marker = tmp_path / f"{fault}-{chance.choice(functions or project.steps).name}"
    marker.touch()
    act("run", where, project.write(tmp_path, cache=mode == "cache"))
    marker.unlink()
    for _ in range(2):
        done = {task.label for task in open_run("p", tmp_path).tasks.values() if task.status == "success"}
        edited = chance.sample(project.steps, chance.choice([0, 1, 1, 2]))
        reprinted = [step for step in functions if not step.prints and chance.random() < 0.2]
        for step in edited:
            step.setting += 1
        for step in reprinted:
            step.prints = True
        forced = chance.choice(project.steps).name
        how = {"resume": "resume", "rerun": forced, "cache": "run"}[mode]

        outcome = act(how, where, project.write(tmp_path, cache=mode == "cache"))

        unkept = {step.name for step in project.steps if not step.keep}
        for name, value in project.expected().items():
            assert outcome[name] == ["success", value] or (name in unkept and outcome[name] == ["success", None])
        touched = project.touched_by([step.name for step in edited], [step.name for step in reprinted])
        follows = {forced} if mode == "rerun" else set()
        for step in project.steps:
            follows |= {step.name} if follows & set(step.after) else set()
        called = set((tmp_path / "calls").read_text().split())
        assert called & done <= touched | follows | unkept
        assert follows <= called
