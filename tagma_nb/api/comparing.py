"""What went into stored runs and what came out, side by side. This unpickles only plain data."""

import contextlib
import datetime
import numbers
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from ..engine.journal.entries import Definition, StoredValue
from ..engine.journal.history import History
from ..engine.model.state import TaskState
from ..engine.model.status import Status
from ..engine.model.step_id import StepId
from ..engine.reuse.definitions import stored_spec
from ..engine.reuse.hashing import hash_text
from ..engine.values.previews import fields_of, preview_of_saved
from ..spec.garbage import gc_paused
from ..spec.load import written_value
from ..spec.names import python_name
from ..spec.problems import TagmaError
from ..spec.resolved import Spec
from ..store.masking import Masker
from ..store.objects import ObjectStore
from ..store.plain import thaw
from ..store.values import Loader, SavedValue
from .export import as_json

_LONGEST_SCALAR = 200


class Fact(NamedTuple):
    value: Any
    """Small, plain data; or else a description in angle brackets."""
    hash: str | None = None
    """Set if `value` is only a description."""


class Difference(NamedTuple):
    before: Any
    after: Any
    """Either is None where a run has nothing of that name."""


class RunFacts:
    def __init__(self, history: History) -> None:
        self._history, self.header, self.row = history, history.header, history.row

    @cached_property
    def spec(self) -> Spec:
        return stored_spec(self.header.definitions[0], self._history.workdir)

    @cached_property
    def inputs(self) -> dict[str, Fact]:
        header, loader = self.header, Loader(ObjectStore(self._history.workdir, ""), lambda name: None)
        variables = {
            name: each for definition in header.definitions[::-1] for name, each in definition.variables.items()
        }
        given = {python_name(name): each for name, each in header.inputs.items()}
        declared = {python_name(name) for name in self.spec.config.inputs or ()}
        applied = {name: each for name, each in header.settings.items() if name in declared}
        return {
            name: _stored_fact(each, loader) for name, each in (header.settings | variables | given | applied).items()
        }

    @cached_property
    def tasks(self) -> dict[str, TaskState]:
        with gc_paused():
            return {StepId(task_id).short: task for task_id, task in self._history.state(self.spec).tasks.items()}

    @cached_property
    def results(self) -> dict[tuple[str, str], Fact]:
        """By task and field. The field is empty for a task's whole value."""
        return {(ref, field): fact for ref, task in self.tasks.items() for field, fact in _results_of(task)}


@dataclass(frozen=True, repr=False)
class RunDiff:
    """What differs between two runs, by name. It is false if nothing does."""

    runs: tuple[str, str]
    inputs: dict[str, Difference]
    code: dict[str, Difference]
    results: dict[str, Difference]

    def __bool__(self) -> bool:
        return bool(self.inputs or self.code or self.results)

    def to_dict(self) -> dict[str, Any]:
        parts = {"inputs": self.inputs, "code": self.code, "results": self.results}
        return {"runs": self.runs} | {
            part: {name: [as_json(value) for value in pair] for name, pair in found.items()}
            for part, found in parts.items()
        }

    def __repr__(self) -> str:
        from ..views.listings import diff_text

        return diff_text(self)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from ..views.listings import diff_html

        return {"text/html": diff_html(self), "text/plain": repr(self)}


def diff(before: RunFacts, after: RunFacts) -> RunDiff:
    inputs = dict(_differing(before.inputs, after.inputs))
    code = dict(_differing(_code_of(before), _code_of(after)))
    results = {".".join(filter(None, key)): difference for key, difference in _differing(before.results, after.results)}
    for name, difference in _differing(
        *(_failures_of(each, other) for each, other in ((before, after), (after, before)))
    ):
        results = {key: each for key, each in results.items() if not f"{key}.".startswith(f"{name}.")} | {
            name: difference
        }
    names = (before.row.label or before.row.id, after.row.label or after.row.id)
    return RunDiff(names, inputs, code, results)


def columns_of(runs: Sequence[RunFacts], taken: Sequence[str]) -> list[dict[str, Any]]:
    """For each run, its inputs and its scalar results. A name that would be ambiguous gets its task's in front."""
    keys = {
        key: None for run in runs for key, fact in run.results.items() if fact.hash is None and _is_scalar(fact.value)
    }
    inputs = {name for run in runs for name in run.inputs}
    uses = Counter([*taken, *inputs, *(field or ref for ref, field in keys)])
    names = {
        (ref, field): field or ref if uses[field or ref] == 1 else f"{ref}.{field or 'value'}" for ref, field in keys
    }
    return [
        {f"inputs.{name}" if name in taken else name: _as_cell(fact) for name, fact in run.inputs.items()}
        | {names[key]: _as_cell(fact) for key, fact in run.results.items() if key in names}
        for run in runs
    ]


def _differing(before: Mapping[Any, Fact], after: Mapping[Any, Fact]) -> Iterator[tuple[Any, Difference]]:
    for name in {**before, **after}:
        one, other = before.get(name), after.get(name)
        if repr(one) != repr(other):  # NaN equals itself here, and 1 differs from True.
            values = [each and each.value for each in (one, other)]
            if one and other and one.hash and one.value == other.value:
                values[1] = f"{other.value}, with other contents"
            yield name, Difference(*values)


def _code_of(run: RunFacts) -> dict[str, Fact]:
    """The commit, the keys of the pipeline and of each task, and all that the functions reach apart from inputs."""
    spec, found = run.spec, {"git commit": Fact(run.header.commit and run.header.commit[:12])}
    found |= {key: Fact(value) for key, value in spec.raw.items() if key not in ("tasks", "tracks", "inputs")}
    for task in spec.tasks:
        keys = task.config.model_fields_set - {"id"}
        found |= {f"{spec.ref_of(task)}: {key}": Fact(written_value(spec, task, key)) for key in sorted(keys)}
    for definition in run.header.definitions:
        found |= {name: fact for name, fact in _versions_of(definition) if name not in run.inputs}
    for definition in run.header.definitions[1:]:
        found[f"pipeline {definition.name}"] = Fact(f"version {hash_text(thaw(definition.raw))[:6]}")
    return found


def _versions_of(definition: Definition) -> Iterator[tuple[str, Fact]]:
    for reference, signature in definition.functions.items():
        for label, version in (signature.versions or {reference: signature.code}).items():
            yield label, Fact(f"version {version[:6]}")


def _failures_of(run: RunFacts, other: RunFacts) -> dict[str, Fact]:
    """The status of each task that did not succeed in one of the runs."""
    failed = {ref for each in (run, other) for ref, task in each.tasks.items() if task.status is not Status.SUCCESS}
    return {ref: Fact(task.status.value) for ref, task in run.tasks.items() if ref in failed}


def _results_of(task: TaskState) -> Iterator[tuple[str, Fact]]:
    result = task.result
    if task.status is not Status.SUCCESS or result is None or result.saved is None:
        return
    whole = _fact(result.saved)
    fields = {name: _fact(saved) for name, saved in result.saved_outputs.items()}
    preview = result.saved.ref.preview
    own = fields_of(thaw(preview.fields) if preview and preview.fields else whole.value) or {}
    yield from ({name: Fact(part) for name, part in own.items()} | fields).items()
    if not fields and whole.value is not None and (whole.hash or not own):
        yield "", whole


def _fact(saved: SavedValue) -> Fact:
    if saved.is_small:
        with contextlib.suppress(TagmaError):
            return Fact(saved.load_plain())
    return Fact(
        f"<{preview_of_saved(saved, Masker()).description}>", saved.ref.hash if saved.ref.is_comparable else "?"
    )


def _stored_fact(stored: StoredValue, loader: Loader) -> Fact:
    if stored.ref:
        return _fact(SavedValue(stored.ref, loader))
    return Fact(thaw(stored.frozen)) if stored.frozen else Fact("<not stored>", stored.glance or "?")


def _as_cell(fact: Fact) -> Any:
    return os.fspath(fact.value) if isinstance(fact.value, os.PathLike) else fact.value


def _is_scalar(value: object) -> bool:
    if isinstance(value, str):
        return 0 < len(value) <= _LONGEST_SCALAR and "\n" not in value
    return isinstance(value, numbers.Number | datetime.date | os.PathLike) or getattr(value, "shape", None) == ()
