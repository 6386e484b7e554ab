"""The stages of a task: admission, an attempt, gathering its items, and its outcome."""

import asyncio
import traceback
from collections.abc import Coroutine
from typing import Any

from ...plugins import AsksModel, TaskError, TriggerBlockedError, TriggerTimeoutError
from ...plugins.completions import explain_missing_path
from ...spec.durations import format_duration
from ...spec.names import Origin
from ...spec.problems import TagmaError
from ...store.streams import MAX_INLINE_BYTES
from ..kinds.completion import run_checks
from ..kinds.context import TaskContext
from ..kinds.prompt import PreparedPrompt, prepare_prompt, run_prompt
from ..kinds.supervision import call_plugin, within
from ..model.events import now
from ..model.status import RECOVERABLE, AbortReason, Status
from ..plan.plan import Plugin
from ..reuse.caching import TaskCache
from ..schedule.instructions import Outcome
from ..values.outputs import outputs_of
from ..values.remote import fetch_reads, fetch_results
from .attempt import Attempt
from .branching import choose_branch
from .expressions import is_true
from .hooks import Hooks
from .items import gather_items


async def admit(attempt: Attempt, hooks: Hooks) -> None:
    """Evaluate `when`, list the items and wait for the trigger. If the task is not to run, this ends its result."""
    pipeline, config, context = attempt.pipeline, attempt.task.config, attempt.context
    pipeline.services.bus.commit()
    if (
        config.when is not None
        and not attempt.is_recomputing
        and not await is_true(context, attempt.scope, config.when)
    ):
        attempt.result.end(Status.SKIPPED, f"`when: {config.when.strip()}` is false")
        return
    if config.for_each is not None:
        pipeline.items[attempt.task.index] = await pipeline.services.item_lister.list_items(context, config.for_each)
    if attempt.plan.trigger and not attempt.is_recomputing:
        await fetch_reads(pipeline.values, attempt.plan, attempt.plan.reads)
        await _wait_for_trigger(context, attempt.plan.trigger)
    if config.for_each is not None:
        await hooks.before_task(attempt)


async def perform(attempt: Attempt, hooks: Hooks) -> None:
    """The hook, the task's own work, its checks and its outputs."""
    pipeline, services = attempt.pipeline, attempt.pipeline.services
    if attempt.item is None and attempt.number == 1:
        await hooks.before_task(attempt)
    if pipeline.plan.has_executor:
        await _fetch_arguments(attempt)
    if attempt.task.config.inputs:
        attempt.scope.own_inputs()  # A missing or mistyped input blocks the task before it starts.
    attempt.start()
    if attempt.item is None:
        if not attempt.is_alone:
            await asyncio.sleep(0)  # Then one commit serves all the tasks that start in this turn.
        services.bus.commit()
    if attempt.task.config.cache and services.cache:
        await _work_through_cache(attempt, services.cache)
    else:
        await _work(attempt)
    attempt.result.status = Status.SUCCESS


def gather(attempt: Attempt) -> None:
    """Make a `for_each` task's result from its items' results."""
    pipeline, state = attempt.pipeline, attempt.state
    values = pipeline.items.pop(attempt.task.index).values
    if pipeline.why_cancelled and sum(item.status is Status.SUCCESS for item in state.items) < len(values):
        attempt.result.end(pipeline.status_of_cancelled, pipeline.why_cancelled)
    else:
        gather_items(attempt.task, state, values, attempt.result)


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
    """Whether it succeeded, or failed with no retry to follow."""
    pipeline, status = attempt.pipeline, attempt.result.status
    if status not in RECOVERABLE:
        return status is Status.SUCCESS
    return not (pipeline.why_cancelled or pipeline.scheduler.will_retry(attempt.task, Outcome(status, number)))


async def _work(attempt: Attempt, prompt: PreparedPrompt | None = None) -> None:
    task, plan, context = attempt.task, attempt.plan, attempt.context
    await (run_prompt(context, prompt) if prompt else attempt.pipeline.services.kinds[task.kind](context))
    if plan.executor and (task.outputs or task.back_edges or task.config.cache or plan.completions):
        await fetch_results([attempt.result])
        attempt.result.fetch()
    if plan.completions:
        await run_checks(context, plan.completions)
    outputs_of(task, attempt.result)


async def _work_through_cache(attempt: Attempt, cache: TaskCache) -> None:
    context = attempt.context
    prompt = await prepare_prompt(context) if attempt.task.kind == "prompt" else None
    key = await context.in_thread(cache.restore, context, attempt.pipeline.plan, attempt.lap, prompt and prompt.text)
    if attempt.result.is_from_cache:
        try:
            # A model's verdict is not paid for twice.
            await run_checks(
                context, [each for each in attempt.plan.completions if not isinstance(each.options, AsksModel)]
            )
            outputs_of(attempt.task, attempt.result)
        except TaskError as error:
            attempt.clear_result()
            attempt.result.add_note(f"ran: with its cached result, {error}")
        else:
            attempt.result.add_note("reused from the cache")
            return
    await _work(attempt, prompt)
    if key:
        await context.in_thread(cache.store, attempt.context, key)


async def _fetch_arguments(attempt: Attempt) -> None:
    """A function that runs remotely too gets its arguments there, unless the cache must hash them."""
    plan, task = attempt.plan, attempt.task
    stay_remote = {*plan.origins.values()} if plan.executor and plan.function and not task.config.cache else set()
    continued = [] if task.continues is None else [Origin("value", task=task.continues)]
    reads = [*(plan.reads - stay_remote), *plan.sources.values(), *plan.check_origins.values(), *continued]
    await fetch_reads(attempt.pipeline.values, plan, reads)


async def _wait_for_trigger(context: TaskContext, trigger: Plugin) -> None:
    def timed_out() -> Exception:
        path = getattr(trigger.options, "path", None) if trigger.name in ("file", "directory") else None
        why = (
            f": {explain_missing_path(context.fill(path), context)}" if path and not context.path(path).exists() else ""
        )
        return TriggerTimeoutError(f"the `{trigger.name}` trigger did not fire in {format_duration(limit)}{why}")

    # A gate keeps its own time, so that its request ends as expired and not as withdrawn.
    limit = 0 if trigger.name == "manual" else trigger.timeout or 0
    await within(limit, call_plugin(trigger.call, (trigger.options, context), context.resources.grace), timed_out)
