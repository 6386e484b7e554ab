"""All that a cached task reads, as digests. Each has a label, so that a miss can say what changed."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from pydantic import BaseModel

from ...spec.graph import reach
from ...spec.resolved import Task
from ..model.results import NOT_HELD, Result
from ..model.state import TaskState
from ..model.status import Status
from ..plan.plan import Plan, TaskPlan
from ..values.scope import Scope
from .definitions import bearing_fields
from .digests import Unknowable, code_digest, digest, loose_digest

_SCRIPT = re.compile(r"[\w./-]+\.(?:py|sh|R|r|jl|js|sql|ipynb)\b")
_ONLY_STEER = ("when", "trigger", "activation", "for_each", "route", "loop")
_VARIABLE = re.compile(r"\$\{?(\w+)")


class CachedStep(Protocol):
    """The part of a task's context that the cache uses."""

    task: Task
    plan: TaskPlan
    scope: Scope
    result: Result

    @property
    def task_id(self) -> str: ...

    @property
    def workdir(self) -> Path: ...

    @property
    def cwd(self) -> Path: ...

    @property
    def env(self) -> Mapping[str, str]: ...

    def path(self, path: str) -> Path: ...

    def write(self, text: str, stream: str = "stdout") -> None: ...


def key_parts(step: CachedStep, pipeline: Plan, lap: int, prompt: str | None) -> dict[str, str]:
    """Raises Unknowable."""
    task, plan = step.task, step.plan
    assert task.config.cache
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
    parts |= {f"`{name}`": each for name, each in files(step, task.config.cache.sources, must_match=True).items()}
    parts["what ran upstream"] = digest(list(_upstream(step, pipeline)), "")
    return parts


def files(step: CachedStep, patterns: Iterable[str], *, must_match: bool = False) -> dict[str, str]:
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


def _definition(step: CachedStep, task: Task) -> str:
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


def _upstream(step: CachedStep, pipeline: Plan) -> Iterator[str]:
    """Each task's digest takes in those of the tasks before it, and is made once for each of its results."""
    spec, values, states = step.scope.pipeline

    def is_new(index: int) -> bool:
        result = states[index].result
        return result is None or result.lineage is None

    def lineage(index: int) -> str:
        result = states[index].result
        return (result and result.lineage) or states[index].status.value

    new = reach(filter(is_new, step.task.dependencies), spec.dependencies, is_new)
    for task in sorted((spec.tasks[index] for index in new), key=lambda task: spec.ancestry.rank[task.index]):
        if result := states[task.index].result:
            plan = pipeline.tasks[task.index]
            outside = [values.get(name) for name in sorted(each.name for each in plan.reads if each.kind == "outside")]
            made = [_definition(step, task), plan.function and code_digest(plan.function.call), loose_digest(outside)]
            result.lineage = digest(
                [*made, *map(_gave, states[task.index].walk()), *map(lineage, task.dependencies)], ""
            )
    return map(lineage, step.task.dependencies)


def _gave(state: TaskState) -> str:
    result: Result | None = state.result
    if result is None or state.status is not Status.SUCCESS or state.parts:
        return f"{state.status} {state.exit_code}"
    if result.cache_key:
        return f"{result.cache_key} {result.cached_at}"
    if result.held is NOT_HELD:
        return f"lost at {result.finished_at}"
    return loose_digest(result.value)
