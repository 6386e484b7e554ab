"""From plain data to a `Spec`, with every problem on the way collected."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from .graph import Ancestry, References, cycles, reverse, topological_order
from .limits import MAX_TASKS
from .loops import Loop, find_loops
from .models import DriverRef, Group, Kind, Permissions, PipelineConfig, Settings, TaskConfig, TrackConfig
from .problems import Problems, Where, listing
from .resolved import Spec, Task, Track
from .source import Source
from .validation import validate

_KINDS: tuple[Kind, ...] = get_args(Kind)
_SETTINGS = frozenset(Settings.model_fields)
_NO_OUTPUTS: Mapping[str, Any] = {}
_MAX_CYCLE_SHOWN = 12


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
    order, ancestry = _link(tasks, references, problems)
    loops = _link_loops(tasks, references, ancestry, problems) if len(order) == len(tasks) else {}
    name = config.name or (source.file.stem if source and source.file else "pipeline")
    return Spec(name, config, raw, workdir or Path(), source, tracks, tasks, order, references, ancestry, loops)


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
    if config.max_concurrency and "for_each" not in data:
        problems.add(
            (*where, "max_concurrency"), "on a task this limits `for_each`. To limit the run, set it at the top."
        )
    if not _SETTINGS.isdisjoint(data):
        settings = _inherit(settings, config)
        for key in ("cwd", "env") if kind == "python" else ():
            if key in data:
                message = (
                    f"a function runs inside this process, so it cannot have its own `{key}`. Pass it in `inputs`."
                )
                problems.add((*where, key), message)
    return Task(index, f"{track.id}.{config.id}", kind, track, config, settings, where, config.outputs or _NO_OUTPUTS)


def _resolve_ref(ref: str, task: Task, key: Where, references: References, problems: Problems) -> int | None:
    full_id = references.find(ref, task.track.id)
    if full_id is None:
        problems.add((*task.where, *key), references.explain_missing(ref, problems.hint))
        return None
    return references.index[full_id]


def _link(tasks: list[Task], references: References, problems: Problems) -> tuple[list[int], Ancestry]:
    for task in tasks:
        needed = [_resolve_ref(ref, task, ("depends_on",), references, problems) for ref in task.config.depends_on]
        if task.config.continue_from:
            task.continues = _resolve_ref(task.config.continue_from, task, ("continue_from",), references, problems)
            needed.append(task.continues)
        task.dependencies = tuple([index for index in dict.fromkeys(needed) if index is not None])
    dependencies = [task.dependencies for task in tasks]
    dependents = reverse(dependencies)
    for task, following in zip(tasks, dependents, strict=True):
        task.dependents = tuple(following)
    order = topological_order(dependencies, dependents)
    if len(order) < len(tasks):
        for cycle in cycles(dependents):
            steps = [tasks[index].id for index in cycle]
            if len(steps) > _MAX_CYCLE_SHOWN:
                steps[_MAX_CYCLE_SHOWN - 2 : -2] = ["..."]
            problems.add(
                (*tasks[cycle[0]].where, "depends_on"),
                f"these tasks wait for each other in a cycle: {' → '.join(steps)}. Remove one dependency. "
                f"To repeat them, give the last one `loop: {{to: {tasks[cycle[0]].config.id}, max_laps: 3}}`.",
            )
    return order, Ancestry(dependencies, order)


def _link_loops(tasks: list[Task], references: References, ancestry: Ancestry, problems: Problems) -> dict[int, Loop]:
    tails: dict[int, list[int]] = defaultdict(list)
    for task in tasks:
        for position, back_edge in enumerate(task.config.loop):
            can_be_rejected = task.config.trigger or (task.kind == "ask" and task.config.for_each is None)
            if back_edge.after == "rejection" and not can_be_rejected:
                problems.add(
                    (*task.where, "loop", position, "after"),
                    "nobody can reject this task as a whole. Give it `trigger: manual`, or put the loop on an `ask`.",
                )
            head = _resolve_ref(back_edge.to, task, ("loop", position, "to"), references, problems)
            if head is None:
                continue
            if head == task.index or ancestry.is_upstream(head, task.index):
                task.back_edges += ((head, back_edge),)
                tails[head].append(task.index)
            else:
                problems.add(
                    (*task.where, "loop", position, "to"),
                    f"a loop goes back, but `{back_edge.to}` is not upstream of `{task.config.id}`. "
                    "Add it to `depends_on`.",
                )
    if not tails:
        return {}
    loops = find_loops(tails, [task.dependencies for task in tasks], [task.dependents for task in tasks], ancestry.rank)
    for loop in sorted(loops.values(), key=lambda loop: (-len(loop.body), ancestry.rank[loop.head])):
        for index in loop.body:
            tasks[index].loop = index if index in loops else loop.head
    return loops
