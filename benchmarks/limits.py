"""Start-up, loading, large output and memory."""

import gc
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import psutil

from tagma_nb import load_pipeline
from tests.support.kernel import running_kernel

from .shapes import nothing, pipeline_text
from .throughput import PYTHON, SHELL, through_api, through_command_line
from .timing import heading, row, side_by_side

FLOOD = "yes 0123456789012345678901234567890123456789 | head -c 500000000"


def startup(sizes):
    """the whole `tagma run` process on three tasks, and `%load_ext`."""
    (seconds,) = side_by_side({"cli": through_command_line(pipeline_text("chain", 3, SHELL))}, 9).values()
    with tempfile.TemporaryDirectory() as folder, running_kernel(Path(folder), load=False) as kernel:
        loading = float(kernel.run("import time; t = time.time()\n%load_ext tagma_nb\nprint(time.time() - t)"))
    heading("tagma run, s", "%load_ext, s")
    row(f"{seconds:.3f}", f"{loading:.3f}")


def loading(sizes):
    """reading and checking a pipeline's text."""
    heading("Shape", "1,000 tasks, s", "10,000 tasks, s", "100,000 tasks, s")
    for shape in ("chain", "layers"):
        texts = {size: pipeline_text(shape, size, SHELL) for size in (1000, 10_000, 100_000)}
        times = side_by_side(
            {size: lambda folder, text=text: lambda: load_pipeline(text) for size, text in texts.items()}, 3
        )
        row(shape, *(f"{seconds:.3f}" for seconds in times.values()))


def output(sizes):
    """a task that prints 500 MB."""
    text = f"tasks:\n  - id: flood\n    command: {FLOOD}\n"

    def to_a_file(folder):
        return lambda: subprocess.run(f"{FLOOD} > out", shell=True, cwd=folder, check=True)

    times = side_by_side({"ours": through_api(text), "file": to_a_file}, 5)
    with tempfile.TemporaryDirectory() as folder, running_kernel(Path(folder)) as kernel:
        kernel.run("%%tagma\ntasks: [{id: warm, command: echo}]")
        process = psutil.Process(int(kernel.run("import os; print(os.getpid())")))
        before = peak = process.memory_info().rss
        cell = kernel.send(f"%%tagma\n{text}")
        widget = kernel.widget(cell)
        kernel.tell(widget, do="hello")
        kernel.tell(widget, do="select", task=0, path=[[None, None]], page=0, whole_log=False)
        while cell not in kernel.replies:
            peak = max(peak, process.memory_info().rss)
            kernel.receive()
    heading("Ours ÷ the same sent to a file", "Added to the kernel, MB")
    row(f"{times['ours'] / times['file']:.2f}", f"{(peak - before) / 1e6:.1f}")


def memory(sizes):
    """what runs hold, and what they leave."""
    process, namespace = psutil.Process(), {"nothing": nothing}

    def held():
        gc.collect()
        return process.memory_info().rss, len(gc.get_objects()), process.num_fds(), threading.active_count()

    heading("Measure", "Result")
    with tempfile.TemporaryDirectory() as folder:
        small = "tasks:\n- {id: a, command: echo a}\n- {id: b, python: nothing, depends_on: a}"
        after = []
        for count in (100, 1000):
            for _ in range(count):
                load_pipeline(small, folder).run(namespace=namespace)
            time.sleep(2.5)  # Idle workers end after two seconds.
            after.append(held())
        grown = [late - early for early, late in zip(*after, strict=True)]
        row(
            "After 1,000 dropped runs",
            "{:+.0f} kB, {:+} objects, {:+} descriptors, {:+} threads".format(grown[0] / 1000, *grown[1:]),
        )
        text, before = pipeline_text("layers", 100_000, PYTHON), held()[0]
        run = load_pipeline(text, folder).run(namespace=namespace)
        row("Held by a run of 100,000 tasks", f"{(held()[0] - before) / len(run.tasks) / 1000:.1f} kB a task")
        del run
    sides = {
        kind: through_api(pipeline_text("chain", 1000, action))
        for kind, action in (("shell", SHELL), ("python", PYTHON))
    }
    light = side_by_side(sides, 5)
    ballast = b"x" * 4 * 10**9, [[number] for number in range(5_000_000)]
    heavy = side_by_side(sides, 5)
    row(
        "Time when the process holds 4 GB and 5 million lists",
        ", ".join(f"{kind} x{heavy[kind] / light[kind]:.2f}" for kind in sides),
    )
    del ballast


BENCHMARKS = {"startup": startup, "loading": loading, "output": output, "memory": memory}
