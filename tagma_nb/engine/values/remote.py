"""Fetching the values that an executor has left on its workers. Reading one unfetched would block the loop."""

from collections.abc import Iterable

from ...plugins import Elsewhere
from ...process import in_thread
from ...spec.names import Origin
from ..model.results import Result
from .lookup import TaskNames
from .scope import PipelineValues


def remote_value(pipeline: PipelineValues, origin: Origin) -> Elsewhere | None:
    result = pipeline.states[origin.task].result if origin.kind == "value" else None
    return result.held if result and isinstance(result.held, Elsewhere) else None


async def fetch_results(results: Iterable[Result | None]) -> None:
    for result in results:
        if result and isinstance(result.held, Elsewhere):
            await in_thread(result.held.fetch)


async def fetch_reads(pipeline: PipelineValues, names: TaskNames, reads: Iterable[Origin | None]) -> None:
    sources = (names.sources[read.name] if read and read.kind == "binding" else read for read in reads)
    await fetch_results(pipeline.states[read.task].result for read in sources if read and read.kind == "value")
