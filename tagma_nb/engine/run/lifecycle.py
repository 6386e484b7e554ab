"""The stages of a task: admission, an attempt, gathering its items, and its outcome."""

import asyncio
import contextlib
import functools
import traceback
from collections.abc import Coroutine
from typing import Any

from ...plugins import AsksModel, TaskError, TransportError, TriggerBlockedError, TriggerTimeoutError
from ...process import in_thread, wait_out
from ...spec.names import Origin
from ...spec.problems import TagmaError
from ...store.folders import StoreError
from ...store.streams import MAX_INLINE_BYTES
from ..kinds.completion import run_checks
from ..kinds.prompt import PreparedPrompt, prepare_prompt
from ..model.events import now
from ..model.status import RECOVERABLE, AbortReason, Status
from ..reuse.caching import NEVER_CACHED, TaskCache
from ..reuse.reads import work_origins
from ..reuse.task_reuse import TaskReuse
from ..schedule.instructions import Outcome
from ..values.outputs import outputs_of
from ..values.remote import fetch_reads, fetch_results, remote_value
from .attempt import Attempt
from .branching import choose_branch
from .cache_use import CacheUse
from .earlier_results import adopt, find_earlier, has_passed_its_trigger
from .expressions import is_true
from .hooks import Hooks
from .items import gather_items, is_held_by_gil
from .step_reuse import StepReuse, task_reuse
from .triggers import check_arrival, wait_for_trigger


async def admit(attempt: Attempt, hooks: Hooks) -> None:
    """Evaluate `when`, list the items and wait for the trigger. If the task is not to run, this ends its result."""
    pipeline, config, context = attempt.pipeline, attempt.task.config, attempt.context
    pipeline.services.bus.commit()
    if config.when is not None and not await is_true(context, attempt.scope, config.when):
        attempt.result.end(Status.SKIPPED, f"`when: {config.when.strip()}` is false")
        return
    if config.has_items:
        pipeline.items[attempt.task.index] = await pipeline.services.item_lister.list_items(context)
    if attempt.plan.trigger and not await has_passed_its_trigger(attempt):
        await fetch_reads(pipeline.values, attempt.plan, attempt.plan.reads)
        await wait_for_trigger(attempt)
    if config.has_items:
        await hooks.before_task(attempt)
        start_fan_out(attempt)


def start_fan_out(attempt: Attempt, *, shares_arguments: bool = True) -> None:
    pipeline, index = attempt.pipeline, attempt.task.index
    pipeline.fan_outs[index] = shared = task_reuse(
        attempt, len(pipeline.items[index].values) if shares_arguments else None
    )
    attempt.result.fingerprint = shared.reads.fingerprint()


async def perform(attempt: Attempt, hooks: Hooks) -> None:
    """The hook, the task's own work, its checks and its outputs; unless a stored result has the same fingerprint."""
    services = attempt.pipeline.services
    if services.has_values_to_fetch:
        await _fetch_arguments(attempt)
    attempt.reuse = reuse = StepReuse(attempt)
    if services.resume_plan.candidates and attempt.task.kind != "uses" and await _reuse_earlier(attempt, reuse):
        return
    if attempt.item is None and attempt.number == 1:
        await hooks.before_task(attempt)
    if attempt.task.config.inputs:
        attempt.scope.own_inputs()  # A missing or mistyped input blocks the task before it starts.
    attempt.start()
    if attempt.item is None:
        if not attempt.is_alone:
            await asyncio.sleep(0)  # Then one commit serves all the tasks that start in this turn.
        services.bus.commit()
    await reuse.begin()
    if attempt.task.cache and services.cache:
        await _work_through_cache(attempt, reuse, services.cache)
    else:
        await _work(attempt, reuse)
    if attempt.item is not None and reuse.shared.is_check_due():
        await _check_items(attempt, reuse.shared, is_last=False)
    attempt.result.status = Status.SUCCESS


async def must_repeat_items(attempt: Attempt) -> bool:
    """Once all the items have ended: whether one has altered an argument that they shared."""
    shared = attempt.pipeline.fan_outs.pop(attempt.task.index)
    if shared.has_work_to_check:
        with contextlib.suppress(asyncio.CancelledError):  # The run is being stopped, which `gather` reports.
            await wait_out(asyncio.ensure_future(_check_items(attempt, shared, is_last=True)))
    if shared.why_uncached:
        attempt.result.add_note(f"it is not cached: {shared.why_uncached}")
    if shared.was_altered:
        attempt.result.add_note("its items ran twice: they shared a large argument, until one of them altered it")
    return shared.was_altered


def gather(attempt: Attempt, *, must_repeat: bool) -> None:
    """Make a `for_each` task's result from its items' results."""
    pipeline, state = attempt.pipeline, attempt.state
    values = pipeline.items.pop(attempt.task.index).values
    if pipeline.why_cancelled and (
        must_repeat or sum(item.status is Status.SUCCESS for item in state.items) < len(values)
    ):
        attempt.result.end(pipeline.status_of_cancelled, pipeline.why_cancelled)
    else:
        loader, is_kept = pipeline.services.baseline.saver.loader, attempt.keeps and not attempt.reads_unkept
        gather_items(attempt.task, state, values, attempt.result, loader, is_kept=is_kept)
        _note_reused_parts(attempt, "items")
        if is_held_by_gil(state.items):
            attempt.result.add_note("the GIL held its items to one core; `executor: process` would use all the cores")


async def conclude(attempt: Attempt) -> Outcome:
    """Close the attempt's result, and see whether it sends the run back or along a route."""
    result, task, pipeline = attempt.result, attempt.task, attempt.pipeline
    number = attempt.number if attempt.does_work else 0
    result.finished_at = now()
    for stream in (result.stdout, result.stderr):
        if stream:
            stream.end()
            if stream.size > MAX_INLINE_BYTES:
                stream.prune_guard = pipeline.services.resources.folder.prune_guard()
    if attempt.item is None and (task.back_edges or task.config.route) and _is_final(attempt, number):
        failure = result.reason
        await guarded(attempt, choose_branch(attempt.context, pipeline.scheduler))
        if failure and result.reason != failure:
            result.reason = f"{failure}; and then {result.reason}"
    return Outcome(result.status, number, result.back_edge, result.route)


async def guarded(attempt: Attempt, work: Coroutine[Any, Any, None]) -> None:
    """Turn whatever stops the work into the attempt's status and reason."""
    pipeline = attempt.pipeline
    try:
        if pipeline.why_cancelled is not None:
            work.close()
            raise asyncio.CancelledError
        await work
    except asyncio.CancelledError:
        if pipeline.why_cancelled is None:  # We did not cancel it, so the loop is closing.
            pipeline.abort(AbortReason.EXTERNAL, "the run's event loop was closed")
        has_started = attempt.result.started_at or attempt.number > 1
        attempt.result.end(pipeline.status_of_cancelled if has_started else Status.SKIPPED, pipeline.why_cancelled)
    except TaskError as error:
        attempt.result.end(_status_for(error), str(error) or repr(error))
        attempt.result.is_transport_error = isinstance(error, TransportError)
        if error.exit_code is not None:
            attempt.result.exit_code = error.exit_code
    except (TagmaError, OSError) as error:
        attempt.result.end(Status.FAILED, str(error))
    except Exception as error:
        attempt.result.exception = error
        attempt.log("debug", "".join(traceback.format_exception(error)))
        attempt.result.end(Status.FAILED, f"{type(error).__name__}: {error}")


def _status_for(error: TaskError) -> Status:
    if isinstance(error, TriggerBlockedError):
        return Status.BLOCKED
    return Status.TIMEOUT if isinstance(error, TriggerTimeoutError) else Status.FAILED


def _is_final(attempt: Attempt, number: int) -> bool:
    """Whether it succeeded, was rejected, or failed with no retry to follow."""
    pipeline, status = attempt.pipeline, attempt.result.status
    if status not in RECOVERABLE:
        return status is Status.SUCCESS or attempt.result.rejection is not None
    return not (pipeline.why_cancelled or pipeline.scheduler.will_retry(attempt.task, Outcome(status, number)))


async def _reuse_earlier(attempt: Attempt, reuse: StepReuse) -> bool:
    found = await find_earlier(reuse, attempt)
    services, result = attempt.pipeline.services, attempt.result
    if not isinstance(found, tuple):
        result.note = found and f"{'ran' if attempt.task.cache else 'ran again'}: {found}"
        return False
    record, earlier = found
    adopt(attempt, record, earlier)
    services.resources.model_calls.update(record.calls)
    result.model_calls, result.reason, result.usage = record.calls, earlier.reason, record.update.usage
    result.status, result.started_at, result.note = Status.SUCCESS, now(), services.resume_plan.reuse_note
    return True


async def _work(attempt: Attempt, reuse: StepReuse, prompt: PreparedPrompt | None = None) -> None:
    task, plan, context = attempt.task, attempt.plan, attempt.context
    try:
        services = attempt.pipeline.services
        await (services.prompts.run_task(context, prompt) if prompt else services.kinds[task.kind](context))
    except TaskError:
        attempt.pipeline.services.new_secrets.in_failure(attempt.pipeline.plan, task, attempt.result)
        await reuse.finish()
        raise
    await reuse.finish()
    if task.index in attempt.pipeline.arrivals:
        await check_arrival(attempt)
    if plan.executor and (task.outputs or task.back_edges or task.cache or plan.completions):
        await fetch_results([attempt.result])
        attempt.result.fetch()
    elif task.kind == "uses":
        await fetch_results([attempt.result] if task.outputs or task.back_edges or plan.completions else ())
        _note_reused_parts(attempt, "tasks")
    attempt.pipeline.services.new_secrets.in_result(attempt.pipeline.plan, task, attempt.result)
    if plan.completions:
        await run_checks(context, plan.completions)
    outputs_of(task, attempt.result)
    await reuse.save()


async def _work_through_cache(attempt: Attempt, reuse: StepReuse, cache: TaskCache) -> None:
    if why := NEVER_CACHED.get(attempt.task.kind):
        attempt.result.add_note(f"ran: {why}")
        return await _work(attempt, reuse)
    prompt = await prepare_prompt(attempt.context) if attempt.task.kind == "prompt" else None
    use = CacheUse(reuse, attempt, cache, prompt and prompt.text)
    if await use.restore():
        # A model's verdict is not paid for twice.
        checks = [each for each in attempt.plan.completions if not isinstance(each.options, AsksModel)]
        try:
            if checks:
                await fetch_results([attempt.result])
                await run_checks(attempt.context, checks)
        except TaskError as error:
            attempt.clear_result()
            attempt.result.note, attempt.result.fingerprint = f"ran: with its cached result, {error}", reuse.fingerprint
        else:
            attempt.result.note = "reused from the cache"
            attempt.pipeline.services.unfinished.discard(reuse.accesses)
            if attempt.result.saved is None:  # It is from the cache of format 1.
                outputs_of(attempt.task, attempt.result)
                await reuse.save()
            return None
    await _work(attempt, reuse, prompt)
    return await use.store()


async def _check_items(attempt: Attempt, shared: TaskReuse, *, is_last: bool) -> None:
    bus = attempt.pipeline.services.bus
    try:
        verified = await in_thread(functools.partial(shared.check, is_last=is_last))
    except StoreError as error:
        bus.fail_unrecorded(error)
    if verified:
        bus.commit(verified)


def _note_reused_parts(attempt: Attempt, noun: str) -> None:
    parts, result = (attempt.state.parts or {}).values(), attempt.result
    if count := sum(part.reused for part in parts):
        result.is_reused = count == len(parts)
        result.add_note(f"reused {'all' if result.is_reused else f'{count:,}'} of its {len(parts):,} {noun}")


async def _fetch_arguments(attempt: Attempt) -> None:
    """A function loads its own arguments. One that runs remotely gets them there, if that is where they are."""
    plan, task, values = attempt.plan, attempt.task, attempt.pipeline.values
    arguments = (
        {origin for origin in plan.origins.values() if not plan.executor or remote_value(values, origin)}
        if plan.function
        else set()
    )
    continued = [] if task.continues is None else [Origin("value", task=task.continues)]
    work = (origin for _, origin in work_origins(attempt.pipeline.plan, task) if origin not in arguments)
    await fetch_reads(values, plan, [*work, *plan.sources.values(), *plan.check_origins.values(), *continued])
