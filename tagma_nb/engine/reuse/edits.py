"""What has changed in a pipeline, its functions and its variables since a stored run."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from ...spec.names import python_name
from ...spec.problems import listing
from ...spec.resolved import Spec, Task
from ...store.plain import thaw
from ..journal.entries import Definition, StoredValue
from ..plan.plan import Plan
from .absent import Absent
from .baseline import Baseline
from .definitions import stored_spec
from .task_definitions import as_written, bearing_fields


class Change(NamedTuple):
    what: str
    from_lap: int = 1


class Edits(NamedTuple):
    """One pipeline of a run, as it is now and as it was."""

    plan: Plan
    baseline: Baseline
    now: Definition
    before: Definition

    def by_task(self, altered_inputs: Collection[str]) -> dict[int, Change]:
        plan, now, before = self.plan, self.now, self.before
        altered = {*altered_inputs, *differing(plan.variables, before.variables, self.baseline)}
        found: dict[int, Change] = {}
        if now.inferred != before.inferred or (now.raw != before.raw and repr(thaw(now.raw)) != repr(thaw(before.raw))):
            old = stored_spec(before, plan.spec.workdir)
            new = plan.spec if now.is_whole else stored_spec(now, plan.spec.workdir)
            found = _edited_tasks(new, old)
            was, declared = as_written(old.config.inputs or {}), as_written(new.config.inputs or {})
            altered |= {
                python_name(name) for name in {*was, *declared} if repr(was.get(name)) != repr(declared.get(name))
            }
        for task_id, version in now.tools.items():
            if version and before.tools.get(task_id) not in (version, None, ""):
                found[plan.spec.references.index[task_id]] = Change("its tools, or its schema")
        rewritten = {ref: what for ref in now.functions if (what := self._function_edit(ref))}
        for task, bound in zip(plan.spec.tasks, plan.tasks, strict=True) if altered or rewritten else ():
            names = {each.name for each in bound.reads if each.kind == "outside"}
            names.update(
                each.name
                for each in (bound.function.parameters if bound.function else ())
                if each.name not in bound.origins
            )
            names.update(python_name(name) for name, source in bound.sources.items() if source is None)
            if edited := [each for each in task.references if each in rewritten]:
                found[task.index] = Change(rewritten[edited[0]])
            elif read := sorted(names & altered):
                found[task.index] = Change(f"the value of {listing(read, 'and')}")
        return found

    def _function_edit(self, reference: str) -> str | None:
        now, before = self.now.functions[reference], self.before.functions.get(reference)
        if before is None or now.code == before.code:
            return None
        if not before.versions:
            from .format_1.journal import is_same_function

            if is_same_function(self.plan.functions[reference].call, before):
                return None
        own, *others = now.versions
        changed = [
            label for label in others if label in before.versions and now.versions[label] != before.versions[label]
        ]
        variables = self.baseline.reaches.reach(reference, self.plan.functions[reference].call).variables
        data = [label for label in changed if not callable(variables[label].value)]
        if data and now.versions[own] == next(iter(before.versions.values())):
            return f"`{data[0]}`, which its function uses"
        return f"the function `{reference}`, or what it uses"


def differing(now: Mapping[str, Any], before: Mapping[str, StoredValue], baseline: Baseline) -> set[str]:
    """The names of the inputs or variables that are new, gone or different.

    One that tasks may change is left out: each result's own record says how it saw that.
    """

    def differs(value: Any, stored: StoredValue) -> bool:
        saved = baseline.saved(value)
        if isinstance(value, Absent) or saved is None:
            return False
        if stored.ref is None:
            from .format_1.journal import is_same_value

            return not is_same_value(value, stored)
        watcher = baseline.watcher_of(saved)
        return saved.ref.hash != stored.ref.hash and not (watcher and watcher.is_tracked and stored.is_tracked)

    names = {name for name, value in now.items() if name not in before or differs(value, before[name])}
    return set(map(python_name, names | (before.keys() - now.keys())))


def _edited_tasks(new: Spec, old: Spec) -> dict[int, Change]:
    found = {}
    for task in new.tasks:
        index = old.references.index.get(task.id)
        if change := Change("the task is new") if index is None else _edit(new, task, old, old.tasks[index]):
            found[task.index] = change
    return found


def _edit(spec: Spec, task: Task, old: Spec, earlier: Task) -> Change | None:
    was = dict(bearing_fields(old, earlier))
    if keys := dict.fromkeys(
        key for key, value in bearing_fields(spec, task) if repr(as_written(value)) != repr(as_written(was.get(key)))
    ):
        return Change(f"its {listing(keys, 'and')}")
    for (_, way), (_, old_way) in zip(task.back_edges, earlier.back_edges, strict=True):
        # A loop that stopped at its limit can go on if that is raised. One that went on past it must be redone.
        if way.max_laps < old_way.max_laps or (old_way.on_limit == "continue" and way != old_way):
            return Change("the limit of its `loop`", min(way.max_laps, old_way.max_laps))
    return None
