"""Fetching values from the store, or from an executor's workers. Reading one unfetched would block the loop."""

import contextlib
from collections.abc import Iterable

from ...plugins import Elsewhere
from ...process import in_thread
from ...spec.names import Origin
from ...store.objects import ObjectGone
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
        elif result and not result.is_at_hand:
            with contextlib.suppress(ObjectGone):  # Whoever reads it is told why.
                await in_thread(result.fetch)


async def fetch_reads(pipeline: PipelineValues, names: TaskNames, reads: Iterable[Origin | None]) -> None:
    sources = (names.sources[read.name] if read and read.kind == "binding" else read for read in reads)
    await fetch_results(pipeline.states[read.task].result for read in sources if read and read.kind == "value")
