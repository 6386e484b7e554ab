"""Graph layout with Graphviz. It runs in a child process, because the library never releases the GIL."""

import asyncio
import contextlib
import json
import shutil
import sys
import tempfile
from collections import OrderedDict
from concurrent.futures import Future, InvalidStateError
from pathlib import Path
from typing import Any

from ..process import LoopThread, ProcessGroup, StartError, child_environment
from ..spec.problems import TagmaError
from ..spec.resolved import Spec
from .dot import to_dot

_MAX_TASKS = 3000
_TIMEOUT = 60
_CACHE_SIZE = 16
_WITH_PYGRAPHVIZ = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format="json0", prog="dot"))
"""

Geometry = dict[str, Any]
"""Graphviz's JSON output."""

_cache: OrderedDict[str, Geometry] = OrderedDict()


class LayoutError(TagmaError):
    pass


class Layout:
    """Computes a layout on its own thread, after `delay` seconds or `start_now()`. `result` is its future."""

    def __init__(self, spec: Spec, delay: float = 0) -> None:
        self._is_cancelled = False
        self._start_signal: Future[None] = Future()
        self._start_signal.set_running_or_notify_cancel()
        self.result: Future[Geometry] = Future()
        if len(spec.tasks) > _MAX_TASKS:
            self.result.set_exception(LayoutError(f"The graph is drawn only for up to {_MAX_TASKS:,} tasks."))
        else:
            self.result = LoopThread("tagma-layout").run(self._compute(spec, delay))

    def start_now(self) -> None:
        with contextlib.suppress(InvalidStateError):
            self._start_signal.set_result(None)

    def cancel(self) -> None:
        self._is_cancelled = True
        self.start_now()

    async def _compute(self, spec: Spec, delay: float) -> Geometry:
        await asyncio.wait([asyncio.wrap_future(self._start_signal)], timeout=delay)
        self.start_now()
        try:
            if self._is_cancelled:
                raise LayoutError("the layout was cancelled")
            dot = to_dot(spec)
            geometry = _cache[dot] = _cache.pop(dot, {}) or await self._run_unless_cancelled(dot)
        except Exception as error:
            raise LayoutError(f"The graph could not be drawn: {str(error) or 'Graphviz took too long'}.") from None
        if len(_cache) > _CACHE_SIZE:
            _cache.popitem(last=False)
        return geometry

    async def _run_unless_cancelled(self, dot: str) -> Geometry:
        async with asyncio.timeout(_TIMEOUT):
            job = asyncio.create_task(_run_graphviz(dot))
            while not job.done():
                if self._is_cancelled:
                    raise LayoutError("the layout was cancelled")
                await asyncio.wait([job], timeout=0.1)
            return job.result()


async def _run_graphviz(dot: str) -> Geometry:
    programs = [[sys.executable, "-P", "-c", _WITH_PYGRAPHVIZ]]
    if shutil.which("dot"):
        programs.insert(0, ["dot", "-Tjson0"])
    processes = ProcessGroup()
    with tempfile.TemporaryDirectory(prefix="tagma-graph-") as folder:
        source, stderr = Path(folder, "graph.dot"), Path(folder, "errors")
        source.write_text(dot, "utf-8")
        try:
            for attempt, argv in enumerate(programs):
                output = Path(folder, f"{attempt}.json")
                with contextlib.suppress(StartError, ValueError):
                    await processes.run(
                        argv,
                        cwd=folder,
                        env=child_environment(),
                        stdin=str(source),
                        stdout=str(output),
                        stderr=str(stderr),
                    )
                    geometry: Geometry = json.loads(output.read_bytes())
                    return geometry
        finally:
            await processes.close()
        last_error = stderr.read_text("utf-8", "replace").strip().rpartition("\n")[2]
        raise LayoutError(f"{last_error}. Installing Graphviz's `dot` program would fix this")
