"""A dry run: what would run, and with which words, as far as that can be known without running anything."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from ..spec.names import Origin
from ..spec.resolved import Task
from ..spec.text import Expression
from .commands import to_display
from .plan import CONSTANTS, Bound
from .rendering import NotText, as_text, describe, shorten

_MOST_ITEMS = 12
_LONGEST_TEXT = 2000


class Step(NamedTuple):
    task: str
    kind: str
    does: str
    """The final command or prompt. A value that is not known yet stands as `‹name›`."""
    note: str


class _Unknown(Exception):
    pass


def preview(bound: Bound) -> Iterator[Step]:
    spec = bound.plan.spec
    skipped: set[int] = set()
    for task in (spec.tasks[index] for index in spec.order if bound.plan.wants(spec.tasks[index])):
        names, ref = _Names(bound, task), spec.short_id(task)
        why_skipped = _why_skipped(task, names, skipped)
        if why_skipped:
            skipped.add(task.index)
        note = bound.mask(why_skipped or "; ".join(_notes(bound, task)))
        items = None if why_skipped else names.items()
        if items is None:
            yield Step(ref, task.kind, names.final_text(), note)
        for index, item in enumerate((items or [])[:_MOST_ITEMS]):
            more = "and more items after this" * (index == _MOST_ITEMS - 1 and len(items or []) > _MOST_ITEMS)
            yield Step(
                f"{ref}[{index}]",
                task.kind,
                _Names(bound, task, {"item": item}).final_text(),
                more or note * (not index),
            )
        if items == []:
            yield Step(ref, task.kind, names.final_text(), "it has no items")


def _why_skipped(task: Task, names: "_Names", skipped: set[int]) -> str | None:
    config, gone = task.config, [each in skipped for each in task.dependencies]
    if any(gone) and (config.activation == "all" or (config.activation == "any" and all(gone))):
        return "skipped, like what it needs"
    with contextlib.suppress(_Unknown):
        if config.when is not None and not names.evaluate(config.when):
            return f"skipped: `{config.when.strip()}` is false"
    return None


def _notes(bound: Bound, task: Task) -> Iterator[str]:
    config, spec = task.config, bound.plan.spec
    if config.when is not None:
        yield f"if `{config.when.strip()}`"
    for router in (spec.tasks[index] for index in task.dependencies if spec.tasks[index].config.route):
        yield f"if the route of `{spec.short_id(router)}` chooses it"
    if isinstance(config.for_each, Expression):
        yield f"for each of `{config.for_each.strip()}`"
    if config.trigger:
        yield "after approval" if config.trigger.type == "manual" else f"after its `{config.trigger.type}` trigger"
    if config.cache:
        yield "unless it is cached"
    for head, way in task.ways_back:
        yield f"may go back to `{spec.short_id(spec.tasks[head])}`, for up to {way.max_laps:,} laps"


class _Names:
    def __init__(self, bound: Bound, task: Task, special: Mapping[str, Any] | None = None) -> None:
        self._bound, self._task, self._plan = bound, task, bound.plan.tasks[task.index]
        self._special = {"lap": 1, "attempt": 1, "previous": None, **(special or {})}

    def final_text(self) -> str:
        config = self._task.config
        if config.command:
            text = to_display(config.command, self._text)
        elif self._plan.function:
            passed = (each.name for each in self._plan.function.parameters if each.name in self._plan.origins)
            text = f"{config.python}({', '.join(f'{name}={self._text(name, describe)}' for name in passed)})"
        else:
            template = config.prompt or config.ask or config.notify
            text = template.fill(self._text) if template else self._task.text
        return shorten(self._bound.mask(text), _LONGEST_TEXT)

    def items(self) -> list[Any] | None:
        listed = self._task.config.for_each
        with contextlib.suppress(_Unknown):
            found = self.evaluate(listed) if isinstance(listed, Expression) else listed
            if isinstance(found, list | tuple | range):
                return list(islice(found, _MOST_ITEMS + 1))
        return None

    def evaluate(self, expression: Expression) -> Any:
        """Only over plain values and harmless built-ins: a dry run calls no function of the user's, and no method."""
        if re.search(r"\.\s*[^\W\d]", expression) or self._task.loop is not None:
            raise _Unknown
        values = {
            name: self._follow(self._plan.origins[name]) for name in expression.names if name in self._plan.origins
        }
        are_plain = all(
            isinstance(each, str | int | float | list | tuple | dict | range | None) for each in values.values()
        )
        if not are_plain or set(expression.names) - {*values, *CONSTANTS, "range", "len", "sorted", "list"}:
            raise _Unknown
        try:
            return expression.evaluate(CONSTANTS | values)
        except Exception:
            raise _Unknown from None

    def _text(self, name: str, render: Any = as_text) -> str:
        try:
            return str(render(self._follow(self._plan.origins[name])))
        except (_Unknown, NotText):
            return f"‹{name}›"

    def _follow(self, origin: Origin) -> Any:
        if origin.kind == "outside":
            return self._bound.outside.get(origin.name)
        if origin.kind == "special" and origin.name in self._special:
            return self._special[origin.name]
        if origin.kind != "binding":
            raise _Unknown
        binding, source = (self._task.config.inputs or {})[origin.name], self._plan.sources[origin.name]
        value = self._follow(source) if source else binding.value
        return binding.default if binding.is_missing(value) else value
