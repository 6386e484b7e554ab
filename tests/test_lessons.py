import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import nbformat
import pytest

from tests.support.lessons import FOLDER, LESSONS, play

PROJECT = Path(__file__).parents[1]


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)
def test_a_lesson_runs_from_top_to_bottom_and_is_saved_with_its_output(lesson, tmp_path_factory):
    played = play(lesson, tmp_path_factory.mktemp("k"))
    saved = nbformat.read(lesson, as_version=4)
    assert [bool(cell.get("outputs")) for cell in saved.cells] == [bool(cell.get("outputs")) for cell in played.cells]
    assert "Exercise" in saved.cells[-1].source or "Exercise" in saved.cells[-2].source


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_first_lesson_outside_the_checkout(source, tmp_path):
    def call(*command, cwd=tmp_path):
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    if source == "wheel":
        call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--quiet", PROJECT)
    elif not (PROJECT / ".git").exists():
        pytest.skip("this copy is not a git clone")
    call(sys.executable, "-m", "venv", "--without-pip", "env")
    python = tmp_path / "env" / "bin" / "python"
    wanted = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{PROJECT.as_uri()}"
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--quiet", wanted)
    extension = tmp_path / "env" / "share" / "jupyter" / "labextensions" / "tagma_nb"
    assert (extension / json.loads((extension / "package.json").read_text())["jupyterlab"]["_build"]["load"]).is_file()
    # The libraries are borrowed from our own environment. Its editable install of the checkout is not.
    (next(tmp_path.glob("env/lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    folder = shutil.copytree(FOLDER, tmp_path / "lessons", ignore=shutil.ignore_patterns("out", ".tagma"))
    assert call(python, "-c", "import tagma_nb; print(tagma_nb.__file__)").startswith(str(tmp_path))
    call(python, "-c", "from nbclient.cli import main; main()", "--output=done.ipynb", LESSONS[0].name, cwd=folder)
    assert "data:image/svg+xml" in (folder / "done.ipynb").read_text("utf-8")
    assert (folder / "out" / "clean.csv").read_text().count("\n") == 334
