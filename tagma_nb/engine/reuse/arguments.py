"""Private arguments: what a function does to one in place, nobody else sees."""

import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from types import GeneratorType
from typing import Any, Literal, NamedTuple

from ...plugins import Elsewhere, TaskError
from ...spec.names import Origin
from ...store.objects import ObjectGone
from ...store.values import NOT_IN_MEMORY, SavedValue
from ..model.results import NOT_HELD
from ..model.step_id import StepId
from ..plan.plan import Plan
from ..values.scope import Scope
from .baseline import Baseline
from .mutation import is_altered
from .step_context import StepContext

_MIN_SHARED_BYTES = 1024**2
_MAX_COPIED_BYTES = 2 * 1024**3
_PROBE_SECONDS = 1.0

_claiming = threading.Lock()
_readers: "weakref.WeakKeyDictionary[Any, str]" = weakref.WeakKeyDictionary()
"""The step that has consumed each generator. One that is a notebook's variable outlives the run."""


class ItemCopies:
    """The copies of one large argument for the items of a `for_each`.

    The first item gets a copy. If it leaves that unaltered the rest share it, and it is checked again later.
    """

    def __init__(self, saved: SavedValue) -> None:
        self._saved = saved
        self._lock = threading.Lock()
        self._first: list[Any] = []
        self._has_returned, self._is_decided = threading.Event(), threading.Event()
        self.is_shared = False

    @staticmethod
    def is_worthwhile(saved: SavedValue, items: int) -> bool:
        return saved.size >= _MIN_SHARED_BYTES and saved.size * items >= _MAX_COPIED_BYTES and not saved.is_immutable

    def take(self) -> tuple[Any, Literal["first", "shared", "own"]]:
        if not self._is_decided.is_set():
            with self._lock:
                if not self._first:
                    self._first.append(self._saved.load())
                    return self._first[0], "first"
            if self._has_returned.wait(_PROBE_SECONDS):
                self._is_decided.wait()
        return (self._first[0], "shared") if self.is_shared else (self._saved.load(), "own")

    def decide(self) -> bool:
        """Once the first item has ended. Returns whether it altered its copy."""
        self._has_returned.set()
        try:
            self.is_shared = not is_altered(self._first[0], self._saved)
        finally:
            self._is_decided.set()
        return not self.is_shared

    def is_intact(self) -> bool:
        if self.is_shared and is_altered(self._first[0], self._saved):
            self.is_shared = False
            return False
        return True


class _Copy(NamedTuple):
    name: str
    origin: Origin
    saved: SavedValue
    value: Any
    first_of: ItemCopies | None


class Arguments(Scope):
    """The scope that a function's arguments are taken from. Unless `is_quick`, its methods block."""

    def __init__(
        self,
        step: StepContext,
        plan: Plan,
        baseline: Baseline,
        for_items: Mapping[SavedValue, ItemCopies],
        *,
        is_quick: bool,
    ) -> None:
        self.is_quick = is_quick
        super().__init__(step.scope.pipeline, step.scope.origins, step.scope.step)
        self._context, self._plan, self._baseline, self._for_items = step, plan, baseline, for_items
        self._copies: dict[SavedValue, _Copy] = {}
        self._name = ""
        self._is_sharing = False

    @property
    def is_first_item(self) -> bool:
        return any(each.first_of for each in self._copies.values())

    def __getitem__(self, name: str) -> Any:
        origin, self._name = self.origins[name], name
        self._is_sharing = origin.kind == "binding" and (self._context.task.config.inputs or {})[origin.name].shared
        return super().__getitem__(name)

    def follow(self, origin: Origin) -> Any:
        saved = self.saved(origin)
        if saved is None or self._is_sharing:
            return self.original(origin)
        if isinstance(saved.original, Elsewhere):
            saved = self._baseline.saver.save(saved.original.fetch(), keep=False)
        if saved.is_immutable:
            return saved.original
        if saved.shared_parts:
            self._claim(saved)
        if saved not in self._copies:
            self._copies[saved] = self._copy(origin, saved)
        return self._copies[saved].value

    def unloaded(self, name: str) -> tuple[SavedValue, str | None, bool] | None:
        """For another process to load: the snapshot, who would have seen a change, and whether it is a variable.

        None if the argument is only a part of a snapshot, is converted, or cannot be loaded as it is.
        """
        origin, source = self.origins[name], self.source_of(name)
        binding = (self._context.task.config.inputs or {})[origin.name] if origin.kind == "binding" else None
        saved = self.saved(source) if source and not source.path else None
        if not (source and saved) or saved.original is not NOT_IN_MEMORY or saved.shared_parts:
            return None
        if binding and (binding.type or binding.enum or binding.json_schema or saved.is_small):
            return None
        saved = self._baseline.latest(saved) if saved.is_volatile else saved
        return saved, self._later_reader(source), source.kind == "outside"

    def to_check(self, returned: Any) -> list[tuple[_Copy, str | None]]:
        """The copies that must not have been altered, each with who would have seen a change. This does not block."""
        own = (
            each
            for each in self._copies.values()
            if not (each.saved.shared_parts or self._is_shared_by_items(each.saved) or isinstance(each.value, Iterator))
        )
        found = ((each, self._later_reader(each.origin)) for each in own)
        return [
            (each, reader) for each, reader in found if reader or (each.origin.kind == "outside" and returned is None)
        ]

    def check(self, copies: Iterable[tuple[_Copy, str | None]]) -> None:
        """Raises TaskError if the function altered an argument in a way that it must have meant others to see."""
        decided = {each.saved: each.first_of.decide() for each in self._copies.values() if each.first_of}
        for (name, _, saved, value, _), reader in copies:
            if decided[saved] if saved in decided else is_altered(value, saved):
                raise TaskError(altered_in_place(name, reader))

    def _copy(self, origin: Origin, saved: SavedValue) -> _Copy:
        saved = self._baseline.latest(saved) if saved.is_volatile and not saved.is_shared else saved
        for_items = self._for_items.get(saved)
        try:
            value, role = for_items.take() if for_items else (saved.load(), "own")
        except ObjectGone as gone:
            result = self.pipeline.states[origin.task].result if origin.task >= 0 else None
            if result and result.held is NOT_HELD:
                raise TaskError(f"`{self._name}` is gone, because {gone}. Rerun the task that made it") from None
            self._context.result.add_note(f"`{self._name}` is shared with other tasks, since {gone}")
            saved = SavedValue(saved.ref, saved.loader)
            saved.original, saved.why_shared, role = self.original(origin), str(gone), "own"
            value = saved.original
        self._context.result.is_provisional |= role == "shared"
        return _Copy(self._name, origin, saved, value, for_items if role == "first" else None)

    def _is_shared_by_items(self, saved: SavedValue) -> bool:
        return self._context.result.is_provisional and saved in self._for_items

    def _claim(self, saved: SavedValue) -> None:
        parts = saved.shared_parts
        self._context.result.add_note(f"`{self._name}` is shared with other tasks, since {parts[0].why_shared}")
        for part in parts if saved not in self._copies else ():
            claim(part, self._name, self._context.task_id)

    def _later_reader(self, origin: Origin) -> str | None:
        """Who would have seen a change to the very object."""
        if origin.kind == "special":
            return None
        spec, task = self._plan.spec, self._context.task
        if task.loop is not None and origin.task not in spec.loops[task.loop].body:
            return "its next lap"
        readers = self._plan.readers.get((origin.task, origin.name if origin.task < 0 else ""), ())
        for index, read in readers:
            overlaps = read.kind != origin.kind or read.name == origin.name
            if index != task.index and overlaps and spec.ancestry.is_upstream(task.index, index):
                return f"`{spec.ref_of(spec.tasks[index])}`, which reads it later,"
        return None


def altered_in_place(name: str, reader: str | None) -> str:
    unseen = f"{reader} would not see that" if reader else "the notebook's variable is unchanged"
    return (
        f"it altered `{name}` in place, but it has a private copy, so {unseen}. "
        f"Return the object, and read it from this task; "
        f"or, to alter the original, give the task `inputs: {{{name}: {{shared: true}}}}`"
    )


def claim(saved: SavedValue, name: str, step: str) -> None:
    """Raises TaskError for the second reader of an iterator that cannot be copied."""
    if not saved.is_single_use:
        return
    with _claiming:
        is_generator = isinstance(saved.original, GeneratorType)
        first, saved.read_by = saved.read_by or (is_generator and _readers.get(saved.original)), saved.read_by or step
        if is_generator:
            _readers.setdefault(saved.original, step)
    if first:
        earlier = "an earlier attempt, lap or run" if first == step else f"`{StepId(first).short}`"
        raise TaskError(f"`{name}` is an iterator that {earlier} has consumed, and it cannot be copied. Make it a list")
