"""Stand-ins for what a run took from its notebook, so that it can be resumed elsewhere."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from inspect import Parameter
from typing import Any, NoReturn

from ...plugins import TaskError
from ...spec.problems import PipelineError, listing
from ...store.objects import ObjectGone
from ...store.plain import thaw
from ...store.values import Loader, SavedValue
from ..journal.entries import Definition, Signature, StoredValue
from ..plan.prepared import PreparedRun


class Absent:
    """A function or an object of a notebook that is not here. That is no obstacle while nothing needs it."""

    def __init__(self, name: str, signature: Signature, stored: StoredValue | None = None) -> None:
        self.name, self.signature, self.code, self.stored = name, signature, signature.code, stored or StoredValue()
        self.__signature__ = inspect.Signature(
            [Parameter(each, Parameter.KEYWORD_ONLY) for each in signature.required]
            + [Parameter(each, Parameter.KEYWORD_ONLY, default=None) for each in signature.optional]
        )

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise TaskError(f"`{self.name}` is not defined here. Run the cell that defines it, and resume")


def stand_ins(definitions: Sequence[Definition], namespace: Mapping[str, Any], loader: Loader) -> dict[str, Any]:
    """For each name that the namespace lacks, the stored value or else an `Absent`."""
    names: dict[str, Any] = {}
    for definition in definitions:
        for name, stored in definition.variables.items():
            try:
                if name not in namespace:
                    names[name] = load_stored(stored, loader)
            except ObjectGone:
                names[name] = Absent(name, Signature(stored.glance or ""), stored)
        names |= {
            name: Absent(name, own) for name, own in definition.functions.items() if name.strip("<>").isidentifier()
        }
    return names


def load_stored(stored: StoredValue, loader: Loader) -> Any:
    """Raises ObjectGone."""
    if stored.frozen is not None:
        return thaw(stored.frozen)
    if stored.ref is None:
        raise ObjectGone("it was not stored")
    return SavedValue(stored.ref, loader).load()


def refuse_absent(prepared: PreparedRun, to_run: Iterable[int], why_needed: str) -> None:
    """Raises PipelineError if one of these tasks needs something that is `Absent`."""
    needed: list[object] = []
    for bound in (prepared.plan.tasks[index] for index in to_run):
        needed += [prepared.outside.get(read.name) for read in bound.reads if read.kind == "outside"]
        needed += bound.callables
        for child in (inner for each in bound.children for inner in each.with_children()):
            needed += [*child.variables.values(), *(function.call for function in child.functions.values())]
    if absent := sorted({each.name for each in needed if isinstance(each, Absent)}):
        raise PipelineError.of(
            f"what is left to run needs {listing(absent, 'and')}, from the notebook or script that started the run. "
            f"Resume it there, once you have run the cell that defines `{absent[0]}`. {why_needed}".rstrip()
        )
