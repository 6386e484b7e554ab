"""The edits that the editor offers. Each takes a document and gives the new text, or raises EditError."""

import itertools
import re
from collections.abc import Container, Sequence
from typing import Any

from ..spec.graph import reach
from ..spec.problems import Where
from ..spec.reader import Plain
from . import splicing
from .document import Document, WrittenTask, parts_of
from .references import Follower, shortest_ref
from .splicing import EditError, value_at
from .syntax import data_of, parse

_ID = re.compile(r"[^\W\d][\w-]*")
_FIRST_TEXTS = {"command": "echo hello", "prompt": "Say hello", "ask": "What do you think?"}


def add_task(document: Document, track: int, kind: str, function: str = "") -> str:
    """A notebook's `function` is added in the short form, unless its name is taken."""
    if not document.tracks:
        return add_task(Document(add_track(document)), 0, kind, function)
    group, taken = document.tracks[track], {task.id for task in document.tasks}
    task_id = _unused(function or kind, taken)
    task = function if task_id == function else {"id": task_id, kind: function or _FIRST_TEXTS.get(kind, "")}
    return _append(document.text, group.where, "tasks", task)


def add_track(document: Document) -> str:
    text, root = document.text, document.root
    if not document.has_tracks and "tasks" in document.keys:
        text = splicing.nest(text, (*root, "tasks"), "tracks", {"id": "main"})
    return _append(text, root, "tracks", {"id": _unused("track", {each.id for each in document.tracks}), "tasks": []})


def delete_task(document: Document, index: int) -> str:
    text = _following(document, {index: None})
    return splicing.remove(text, document.tasks[index].where)


def delete_track(document: Document, track: int) -> str:
    text = _following(document, dict.fromkeys(_tasks_of(document, track)))
    return splicing.remove(text, document.tracks[track].where)


def rename_task(document: Document, index: int, new_id: str, parameters: Sequence[Container[str]] = ()) -> str:
    """`parameters` are those of each task's function, since they read tasks by name too."""
    task = document.tasks[index]
    _check_id(new_id, {each.id for each in document.tasks if each.track == task.track and each is not task}, "task")
    text = _following(document, {index: f"{task.track}.{new_id}"}, parameters)
    return (
        text if parse(document.text).at((*task.where, "id")) else set_key(Document(text), task.where, ("id",), new_id)
    )


def rename_track(document: Document, track: int, new_id: str) -> str:
    own = document.tracks[track]
    _check_id(new_id, {each.id for each in document.tracks if each is not own}, "track")
    text = _following(document, {index: f"{new_id}.{document.tasks[index].id}" for index in _tasks_of(document, track)})
    return splicing.set_value(text, (*own.where, "id"), new_id)


def move_task(document: Document, index: int, track: int, position: int) -> str:
    task, into = document.tasks[index], document.tracks[track]
    others = [document.tasks[each] for each in _tasks_of(document, track) if each != index]
    _check_id(task.id, {each.id for each in others}, "task")
    text = _as_list(_following(document, {index: f"{into.id}.{task.id}"}), into.where, "tasks")
    source = task.where if isinstance(task.where[-1], int) else (*task.where, 0)
    text = _as_list(text, source[:-2], "tasks")
    return splicing.move(text, source, (*into.where, "tasks", min(max(position, 0), len(others))))


def move_track(document: Document, track: int, position: int) -> str:
    if len(document.tracks) < 2:
        return document.text
    where = document.tracks[track].where
    return splicing.move(document.text, where, (*where[:-1], min(max(position, 0), len(document.tracks) - 1)))


def connect(document: Document, source: int, target: int, dependencies: Sequence[Sequence[int]]) -> str:
    """A dependency; or a loop, if the target is the source or is upstream of it."""
    before, after, full_ids = document.tasks[source], document.tasks[target], [each.full_id for each in document.tasks]
    if target not in reach([source], dependencies):
        if source in document.dependencies(after):
            return document.text
        return _add(document, after, "depends_on", shortest_ref(before.full_id, after.track, full_ids))
    loops = (each for _, each in parts_of(before.keys, (), "loop") if isinstance(each, dict))
    if any(document.find(each.get("to"), before) == target for each in loops):
        return document.text
    loop = {"to": shortest_ref(after.full_id, before.track, full_ids), "max_laps": 3, "on_limit": "continue"}
    return _add(document, before, "loop", loop)


def set_key(document: Document, where: Where, path: Where, value: Any) -> str:
    """Set a key of a task, a track or the pipeline, or a key inside one of its values. None removes it."""
    text, (key, *rest) = document.text or "\n", path
    written = value_at(data_of(text) or {}, where)
    if not written and not where:
        return text if value is None else _with_first_key(text, str(key), {rest[-1]: value} if rest else value)
    if isinstance(written, str):  # A function's name, which must now be written out.
        text = splicing.set_value(text, where, written := {"python": written})
    task = next((each for each in document.tasks if each.where == where), None)
    if task and key == "python" and "id" not in written and task.id:
        text = splicing.set_value(text, (*where, "id"), task.id)
    if rest:
        inner, place = written.get(key), (*where, key)
        if isinstance(inner, list) and len(inner) == 1:
            inner, place = inner[0], (*place, 0)
        if not isinstance(inner, dict):  # It is absent, or is a plugin's name.
            whole = ({"type": inner} if inner else {}) | {rest[0]: value}
            return text if value is None else splicing.set_value(text, place, whole)
        if value is None and inner.keys() == {rest[0]}:
            return splicing.remove(text, (*where, key))
        written, where, key = inner, place, rest[0]
    if value is None:
        return splicing.remove(text, (*where, key)) if key in written else text
    return splicing.set_value(text, (*where, key), value)


def _following(document: Document, changes: dict[int, str | None], parameters: Sequence[Container[str]] = ()) -> str:
    """The text with its references as they must be once these tasks have these full ids, or are gone."""
    edits = dict(Follower(document, changes).edits(parameters))
    replaced = {where: value for where, value in edits.items() if value and parse(document.text).at(where)}
    text = splicing.replace_values(document.text, replaced)
    for where, value in reversed([pair for pair in edits.items() if pair[0] not in replaced]):
        if isinstance(value, dict):
            text = set_key(Document(text), where[:-2], where[-2:], value)
        elif value is not None:
            text = splicing.set_value(text, where, value)
        else:
            is_only_item = isinstance(where[-1], int) and len(value_at(data_of(text), where[:-1])) == 1
            text = splicing.remove(text, where[:-1] if is_only_item else where)
    return text


def _add(document: Document, task: WrittenTask, key: str, value: Any) -> str:
    if not parts_of(task.keys, (), key):
        return set_key(document, task.where, (key,), value)
    return _append(document.text, task.where, key, value)


def _append(text: str, where: Where, key: str, value: Any) -> str:
    text = _as_list(text, where, key)
    return splicing.insert(text, (*where, key, len(value_at(data_of(text), where)[key])), value)


def _as_list(text: str, where: Where, key: str) -> str:
    keys = value_at(data_of(text) or {}, where)
    if not keys and not where:
        return _with_first_key(text, key, [])
    if isinstance(keys.get(key), list):
        return text
    return splicing.set_value(text, (*where, key), [each for _, each in parts_of(keys, (), key)])


def _with_first_key(text: str, key: str, value: Any) -> str:
    """For a text that has only comments."""
    return splicing.set_value(f"{text.rstrip()}\n{key}: x\n".lstrip("\n"), (Plain(key),), value)


def _tasks_of(document: Document, track: int) -> list[int]:
    where = document.tracks[track].where
    return [index for index, task in enumerate(document.tasks) if task.where[: len(where)] == where]


def _unused(stem: str, taken: Container[str]) -> str:
    names = (f"{stem}_{number}" if number > 1 else stem for number in itertools.count(1))
    return next(name for name in names if name not in taken)


def _check_id(new_id: str, taken: Container[str], noun: str) -> None:
    if not _ID.fullmatch(new_id):
        raise EditError(f"`{new_id}` cannot be an id. Use letters, digits, `_` and `-`, with a letter first.")
    if new_id in taken:
        raise EditError(f"there is already a {noun} `{new_id}`. Choose another id.")
