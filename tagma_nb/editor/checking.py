"""A text's problems, with the fixes that we know, and a graph of it however unfinished it is."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

from ..engine.plan.planner import Planner
from ..plugins.registry import CATALOG
from ..process import child_environment
from ..spec.graph import reach
from ..spec.load import check, load_spec
from ..spec.models import Kind
from ..spec.problems import PipelineError, Problem, Problems
from ..spec.resolved import Spec
from ..spec.source import Source
from .document import Document, parts_of

_WHOLE_LINE = re.compile(r"Write it as:\n(.*)\Z")
_SUGGESTION = re.compile(r"Did you mean `([^`]+)`\?|is not a placeholder.*? Write `([^`]+)`")


class Checked(NamedTuple):
    spec: Spec | None
    """None unless it loads."""
    problems: list[Problem]


def check_text(text: str, workdir: Path, namespace: Mapping[str, Any] | None) -> Checked:
    """Without a notebook's namespace this imports nothing, so it checks no function and no plugin of the workdir."""
    try:
        spec = load_spec(Source(text), workdir, None if namespace is None else CATALOG)
        if namespace is None and not spec.config.plugins:
            spec = load_spec(Source(text), workdir, CATALOG)
    except PipelineError as error:
        return Checked(None, error.problems)
    if namespace is None:
        return Checked(spec, [])
    planner = Planner(namespace, child_environment())
    try:
        return Checked(planner.plan(spec, list(spec.config.inputs or ())).spec, [])
    except PipelineError as error:
        return Checked(planner.outline(spec), error.problems)


def fixed_line(problem: Problem, lines: Sequence[str]) -> str | None:
    """The problem's line as its message says to write it, if the message does say."""
    if not problem.line or problem.line > len(lines):
        return None
    line = lines[problem.line - 1]
    if whole := _WHOLE_LINE.search(problem.message):
        return whole[1]
    if suggestion := _SUGGESTION.search(problem.message):
        for wrong in re.findall(r"`([^`]+)`", problem.message[: suggestion.start()]):
            if len(found := list(re.finditer(rf"(?<![\w-]){re.escape(wrong)}(?![\w-])", line))) == 1:
                return line[: found[0].start()] + (suggestion[1] or suggestion[2]) + line[found[0].end() :]
    return None


def sketch(document: Document) -> Spec:
    """A pipeline to draw, with the document's tasks in order and those of its edges that make sense."""
    dependencies: list[list[int]] = [[] for _ in document.tasks]
    for index, task in enumerate(document.tasks):
        for needed in document.dependencies(task):
            if index not in reach([needed], dependencies):
                dependencies[index].append(needed)
    tracks: dict[str, list[dict[str, Any]]] = {}
    for index, task in enumerate(document.tasks):
        kind = next((each for each in get_args(Kind) if each in task.keys), "command")
        loops = (
            document.find(each.get("to"), task) for _, each in parts_of(task.keys, (), "loop") if isinstance(each, dict)
        )
        heads = [each for each in loops if each is not None and each in reach([index], dependencies)]
        keys = {"id": f"t{index}", "name": task.id or "?", kind: "unfinished"}
        keys_with_edges = {
            "depends_on": [f"t{each}" for each in dependencies[index]],
            "loop": [{"to": f"t{each}", "max_laps": _laps(document, index, each)} for each in heads],
        }
        tracks.setdefault(task.track, []).append(keys | keys_with_edges)
    raw = [
        {"id": name if name == "main" else f"g{number}", "name": name or "?", "tasks": tasks}
        for number, (name, tasks) in enumerate(tracks.items())
    ]
    return check({"tracks": raw}, None, Problems())


def _laps(document: Document, index: int, head: int) -> int:
    task = document.tasks[index]
    loops = (each for _, each in parts_of(task.keys, (), "loop") if isinstance(each, dict))
    written = next(str(each.get("max_laps")) for each in loops if document.find(each.get("to"), task) == head)
    return int(written) if re.fullmatch(r"[1-9]\d{0,8}", written) else 1
