"""Finding the files and variables that a task names, since not all that it opens can be observed."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath

from ...spec.resolved import Task
from ...store.masking import MASK
from ...store.values import SavedValue
from ..plan.plan import Plan
from ..values.scope import Scope, filled_text
from .accesses import Accesses
from .baseline import Baseline
from .command_words import CommandWords, named_by, paths_in_text
from .files import matches
from .path_texts import could_be_path, looks_like_path
from .reach import Reach
from .step_context import StepContext
from .task_definitions import as_written

ASKS_IF_THERE = frozenset({"exists", "is_file", "is_dir", "isfile", "isdir", "stat", "access", "lexists"})
_READS_UNOBSERVED = frozenset({"polars", "pl", "pyarrow", "duckdb", "read_parquet", "read_feather", "getsize"})
_END_OF_NAME = re.compile(r"([_-][\w-]*)?\.[a-z]\w{1,7}")
READS_FILES = re.compile(
    r"open|read|load|scan|glob|listdir|iterdir|walk|connect|environ|getenv|system|subprocess|from_|genfrom"
)
"""In the names that a function uses."""


def name_for_function(
    accesses: Accesses, reaches: Sequence[Reach], values: Sequence[SavedValue], texts: Iterable[str] = ()
) -> None:
    """A path where nothing is counts too, if it may be looked for. But not one from a value that is not stored."""
    names = {name for reach in reaches for name in reach.names}
    private = {text for saved in values if saved.ref.why_not_stored for text in saved.strings}
    strings = [*texts, *strings_of(reaches, values)]

    def counts_absent(text: str) -> bool:
        return text not in private and (
            looks_like_path(text) or (" " not in text and not ASKS_IF_THERE.isdisjoint(names))
        )

    accesses.name_strings(strings, counts_absent=counts_absent)
    accesses.is_partly_unobserved |= not _READS_UNOBSERVED.isdisjoint(names)
    for end in filter(_END_OF_NAME.fullmatch, strings):  # As in f"sales_{year}.csv".
        if accesses.is_partly_unobserved:
            accesses.name_pattern(f"*{end}")
        elif not ASKS_IF_THERE.isdisjoint(names):
            accesses.on_glob(f"*{end}")
    for text in strings if "environ" in names or "getenv" in names else ():
        if text.isidentifier() and text.isupper() and text not in private:
            accesses.on_variable(text)


def name_inner_tasks(accesses: Accesses, plan: Plan, baseline: Baseline, env: Mapping[str, str]) -> None:
    """For the gate of a `uses`, what its tasks name as they are written."""
    for inner in plan.with_children():
        name_for_function(
            accesses, [reach for each in inner.functions.values() if (reach := baseline.reach_of(each.call))], ()
        )
        for task in (task for task in inner.spec.tasks if task.kind == "command"):
            accesses.name_words(
                named_by(task.text, os.path.join(inner.spec.workdir, task.settings.cwd or ""), env), reads_only=True
            )


def strings_of(reaches: Iterable[Reach], values: Iterable[SavedValue]) -> Iterator[str]:
    for reach in reaches:
        yield from reach.strings
    for saved in values:
        yield from saved.strings


def words_of(step: StepContext, scope: Scope | None = None) -> CommandWords:
    """Of a command or a prompt. Raises TaskError."""
    task, cwd = step.task, str(step.cwd)
    text = filled_text(task, (scope or step.scope).text)
    if (masked := step.mask(text)) != text:  # The names are recorded, and a part of a secret would not be recognized.
        text = masked.replace(MASK, "secret")
    if task.kind == "command":
        return named_by(text, cwd, step.env)
    options = strings_in([as_written(each) for each in task.settings.middlewares or ()])
    context = [path for text in options if os.access(path := os.path.join(step.workdir, text), os.F_OK)]
    return CommandWords([*paths_in_text(text, [cwd]), *context, *map(str, step.plan.skills)])


def scripts_of_checks(step: StepContext) -> list[str]:
    texts = strings_in(as_written(step.task.config.completion))
    return [
        path
        for text in texts
        if " " in text or text.startswith("./")
        for path in named_by(text, str(step.cwd), step.env).scripts
    ]


def strings_in(written: object) -> Iterator[str]:
    if isinstance(written, str):
        yield from [written] if could_be_path(written) else ()
    elif isinstance(written, dict | list | tuple):
        for part in written.values() if isinstance(written, dict) else written:
            yield from strings_in(part)


def listed_paths(step: StepContext, patterns: Iterable[str]) -> Iterator[tuple[str, str, list[str]]]:
    """For each of a cache's `sources` or `produces`: as it is filled in, as an absolute pattern, and its matches."""
    for pattern in map(step.scope.fill, patterns):
        literal = step.path(pattern)
        absolute = os.path.join(glob.escape(str(step.workdir)), literal.relative_to(step.workdir))
        yield pattern, absolute, [str(literal)] if literal.exists() else matches(absolute)


def fixed_strings(task: Task) -> list[str]:
    """Those that are written in its own `inputs`."""
    fixed = (each for binding in (task.config.inputs or {}).values() for each in (binding.value, binding.default))
    return list(strings_in([os.fspath(each) if isinstance(each, PurePath) else each for each in fixed]))
