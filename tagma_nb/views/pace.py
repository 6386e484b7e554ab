"""How fast a run's items are ending, and how long the rest will take."""

import time
from collections import deque

from ..engine.model.state import RunState
from ..engine.model.status import UNFINISHED, Status
from ..spec.durations import format_duration
from ..spec.resolved import Spec

_WINDOW_SECONDS, _MIN_SAMPLES = 10, 20


class Pace:
    """It goes by the latest items, so that neither a start from the cache nor a slowed endpoint misleads for long."""

    def __init__(self, spec: Spec) -> None:
        self._samples: dict[str, deque[tuple[float, int]]] = {
            task.id: deque() for task in spec.tasks if task.config.has_items and task.kind != "ask"
        }
        """For each task, times at which its count of ended items was seen to have changed."""

    def caption(self, state: RunState) -> str:
        rate = seconds_left = 0.0
        for task_id, samples in self._samples.items():
            task, now = state.tasks[task_id], time.monotonic()
            if task.status is not Status.RUNNING or not (task.item_count and task.counts) or state.as_of:
                samples.clear()
                continue
            left = sum(task.counts[status] for status in UNFINISHED)
            if left < task.item_count and not (samples and samples[-1][1] == task.item_count - left):
                samples.append((now, task.item_count - left))
            while len(samples) > _MIN_SAMPLES and samples[0][0] < now - _WINDOW_SECONDS:
                samples.popleft()
            if samples and samples[-1][0] >= samples[0][0] + 1 and samples[-1][1] > samples[0][1]:
                own = (samples[-1][1] - samples[0][1]) / (samples[-1][0] - samples[0][0])
                rate, seconds_left = rate + own, max(seconds_left, left / own)
        if not rate:
            return ""
        shown = f"{rate:,.{rate < 10:d}f} items/s" if rate >= 1 else f"{rate * 60:.1f} items/min"
        return f"{shown} · about {format_duration(max(1, round(float(f'{seconds_left:.2g}'))))} left"
