"""Pure edits of a pipeline held as plain data. Each returns a new config, and leaves the given one alone.

References keep their targets: if an edit would make a bare `task` resolve differently, it becomes `track.task`.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .graph import References
from .resolve import entries

Config = dict[str, Any]


class RawEdge(NamedTuple):
    source: str
    target: str


class RawNode(NamedTuple):
    task_id: str
    track_id: str
    depends_on: tuple[str, ...]


@dataclass(frozen=True)
class RawDag:
    nodes: Mapping[str, RawNode]
    edges: list[RawEdge]


def full_form(config: Mapping[str, Any]) -> Config:
    """A copy with `tracks`, in which tracks, tasks and `depends_on` are all lists."""
    full: Config = _copy(config)
    if "tasks" in full and "tracks" not in full:
        full["tracks"] = [{"id": "main", "tasks": full.pop("tasks")}]
    full["tracks"] = [track for _, track in entries(full, "tracks")]
    for track in _mappings(full["tracks"]):
        track["tasks"] = [task for _, task in entries(track, "tasks")]
        for task in _mappings(track["tasks"]):
            if "depends_on" in task:
                task["depends_on"] = [ref for _, ref in entries(task, "depends_on")]
    return full


def create_empty_pipeline(name: str) -> Config:
    return {"name": name, "tracks": []}


def set_pipeline_field(config: Mapping[str, Any], fields: Mapping[str, Any]) -> Config:
    """Set top-level fields. None removes one."""
    edited = full_form(config)
    _patch(edited, fields, "tracks", "tasks")
    return edited


def upsert_track(config: Mapping[str, Any], track: Mapping[str, Any]) -> Config:
    """Replace the track of this id in place, or append it."""
    edited = full_form(config)
    (added,) = full_form({"tracks": [track]})["tracks"]
    fix_refs = _snapshot_refs(edited)
    _upsert(edited["tracks"], added)
    return fix_refs({})


def remove_track(config: Mapping[str, Any], track_id: str) -> Config:
    """References into the track are left dangling, for `validate_raw` to report."""
    edited = full_form(config)
    fix_refs = _snapshot_refs(edited)
    if track := _find(edited["tracks"], track_id):
        edited["tracks"].remove(track)
    return fix_refs({})


def move_track(config: Mapping[str, Any], track_id: str, to_index: int) -> Config:
    edited = full_form(config)
    _move(edited["tracks"], track_id, to_index)
    return edited


def update_track(config: Mapping[str, Any], track_id: str, fields: Mapping[str, Any]) -> Config:
    """Set a track's fields other than its tasks. None removes one; a new `id` updates references to it."""
    edited = full_form(config)
    track = _find(edited["tracks"], track_id)
    if track is None:
        return edited
    new_id = fields.get("id", track_id)
    if new_id != track_id and (new_id is None or _find(edited["tracks"], new_id)):
        raise ValueError(f"track `{track_id}` cannot take the id `{new_id}`: every track needs an id of its own.")
    fix_refs = _snapshot_refs(edited)
    _patch(track, fields, "tasks")
    return fix_refs(
        {f"{track_id}.{task.get('id')}": f"{new_id}.{task.get('id')}" for task in _mappings(track["tasks"])}
    )


def upsert_task(config: Mapping[str, Any], track_id: str, task: Mapping[str, Any]) -> Config:
    """Replace the task of this id in place, or append it."""
    edited = full_form(config)
    fix_refs = _snapshot_refs(edited)
    _upsert(_track(edited, track_id)["tasks"], full_form({"tasks": [task]})["tracks"][0]["tasks"][0])
    return fix_refs({})


def remove_task(config: Mapping[str, Any], track_id: str, task_id: str, clean_refs: bool = False) -> Config:
    """With `clean_refs`, the dependencies, `continue_from` and loops that refer to this task are removed too."""
    edited = full_form(config)
    fix_refs = _snapshot_refs(edited)
    if _pop_task(edited, track_id, task_id) is None:
        return edited
    return fix_refs({f"{track_id}.{task_id}": None} if clean_refs else {})


def move_task(config: Mapping[str, Any], track_id: str, task_id: str, to_index: int) -> Config:
    edited = full_form(config)
    if track := _find(edited["tracks"], track_id):
        _move(track["tasks"], task_id, to_index)
    return edited


def transfer_task(
    config: Mapping[str, Any], from_track_id: str, task_id: str, to_track_id: str, qualify_refs: bool = True
) -> Config:
    """Append a task to another track.

    With `qualify_refs`, bare references to it from outside its new track are all written out; without, only those
    that would change their meaning. Raises ValueError if the new track has a task of this id.
    """
    edited = full_form(config)
    destination = _find(edited["tracks"], to_track_id)
    fix_refs = _snapshot_refs(edited, qualify_moved=qualify_refs)
    if (
        destination is None
        or from_track_id == to_track_id
        or (task := _pop_task(edited, from_track_id, task_id)) is None
    ):
        return edited
    if _find(destination["tasks"], task_id):
        raise ValueError(f"track `{to_track_id}` already has a task `{task_id}`. Rename one of them first.")
    destination["tasks"].append(task)
    return fix_refs({f"{from_track_id}.{task_id}": f"{to_track_id}.{task_id}"})


def build_raw_dag(config: Mapping[str, Any]) -> RawDag:
    """The graph of a pipeline that may be unfinished. References that lead nowhere are left out."""
    tasks = {f"{track}.{task['id']}": (track, task) for track, task in _tasks(full_form(config)) if task.get("id")}
    references = References(tasks)
    nodes = {}
    for full_id, (track, task) in tasks.items():
        refs = [ref for ref in [*task.get("depends_on", ()), task.get("continue_from")] if isinstance(ref, str)]
        needed = dict.fromkeys(filter(None, (references.find(ref, track) for ref in refs)))
        nodes[full_id] = RawNode(full_id, track, tuple(needed))
    return RawDag(nodes, [RawEdge(source, node.task_id) for node in nodes.values() for source in node.depends_on])


def _copy(value: Any) -> Any:
    """Containers are copied, even shared ones; the objects that a mapping may hold as inputs are not."""
    if isinstance(value, Mapping):
        return {key: _copy(part) for key, part in value.items()}
    return [_copy(part) for part in value] if isinstance(value, list | tuple) else value


def _mappings(members: list[Any]) -> Iterator[Config]:
    return (member for member in members if isinstance(member, dict))


def _tasks(config: Config) -> Iterator[tuple[str, Config]]:
    return ((str(track.get("id")), task) for track in _mappings(config["tracks"]) for task in _mappings(track["tasks"]))


def _find(members: list[Any], own_id: object) -> Config | None:
    return next((member for member in _mappings(members) if member.get("id") == own_id), None)


def _track(config: Config, track_id: str) -> Config:
    return _find(config["tracks"], track_id) or {"tasks": []}


def _pop_task(config: Config, track_id: str, task_id: str) -> Config | None:
    tasks = _track(config, track_id)["tasks"]
    if task := _find(tasks, task_id):
        tasks.remove(task)
    return task


def _upsert(members: list[Any], member: Config) -> None:
    if old := _find(members, member.get("id")):
        members[members.index(old)] = member
    else:
        members.append(member)


def _move(members: list[Any], own_id: str, to_index: int) -> None:
    if member := _find(members, own_id):
        members.remove(member)
        members.insert(max(to_index, 0), member)


def _patch(target: Config, fields: Mapping[str, Any], *protected: str) -> None:
    for key, value in fields.items():
        if key in protected:
            raise ValueError(f"`{key}` cannot be set this way. Use the functions that insert, move and remove them.")
        if value is None:
            target.pop(key, None)
        else:
            target[key] = _copy(value)


def _references(config: Config) -> References:
    return References(f"{track}.{task.get('id')}" for track, task in _tasks(config))


def _snapshot_refs(config: Config, qualify_moved: bool = False) -> Callable[[Mapping[str, str | None]], Config]:
    """Record each reference's target. Call the result after the edit, with the moved or removed tasks, to fix them."""
    before = _references(config)
    original_tracks = {id(task): (track, task) for track, task in _tasks(config)}

    def fix_refs(moved: Mapping[str, str | None]) -> Config:
        after = _references(config)
        for track, task in _tasks(config):
            if id(task) not in original_tracks:
                continue

            def updated_ref(ref: str, old_track: str = original_tracks[id(task)][0], track: str = track) -> str | None:
                old_target = before.find(ref, old_track)
                if old_target is None:
                    return ref
                target, resolved = moved.get(old_target, old_target), after.find(ref, track)
                if target and qualify_moved and old_target in moved and not target.startswith(f"{track}."):
                    return target
                still_resolves = resolved == target or (resolved is None and target not in after.index)
                return ref if target and still_resolves else target

            _rewrite(task, updated_ref)
        return config

    return fix_refs


def _rewrite(task: Config, change: Callable[[str], str | None]) -> None:
    """Pass every reference of the task through `change`. None drops the reference."""

    def changed(ref: Any) -> Any:
        return change(ref) if isinstance(ref, str) else ref

    def set_or_remove(key: str, value: Any) -> None:
        if value:
            task[key] = value
        elif task.get(key):
            del task[key]

    set_or_remove("depends_on", [ref for ref in map(changed, task.get("depends_on", ())) if ref is not None])
    set_or_remove("continue_from", changed(task.get("continue_from")))
    back_edges = [back_edge for _, back_edge in entries(task, "loop")]
    if all(isinstance(back_edge, dict) and back_edge.get("to") for back_edge in back_edges):
        back_edges = [{**back_edge, "to": head} for back_edge in back_edges if (head := changed(back_edge["to"]))]
        set_or_remove("loop", back_edges if isinstance(task.get("loop"), list) else next(iter(back_edges), None))
    for binding in _mappings(list(task["inputs"].values()) if isinstance(task.get("inputs"), dict) else []):
        if isinstance(source := binding.get("from"), str):
            parts = source.split(".")
            for length in (2, 1):
                ref = ".".join(parts[:length])
                if (new := change(ref)) not in (None, ref):
                    binding["from"] = ".".join([str(new), *parts[length:]])
                    break
