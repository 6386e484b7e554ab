"""The scheduler alone, with a model of the engine that ends work in any order."""

import random
from collections import Counter
from pathlib import Path

import pytest

from tagma_nb.engine.model.status import AbortReason, Status
from tagma_nb.engine.schedule import instructions as do
from tagma_nb.engine.schedule.scheduler import Scheduler
from tagma_nb.spec.load import load_spec


def random_pipeline(chance):
    tasks, upstream = [], []
    for index in range(chance.randint(1, 9)):
        needs = chance.sample(range(index), min(index, chance.choice([0, 1, 1, 1, 2, 3])))
        upstream.append({index, *(each for need in needs for each in upstream[need])})
        ways = [
            {
                "to": f"t{chance.choice(sorted(upstream[index]))}",
                "max_laps": chance.randint(1, 3),
                "after": chance.choice(["success", "failure"]),
                "on_limit": chance.choice(["fail", "continue", "ask"]),
            }
            for _ in range(chance.choice([0, 0, 1, 1, 2]))
        ]
        extras = {"route": "[]", "when": "True", "for_each": "[]", "retry": {"max_attempts": 2}}
        tasks.append(
            {"id": f"t{index}", "command": "x", "depends_on": [f"t{need}" for need in needs], "loop": ways}
            | {"activation": chance.choice(["all", "all", "any", "always"])}
            | {key: value for key, value in extras.items() if chance.random() < 0.2}
        )
    policy = chance.choice(["skip_downstream"] * 3 + ["ignore", "stop_all"])
    return load_spec({"tasks": tasks, "on_failure": policy, "max_concurrency": chance.randint(1, 4)}, Path(), None)


class Model:
    """What each piece of work gives depends on `seed` alone; the order in which they end depends on `order`."""

    def __init__(self, spec, seed, order, abort_after=None):
        self.spec, self.seed, self.order, self.abort_after = spec, seed, order, abort_after
        self.scheduler = Scheduler(spec)
        self.in_hand, self.running = [], set()
        self.results, self.unreleased, self.passes = {}, set(), Counter()
        self.history = []
        self.is_cancelled = self.is_finished = False

    def play(self):
        self.take(self.scheduler.begin())
        for step in range(200_000):
            if step == self.abort_after:
                self.take(self.scheduler.abort(AbortReason.EXTERNAL, "aborted"))
            if not self.in_hand:
                break
            self.take(self.answer(self.in_hand.pop(self.order.randrange(len(self.in_hand)))))
        assert self.is_finished and not self.in_hand, "it always ends"
        assert len(self.results) == len(self.spec.tasks), "every task has a result"
        return sorted(self.history)

    def take(self, instructions):
        for each in instructions:
            assert not self.is_finished
            match each:
                case do.Start(task) | do.Admit(task):
                    self.check_start(each, task, getattr(each, "item", None))
                case do.Skip(task) | do.Settle(task, None):
                    assert task not in self.results, "one result for each task and lap"
                    self.results[task] = getattr(each, "status", Status.SKIPPED)
                    self.history.append((task, self.passes[task], self.results[task]))
                    self.unreleased |= {task} if type(each) is do.Settle else set()
                case do.GoBack(head, _, _, reset):
                    assert not self.is_cancelled and not self.unreleased & set(reset)
                    assert head in self.results and not any(
                        getattr(work, "task", None) in reset for work in self.in_hand
                    )
                    for task in reset:
                        self.passes[task] += self.results.pop(task, None) is not None
                case do.Cancel():
                    self.is_cancelled = True
                case do.Finish(stuck):
                    assert not stuck
                    self.is_finished = True
            if type(each) in (do.Start, do.Admit, do.Settle, do.BackOff, do.Gather, do.AskForLap):
                self.in_hand.append(each)

    def check_start(self, instruction, task, item):
        assert not self.is_cancelled and task not in self.results
        for needed in self.spec.tasks[task].dependencies:
            assert needed in self.results and needed not in self.unreleased, "dependencies have ended"
        if type(instruction) is do.Start:
            assert (task, item) not in self.running
            self.running.add((task, item))
            assert len(self.running) <= self.spec.config.max_concurrency

    def answer(self, work):
        scheduler, task = self.scheduler, self.spec.tasks[work.task]
        item, attempt = getattr(work, "item", None), getattr(work, "attempt", 0)
        chance = random.Random(
            f"{self.seed} {type(work).__name__} {work.task} {self.passes[work.task]} {item} {attempt}"
        )
        if type(work) is do.Settle:
            self.unreleased -= {work.task} if item is None else set()
            return scheduler.released(work.task, item)
        self.running.discard((work.task, item))
        if self.is_cancelled:
            return scheduler.ended(work.task, item, do.Outcome(Status.CANCELLED))
        if type(work) is do.BackOff:
            return scheduler.backed_off(work.task, item, attempt)
        if type(work) is do.AskForLap:
            granted = work.outcome._replace(lap_granted=True)
            return scheduler.ended(work.task, None, granted if chance.random() < 0.3 else do.Outcome(Status.FAILED))
        if type(work) is do.Admit:
            if chance.random() < 0.15:
                return scheduler.ended(work.task, None, do.Outcome(chance.choice([Status.SKIPPED, Status.BLOCKED])))
            return scheduler.admitted(work.task, chance.randint(0, 3) if task.config.for_each else None)
        status = chance.choice([Status.SUCCESS] * 5 + [Status.FAILED])
        after = "success" if status is Status.SUCCESS else "failure"
        ways = [index for index, (_, way) in enumerate(task.back_edges) if way.after == after and chance.random() < 0.7]
        route = frozenset(each for each in task.dependents if chance.random() < 0.6) if task.config.route else None
        return scheduler.ended(work.task, item, do.Outcome(status, attempt, ways[0] if ways else None, route))


@pytest.mark.parametrize("batch", range(4))
def test_any_graph_ends_in_order_with_one_result_for_each_task_and_lap(batch):
    for seed in range(batch * 400, batch * 400 + 400):
        chance = random.Random(seed)
        spec = random_pipeline(chance)
        assert Model(spec, seed, chance, abort_after=chance.choice([None, chance.randrange(30)])).play()


def test_the_order_of_finishing_does_not_change_the_results():
    for seed in range(600):
        spec = random_pipeline(random.Random(seed))
        if spec.config.on_failure != "stop_all":
            first, *others = (Model(spec, seed, random.Random(order)).play() for order in range(4))
            assert all(other == first for other in others), seed


def test_stop_all_acts_before_the_failure_hook_has_ended():
    tasks = [{"id": "a", "command": "x"}, {"id": "b", "command": "x"}]
    scheduler = Scheduler(load_spec({"tasks": tasks, "on_failure": "stop_all", "max_concurrency": 1}, Path(), None))
    assert scheduler.begin() == [do.Start(0, None, 1)]
    followed = scheduler.ended(0, None, do.Outcome(Status.FAILED, 1))
    assert [type(each) for each in followed] == [do.Settle, do.Cancel, do.Settle]
    assert scheduler.released(1, None) == []
    assert scheduler.released(0, None) == [do.Finish()]


def test_backoff_doubles():
    retry = {"max_attempts": 4, "backoff": "1s"}
    scheduler = Scheduler(load_spec({"tasks": [{"id": "a", "command": "x", "retry": retry}]}, Path(), None))
    scheduler.begin()
    waits = [scheduler.ended(0, None, do.Outcome(Status.FAILED, attempt))[0].seconds for attempt in (1, 2, 3)]
    assert waits == [1, 2, 4]
