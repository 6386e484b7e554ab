"""Laying a graph out with Graphviz, in a child process, since the library holds the interpreter's lock throughout."""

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

MOST_TASKS = 3000
_TIME_LIMIT = 60
_REMEMBERED = 16
_WITH_PYGRAPHVIZ = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format="json0", prog="dot"))
"""

Geometry = dict[str, Any]
"""Graphviz's JSON output."""

_recent: OrderedDict[str, Geometry] = OrderedDict()


class NoLayout(TagmaError):
    pass


class Layout:
    """Works on a thread of its own, once `delay` seconds have passed or it is hurried. `result` is its future."""

    def __init__(self, spec: Spec, delay: float = 0) -> None:
        self._is_wanted = True
        self._go: Future[None] = Future()
        self._go.set_running_or_notify_cancel()
        self.result: Future[Geometry] = Future()
        if len(spec.tasks) > MOST_TASKS:
            self.result.set_exception(NoLayout(f"A graph is drawn for up to {MOST_TASKS:,} tasks."))
        else:
            self.result = LoopThread("tagma-layout").run(self._work(spec, delay))

    def hurry(self) -> None:
        with contextlib.suppress(InvalidStateError):
            self._go.set_result(None)

    def give_up(self) -> None:
        self._is_wanted = False
        self.hurry()

    async def _work(self, spec: Spec, delay: float) -> Geometry:
        await asyncio.wait([asyncio.wrap_future(self._go)], timeout=delay)
        self.hurry()
        try:
            if not self._is_wanted:
                raise NoLayout("it is no longer wanted")
            dot = to_dot(spec)
            geometry = _recent[dot] = _recent.pop(dot, {}) or await self._while_wanted(dot)
        except Exception as error:
            raise NoLayout(f"The graph could not be drawn: {str(error) or 'Graphviz took too long'}.") from None
        if len(_recent) > _REMEMBERED:
            _recent.popitem(last=False)
        return geometry

    async def _while_wanted(self, dot: str) -> Geometry:
        async with asyncio.timeout(_TIME_LIMIT):
            laying_out = asyncio.create_task(_lay_out(dot))
            while not laying_out.done():
                if not self._is_wanted:
                    raise NoLayout("it is no longer wanted")
                await asyncio.wait([laying_out], timeout=0.1)
            return laying_out.result()


async def _lay_out(dot: str) -> Geometry:
    programs = [["dot", "-Tjson0"]] * bool(shutil.which("dot")) + [[sys.executable, "-P", "-c", _WITH_PYGRAPHVIZ]]
    processes = ProcessGroup()
    with tempfile.TemporaryDirectory(prefix="tagma-graph-") as folder:
        source, complaints = Path(folder, "graph.dot"), Path(folder, "errors")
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
                        stderr=str(complaints),
                    )
                    geometry: Geometry = json.loads(output.read_bytes())
                    return geometry
        finally:
            await processes.close(sweep=False)
        said = complaints.read_text("utf-8", "replace").strip().rpartition("\n")[2]
        raise NoLayout(f"{said}. Installing Graphviz's `dot` program would mend this")
