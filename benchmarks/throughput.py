"""The cost of a task that does nothing, against peers and through each of our interfaces."""

import subprocess
import sys
import tempfile
from pathlib import Path

from tagma_nb import load_pipeline
from tests.support.kernel import running_kernel

from . import peers
from .shapes import SHAPES, nothing, pipeline_text
from .timing import heading, row, side_by_side

SHELL, PYTHON = "command: 'true'", "python: nothing"


def rounds_for(size):
    return 15 if size < 100 else 5 if size < 5000 else 1


def through_api(text):
    def prepare(folder):
        def work():
            assert load_pipeline(text, folder).run(namespace={"nothing": nothing}).success

        return work

    return prepare


def through_command_line(text):
    def prepare(folder):
        (folder / "p.yaml").write_text(text.replace(PYTHON, "python: steps:nothing"))
        (folder / "steps.py").write_text("def nothing(): pass")
        command = [sys.executable, "-m", "tagma_nb", "run", "p.yaml"]
        return lambda: subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    return prepare


def through_magic(text, kernel):
    def prepare(folder):
        kernel.run("_run = None; gc.collect()")
        kernel.messages.clear()

        def work():
            cell = kernel.send(f"%%tagma --workdir {folder}\n{text}")
            kernel.tell(kernel.widget(cell), do="hello")  # As a browser does, so that the view is fed.
            assert kernel.finish(cell)["status"] == "ok"

        return work

    return prepare


def _against(sizes, action, others):
    heading("Shape", "Tasks", "Ours, ms a task", *(f"{name} ÷ ours" for name in others))
    for shape in SHAPES:
        for size in sizes:
            sides = {name: side for name, build in others.items() if (side := build(shape, size))}
            if sides:
                times = side_by_side(
                    {"ours": through_api(pipeline_text(shape, size, action)), **sides}, rounds_for(size)
                )
                ratios = (f"{times[name] / times['ours']:.2f}" if name in times else "" for name in others)
                row(shape, f"{size:,}", f"{times['ours'] / size * 1000:.3f}", *ratios)


def shell(sizes):
    """`true` commands. A ratio above 1 means that we are faster."""
    _against(sizes, SHELL, {"make": peers.make, "doit": lambda shape, size: peers.doit(shape, size, "true")})


def python(sizes):
    """functions that do nothing. A ratio above 1 means that we are faster."""
    others = {
        "LangGraph with SQLite": lambda shape, size: peers.langgraph(shape, size, checkpointed=True),
        "LangGraph without": lambda shape, size: peers.langgraph(shape, size, checkpointed=False),
        "dask.delayed": peers.dask_delayed,
        "doit": lambda shape, size: peers.doit(shape, size, nothing),
    }
    _against(sizes, PYTHON, others)


def interfaces(sizes):
    """the magic in a real kernel with its view attached, and the whole `tagma run` process, against the API."""
    heading("Tasks", "Shape", "Count", "API, s", "Magic ÷ API", "Command line ÷ API")
    with tempfile.TemporaryDirectory() as folder, running_kernel(Path(folder)) as kernel:
        kernel.run("import gc\ndef nothing(): pass")
        for kind, action in (("shell", SHELL), ("python", PYTHON)):
            for shape in SHAPES:
                for size in sizes:
                    text = pipeline_text(shape, size, action)
                    sides = {
                        "api": through_api(text),
                        "magic": through_magic(text, kernel),
                        "cli": through_command_line(text),
                    }
                    api, *others = side_by_side(sides, min(rounds_for(size), 3)).values()
                    row(kind, shape, f"{size:,}", f"{api:.3f}", *(f"{other / api:.2f}" for other in others))


BENCHMARKS = {"shell": shell, "python": python, "interfaces": interfaces}
