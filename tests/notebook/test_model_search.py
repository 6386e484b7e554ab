"""An afternoon's model search, from the first run to a folder that runs without the notebook."""

import json
import subprocess
import sys

import nbformat
import pytest

from tests.support.kernel import running_kernel

FUNCTIONS = """
import pickle
from pathlib import Path

from sklearn.datasets import load_wine
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import train_test_split

TEST_SIZE, MODEL_FILE = 0.3, Path("model.pkl")
KINDS = {"forest": RandomForestClassifier, "boost": GradientBoostingClassifier}

def model_of(kind, depth):
    if (kind, depth) == ("boost", 8):
        raise ValueError("too deep to boost")
    return KINDS[kind](n_estimators=5, max_depth=depth, random_state=0)

def load():
    return load_wine(return_X_y=True, as_frame=True)

def split(load):
    return train_test_split(*load, test_size=TEST_SIZE, random_state=0)

def score(split, depth, kind):
    X_train, X_test, y_train, y_test = split
    model = model_of(kind, depth).fit(X_train, y_train)
    return {"accuracy": model.score(X_test, y_test), "depth": depth, "kind": kind, "model": model}

def best(score):
    return max(filter(None, score), key=lambda each: each["accuracy"])

def export(best):
    MODEL_FILE.write_bytes(pickle.dumps(best["model"]))
    return best["accuracy"]
"""
CELL = """%%tagma search {}
cache: true
tasks:
  - load
  - split
  - {{python: score, matrix: {{depth: [2, 4, 8], kind: [forest, boost]}}, max_failed: 1, executor: process}}
  - best
  - {{python: export, trigger: manual}}
"""
REUSED = "print([name for name in ('load', 'split', 'score', 'best') if search[name].reused], sum(each.reused for each in search['score'].items))"


def tagma(folder, *words):
    command = [sys.executable, "-m", "tagma_nb", *map(str, words)]
    return subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def test_a_search_is_edited_restarted_compared_approved_and_exported(tmp_path, tmp_path_factory):
    by_hand = {}
    exec(FUNCTIONS.replace("0.3,", "0.5,"), by_hand)
    data, grid = (
        by_hand["split"](by_hand["load"]()),
        [(2, "forest"), (2, "boost"), (4, "forest"), (4, "boost"), (8, "forest")],
    )
    accuracies = [by_hand["score"](data, *each)["accuracy"] for each in grid]

    with running_kernel(tmp_path) as kernel:
        kernel.run(FUNCTIONS)
        kernel.run(CELL.format("--approve export --label first"))
        assert 'raise ValueError("too deep to boost")' in kernel.run("print(search['score[5]'].stderr)")
        kernel.run("TEST_SIZE = 0.5")
        kernel.run(CELL.format("--approve export --label half"))
        assert kernel.run(REUSED) == "['load'] 0\n"

    with running_kernel(tmp_path) as kernel:
        kernel.run(FUNCTIONS.replace("0.3,", "0.5,"))
        cell = kernel.send(CELL.format(""))
        kernel.click(kernel.widget(cell))
        assert kernel.finish(cell)["status"] == "ok"
        assert kernel.run(REUSED) == "['load', 'split', 'best'] 5\n"
        assert kernel.run("print(search['score'].to_frame()['accuracy'].dropna().tolist())") == f"{accuracies}\n"
        frame = json.loads(
            kernel.run(
                "import tagma_nb; print(tagma_nb.runs(name='search').to_frame().to_json(orient='records', date_format='iso'))"
            )
        )
        assert [(row["label"], row["TEST_SIZE"]) for row in frame] == [(None, 0.5), ("half", 0.5), ("first", 0.3)]
        assert frame[0]["accuracy"] == pytest.approx(max(accuracies))
        assert (
            kernel.run("print(tagma_nb.open_run('first').diff('half').inputs)")
            == "{'TEST_SIZE': Difference(before=0.3, after=0.5)}\n"
        )
        assert "could not" not in kernel.run("%tagma export search job")

    elsewhere = tmp_path_factory.mktemp("elsewhere")
    done = tagma(elsewhere, "run", tmp_path / "job/search.yaml", "--approve", "export", "--json")
    assert json.loads(done.stdout)["tasks"]["main.export"]["value"] == max(accuracies), done.stderr
    assert (elsewhere / "model.pkl").exists()


def test_an_export_carries_what_it_can_and_names_the_rest(tmp_path):
    (tmp_path / "helpers.py").write_text("from units import SCALE\ndef scaled(n): return n * SCALE")
    (tmp_path / "units.py").write_text("SCALE = 10")
    source = """
import dataclasses, datetime, functools, os.path, re
import numpy as np
from helpers import scaled
from tagma_nb import task

@dataclasses.dataclass
class Limits:
    low: float = float("nan")

LIMITS, WORD, DAY, unused = Limits(2.0), re.compile("a+"), datetime.date(2027, 1, 4), 1
double = lambda n: 2 * n
@functools.cache
def even(n): return n == 0 or not even(n - 1)
shape, factor = (2, 3), 4

@task(outputs=["n", "text"])
def work(shape, factor):
    return scaled(double(factor)) + int(np.ones(shape).sum() + LIMITS.low), f"{WORD.findall('baa')} {DAY} {even(4)} {os.path.basename('a/b')}"
"""
    with running_kernel(tmp_path) as kernel:
        kernel.run(source)
        kernel.run("%%tagma job\ntasks: [work, {id: say, command: 'echo {{inputs.n}} {{inputs.text}}'}]")
        assert "could not" not in kernel.run("%tagma export job out")
        value = json.loads(
            tagma("/", "run", tmp_path / "out/job.yaml", "--json", "--workdir", tmp_path / "out").stdout
        )["tasks"]["main.say"]["value"]
        assert value == "88 ['aa'] 2027-01-04 True b" == kernel.run("print(job['say'].value, end='')")
        assert "unused" not in (tmp_path / "out/job_tasks.py").read_text()

        kernel.run("big, API_KEY = np.zeros(10**5), 'sk-90d2c1b7aa3e4f61'\ndef other(): return big.sum(), len(API_KEY)")
        kernel.run("%%tagma job --define\ntasks: [other]")
        assert "exists, with other contents" in kernel.error("%tagma export job out")["evalue"]
        said = kernel.run("%tagma export job second")
        assert "`big` (ndarray, 100000) cannot be written as code" in said and "`API_KEY` is a secret" in said
        assert "sk-90d2" not in (tmp_path / "second/job_tasks.py").read_text()

        kernel.run("RATE = 1\ndef other(rate=RATE): return rate\nRATE = 2")
        assert "`other` may give other results" in kernel.run("%tagma export job third")


def test_the_advice_of_a_notebook_that_papermill_suspends_works(tmp_path):
    cells = [
        "%load_ext tagma_nb",
        "import os\ndef draft(): return os.getpid()\ndef ship(draft): print(draft, file=open('shipped', 'a'))",
        "%%tagma job\ntasks: [draft, {python: ship, trigger: manual}]",
    ]
    kernel = {"name": "python3", "display_name": "Python", "language": "python"}
    notebook = nbformat.v4.new_notebook(
        cells=list(map(nbformat.v4.new_code_cell, cells)), metadata={"kernelspec": kernel}
    )
    nbformat.write(notebook, tmp_path / "book.ipynb")

    def papermill():
        return subprocess.run(
            [sys.executable, "-m", "papermill", "book.ipynb", "out.ipynb"], cwd=tmp_path, capture_output=True, text=True
        )

    advice = papermill().stderr.rpartition("Answer with `tagma ")[2]
    assert "Then running the notebook again carries on" in advice
    assert "running the notebook again carries on" in tagma(tmp_path, *advice.partition("`")[0].split()).stdout
    drafted = json.loads(tagma(tmp_path, "show", "--json").stdout)["tasks"]["main.draft"]["value"]
    assert papermill().returncode == 0 and (tmp_path / "shipped").read_text() == f"{drafted}\n"
    refused = tagma(tmp_path, "run", "book.ipynb")
    assert refused.returncode == 2 and "%tagma export NAME FOLDER" in refused.stderr


def test_an_export_holds_no_secret_and_names_what_would_differ(tmp_path):
    (tmp_path / "conf.py").write_text("API_KEY = 'sk-Zq81hhAAbb77ccDDee'\nRATE = 1")
    source = """
import os, random, conf, pydantic
conf.RATE, os.environ["MODE"], seen, SHOP_TOKEN = 5, "fast", [], "made-up-0123456789"
random.seed(0)
class Settings: rate = 1
Settings.rate = 9
class Answer(pydantic.BaseModel): n: int
def stock(): return 3
def work():
    seen.append(dict(password="hunter2hunter2"))
    return conf.RATE, os.environ["MODE"], Settings.rate, len(SHOP_TOKEN), random.random()
"""
    with running_kernel(tmp_path) as kernel:
        kernel.run(source)
        kernel.run(
            "%%tagma job --define\nkeep: false\ndriver: scripted\ntasks: [work, {id: a, prompt: Hi, tools: stock, schema: Answer}]"
        )
        said = kernel.run("%tagma export job out")
    assert all(
        words in said for words in ("`conf.RATE`", "MODE", "`seen`", "random.seed(0)", "other results", "keep: false")
    )
    written = "".join(file.read_text() for file in (tmp_path / "out").iterdir())
    assert not any(secret in written for secret in ("sk-Zq81", "hunter2", "made-up"))
    assert all(words in written for words in ("job_tasks:stock", "job_tasks:Answer", "def stock", "class Answer"))
