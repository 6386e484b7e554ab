"""Every example in the docs is run, each in a folder and a process of its own."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tagma_nb.spec.models import PipelineConfig, TaskConfig

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", PROJECT / "CONTRIBUTING.md", *sorted(PROJECT.glob("docs/*.md"))]
EXAMPLES = [
    pytest.param(*found, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, found in enumerate(
        re.findall(r"^```(python|yaml)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    )
]


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_example(language, code, tmp_path, load):
    if language == "python":
        (tmp_path / "example.py").write_text(code, "utf-8")
        done = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    elif code.startswith("# Needs"):  # A program, a key or a server. Its own tests run the like of it.
        assert load(code).order()
    else:
        assert load(re.sub(r"\A%%tagma.*\n", "", code)).run(approve=True).success


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_reference_has_every_key():
    text = (PROJECT / "docs" / "language.md").read_text("utf-8")
    keys = [field.alias or name for name, field in (PipelineConfig.model_fields | TaskConfig.model_fields).items()]
    assert [key for key in keys if f"`{key}" not in text] == []
