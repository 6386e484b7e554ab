"""Running an eval: all its trials on one loop, within its budget."""

import asyncio
import concurrent.futures
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from ..api.pipeline import Pipeline, load_pipeline
from ..engine.model.descriptions import format_cost
from ..engine.model.events import now
from ..engine.plan.options import RunOptions, namespace_of
from ..engine.reuse.hashing import SCALARS, hash_value
from ..engine.values.rendering import preview, shorten
from ..process import LoopThread
from ..spec.resolved import NoSuchTask
from ..store.folders import generate_run_id
from ..store.masking import Masker
from ..store.plain import plain_digest
from .cases import Case, EvalError, read_cases
from .checks import check_cases, check_grading
from .conversations import SimulatedUser, conversation_of
from .display import progress_bar
from .grading import by_name
from .report import CaseSummary, Report
from .stored import save
from .trials import MAX_STORED_CHARS, TRIAL, Trials

_MAX_UNSCORED_IN_A_ROW = 5


def evaluate(
    pipeline: Pipeline | str | os.PathLike[str],
    cases: Any,
    graders: Any,
    repeats: int = 3,
    *,
    task: str | None = None,
    namespace: Mapping[str, Any] | None = None,
    max_cost_usd: float | None = None,
    threshold: float = 0.8,
    max_concurrency: int = 8,
    approve: str | Iterable[str] | Literal[True] | None = None,
    answers: Mapping[str, Any] | None = None,
) -> Report:
    """Run the pipeline `repeats` times for each case, and grade the value of `task`, by default the last.

    A trial passes if its graders' weighted score reaches `threshold`. This blocks; an interrupt stores the results
    so far.
    """
    spec = (pipeline if isinstance(pipeline, Pipeline) else load_pipeline(pipeline)).spec
    if not all(type(count) is int and count >= 1 for count in (repeats, max_concurrency)):
        raise EvalError("`repeats` and `max_concurrency` must be whole numbers from 1.")
    if not (isinstance(threshold, int | float) and 0 < threshold <= 1 and isinstance(max_cost_usd, int | float | None)):
        raise EvalError("`threshold` must be a number above 0 and up to 1, and `max_cost_usd` a number.")
    try:
        graded = spec.find(task) if task else spec.tasks[-1]
    except NoSuchTask as error:
        raise EvalError(f"task: {error}") from None
    options = RunOptions(
        namespace=namespace_of({"namespace": namespace}), only=graded.id, answers=answers, max_log_runs=0
    )
    options["approve"] = list(approve) if isinstance(approve, Iterable) and not isinstance(approve, str) else approve
    listed, named = read_cases(cases, spec.config.inputs or {}), by_name(graders)
    mode = TRIAL._replace(needs_cost=max_cost_usd is not None)
    mask = check_cases(spec, listed, options, mode)
    check_grading(listed, graded, named)
    trials = Trials(spec, graded, named, options, mode, threshold)
    for user in map(conversation_of, listed):
        if isinstance(user, SimulatedUser):
            trials.judge(user.settings)
    report = Report(
        id=generate_run_id().replace("run_", "eval_"),
        name=mask(spec.name),
        started_at=now(),
        repeats=repeats,
        threshold=threshold,
        cases={case.id: _summarize(case, mask) for case in listed},
    )
    report.context.update(workdir=spec.workdir, save=save, judge=trials.settings_of_judge({}))
    evaluation = _Evaluation(trials, report, max_cost_usd)
    try:
        evaluation.run_all(listed, max_concurrency)
    finally:
        save(report, spec.workdir)
    return report


class _Evaluation:
    def __init__(self, trials: Trials, report: Report, budget: float | None) -> None:
        self._trials, self._report, self._budget = trials, report, budget
        self._spent, self._in_flight, self._unscored_in_a_row = 0.0, 0, 0
        self._was_interrupted = False

    def run_all(self, cases: Sequence[Case], max_concurrency: int) -> None:
        report = self._report
        planned = ((case, repeat) for repeat in range(1, report.repeats + 1) for case in cases)

        async def run_workers() -> None:
            workers = [asyncio.create_task(self._work(planned)) for _ in range(max_concurrency)]
            try:
                while (await asyncio.wait(workers, timeout=0.1))[1]:
                    if self._was_interrupted and not self._trials.live:  # All that is left is grading.
                        return
                await asyncio.gather(*workers)
            finally:
                await self._trials.shared.close()

        done = LoopThread("tagma-eval").run(run_workers())
        with progress_bar(report.name, len(cases) * report.repeats) as show:
            while True:
                try:
                    has_ended = bool(concurrent.futures.wait([done], 0.25).done)
                    show(len(report.trials), sum(trial.passed for trial in list(report.trials)))
                    if has_ended:
                        break
                except KeyboardInterrupt:
                    if self._was_interrupted:
                        raise
                    self._was_interrupted, report.stopped = True, "it was interrupted"
                    for run in list(self._trials.live):
                        run.abort()
        done.result()
        if self._was_interrupted:
            raise KeyboardInterrupt

    async def _work(self, planned: Iterator[tuple[Case, int]]) -> None:
        while True:
            while self._might_overspend():
                await asyncio.sleep(0.01)
            case, repeat = next(planned, (None, 0))
            if case is not None and self._budget is not None and self._spent >= self._budget:
                self._report.stopped = f"it had cost {format_cost(self._spent)}, and `max_cost_usd` is {self._budget:g}"
            if case is None or self._report.stopped:
                return
            self._in_flight += 1
            trial, is_scored = await self._trials.run(case, repeat)
            self._in_flight -= 1
            self._spent += trial.usage.cost_usd or 0
            if not self._was_interrupted:
                (self._report.trials if is_scored else self._report.unscored).append(trial)
                self._unscored_in_a_row = 0 if is_scored else self._unscored_in_a_row + 1
                if self._unscored_in_a_row >= _MAX_UNSCORED_IN_A_ROW:
                    self._report.stopped = "the model's service could not be used"

    def _might_overspend(self) -> bool:
        """Whether the running trials may use up the budget. Their cost is unknown until one has ended."""
        if self._budget is None or not self._in_flight:
            return False
        ended = len(self._report.trials)
        return not ended or self._spent * (1 + self._in_flight / ended) >= self._budget


def _digest(inputs: list[tuple[str, Any]]) -> str:
    """Reports are compared by it, so for JSON data it must never change."""

    def is_json(value: Any) -> bool:
        parts = value.values() if type(value) is dict else value if type(value) in (list, tuple) else None
        return type(value) in SCALARS if parts is None else all(map(is_json, parts))

    return (plain_digest(inputs) if is_json(inputs) else hash_value(inputs).hash)[:16]


def _summarize(case: Case, mask: Masker) -> CaseSummary:
    shown = (shorten(mask(preview(each)), MAX_STORED_CHARS) for each in (case.input, case.expected))
    inputs = sorted(case.input.items())
    inputs += [("", case.conversation)] if "conversation" in case else []
    return CaseSummary(next(shown), _digest(inputs), next(shown), case.tags)
