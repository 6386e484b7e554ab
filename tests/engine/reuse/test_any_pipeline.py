"""Random pipelines, aborted at random moments and resumed, against the same pipelines unbroken."""

import asyncio
import os
import random
import zlib
from collections import Counter

import pytest

from tagma_nb import resume
from tagma_nb.api.session import session

SEEDS = range(500 if os.environ.get("HYPOTHESIS_PROFILE") == "long" else 30)


class Opaque(int):
    """It is not plain data."""


class Fuse(list):
    runs = property(lambda self: session.runs)

    def __reduce__(self):
        """It stands for the world outside, so setting it is no edit."""
        return str, ("a fuse",)


def random_tasks(chance):
    """Loops are nested or apart: the order of loops that cross is a race, with or without a resume."""
    tasks, heads = [], []
    for index in range(chance.randint(2, 8)):
        needs = {index - 1} if index and (heads or chance.random() < 0.6) else set()
        needs |= set(chance.sample(range(index), min(index, chance.choice([0, 1]))))
        task = {"id": f"t{index}", "python": "work", "depends_on": [f"t{each}" for each in needs]}
        task["inputs"] = {"me": index, **{f"v{each}": {"from": f"t{each}"} for each in needs}}
        task["activation"] = chance.choice(["all", "all", "any"])
        task["retry"] = {"max_attempts": 2}
        if chance.random() < 0.3:
            heads.append(index)
        if heads and chance.random() < 0.5:
            task["loop"] = {"to": f"t{heads.pop()}", "max_laps": 3, "when": "lap < 3"}
        elif chance.random() < 0.25:
            task["for_each"], task["inputs"]["element"] = [1, 2, 3], {"from": "item"}
        elif chance.random() < 0.15:
            task["when"] = "lap == 2"
        tasks.append(task)
    return tasks


@pytest.mark.parametrize("seed", SEEDS)
def test_a_broken_run_ends_like_an_unbroken_one(seed, load, tmp_path):
    chance = random.Random(seed)
    pipeline, opaque = load({"tasks": random_tasks(chance)}), chance.sample(range(8), chance.choice([0, 3]))
    made, fuse = Counter(), Fuse([None])

    async def work(me, lap, attempt, previous=None, **given):
        if fuse[0] is not None:
            fuse[0] -= 1
            if fuse[0] < 0:
                fuse.runs[tmp_path, "broken"].stop("aborted")
                await asyncio.sleep(60)
        value = zlib.crc32(repr([me, lap, previous, sorted(given.items())]).encode())
        assert attempt > 1 or value % 4
        return Opaque(value) if me in opaque else value

    def count(event):
        if (
            event.type == "task_update"
            and event.status == "success"
            and not event.reused
            and int(event.task_id[6]) not in opaque
        ):
            made[event.task_id, event.lap] += 1

    def outcome(run):
        return [
            (task.status, task.lap, task.value if task.status == "success" and index not in opaque else None)
            for index, task in enumerate(run.tasks.values())
        ]

    unbroken = pipeline.run(namespace={"work": work}, on_event=count)
    expected, made = made, Counter()
    fuse[0] = chance.randrange(6)
    run = pipeline.run(namespace={"work": work}, on_event=count, run_id="broken")
    for _ in range(6):
        if run.status == "aborted":
            session.runs.clear()
            fuse[0] = chance.randrange(8) if _ < 5 else None
            run = resume("broken", tmp_path, namespace={"work": work}, on_event=count)
    assert (run.status, outcome(run)) == (unbroken.status, outcome(unbroken))
    assert made == expected
