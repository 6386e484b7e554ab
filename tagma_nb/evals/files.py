"""An eval as a YAML file, for `tagma eval`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from ..api.pipeline import load_pipeline
from ..engine.plan.functions import find_function
from ..spec.fields import Count, Many, Model, Text
from ..spec.names import Unresolved
from ..spec.paths import existing_folder
from ..spec.problems import Problems
from ..spec.shapes import shape_of, typed
from ..spec.source import Source
from ..spec.validation import validate
from .cases import EvalError
from .graders import grader
from .report import Report
from .running import evaluate


class EvalFile(Model):
    pipeline: Text = Field(description="The pipeline's file, from this one's folder.")
    cases: Text | list[dict[str, Any]] = Field(description="A file of cases, or the cases themselves.")
    graders: Many[Text | dict[str, Any]] = Field(description="Built-in ones, or `{python: module:function}`.")
    repeats: Count = 3
    task: Text | None = None
    threshold: float = 0.8
    max_cost_usd: float | None = Field(None, gt=0)
    max_concurrency: Count = 8
    approve: Many[Text] = ()
    answers: dict[str, Any] = {}  # noqa: RUF012


def evaluate_file(file: Path, workdir: str | os.PathLike[str], namespace: Mapping[str, Any]) -> Report:
    source = Source.from_file(file)
    problems = Problems(source)
    document = source.read(problems)
    if isinstance(document, dict) and (
        "tasks" in document or "tracks" in document or isinstance(document.get("pipeline"), dict)
    ):
        raise EvalError(
            f"{file.name} is a pipeline. An eval file names one, with `pipeline: FILE`, `cases` and `graders`."
        )
    config = validate(EvalFile, typed(document or {}, shape_of(EvalFile), lambda category, name: None), (), problems)
    problems.raise_any()
    assert config
    folder = existing_folder(workdir)
    return evaluate(
        load_pipeline(file.parent / config.pipeline, folder),
        file.parent / config.cases if isinstance(config.cases, str) else config.cases,
        [_with_function(each, namespace, folder) for each in config.graders],
        namespace=namespace,
        **config.model_dump(exclude={"pipeline", "cases", "graders"}),
    )


def _with_function(written: str | dict[str, Any], namespace: Mapping[str, Any], workdir: Path) -> object:
    if isinstance(written, str) or "python" not in written:
        return written
    if written.keys() - {"python", "weight", "must_pass"}:
        raise EvalError("a grader with `python` takes only `weight` and `must_pass` beside it.")
    try:
        function = find_function(str(written["python"]), namespace, workdir, workdir).call
    except Unresolved as error:
        raise EvalError(f"graders: {error}") from None
    return grader(function, weight=written.get("weight", 1), must_pass=written.get("must_pass", False))
