"""The key under which format 1 of the cache holds a task's result."""

import hashlib
import re
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ....spec.graph import reach
from ....spec.resolved import Task
from ...model.results import Result
from ...model.state import TaskState
from ...model.status import Status
from ...plan.plan import Plan
from ..step_context import StepContext
from ..task_definitions import bearing_fields
from .digests import Unknowable, code_digest, digest, loose_digest

_SCRIPT = re.compile(r"[\w./-]+\.(?:py|sh|R|r|jl|js|sql|ipynb)\b")
_ONLY_STEER = ("when", "trigger", "activation", "for_each", "route", "loop")
_VARIABLE = re.compile(r"\$\{?(\w+)")

cache_hits: "weakref.WeakKeyDictionary[Result, str]" = weakref.WeakKeyDictionary()
"""For each result that came from this cache, its key and the time when it was written."""
_lineages: "weakref.WeakKeyDictionary[Result, str]" = weakref.WeakKeyDictionary()


def key_parts(step: StepContext, pipeline: Plan, lap: int, prompt: str | None) -> dict[str, str]:
    """Raises Unknowable."""
    task, plan = step.task, step.plan
    assert task.cache
    given = {name: step.scope.own_input(name) for name in task.config.inputs or ()}
    given |= {name: step.scope[name] for name in plan.origins if name not in ("tasks", "attempt")}
    if plan.function and any(each.name == "tasks" and "tasks" in plan.origins for each in plan.function.parameters):
        raise Unknowable("what its function reads from `tasks`")
    if any(read.kind == "memory" for read in plan.reads) or (task.kind == "prompt" and task.settings.memories):
        raise Unknowable("its memory, which it may also write to")
    parts = {"its definition": _definition(step, task), "its lap": str(lap)}
    if plan.function:
        parts["its function, or a constant that it reads,"] = code_digest(plan.function.call)
        parts["something that its function reads"] = digest(plan.function.call, f"`{task.config.python}`")
    parts |= {f"`{name}`": digest(value, f"`{name}`, a {type(value).__name__}") for name, value in given.items()}
    if prompt is not None:
        parts["its prompt"] = digest(prompt, "")
    named = {*_VARIABLE.findall(task.text), *task.settings.secrets, *(task.settings.env or ())}
    parts["its environment"] = digest([(name, step.env.get(name)) for name in sorted(named)], "")
    scripts = (step.cwd / word for word in _SCRIPT.findall(task.text) if task.kind == "command")
    parts |= {f"`{path.name}`": _file(path) for path in scripts if path.is_file()}
    parts |= {f"`{name}`": each for name, each in files(step, task.cache.sources, must_match=True).items()}
    parts["what ran upstream"] = digest(list(_upstream(step, pipeline)), "")
    return parts


def files(step: StepContext, patterns: Iterable[str], *, must_match: bool = False) -> dict[str, str]:
    """The digest of each file that the globs match, or that is in a folder that they match."""
    found = {}
    for pattern in map(step.scope.fill, patterns):
        literal = step.path(pattern)
        matches = [literal] if literal.exists() else sorted(step.workdir.glob(str(literal.relative_to(step.workdir))))
        if must_match and not matches:
            raise Unknowable(f"`{pattern}`, which matches no file")
        for path in (file for match in matches for file in [match, *sorted(match.rglob("*"))]):
            name = path.relative_to(step.workdir)
            if path.is_file() and {".tagma", "__pycache__", ".ipynb_checkpoints"}.isdisjoint(name.parts):
                found[name.as_posix()] = _file(path)
    return found


def _file(path: Path | str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _definition(step: StepContext, task: Task) -> str:
    fields = bearing_fields(step.scope.pipeline.spec, task)
    return digest([(key, _bare(value)) for key, value in fields if value and key not in _ONLY_STEER], "its definition")


def _bare(value: Any) -> Any:
    """Without our own classes, so that a key outlives a release."""
    if isinstance(value, BaseModel):
        return {key: _bare(part) for key, part in value if key in value.model_fields_set}
    if isinstance(value, dict):
        return {key: _bare(part) for key, part in value.items()}
    return (
        list(map(_bare, value)) if isinstance(value, list | tuple) else str(value) if isinstance(value, str) else value
    )


def _upstream(step: StepContext, pipeline: Plan) -> Iterator[str]:
    """Each task's digest takes in those of the tasks before it, and is made once for each of its results."""
    spec, values, states, _ = step.scope.pipeline

    def is_new(index: int) -> bool:
        result = states[index].result
        return result is None or result not in _lineages

    def lineage(index: int) -> str:
        result = states[index].result
        return (result and _lineages.get(result)) or states[index].status.value

    new = reach(filter(is_new, step.task.dependencies), spec.dependencies, is_new)
    for task in sorted((spec.tasks[index] for index in new), key=lambda task: spec.ancestry.rank[task.index]):
        if result := states[task.index].result:
            plan = pipeline.tasks[task.index]
            outside = [values.get(name) for name in sorted(each.name for each in plan.reads if each.kind == "outside")]
            made = [_definition(step, task), plan.function and code_digest(plan.function.call), loose_digest(outside)]
            _lineages[result] = digest(
                [*made, *map(_gave, states[task.index].walk()), *map(lineage, task.dependencies)], ""
            )
    return map(lineage, step.task.dependencies)


def _gave(state: TaskState) -> str:
    result: Result | None = state.result
    if result is None or state.status is not Status.SUCCESS or state.parts:
        return f"{state.status} {state.exit_code}"
    if result in cache_hits:
        return cache_hits[result]
    return loose_digest(result.value)
