"""Building, changing and checking a pipeline as plain data, as a visual editor would.

A config is a dict in the full form: `{"name": ..., "tracks": [{"id": ..., "tasks": [...]}]}`.
"""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from .api.pipeline import Pipeline, from_source
from .plugins.registry import CATALOG
from .spec.editing import (
    Config,
    RawDag,
    RawEdge,
    RawNode,
    build_raw_dag,
    create_empty_pipeline,
    full_form,
    move_task,
    move_track,
    remove_task,
    remove_track,
    set_pipeline_field,
    transfer_task,
    update_track,
    upsert_task,
    upsert_track,
)
from .spec.load import as_plain_data, check, plugin_refs, unwrap
from .spec.problems import PipelineError, Problem, Problems, format_location
from .spec.source import Source
from .spec.writer import to_yaml

__all__ = [
    "RawDag",
    "build_dag",
    "build_raw_dag",
    "create_empty_pipeline",
    "deresolve_pipeline",
    "move_task",
    "move_track",
    "parse_yaml",
    "remove_task",
    "remove_track",
    "resolve_config",
    "serialize_pipeline",
    "set_pipeline_field",
    "transfer_task",
    "update_track",
    "upsert_task",
    "upsert_track",
    "validate_config",
    "validate_raw",
]


def parse_yaml(text: str) -> Config:
    """The config that the text holds, finished or not. Raises PipelineError only if it cannot be read as meant."""
    source = Source(text)
    problems = Problems(source)
    document = unwrap(source.read(problems), problems)
    problems.raise_any()
    return full_form(as_plain_data(document, CATALOG.options_of))


def serialize_pipeline(config: Mapping[str, Any]) -> str:
    """Unknown keys are kept; comments and layout are not."""
    return to_yaml(config)


def resolve_config(config: Mapping[str, Any], workdir: str | os.PathLike[str] = ".") -> Pipeline:
    return from_source(config, workdir)


def deresolve_pipeline(pipeline: Pipeline, workdir: str | os.PathLike[str] | None = None) -> Config:
    """The pipeline as it was written, with no default filled in, and each `cwd` relative to `workdir`."""
    config = full_form(pipeline.spec.raw)
    root = pipeline.workdir if workdir is None else Path(workdir).resolve()
    for level in (config, *config["tracks"], *(task for track in config["tracks"] for task in track["tasks"])):
        if "cwd" in level and (os.path.isabs(level["cwd"]) or root != pipeline.workdir):
            level["cwd"] = Path(os.path.relpath(pipeline.workdir / level["cwd"], root)).as_posix()
    return config


def validate_raw(config: Mapping[str, Any], known_types: Mapping[str, Collection[str]] | None = None) -> list[Problem]:
    """Every problem that can be found without a workdir or plugins. An empty list means that there is none.

    With `known_types`, which lists plugins' names by category, any other name is a warning.
    """
    problems = Problems()
    try:
        spec = check(as_plain_data(unwrap(config, problems), lambda category, name: None), None, problems)
    except PipelineError as error:
        return error.problems
    for task in spec.tasks if known_types else ():
        for where, ref in plugin_refs(spec, task):
            if known_types and ref.type not in known_types.get(ref.category, [ref.type]):
                problems.found.append(
                    Problem(format_location((*where, "type")), None, f"`{ref.type}` is not known.", "warning")
                )
    return list(dict.fromkeys(problems.found))


def validate_config(pipeline: Pipeline | Mapping[str, Any], workdir: str | os.PathLike[str] = ".") -> list[str]:
    """What loading would refuse now, with its plugins and paths, as messages."""
    try:
        if isinstance(pipeline, Pipeline):
            from_source(pipeline.spec.raw, pipeline.workdir)
        else:
            from_source(pipeline, workdir)
    except PipelineError as error:
        return [str(problem) for problem in error.problems]
    return []


def build_dag(pipeline: Pipeline) -> RawDag:
    """The graph of a loaded pipeline, with its nodes in running order."""
    spec = pipeline.outline()
    tasks = [spec.tasks[index] for index in spec.order]
    needed = {task: tuple(spec.tasks[index].id for index in task.dependencies) for task in spec.tasks}
    return RawDag(
        {task.id: RawNode(task.id, task.track.id, needed[task]) for task in tasks},
        [RawEdge(source, task.id) for task, sources in needed.items() for source in sources],
    )
