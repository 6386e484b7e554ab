"""The journal, evals, and what a call of an agent adds."""

import tempfile
import time
from pathlib import Path

from tagma_nb import evaluate, load_pipeline, resume, runs
from tagma_nb.api.session import session

from .shapes import nothing, pipeline_text
from .throughput import PYTHON
from .timing import heading, row, side_by_side

ANSWER = '{"type":"text","part":{"text":"hi"}}\\n{"type":"step_finish","part":{"reason":"stop"}}'


def journal(sizes):
    """listing runs, and the time from `resume` to the first task that is left."""
    heading("Measure", "Seconds")
    with tempfile.TemporaryDirectory() as folder:
        pipeline = load_pipeline("tasks: [{id: a, python: nothing}]", folder)
        for _ in range(1000):
            pipeline.run(namespace={"nothing": nothing})
        (seconds,) = side_by_side({"list": lambda _: lambda: repr(runs(folder))}, 5).values()
        row(f"List {len(runs(folder)):,} runs", f"{seconds:.3f}")
    for shape in ("chain", "layers", "fan-out", "loop"):
        with tempfile.TemporaryDirectory() as folder:
            last = "t" if shape in ("fan-out", "loop") else "t9999"
            text = pipeline_text(shape, 10_000, PYTHON) + f"  - {{id: last, python: last, depends_on: {last}}}\n"
            load_pipeline(text, folder).run(namespace={"nothing": nothing, "last": lambda: 1 / 0})
            session.runs.clear()
            began = time.perf_counter()
            reached = resume(None, folder, namespace={"nothing": nothing, "last": lambda: time.perf_counter()})[
                "last"
            ].value
            row(f"Resume a {shape} of 10,000", f"{reached - began:.2f}")


def agent(sizes):
    """a prompt task against a command that runs the same stand-in program, which answers at once."""

    def side(action):
        def prepare(folder):
            program = Path(folder, "opencode")
            program.write_text(f"#!/bin/sh\nprintf '{ANSWER}\\n'\n")
            program.chmod(0o755)
            text = f"env: {{PATH: '{folder}'}}\n{pipeline_text('chain', 100, action)}"

            def work():
                run = load_pipeline(text, folder).run()
                assert run.success, run.reason

            return work

        return prepare

    times = side_by_side({"prompt": side("prompt: hi\n    model: a/b"), "command": side("command: opencode")}, 5)
    heading("Added to each call, ms")
    row(f"{(times['prompt'] - times['command']) * 10:.1f}")


def evals(sizes):
    """5,000 cases of a pipeline that does nothing, three times each."""
    with tempfile.TemporaryDirectory() as folder:
        pipeline, began = load_pipeline("tasks: [{id: a, python: nothing}]", folder), time.perf_counter()
        cases = [{"input": {"n": number}} for number in range(5000)]
        report = evaluate(pipeline, cases, lambda value, case: True, namespace={"nothing": nothing})
        assert report.success and report._repr_mimebundle_()
        heading("Seconds")
        row(f"{time.perf_counter() - began:.0f}")


BENCHMARKS = {"evals": evals, "journal": journal, "agent": agent}
