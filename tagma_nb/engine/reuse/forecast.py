"""For a dry run: which stored results would be reused, and what has changed for the rest."""

import functools

from ...spec.resolved import Task
from ...store.index import StoreIndex
from ..model.events import TaskUpdate
from ..model.joining import join_items
from ..model.results import Result
from ..model.state import RunState
from ..model.status import Status
from ..model.step_id import StepId
from ..plan.known_values import DryStep, evaluate_harmlessly, known_items
from ..plan.prepared import PreparedRun
from ..values.scope import PipelineValues, Scope
from .baseline import Baseline
from .caching import NEVER_CACHED, TaskCache, changed_part, detailed_parts
from .lost import results_read
from .reads import UPSTREAM, Position, TaskReads, name_items, work_origins
from .resume_plan import ResumePlan


def forecast_resume(prepared: PreparedRun, resume_plan: ResumePlan) -> dict[int, str]:
    spec, latest = prepared.spec, {prior.key.step: prior for prior in resume_plan.memo.values()}
    redone = {StepId(key.step).root: why for key, why in resume_plan.candidates.why_redone.items()}
    edited = {StepId(step).root: sentence.removesuffix(".") for step, sentence in resume_plan.changed.items()}
    found = {}
    for task in spec.tasks:
        if why := edited.get(task.id) or redone.get(task.id):
            found[task.index] = f"would run: {why}"
        elif task.id in latest and latest[task.id].is_valid:
            found[task.index] = "would be reused"
        elif resume_plan.candidates.had_succeeded(task.id):
            found[task.index] = "would be reused, unless what it reads turns out different"
    return found


def forecast_cache(prepared: PreparedRun) -> dict[int, str]:
    """For each cached task. Nothing is known of what a task would give, unless it would be reused."""
    cached = [
        task
        for task in prepared.spec.tasks
        if task.cache and prepared.plan.wants(task) and prepared.options.get("cache", True)
    ]
    if not (cached and StoreIndex.exists(prepared.spec.workdir)):
        return {task.index: "would run: nothing is cached for it" for task in cached}
    baseline = Baseline(prepared, "")
    try:
        forecast = _Forecast(prepared, baseline)
        return {
            task.index: forecast.of(task)
            for task in sorted(cached, key=lambda task: prepared.spec.ancestry.rank[task.index])
        }
    finally:
        baseline.objects.close()


class _Forecast:
    def __init__(self, prepared: PreparedRun, baseline: Baseline) -> None:
        spec = prepared.spec
        self._plan, self._baseline, self._cache = prepared.plan, baseline, TaskCache(baseline, spec.name)
        states = list(RunState("", (task.id for task in spec.tasks), prepared.mask).tasks.values())
        self._values = PipelineValues(spec, prepared.outside, states, baseline.saved_outside)

    def of(self, task: Task) -> str:
        if task.kind in NEVER_CACHED:
            return f"would run: {NEVER_CACHED[task.kind]}"
        spec, states = self._values.spec, self._values.states
        scope = Scope(self._values, self._plan.tasks[task.index].origins, DryStep(self._plan, task))
        reads = TaskReads(self._baseline, self._plan, task, scope, Position(task.id, (0,), 1, None, ""))
        if reads.doubts:
            return f"would run: there is no telling whether this has changed: {reads.doubts[0]}"
        needs = {*task.dependencies, *(read.task for read in results_read(self._plan, task))}
        unknown = sorted(index for index in needs if states[index].status is not Status.SUCCESS)
        parts, last = detailed_parts(reads, reads.parts), self._cache.swap_parts(task.id, 1, {}, is_dry=True)
        if unknown or task.kind == "prompt" or task.loop is not None:
            upstream = {
                UPSTREAM,
                "its prompt",
                *(f"`{name}`" for name, origin in work_origins(self._plan, task) if origin.task in unknown),
            }
            own, before = (
                {label: each for label, each in both.items() if label not in upstream} for both in (parts, last)
            )
            if why := changed_part(own, before) if last else "nothing is cached for it":
                return f"would run: {why}"
            what = f"what `{spec.ref_of(spec.tasks[unknown[0]])}` gives" if unknown else "its context"
            return f"would be reused from the cache, unless {what} turns out different"
        why = changed_part(parts, last) if last else None
        if task.config.has_items:
            return self._of_items(task, scope, reads, why)
        hit, stale = self._cache.look_up(reads.fingerprint().key, {})
        if hit is None:
            return f"would run: {stale or why or 'nothing is cached for it'}"
        self._succeed(task, hit[1])
        return "would be reused from the cache"

    def _of_items(self, task: Task, scope: Scope, reads: TaskReads, why: str | None) -> str:
        items, saver = known_items(task, functools.partial(evaluate_harmlessly, scope)), self._baseline.saver
        if items is None:
            return f"would run: {why}" if why else "its cached items would be reused"
        names = name_items(saver.save(each, keep=False, is_variable=True) for each in items)
        found = [self._cache.look_up(reads.fingerprint(name).key, {}) for name in names]
        hits = [each.hit[1] for each in found if each.hit]
        if len(hits) == len(found):
            result = Result()
            result.fingerprint = reads.fingerprint()
            join_items(result, hits, task.outputs, saver.loader)
            self._succeed(task, result)
            return "would be reused from the cache"
        why = why or next(filter(None, (each.why_missed for each in found)), "nothing is cached for them")
        return f"{len(found) - len(hits):,} of its {len(found):,} items would run: {why}"

    def _succeed(self, task: Task, result: Result) -> None:
        """What follows a route is not known to run."""
        if not task.config.route and task.config.when is None:
            state = self._values.states[task.index]
            state.result, state.update = result, TaskUpdate("", task.id, Status.SUCCESS)
