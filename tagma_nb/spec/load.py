"""Loading a source into a checked `Spec`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from pydantic import BaseModel

from .garbage import gc_paused
from .linking import link
from .models import Category, PipelineConfig, PluginRef
from .names import Names, check_bindings
from .paths import folder_of_modules
from .problems import PipelineError, Problems, Where, listing
from .resolve import resolve
from .resolved import Inferred, Spec, Task
from .shapes import OptionsOf, shape_of, typed
from .shorthand import Functions, map_tasks, written_out
from .source import Source
from .validation import validate
from .workflow import Workflow


class Catalog(Protocol):
    """What loading needs to know about plugins."""

    def load(self, name: str, workdir: Path) -> None:
        """Raises ImportError, with a message for the user."""

    def names(self, category: Category) -> Sequence[str]: ...

    def options_of(self, category: Category, name: str) -> type[BaseModel] | None: ...


def load_spec(
    source: Source | Mapping[str, Any], workdir: Path, catalog: Catalog | None, *, name: str | None = None
) -> Spec:
    """Raises PipelineError with every problem. Without a catalog, plugins are neither loaded nor checked.

    `name` is the default for a pipeline that has no name.
    """
    text = source if isinstance(source, Source) else None
    problems = Problems(text)
    with gc_paused():
        document = unwrap(text.read(problems) if text else source, problems)
        if catalog:
            _load_plugins(document.get("plugins"), workdir, text.file if text else None, catalog, problems)
        functions: Functions = {}
        raw = as_plain_data(document, catalog.options_of if catalog else lambda category, name: None, functions)
        del document
        spec = check(raw, workdir, problems, text)
        if catalog:
            _check_plugins(spec, catalog, problems)
    problems.raise_any()
    return replace(spec, name=spec.config.name or name or spec.name, functions=functions)


def with_tasks_changed(spec: Spec, change: Callable[[Task, dict[str, Any]], dict[str, Any]], catalog: Catalog) -> Spec:
    """`change` is given each task with its keys as they are written, and returns new ones. Raises PipelineError."""
    problems, by_place = Problems(spec.source), {task.where: task for task in spec.tasks}
    raw = map_tasks(spec.raw, lambda where, keys: change(by_place[where], keys))
    changed = check(as_plain_data(raw, catalog.options_of), spec.workdir, problems, spec.source)
    _check_plugins(changed, catalog, problems)
    problems.raise_any()
    return replace(changed, name=spec.name, functions=spec.functions, written=spec.written or spec)


def with_edges(spec: Spec, inferred: Inferred, problems: Problems) -> Spec:
    """With the edges that its names imply, and checked again."""
    tasks = [replace(task, outputs=task.config.outputs or {}, back_edges=(), loop=None) for task in spec.tasks]
    unlinked = replace(spec, tasks=tasks, loops={}, inferred=inferred, written=spec.written or spec)
    linked = link(unlinked, problems, is_final=True)
    if len(linked.order) == len(tasks):
        check_bindings(Names(linked), problems)
    return linked


def check(raw: Mapping[str, Any], workdir: Path | None, problems: Problems, source: Source | None = None) -> Spec:
    """Check everything except plugins. Without a workdir, paths are not checked."""
    spec = resolve(raw, workdir, problems, source)
    if len(spec.order) == len(spec.tasks):
        check_bindings(Names(spec, infers=True), problems)
    return spec


def as_plain_data(
    document: Mapping[str, Any], options_of: OptionsOf, functions: Functions | None = None
) -> dict[str, Any]:
    """`functions` is filled with those that are given as objects."""
    given = {} if functions is None else functions
    try:
        whole = map_tasks(document, lambda _, task: written_out(task, given))
        raw: dict[str, Any] = typed(whole, shape_of(PipelineConfig), options_of)
    except RecursionError:
        raise PipelineError.of("the pipeline contains itself, or is nested too deeply.") from None
    return raw


def unwrap(document: Any, problems: Problems) -> Mapping[str, Any]:
    """The pipeline's own keys, from inside the optional `pipeline:` or from a `workflow:`."""
    wrapper = next((key for key in ("pipeline", "workflow") if isinstance(document, Mapping) and key in document), None)
    if wrapper:
        for key in document.keys() - {wrapper}:
            problems.add((key,), f"`{key}` stands beside `{wrapper}`. Indent it under `{wrapper}`.")
        document = document[wrapper]
    if wrapper == "workflow":
        workflow = validate(Workflow, typed(document, shape_of(Workflow), lambda category, name: None), (), problems)
        if workflow:
            return workflow.as_pipeline()
    elif isinstance(document, Mapping):
        return document
    elif isinstance(document, list):
        problems.add(("tasks",), "this is a list. Put `tasks:` on a line above it.")
    else:
        hint = " A file's name must end in .yaml or .yml, or be given as a Path." if document else ""
        problems.add(
            ("tasks",), f"there is no pipeline here. The smallest is `tasks: [{{id: hi, command: echo hi}}]`.{hint}"
        )
    raise problems.as_error()


def _load_plugins(names: object, workdir: Path, file: Path | None, catalog: Catalog, problems: Problems) -> None:
    for position, name in enumerate(names if isinstance(names, list | tuple) else [names]):
        listed = validate(PipelineConfig, {"plugins": name and str(name)}, (), Problems())
        if listed and listed.plugins:  # A malformed name is reported with the rest of the pipeline.
            try:
                catalog.load(listed.plugins[0], folder_of_modules(listed.plugins, workdir, file))
            except ImportError as error:
                problems.add(("plugins", position), str(error))


def _check_plugins(spec: Spec, catalog: Catalog, problems: Problems) -> None:
    checked: set[int] = set()
    for task in spec.tasks:
        for where, ref in plugin_refs(spec, task):
            if id(ref) in checked:
                continue
            checked.add(id(ref))
            known = catalog.names(ref.category)
            if ref.type not in known:
                hint = problems.hint(ref.type, known) or f" There are {listing(known, 'and')}."
                problems.add(where, f"no {ref.category.removesuffix('s')} is called `{ref.type}`.{hint}")
            elif model := catalog.options_of(ref.category, ref.type):
                validate(model, ref.options, where, problems, spec.workdir)


def plugin_refs(spec: Spec, task: Task) -> Iterator[tuple[Where, PluginRef]]:
    """The plugins that a task uses, each with the place where it was written."""
    config = task.config
    if config.trigger:
        yield (*task.where, "trigger"), config.trigger
    for position, completion in enumerate(config.completion):
        yield (*task.where, "completion", position), completion
    if executor := task.executor:
        yield written_at(spec, task, "executor"), executor
    if task.kind == "prompt":
        assert task.settings.driver
        yield written_at(spec, task, "driver"), task.settings.driver
        for position, middleware in enumerate(task.settings.middlewares or ()):
            yield (*written_at(spec, task, "middlewares"), position), middleware


def written_at(spec: Spec, task: Task, key: str) -> Where:
    """Where the task's setting was written: on the task, its track or the pipeline."""
    return next(((*where, key) for where, level in _levels(spec, task) if key in level), task.where)


def written_value(spec: Spec, task: Task, key: str) -> Any:
    return next((level[key] for _, level in _levels(spec, task) if key in level), None)


def _levels(spec: Spec, task: Task) -> Iterator[tuple[Where, Mapping[str, Any]]]:
    """The task, its track and the pipeline, as they were written."""
    for where in (task.where, task.where[:-2], ()):
        level: Any = spec.raw
        for step in where:
            level = level[step] if isinstance(step, str) or isinstance(level, list) else level
        yield where, level
