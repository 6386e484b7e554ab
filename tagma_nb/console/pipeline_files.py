"""Finding and reading a workdir's pipeline files, without running any of their code."""

import contextlib
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ..spec.load import load_spec
from ..spec.paths import validate_path
from ..spec.problems import PipelineError, TagmaError
from ..spec.resolved import Spec
from ..spec.source import Source

SUFFIXES = (".yaml", ".yml")
_MOST_FOLDERS = 2000
_PIPELINE_KEY = re.compile(r"^(\{.*\b)?(tasks|tracks|workflow):|^pipeline:\s*(\{|#|$)", re.MULTILINE)
"""An eval file has `pipeline:` too, but with a file's name after it."""


class PipelineFile(NamedTuple):
    name: str
    """Its path from the workdir."""
    spec: Spec | None
    error: PipelineError | None = None


def file_inside(workdir: Path, name: str) -> Path:
    """Raises TagmaError if it leads outside the workdir, also through a link."""
    try:
        return validate_path(name, workdir)
    except ValueError:
        raise TagmaError(f"`{name}` is not inside the workdir, and the console keeps to that.") from None


def yaml_inside(workdir: Path, name: str) -> Path:
    file = file_inside(workdir, name)
    if file.suffix.lower() not in SUFFIXES:
        raise TagmaError(f"`{name}` is not a pipeline's file: its name must end in .yaml or .yml.")
    return file


def read_pipeline(workdir: Path, name: str) -> PipelineFile:
    file = yaml_inside(workdir, name)
    try:
        return PipelineFile(name, load_spec(Source.from_file(file), workdir, None))
    except PipelineError as error:
        return PipelineFile(name, None, error)


def pipeline_files(workdir: Path) -> list[PipelineFile]:
    found = []
    for name in sorted(_yaml_files(workdir)):
        with contextlib.suppress(TagmaError):
            if _PIPELINE_KEY.search(Source.from_file(yaml_inside(workdir, name)).text):
                found.append(read_pipeline(workdir, name))
    return found


def _yaml_files(workdir: Path) -> Iterator[str]:
    for folder, folders, files in islice(os.walk(workdir), _MOST_FOLDERS):
        if "pyvenv.cfg" in files:
            folders.clear()
        folders[:] = [each for each in folders if not each.startswith(".") and each != "node_modules"]
        for file in (Path(folder, each) for each in files if each.lower().endswith(SUFFIXES)):
            if file.is_file():
                yield file.relative_to(workdir).as_posix()
