"""From plain data to a `Spec`, with every problem on the way collected."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from .graph import References
from .limits import MAX_TASKS
from .linking import link
from .models import DriverRef, Group, Kind, Permissions, PipelineConfig, Settings, TaskConfig, TrackConfig
from .names import SPECIAL, matching_key, python_name
from .problems import Problems, Where, listing
from .resolved import Spec, Task, Track
from .source import Source
from .validation import validate

_KINDS: tuple[Kind, ...] = get_args(Kind)
_SETTINGS = frozenset(Settings.model_fields)
_ONLY_FOR_PROMPTS = frozenset({"tools", "questions", "max_turns", "schema"})
_NO_OUTPUTS: Mapping[str, Any] = {}


def resolve(raw: Mapping[str, Any], workdir: Path | None, problems: Problems, source: Source | None = None) -> Spec:
    """The pipeline, or as much of it as makes sense if there are problems."""
    config = validate(PipelineConfig, _without(raw, "tracks", "tasks"), (), problems, workdir) or PipelineConfig()
    tracks: list[Track] = []
    tasks: list[Task] = []
    for track, settings, listed in _tracks(raw, config, workdir, problems):
        tracks.append(track)
        if len(tasks) + len(listed) > MAX_TASKS:
            problems.add((), f"the pipeline is past the limit of {MAX_TASKS:,} tasks.")
            problems.raise_any()
        seen: dict[str, Where] = {}
        for where, data in listed:
            task = _task(data, where, len(tasks), track, settings, workdir, problems)
            if task and _check_unique(seen, task.config.id, where, "task", problems):
                tasks.append(task)

    references = References(task.id for task in tasks)
    name = config.name or (source.file.stem if source and source.file else "pipeline")
    return link(Spec(name, config, raw, workdir or Path(), source, tracks, tasks, references), problems, is_final=False)


def entries(data: Mapping[str, Any], key: str, where: Where = ()) -> list[tuple[Where, Any]]:
    """The entries of a list, each with its location. A single value counts as a list of one."""
    listed = data.get(key)
    if listed is None:
        return []
    return [((*where, key, index), each) for index, each in enumerate(listed if isinstance(listed, list) else [listed])]


def _without(data: Any, *keys: str) -> Any:
    return {key: value for key, value in data.items() if key not in keys} if isinstance(data, Mapping) else data


def _tracks(
    raw: Mapping[str, Any], pipeline: PipelineConfig, workdir: Path | None, problems: Problems
) -> Iterator[tuple[Track, Settings, list[tuple[Where, Any]]]]:
    def track_of(track_id: str, own: Group) -> Track:
        on_failure = own.on_failure or pipeline.on_failure or "skip_downstream"
        return Track(track_id, own.name or track_id, own.color or pipeline.color, on_failure)

    defaults = Settings.model_construct(driver=DriverRef(type="opencode"), permissions=Permissions(), middlewares=())
    settings = _inherit(defaults, pipeline)
    if "tasks" in raw and "tracks" in raw:
        problems.add(("tasks",), "`tasks` stands beside `tracks`. Indent it under a track, or remove `tracks`.")
    elif listed := entries(raw, "tasks"):
        yield track_of("main", Group.model_construct()), settings, listed
    elif not entries(raw, "tracks"):
        key = "tasks" if "tasks" in raw else "tracks"
        problems.add((key,), "the pipeline has no tasks. List some under `tasks`, or in a track under `tracks`.")

    seen: dict[str, Where] = {}
    for where, data in entries(raw, "tracks"):
        config = validate(TrackConfig, _without(data, "tasks"), where, problems, workdir)
        if isinstance(data, dict):
            listed = entries(data, "tasks", where)
            if not listed:
                problems.add((*where, "tasks"), "this track has no tasks. Give it one, or remove it.")
            if config is None or not _check_unique(seen, config.id, where, "track", problems):
                config = TrackConfig.model_construct(id=f"track {where[-1]}")  # Its tasks are still checked.
            yield track_of(config.id, config), _inherit(settings, config), listed


def _inherit(outer: Settings, own: Settings) -> Settings:
    changed = {key: value for key in _SETTINGS & own.model_fields_set if (value := getattr(own, key)) is not None}
    if not changed:
        return outer
    added = {"env": (outer.env or {}) | (own.env or {}), "secrets": outer.secrets + own.secrets}
    return outer.model_copy(update=changed | added)


def _check_unique(seen: dict[str, Where], own_id: str, where: Where, noun: str, problems: Problems) -> bool:
    first = seen.setdefault(own_id, where)
    if first is not where:
        line = problems.line_of(first)
        on_line = f" on line {line}" if line else ""
        problems.add(where, f"there is already a {noun} `{own_id}`{on_line}. Rename one of them.")
    return first is where


def _task(
    data: Any, where: Where, index: int, track: Track, settings: Settings, workdir: Path | None, problems: Problems
) -> Task | None:
    if isinstance(data, str):
        message = f"`{data:.80}` is neither a function's name nor a task. Write `{{id: NAME, command: TEXT}}`."
        problems.add(where, f"{message} Is the space after a colon missing?" if ":" in data else message)
        return None
    if isinstance(data, dict) and data.get("python") == "<function>" and "id" not in data:
        problems.add(
            where, "this function has no name to serve as its id. Write `{'id': 'NAME', 'python': lambda ...}`."
        )
        return None
    config = validate(TaskConfig, data, where, problems, workdir)
    if config is None:
        return None
    kinds = [kind for kind in _KINDS if data.get(kind) is not None]
    if not kinds:
        problems.add(where, f"task `{config.id}` has nothing to do. Give it {listing(_KINDS)}.")
    elif len(kinds) > 1:
        problems.add(where, f"task `{config.id}` has {listing(kinds, 'and')}, but does one thing. Split it in two.")
    kind = kinds[0] if kinds else "command"
    if (kind == "notify" and not config.to) or (config.to and kind not in ("notify", "ask")):
        problems.add((*where, "to"), "`to` names one of the pipeline's `connections`, for a `notify` or an `ask`.")
    _check_fan_out(config, data, where, problems)
    for key in _ONLY_FOR_PROMPTS.intersection(data) if kind != "prompt" else ():
        problems.add((*where, key), f"`{key}` is for a `prompt`. Remove it, or move it to one.")
    if not _SETTINGS.isdisjoint(data):
        settings = _inherit(settings, config)
        for key in ("cwd", "env") if kind == "python" else ():
            if key in data:
                message = (
                    f"a function runs inside this process, so it cannot have its own `{key}`. Pass it in `inputs`."
                )
                problems.add((*where, key), message)
    return Task(index, f"{track.id}.{config.id}", kind, track, config, settings, where, config.outputs or _NO_OUTPUTS)


def _check_fan_out(config: TaskConfig, data: Mapping[str, Any], where: Where, problems: Problems) -> None:
    if "for_each" in data and "matrix" in data:
        problems.add((*where, "matrix"), "a task has `for_each` or `matrix`. Make the list a key of the matrix.")
    elif "for_each" not in data and "matrix" not in data:
        if config.max_concurrency:
            message = "on a task this limits `for_each`. To limit the run, set it at the top."
            problems.add((*where, "max_concurrency"), message)
        if config.max_failed is not None:
            problems.add(
                (*where, "max_failed"), "this counts the items of a `for_each` or a `matrix`. Add one, or remove it."
            )
    for key in config.matrix or ():
        if key in SPECIAL or matching_key(config.inputs or (), python_name(key)):
            problems.add((*where, "matrix", key), f"the task has the name `{key}` already. Rename this key.")
