"""A `python` task."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from typing import Any

from ...plugins import Call, TaskError
from ...process import capture, in_thread
from ...process.figures import show_open_figures
from ...process.tracebacks import users_traceback
from ..elsewhere import execute, held_elsewhere, own_environment
from ..foreign import Outcome, supervised
from ..job import Job
from ..rendering import describe, shorten

_SHORTEST_WAIT_FOR_THREAD = 10.0


async def run_python(job: Job) -> None:
    if job.plan.executor:
        job.result.held = await _call_elsewhere(job)
        return
    if job.runner.strays and job.task_id in job.runner.strays:
        await _wait_for_stray(job)
    value, error = await job.on_the_clock(_call(job))
    if error is not None:
        raise _failure(job, error)
    job.result.held = value


async def _call_elsewhere(job: Job) -> Any:
    assert job.plan.function
    positional, keywords = _arguments(job, lambda name: held_elsewhere(job, job.plan.origins[name]) or job.scope[name])
    return await execute(job, Call(job.plan.function.call, positional, keywords, own_environment(job)))


def _arguments(job: Job, value_of: Callable[[str], Any]) -> tuple[list[Any], dict[str, Any]]:
    assert job.plan.function
    keywords = {name: value_of(name) for name in _passed_names(job)}
    if not keywords:
        return [], keywords
    job.result.inputs = {name: shorten(job.runner.mask(describe(value)), 200) for name, value in keywords.items()}
    positional = (each for each in job.plan.function.parameters if each.kind is each.POSITIONAL_ONLY)
    return [keywords.pop(each.name, each.default) for each in positional], keywords


async def _call(job: Job) -> Outcome:
    function = job.plan.function
    assert function
    positional, keywords = _arguments(job, job.scope.__getitem__)
    capture.divert_streams()
    if function.is_async:
        return await supervised(_call_async(job, lambda: function.call(*positional, **keywords)), job.patience)
    value, error = await _call_in_thread(job, function.call, positional, keywords)
    return (
        await supervised(_call_async(job, lambda: value), job.patience)
        if inspect.iscoroutine(value)
        else (value, error)
    )


def _passed_names(job: Job) -> list[str]:
    function, origins = job.plan.function, job.plan.origins
    assert function
    names = [each.name for each in function.parameters if each.name in origins]
    if function.takes_any_keyword:
        names += [name for name, origin in origins.items() if origin.kind == "binding"]
    return names


async def _call_async(job: Job, call: Callable[[], Any]) -> Any:
    capture.current.set(job)
    try:
        return await call()
    finally:
        show_open_figures(job)


async def _call_in_thread(
    job: Job, call: Callable[..., Any], positional: list[Any], keywords: dict[str, Any]
) -> Outcome:
    has_ended = threading.Lock()
    has_ended.acquire()

    def work() -> Outcome:
        capture.current.set(job)
        try:
            try:
                return call(*positional, **keywords), None
            finally:
                show_open_figures(job)
        except BaseException as error:
            return None, error
        finally:
            has_ended.release()

    try:
        return await in_thread(work, linger=job.execution.is_alone)
    except asyncio.CancelledError:
        if has_ended.locked():
            job.runner.strays[job.task_id] = has_ended
            job.result.caveat = "A thread cannot be killed, so the function runs on; its result will be discarded"
        raise


async def _wait_for_stray(job: Job) -> None:
    """A function never runs beside its own abandoned call."""
    stray = job.runner.strays[job.task_id]
    loop = asyncio.get_running_loop()
    deadline = loop.time() + max(job.task.config.timeout, _SHORTEST_WAIT_FOR_THREAD)
    while stray.locked():
        if loop.time() > deadline:
            raise TaskError(
                "the thread of an earlier attempt is still running and cannot be killed, so no other starts"
            )
        await asyncio.sleep(0.02)
    del job.runner.strays[job.task_id]


def _failure(job: Job, error: BaseException) -> TaskError:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("tagma_nb."):
        frames = frames.tb_next
    job.result.exception = error.with_traceback(frames)
    job.write(users_traceback(error), "stderr")
    if isinstance(error, TaskError):
        return error
    return TaskError(f"{type(error).__name__}: {error}".removesuffix(": "))
