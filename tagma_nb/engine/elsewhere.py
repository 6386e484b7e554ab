"""Work that an executor does, and values that it has left where they were made."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ..plugins import Call, Elsewhere, Program
from ..process import in_thread
from ..spec.names import Origin
from .results import Result

if TYPE_CHECKING:
    from .job import Job


async def execute(job: "Job", work: Call | Program) -> Any:
    executor = job.plan.executor
    assert executor
    job.runner.has_values_elsewhere = True
    return await executor.call(executor.options, work, job)


def own_environment(job: "Job") -> Mapping[str, str]:
    """What a task takes along. For the rest, the other machine has an environment of its own."""
    inherited, secrets = job.runner.environment, job.task.settings.secrets
    return {name: value for name, value in job.env.items() if name in secrets or inherited.get(name) != value}


def held_elsewhere(job: "Job", origin: Origin) -> Elsewhere | None:
    result = job.execution.states[origin.task].result if origin.kind == "value" else None
    return result.held if result and isinstance(result.held, Elsewhere) else None


async def fetch(results: Iterable[Result | None]) -> None:
    """Bring values here in good time, since reading one would block the loop."""
    for result in results:
        if result and isinstance(result.held, Elsewhere):
            await in_thread(result.held.fetch)


async def fetch_reads(job: "Job", reads: Iterable[Origin | None]) -> None:
    sources = (job.plan.sources[read.name] if read and read.kind == "binding" else read for read in reads)
    await fetch(job.execution.states[read.task].result for read in sources if read and read.kind == "value")


async def fetch_for_attempt(job: "Job") -> None:
    """A function that runs elsewhere too is given its parameters there, unless a cache must look at them."""
    plan, task = job.plan, job.task
    stay = {*plan.origins.values()} if plan.executor and plan.function and not task.config.cache else set()
    handed_on = [] if task.continues is None else [Origin("value", task=task.continues)]
    await fetch_reads(job, [*(plan.reads - stay), *plan.sources.values(), *plan.check_origins.values(), *handed_on])
