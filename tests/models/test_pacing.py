import asyncio
import itertools
import time

import pytest

from tagma_nb.plugins.throttle import Throttle
from tests.support.model_server import Refuse, Say


def test_a_refusal_pauses_every_task_for_as_long_as_the_server_asks(run, pipeline, server):
    def first(_):
        times.append(time.monotonic())
        return Refuse(429, 1) if len(times) == 1 else Say("Fine")

    times, server.script = [], [first]
    waits = {"id": "wait", "prompt": None, "python": "wait"}

    def wait():
        while not times:
            time.sleep(0.01)
        time.sleep(0.5)

    done = run(pipeline({"timeout": "30s"}, waits, {"depends_on": "wait"}), wait)
    assert done.success and min(times[1:]) - times[0] >= 1


def test_no_item_fails_under_a_limit_that_nobody_declared(run, pipeline, server):
    counts = itertools.count()
    server.script = [lambda _: Refuse(429) if next(counts) % 3 else Say("Fine")]
    assert run(pipeline({"for_each": list(range(12)), "max_concurrency": 12}))["t0"].value == ["Fine"] * 12
    assert not any("429" in server.heard(index) for index in range(len(server.requests)))


def test_an_endpoint_that_accepts_nothing_is_given_up(run, pipeline, server):
    server.script = [Refuse(429)]
    assert "HTTP 429" in run(pipeline())["t0"].reason


@pytest.mark.parametrize("driver", [{}, {"driver": "scripted"}])
def test_a_rate_limit_is_a_ceiling_and_its_wait_is_outside_the_timeout(run, pipeline, driver):
    done = run(
        pipeline({"for_each": list(range(8)), "max_concurrency": 8, "rate_limit": "5/s", "timeout": "5s", **driver})
    )
    assert done.success and (done.finished_at - done.started_at).total_seconds() >= 7 / 5 - 0.05


def test_a_cancelled_wait_holds_nobody_up():
    async def main():
        throttle = Throttle(20)
        waits = [asyncio.create_task(throttle.wait()) for _ in range(4)]
        await asyncio.sleep(0)
        waits[1].cancel()
        return await asyncio.gather(waits[0], *waits[2:])

    sent = asyncio.run(main())
    assert all(later - earlier >= 0.04 for earlier, later in itertools.pairwise(sent))
