"""A pipeline once it is checked: references are indexes, and inheritance is applied."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from .bindings import Binding
from .graph import Ancestry, References
from .loops import Loop
from .models import (
    CacheConfig,
    ExecutorRef,
    Kind,
    LoopConfig,
    OnFailure,
    PipelineConfig,
    Settings,
    TaskConfig,
    is_cache_on,
)
from .paths import folder_of_modules
from .problems import Where
from .source import Source

Inferred = Mapping[int, Mapping[int, str]]
"""By task, each task that it needs because of a name that it reads, with the words for that name."""


@dataclass(frozen=True, eq=False)
class Track:
    id: str
    name: str
    color: str | None
    on_failure: OnFailure


@dataclass(slots=True, eq=False)
class Task:
    """`resolve` fills a task in; after that it never changes."""

    index: int
    id: str
    """The full id, `track.task`."""
    kind: Kind
    track: Track
    config: TaskConfig
    settings: Settings
    """With everything inherited filled in."""
    where: Where
    outputs: Mapping[str, Binding]
    """The declared outputs, plus those inferred for a prompt from the commands that depend on it."""
    dependencies: tuple[int, ...] = ()
    dependents: tuple[int, ...] = ()
    continues: int | None = None
    back_edges: tuple[tuple[int, LoopConfig], ...] = ()
    """For each of the task's loops: the index of its head, and its config."""
    loop: int | None = None
    """The head of the innermost loop around the task."""

    @property
    def cache(self) -> CacheConfig | None:
        """Only functions and prompts inherit it: a command is mostly run for what it does."""
        cache = self.settings.cache if self.kind in ("python", "prompt") else self.config.cache
        return cache if cache and is_cache_on(cache) else None

    @property
    def references(self) -> list[str]:
        """Of all the code that it names: its function, its tools and the class of its answer."""
        config = self.config
        return list(filter(None, [config.python, config.answer_class, *(tool.python for tool in config.tools)]))

    @property
    def executor(self) -> ExecutorRef | None:
        """None if it runs here. A command has a process of its own anyway."""
        executor, here = self.settings.executor, ("local",) if self.kind == "python" else ("local", "process")
        return executor if executor and executor.type not in here and self.kind in ("python", "command") else None

    @property
    def label(self) -> str:
        return self.config.name or self.config.id

    @property
    def name(self) -> str:
        """The name in events and hook payloads. As in Tagma, an unnamed task is named after its text."""
        return self.config.name or (self.text if self.kind == "command" else truncate_for_name(self.text))

    @property
    def text(self) -> str:
        """What the task does, as written."""
        config = self.config
        if config.command:
            return config.command.shell or " ".join(config.command.argv or ())
        return config.prompt or config.python or config.ask or config.uses or config.notify or ""


@dataclass(frozen=True, eq=False)
class Spec:
    name: str
    config: PipelineConfig
    raw: Mapping[str, Any]
    """The pipeline as plain data, in the form in which it was written."""
    workdir: Path
    source: Source | None
    tracks: Sequence[Track]
    tasks: Sequence[Task]
    references: References
    order: Sequence[int] = ()
    ancestry: Ancestry = field(default_factory=lambda: Ancestry((), ()))
    loops: Mapping[int, Loop] = field(default_factory=dict)
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """Those that it was given as objects, by reference."""
    inferred: Inferred = field(default_factory=dict)
    written: "Spec | None" = None
    """The pipeline as it was loaded, if a run has added to it what its functions and options say."""

    @cached_property
    def code_dir(self) -> Path:
        """The folder that its modules are imported from."""
        references = {each for task in self.tasks for each in task.references}
        modules = {each.partition(":")[0] for each in references if ":" in each}
        return folder_of_modules(modules, self.workdir, self.source.file if self.source else None)

    @cached_property
    def dependencies(self) -> list[tuple[int, ...]]:
        return [task.dependencies for task in self.tasks]

    def find(self, ref: str, track: str | None = None) -> Task:
        """Look up `task` or `track.task`. Raises KeyError with the reason."""
        full_id = self.references.find(ref, track)
        if full_id is None:
            raise NoSuchTask(self.references.explain_missing(ref))
        return self.tasks[self.references.index[full_id]]

    def ref_of(self, task: Task) -> str:
        """The shortest reference to this task that is unambiguous from every track."""
        return task.config.id if self.references.find(task.config.id) else task.id


def truncate_for_name(text: str, max_length: int = 40) -> str:
    line = text.strip().partition("\n")[0].strip()
    return line if len(line) <= max_length else f"{line[:max_length]}..."


class NoSuchTask(KeyError):
    def __str__(self) -> str:
        return str(self.args[0])
