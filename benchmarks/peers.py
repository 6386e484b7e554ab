"""The same graphs in other tools. Each side builds its graph and runs it, or is None if it has no such shape."""

import contextlib
import io
import operator
import sqlite3
import subprocess
from typing import Annotated, TypedDict

from .shapes import GRAPHS, nothing

WORKERS = 32


def graph_of(shape, size):
    return [[]] * size if shape == "fan-out" else GRAPHS[shape](size)


def make(shape, size):
    def prepare(folder):
        needs = graph_of(shape, size)
        names = " ".join(f"t{index}" for index in range(size))
        rules = "".join(
            f"t{index}: {' '.join(f't{each}' for each in own)}\n\t@true\n" for index, own in enumerate(needs)
        )
        (folder / "Makefile").write_text(f".PHONY: all {names}\nall: {names}\n{rules}")
        return lambda: subprocess.run(["make", f"-j{WORKERS}"], cwd=folder, check=True)

    return None if shape == "loop" else prepare


def doit(shape, size, action):
    from doit.cmd_base import ModuleTaskLoader
    from doit.doit_cmd import DoitMain

    def prepare(folder):
        needs = graph_of(shape, size)

        def task_all():
            for index, own in enumerate(needs):
                yield {"basename": f"t{index}", "actions": [action], "task_dep": [f"t{each}" for each in own]}

        def work():
            config = {"dep_file": str(folder / "doit.db"), "reporter": "zero", "verbosity": 0}
            threads = [] if shape == "chain" else ["-n", str(WORKERS), "-P", "thread"]
            with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
                assert not DoitMain(ModuleTaskLoader({"task_all": task_all, "DOIT_CONFIG": config})).run(
                    ["run", *threads]
                )

        return work

    return None if shape == "loop" else prepare


def dask_delayed(shape, size):
    import dask

    def prepare(folder):
        needs = graph_of(shape, size)

        def work():
            call, nodes = dask.delayed(nothing), []
            for own in needs:
                nodes.append(call(*(nodes[each] for each in own)))
            needed = {each for own in needs for each in own}
            dask.compute(*(node for index, node in enumerate(nodes) if index not in needed), scheduler="threads")

        return work

    return None if shape == "loop" else prepare


class State(TypedDict):
    count: Annotated[int, operator.add]


def langgraph(shape, size, *, checkpointed):
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, START, StateGraph
    from langgraph.types import Send

    def step(state):
        return {"count": 1}

    def build():
        graph = StateGraph(State)
        if shape == "loop":
            graph.add_node("t", step).add_edge(START, "t")
            return graph.add_conditional_edges("t", lambda state: "t" if state["count"] < size else END)
        if shape == "fan-out":
            return graph.add_node("t", step).add_conditional_edges(START, lambda state: [Send("t", state)] * size)
        for index, own in enumerate(GRAPHS[shape](size)):
            sources = [f"t{each}" for each in own] or [START]
            graph.add_node(f"t{index}", step).add_edge(sources if len(sources) > 1 else sources[0], f"t{index}")
        return graph

    def prepare(folder):
        def work():
            with contextlib.closing(sqlite3.connect(folder / "state.db", check_same_thread=False)) as connection:
                compiled = build().compile(checkpointer=SqliteSaver(connection) if checkpointed else None)
                config = {"recursion_limit": size + 9, "configurable": {"thread_id": "1"}}
                assert compiled.invoke({"count": 0}, config)["count"] == size

        return work

    # Its checkpoints grow with the number of nodes, so a graph of 10,000 takes many minutes.
    return None if shape in GRAPHS and size > 2000 else prepare
