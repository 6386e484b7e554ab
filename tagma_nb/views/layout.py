"""Graph layout: Graphviz's where that is installed and its picture fits the page, and otherwise a wrapped one.

Graphviz runs in a child process, because the library never releases the GIL.
"""

import asyncio
import contextlib
import importlib.util
import json
import os
import shutil
import sys
import tempfile
from collections import OrderedDict
from concurrent.futures import Future, InvalidStateError
from pathlib import Path

from ..process import LoopThread, ProcessGroup, StartError, child_environment
from ..spec.problems import TagmaError
from ..spec.resolved import Spec
from .dot import to_dot
from .geometry import Geometry, from_graphviz
from .wrapping import wrapped_layout

_MAX_TASKS = 3000
_MAX_WRAPPED_TASKS = 300
_MAX_WIDTH, _MAX_HEIGHT = 1000, 800
"""Up to this size, a picture's labels stay near the size of a notebook's text on a small screen."""
_TIMEOUT = 60
_CACHE_SIZE = 16
_WITH_PYGRAPHVIZ = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format="json0", prog="dot"))
"""

_cache: OrderedDict[str, Geometry | None] = OrderedDict()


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
            geometry = _cache[dot] = _cache.pop(dot, None) or await self._run_unless_cancelled(dot)
        except Exception as error:
            raise LayoutError(f"The graph could not be drawn: {str(error) or 'Graphviz took too long'}.") from None
        if len(_cache) > _CACHE_SIZE:
            _cache.popitem(last=False)
        return _more_readable(spec, geometry)

    async def _run_unless_cancelled(self, dot: str) -> Geometry | None:
        async with asyncio.timeout(_TIMEOUT):
            job = asyncio.create_task(_run_graphviz(dot))
            while not job.done():
                if self._is_cancelled:
                    raise LayoutError("the layout was cancelled")
                await asyncio.wait([job], timeout=0.1)
            return job.result()


def _more_readable(spec: Spec, from_dot: Geometry | None) -> Geometry:
    fits = from_dot and from_dot.width <= _MAX_WIDTH and from_dot.height <= _MAX_HEIGHT
    if from_dot and (fits or len(spec.tasks) > _MAX_WRAPPED_TASKS):
        return from_dot
    wrapped = wrapped_layout(spec)
    is_about_as_tall = from_dot and from_dot.width <= _MAX_WIDTH and from_dot.height <= 1.5 * wrapped.height
    return from_dot if from_dot and is_about_as_tall else wrapped


async def _run_graphviz(dot: str) -> Geometry | None:
    """None if no Graphviz is installed, or none works."""
    programs = [["dot", "-Tjson0"]] if shutil.which("dot") else []
    if importlib.util.find_spec("pygraphviz"):
        programs.append([sys.executable, "-P", "-c", _WITH_PYGRAPHVIZ])
    processes = ProcessGroup()
    with tempfile.TemporaryDirectory(prefix="tagma-graph-", ignore_cleanup_errors=True) as folder:
        (source := Path(folder, "graph.dot")).write_text(dot, "utf-8")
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
                        stderr=os.devnull,
                    )
                    return from_graphviz(json.loads(output.read_bytes()))
        finally:
            await processes.close()
    return None
