"""Writing out a task that is given as a function, or as a function's name."""

import functools
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

from .decorator import keys_of
from .limits import FUNCTION_REFERENCE
from .problems import Where

Functions = dict[str, Callable[..., Any]]
"""Those that were given as objects, by the reference that stands for each."""


def map_tasks(group: Mapping[str, Any], change: Callable[[Where, Any], Any], where: Where = ()) -> dict[str, Any]:
    """A copy of a pipeline, with each task replaced by what `change` makes of it."""

    def each_of(key: str, convert: Callable[[Where, Any], Any]) -> Any:
        if isinstance(listed := group[key], list | tuple):
            return [convert((*where, key, index), each) for index, each in enumerate(listed)]
        return convert((*where, key, 0), listed)

    def in_track(place: Where, track: Any) -> Any:
        return map_tasks(track, change, place) if isinstance(track, Mapping) else track

    converters = {"tasks": change} if where else {"tasks": change, "tracks": in_track}
    return {**group, **{key: each_of(key, convert) for key, convert in converters.items() if group.get(key)}}


def written_out(task: Any, functions: Functions) -> Any:
    """As a mapping with an `id`, and with text for its function. Anything else is left for the checks."""
    if callable(task) or (isinstance(task, str) and re.fullmatch(FUNCTION_REFERENCE, task)):
        task = {"python": task}
    if not isinstance(task, dict):
        return task
    if "prompt" in task:
        return task | {key: _with_references(task[key], functions) for key in ("tools", "schema") if key in task}
    written = task.get("python")
    if callable(written):
        name = _name_of(written)
        keys = {**({"id": name} if name else {}), **keys_of(written), **task}
        return {**keys, "python": _reference(written, name or str(keys.get("id", "function")), functions)}
    if isinstance(written, str) and "id" not in task and (words := re.findall(r"\w+", written.partition("(")[0])):
        return {"id": words[-1], **task}
    return task


def _with_references(value: Any, functions: Functions) -> Any:
    if isinstance(value, list | tuple):
        return [_with_references(each, functions) for each in value]
    if isinstance(value, dict) and "python" in value:
        return {**value, "python": _with_references(value["python"], functions)}
    return _reference(value, _name_of(value) or "function", functions) if callable(value) else value


def _name_of(function: Any) -> str | None:
    name = getattr(function.func if isinstance(function, functools.partial) else function, "__name__", "")
    return name if name.isidentifier() else None


def _reference(function: Any, name: str, functions: Functions) -> str:
    """A resume in another process finds the function by this, so it must never lead to a different one."""
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    if module and function is vars(module).get(name):
        if module.__name__ == "__main__":
            functions[name] = vars(module)[name]
            return name
        if re.fullmatch(FUNCTION_REFERENCE, reference := f"{module.__name__}:{name}"):
            return reference
    stem = re.sub(r"\W", "_", name)
    reference = f"<{stem}>" if functions.get(f"<{stem}>", function) is function else f"<{stem}_{len(functions)}>"
    functions[reference] = function
    return reference
