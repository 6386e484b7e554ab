"""One task's life: being admitted, making an attempt, gathering its items, and deciding where the run goes next."""

import asyncio
import traceback
from collections.abc import Coroutine, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from ..plugins import AsksModel, Elsewhere, TaskError, TriggerBlockedError, TriggerTimeoutError, Verdict
from ..plugins.completions import missing
from ..spec.bindings import fresh
from ..spec.durations import format_duration
from ..spec.limits import MAX_ITEMS
from ..spec.names import python_name
from ..spec.problems import TagmaError, listing
from ..spec.text import Expression
from ..store.streams import KEPT
from .caching import through_cache
from .elsewhere import fetch, fetch_for_attempt, fetch_reads
from .events import now
from .foreign import call_plugin, within
from .instructions import Ending
from .job import Job
from .kinds import KINDS
from .kinds.prompt import prepare
from .plan import Plugin
from .rendering import describe, is_table
from .scope import Scope
from .status import FAILURES, RECOVERABLE, VERBS, AbortReason, Status


async def admit(job: Job) -> None:
    """If the task is not to run after all, this gives its result an end."""
    config = job.task.config
    job.commit()
    if config.when is not None and not job.was_admitted and not await job.scope.holds(config.when, "when"):
        job.result.end(Status.SKIPPED, f"`when: {config.when.strip()}` is false")
        return
    if config.for_each is not None:
        job.execution.elements[job.task.index] = await _list_items(job, config.for_each)
    if job.plan.trigger and not job.was_admitted:
        await fetch_reads(job, job.plan.reads if job.runner.has_values_elsewhere else ())
        await _wait_for_trigger(job)
    if config.for_each is not None:
        await job.execution.hooks.before_task(job)


async def attempt(job: Job) -> None:
    """The hook, the task's own work, its checks and its outputs."""
    hooks = job.execution.hooks
    if hooks.any_before_task and job.item is None and job.attempt == 1:
        job.commit()
        await hooks.before_task(job)
    if job.runner.has_values_elsewhere:
        await fetch_for_attempt(job)
    for name in job.task.config.inputs or ():
        job.scope.own_input(name)
    job.begin()
    if job.item is None:
        if not job.execution.is_alone:
            await asyncio.sleep(0)  # Then one commit serves all the tasks that begin in this turn.
        job.commit()
    if job.task.config.cache and not job.runner.options.is_trial:
        await _through_cache(job)
    else:
        await _work(job)
    job.result.status = Status.SUCCESS


async def _work(job: Job) -> None:
    await KINDS[job.task.kind](job)
    task = job.task
    if job.plan.executor and (task.outputs or task.ways_back or task.config.cache or job.plan.completions):
        await fetch([job.result])
        job.result.take_delivery()
    if job.plan.completions:
        await _check(job, job.plan.completions)
    job.outputs()


async def _through_cache(job: Job) -> None:
    async def check_again() -> None:
        """A model's verdict is not paid for twice."""
        await _check(job, [each for each in job.plan.completions if not isinstance(each.options, AsksModel)])
        job.outputs()

    prompt = (await prepare(job))[0] if job.task.kind == "prompt" else None
    await through_cache(job, prompt, lambda: _work(job), check_again)


def gather(job: Job) -> None:
    """Make a `for_each` task's result from its items'."""
    elements = job.execution.elements.pop(job.task.index)
    items, count = job.state.items, len(elements)
    failed = [item for item in items if item.status in FAILURES]
    if job.execution.why_cancelled and (len(items) < count or any(item.status is not Status.SUCCESS for item in items)):
        job.result.end(job.execution.status_of_stopped, job.execution.why_cancelled)
    elif failed:
        index = failed[0].id.rpartition("[")[2].removesuffix("]")
        first = f"item {index} ({job.mask(describe(elements[int(index)]))[:80]})"
        status = Status.BLOCKED if all(item.status is Status.BLOCKED for item in failed) else Status.FAILED
        job.result.end(
            status,
            f"{len(failed)} of {count} items did not succeed; {first} {VERBS[failed[0].status]}: {failed[0].reason}",
        )
        job.result.exception = failed[0].exception
    else:
        values = [item.result.held if item.is_elsewhere and item.result else item.value for item in items]
        job.result.held = Elsewhere.gathered(values) if any(item.is_elsewhere for item in items) else values
        job.result.outputs = {name: [item.outputs[name] for item in items] for name in job.task.outputs}
        job.result.status = Status.SUCCESS


async def conclude(job: Job, attempt: int) -> Ending:
    """Close the job's result, and see whether it sends the run back or along a route."""
    result, task = job.result, job.task
    result.finished_at = now()
    for stream in (result.stdout, result.stderr):
        if stream:
            stream.end()
            if stream.size > KEPT:
                stream.keeper = job.runner.folder.keeper()
    decides = job.item is None and (task.ways_back or task.config.route)
    if decides and (result.status is Status.SUCCESS or _is_last_failure(job, attempt)):
        failure = result.reason
        await guarded(job, _where_next(job))
        if failure and result.reason != failure:
            result.reason = f"{failure}; and then {result.reason}"
    return Ending(result.status, attempt, result.way_back, result.route)


async def guarded(job: Job, work: Coroutine[Any, Any, None]) -> None:
    """Turn whatever stops the work into the job's status and reason."""
    result = job.result
    try:
        if job.execution.why_cancelled is None:
            await work
        else:
            work.close()
            raise asyncio.CancelledError
    except asyncio.CancelledError:
        if job.execution.why_cancelled is None:  # It is the loop that is closing.
            job.execution.abort(AbortReason.EXTERNAL, "the run's event loop was closed")
        has_begun = result.started_at or job.attempt > 1
        result.end(job.execution.status_of_stopped if has_begun else Status.SKIPPED, job.execution.why_cancelled)
    except TaskError as error:
        blocked, late = isinstance(error, TriggerBlockedError), isinstance(error, TriggerTimeoutError)
        result.end(Status.BLOCKED if blocked else Status.TIMEOUT if late else Status.FAILED, str(error) or repr(error))
        if error.exit_code is not None:
            result.exit_code = error.exit_code
    except (TagmaError, OSError) as error:
        result.end(Status.FAILED, str(error))
    except Exception as error:
        result.exception = error
        job.log("debug", "".join(traceback.format_exception(error)))
        result.end(Status.FAILED, f"{type(error).__name__}: {error}")


async def _list_items(job: Job, for_each: list[Any] | Expression) -> list[Any]:
    found: Any = await job.scope.compute(for_each, "for_each") if isinstance(for_each, Expression) else fresh(for_each)
    advice = None
    if isinstance(found, str | bytes):
        advice = "text. Split it first, as in `NAME.splitlines()`"
    elif isinstance(found, Mapping):
        advice = "a mapping. Choose its parts, as in `list(NAME.items())`"
    elif is_table(found) and len(found.shape) == 2:
        advice = "a table. Choose a column, or its rows with `NAME.to_dict('records')`"
    elif not isinstance(found, Iterable):
        advice = describe(found)
    if advice:
        raise TaskError(f"`for_each` needs a list, but got {advice}")
    listing_them = job.runner.iterators.get(id(found))
    if listing_them is None:
        listing_them = found, asyncio.ensure_future(job.off_loop(lambda: list(islice(found, MAX_ITEMS + 1))))
        names = for_each.names if isinstance(for_each, Expression) else ()
        if isinstance(found, Iterator) and any(found is job.scope[name] for name in names if name in job.plan.origins):
            job.runner.iterators[id(found)] = listing_them  # Another lap, or another task, would find it used up.
    items = await asyncio.shield(listing_them[1])
    if len(items) > MAX_ITEMS:
        raise TaskError(f"`for_each` is past the limit of {MAX_ITEMS:,} items. Give each task a batch of them")
    return sorted(items, key=repr) if isinstance(found, set | frozenset) else items


async def _wait_for_trigger(job: Job) -> None:
    trigger = job.plan.trigger
    assert trigger

    def late() -> Exception:
        path = getattr(trigger.options, "path", None) if trigger.name in ("file", "directory") else None
        why = f": {missing(job.fill(path), job)}" if path and not job.path(path).exists() else ""
        return TriggerTimeoutError(f"the `{trigger.name}` trigger did not fire in {format_duration(limit)}{why}")

    # A gate keeps its own time, so that its request ends as expired and not as withdrawn.
    limit = 0 if trigger.name == "manual" else trigger.timeout or 0
    await within(limit, call_plugin(trigger.call, (trigger.options, job), job.patience), late)


async def _check(job: Job, completions: Iterable[Plugin]) -> None:
    job.stream("stdout").end()
    scope, job.scope = job.scope, Scope(job, job.plan.check_origins)
    for completion in completions:
        verdict = await job.use(completion, job.result)
        if isinstance(verdict, str) or verdict is None:
            raise TaskError(f"the check `{completion.name}` must return True, False or a Verdict, not {verdict!r:.80}")
        passed, feedback = Verdict(*verdict) if isinstance(verdict, tuple) else Verdict(bool(verdict))
        if not passed:
            raise TaskError(f"the check `{completion.name}` did not pass" + f": {feedback}" * bool(feedback))
    job.scope = scope


def _is_last_failure(job: Job, attempt: int) -> bool:
    execution, status = job.execution, job.result.status
    return status in RECOVERABLE and not (
        execution.why_cancelled or execution.scheduler.will_retry(job.task, Ending(status, attempt))
    )


async def _where_next(job: Job) -> None:
    task, scope = job.task, Scope(job, job.plan.closing_origins)
    after = "success" if job.result.status is Status.SUCCESS else "failure"
    way_back = None
    for index, (_, way) in enumerate(task.ways_back):
        if way.after == after and (way.when is None or await scope.holds(way.when, "when")):
            way_back = index
            break
    goes_on = way_back is None or (way.on_limit == "continue" and job.execution.scheduler.is_at_limit(task, way_back))
    if goes_on and task.config.route and after == "success":
        job.result.route = _route(job, await scope.compute(task.config.route, "route"))
    job.result.way_back = way_back


def _route(job: Job, chosen: object) -> frozenset[int]:
    spec = job.execution.spec
    ids = [chosen] if isinstance(chosen, str) else [] if chosen is None else chosen
    if not isinstance(ids, list | tuple | set | frozenset) or not all(isinstance(each, str) for each in ids):
        raise TaskError(f"`route` must give a task's id or a list of ids, not {describe(chosen)}")
    dependents = [spec.tasks[index] for index in job.task.dependents]
    known = {
        name: each.index
        for each in sorted(dependents, key=lambda each: each.track is job.task.track)
        for name in (python_name(each.config.id), each.config.id, each.id)
    }
    for unknown in (each for each in ids if each not in known):
        options = (
            f"Its dependents are {listing((each.config.id for each in dependents), 'and')}"
            if dependents
            else "It has none"
        )
        raise TaskError(f"`route` gave `{unknown}`, which is not a direct dependent. {options}")
    return frozenset(known[each] for each in ids)
