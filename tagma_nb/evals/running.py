"""Running an eval's trials. They are ordinary runs, all on one loop, and are not journalled."""

import asyncio
import concurrent.futures
import contextlib
import copy
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from ..api.pipeline import Pipeline, load_pipeline
from ..api.run import Run
from ..api.session import session
from ..engine.model.descriptions import format_cost
from ..engine.model.events import now
from ..engine.model.status import Status
from ..engine.plan.options import LaunchMode, RunOptions, namespace_of
from ..engine.plan.prepared import PreparedRun, prepare_run
from ..engine.plan.secrets import secrets_of_inputs
from ..engine.reuse.hashing import SCALARS, hash_value
from ..engine.values.feedback import failure_report
from ..engine.values.remote import fetch_results
from ..engine.values.rendering import preview, shorten
from ..plugins import Usage
from ..plugins.shared import SharedResources
from ..process import LoopThread
from ..spec.load import written_value
from ..spec.problems import PipelineError
from ..spec.resolved import NoSuchTask, Spec
from ..store.folders import generate_run_id
from ..store.masking import Masker
from ..store.plain import plain_digest
from .cases import Case, EvalError, read_cases
from .display import progress_bar
from .graders import Grader, Subject
from .grading import by_name, grade
from .report import CaseSummary, Report, Trial
from .stored import save

_MAX_STORED_CHARS = 4000
_TRIAL = LaunchMode(own_thread=False, attended=False, is_recorded=False, is_trial=True)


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
    listed = read_cases(cases, list(spec.config.inputs or ()))
    for case in listed:  # A blank cell is empty text, unless its input can only be something else, or has a default.
        for name, binding in (spec.config.inputs or {}).items():
            if (
                isinstance(cell := case.input.get(name), str)
                and not cell
                and (binding.has("default") or binding.type not in (None, "string"))
            ):
                case.input[name] = binding.default
    mask = _check_cases(spec, listed, options)
    report = Report(
        id=generate_run_id().replace("run_", "eval_"),
        name=mask(spec.name),
        started_at=now(),
        repeats=repeats,
        threshold=threshold,
        cases={case.id: _summarize(case, mask) for case in listed},
    )
    evaluation = _Evaluation(spec, graded.id, by_name(graders), options, report, max_cost_usd)
    try:
        evaluation.run_all(listed, max_concurrency)
    finally:
        save(report, spec.workdir)
    return report


class _Evaluation:
    def __init__(
        self,
        spec: Spec,
        task_id: str,
        graders: Mapping[str, Grader],
        options: RunOptions,
        report: Report,
        budget: float | None,
    ) -> None:
        self._spec, self._task_id, self._options, self._report, self._budget = spec, task_id, options, report, budget
        self._graders = graders
        self._judges = {
            id(each.settings): self._judge(each.settings) for each in graders.values() if each.settings is not None
        }
        self._live: set[Run] = set()
        self._shared = SharedResources()
        self._spent, self._in_flight = 0.0, 0
        self._was_interrupted = False

    def run_all(self, cases: Sequence[Case], max_concurrency: int) -> None:
        report = self._report
        planned = ((case, repeat) for repeat in range(1, report.repeats + 1) for case in cases)

        async def run_workers() -> None:
            workers = [asyncio.create_task(self._work(planned)) for _ in range(max_concurrency)]
            try:
                while (await asyncio.wait(workers, timeout=0.1))[1]:
                    if self._was_interrupted and not self._live:  # All that is left is grading.
                        return
                await asyncio.gather(*workers)
            finally:
                await self._shared.close()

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
                    for run in list(self._live):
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
            trial = await self._trial(case, repeat)
            self._in_flight -= 1
            self._spent += trial.usage.cost_usd or 0
            if not self._was_interrupted:
                self._report.trials.append(trial)

    def _might_overspend(self) -> bool:
        """Whether the running trials may use up the budget. Their cost is unknown until one has ended."""
        if self._budget is None or not self._in_flight:
            return False
        ended = len(self._report.trials)
        return not ended or self._spent * (1 + self._in_flight / ended) >= self._budget

    async def _trial(self, case: Case, repeat: int) -> Trial:
        began, spent = time.perf_counter(), []
        async with contextlib.AsyncExitStack() as folders:

            async def run_once(spec: Spec, inputs: Mapping[str, Any], options: RunOptions) -> Run:
                run_id = generate_run_id().replace("run_", "trial_")
                mode = _TRIAL._replace(run_id=run_id, shared=self._shared, extra_inputs=inputs)
                run = Run.of(session.launch(spec, inputs, options, mode))
                folders.callback(shutil.rmtree, run.log_path.parent, ignore_errors=True)
                self._live.add(run)
                run.control.start()
                await asyncio.wrap_future(run.control.done)
                self._live.discard(run)
                spent.append(run.usage)
                return run

            async def ask(settings: Mapping[str, Any], prompt: str) -> Run:
                return await run_once(
                    self._judges[id(settings)], {"prompt": prompt}, RunOptions(namespace={}, max_log_runs=0)
                )

            try:
                run = await run_once(self._spec, _copy_inputs(case.input), self._options)
            except PipelineError as error:
                return Trial(case.id, repeat, False, 0, 0, error.problems[0].message)
            trial, task = Trial(case.id, repeat, False, 0, time.perf_counter() - began), run[self._task_id]
            if task.status is Status.SUCCESS:
                await fetch_results([task.result])
                trial.value = shorten(task.mask(preview(task.value)), _MAX_STORED_CHARS)
                await grade(trial, Subject(task.value, case, task, ask), self._graders, self._report.threshold)
            else:
                trial.reason, trial.output = _why_no_value(run, task.explanation)
            trial.reason, trial.usage = shorten(task.mask(trial.reason), 600), sum(spent, Usage())
            return trial

    def _judge(self, settings: Mapping[str, Any]) -> Spec:
        spec, graded = self._spec, self._spec.find(self._task_id)
        own = {} if "driver" in settings else {key: written_value(spec, graded, key) for key in ("driver", "model")}
        task = {"id": "judge", "prompt": "{{inputs.prompt}}", "timeout": "10m", "permissions": {"read": False}}
        env = {name: str(value) for name, value in (graded.settings.env or {}).items() if not value.names}
        judge = load_pipeline({"tasks": [task | own | {"env": env} | dict(settings)]}, spec.workdir).spec
        prepare_run(judge, {"prompt": ""}, RunOptions(namespace={}), _TRIAL)
        return judge


def _check_cases(spec: Spec, cases: Sequence[Case], options: RunOptions) -> Masker:
    """Raise now any error that would stop a trial from starting. Returns the masker for the cases' secrets."""
    prepared: dict[frozenset[str], PreparedRun] = {}
    for case in cases:
        try:
            if (names := frozenset(case.input)) not in prepared:
                prepared[names] = prepare_run(spec, case.input, options, _TRIAL._replace(extra_inputs=names))
            prepared[names].plan.outside_values(case.input)
        except PipelineError as error:
            raise PipelineError(error.problems, f"{error.origin or 'the pipeline'}, for case {case.id}") from None
        except ValueError as error:
            raise EvalError(f"in case {case.id}, {error}.") from None
    mask = next(iter(prepared.values())).mask
    mask.add(secret for case in cases for secret in secrets_of_inputs(case.input))
    return mask


def _digest(inputs: list[tuple[str, Any]]) -> str:
    """Reports are compared by it, so for JSON data it must never change."""

    def is_json(value: Any) -> bool:
        parts = value.values() if type(value) is dict else value if type(value) in (list, tuple) else None
        return type(value) in SCALARS if parts is None else all(map(is_json, parts))

    return (plain_digest(inputs) if is_json(inputs) else hash_value(inputs).hash)[:16]


def _summarize(case: Case, mask: Masker) -> CaseSummary:
    shown = (shorten(mask(preview(each)), _MAX_STORED_CHARS) for each in (case.input, case.expected))
    return CaseSummary(next(shown), _digest(sorted(case.input.items())), next(shown), case.tags)


def _copy_inputs(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Copy mutable inputs, so that one trial cannot change the next one's case."""
    return {
        name: copy.deepcopy(value) if isinstance(value, list | dict | set) or hasattr(value, "shape") else value
        for name, value in inputs.items()
    }


def _why_no_value(run: Run, explanation: str) -> tuple[str, str]:
    for request in run.pending:
        return f"it waits for a person at `{run[request.task_id].label}`. Give the eval `approve` or `answers`", ""
    failure = next(iter(run.state.failures.values()), None)
    return run.reason or explanation, shorten(
        failure_report(failure).partition("\n")[2], _MAX_STORED_CHARS
    ) if failure else ""
