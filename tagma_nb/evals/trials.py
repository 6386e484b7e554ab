"""One trial of an eval: its run, its conversation and its grades. Its runs are ordinary ones, but not journalled."""

import asyncio
import contextlib
import copy
import shutil
import time
from collections.abc import Callable, Mapping
from typing import Any

from ..api.chat import Chat
from ..api.pipeline import load_pipeline
from ..api.run import Run
from ..api.session import session
from ..engine.model.state import TaskState
from ..engine.model.status import Status
from ..engine.plan.options import LaunchMode, RunOptions
from ..engine.plan.prepared import prepare_run
from ..engine.run.control import RunControl
from ..engine.values.feedback import failure_report
from ..engine.values.remote import fetch_results
from ..engine.values.rendering import preview, shorten
from ..plugins import TransportError, Usage
from ..plugins.shared import SharedResources
from ..spec.load import written_value
from ..spec.problems import PipelineError
from ..spec.resolved import Spec, Task
from ..store.folders import generate_run_id
from .cases import Case
from .conversations import next_message
from .graders import Grader, Subject
from .grading import grade
from .report import Trial

MAX_STORED_CHARS = 4000
TRIAL = LaunchMode(own_thread=False, attended=False, is_recorded=False, is_trial=True)


class _NoValue(Exception):
    """With the reason, and the end of the failed task's output."""


class Trials:
    """What the trials of one eval share."""

    def __init__(
        self,
        spec: Spec,
        task: Task,
        graders: Mapping[str, Grader],
        options: RunOptions,
        mode: LaunchMode,
        threshold: float,
    ) -> None:
        self.spec, self.task, self.graders, self.options, self.threshold = spec, task, graders, options, threshold
        self.live: set[Run] = set()
        self.shared = SharedResources()
        self.mode = mode._replace(shared=self.shared)
        self._judges: dict[str, Spec] = {}
        for each in graders.values():
            if each.settings is not None:
                self.judge(each.settings)

    async def run(self, case: Case, repeat: int) -> tuple[Trial, bool]:
        """The trial, and whether it has a score."""
        with contextlib.ExitStack() as folders:
            return await _TrialRun(self, case, folders).run(repeat)

    def settings_of_judge(self, given: Mapping[str, Any]) -> dict[str, Any]:
        keys = () if "driver" in given else ("driver", "model")
        env = {name: str(value) for name, value in (self.task.settings.env or {}).items() if not value.names}
        return {key: written_value(self.spec, self.task, key) for key in keys} | {"env": env} | dict(given)

    def judge(self, settings: Mapping[str, Any]) -> Spec:
        """The pipeline that puts a prompt to the model with these settings. Raises PipelineError."""
        if (key := repr(settings)) not in self._judges:
            task = {"id": "judge", "prompt": "{{inputs.prompt}}", "timeout": "10m", "permissions": {"read": False}}
            judge = load_pipeline({"tasks": [task | self.settings_of_judge(settings)]}, self.spec.workdir).spec
            prepare_run(judge, {"prompt": ""}, RunOptions(namespace={}), self.mode)
            self._judges[key] = judge
        return self._judges[key]


class _TrialRun:
    def __init__(self, trials: Trials, case: Case, folders: contextlib.ExitStack) -> None:
        self._trials, self._case, self._folders = trials, case, folders
        self._runs: list[Run] = []

    async def run(self, repeat: int) -> tuple[Trial, bool]:
        trials, began, is_scored = self._trials, time.perf_counter(), True
        trial = Trial(self._case.id, repeat, False, 0, 0)
        try:
            try:
                subject = await self._subject()
            finally:
                trial.seconds = time.perf_counter() - began
            trial.value = shorten(
                subject.task.mask(subject.case.get("transcript") or preview(subject.value)), MAX_STORED_CHARS
            )
            await grade(trial, subject, trials.graders, trials.threshold)
        except PipelineError as error:
            trial.reason = error.problems[0].message
        except _NoValue as failure:
            trial.reason, trial.output = failure.args
        except TransportError as error:
            trial.reason, is_scored = str(error), False
        trial.reason = shorten(self._runs[0].state.mask(trial.reason) if self._runs else trial.reason, 600)
        trial.usage = sum((run.usage for run in self._runs), Usage())
        return trial, is_scored

    async def _subject(self) -> Subject:
        trials, case = self._trials, self._case
        task = await self._value_of(trials.spec, trials.task.id, _copy_inputs(case.input), trials.options)
        await fetch_results([task.result])
        if "conversation" not in case:
            return Subject(task.value, case, task, self._ask)
        options = RunOptions(namespace=trials.options["namespace"], max_log_runs=0)
        chat, turns = Chat(trials.spec, trials.task, task, case.input, options, is_stored=False), []
        while message := await next_message(case, chat, self._ask):
            turns.append(await self._finish(lambda mode: chat.begin(message, mode), Chat.STEP))
            chat.conclude(message, self._runs[-1].control)
        return Subject(chat.turns[-1][1], Case(case, transcript=chat.transcript()), task, self._ask, turns)

    async def _ask(self, settings: Mapping[str, Any], prompt: str) -> str:
        options = RunOptions(namespace={}, max_log_runs=0)
        try:
            task = await self._value_of(self._trials.judge(settings), "judge", {"prompt": prompt}, options)
        except _NoValue as failure:
            raise TransportError(failure.args[0]) from None  # It says nothing of the pipeline.
        return str(task.value)

    async def _value_of(self, spec: Spec, ref: str, inputs: Mapping[str, Any], options: RunOptions) -> TaskState:
        return await self._finish(
            lambda mode: session.launch(spec, inputs, options, mode._replace(extra_inputs=inputs)), ref
        )

    async def _finish(self, launch: Callable[[LaunchMode], RunControl], ref: str) -> TaskState:
        """Run it, and return its task once that has succeeded."""
        run_id = generate_run_id().replace("run_", "trial_")
        run = Run.of(launch(self._trials.mode._replace(run_id=run_id, mocks=self._case.get("mocks", {}))))
        self._folders.callback(shutil.rmtree, run.log_path.parent, ignore_errors=True)
        self._runs.append(run)
        self._trials.live.add(run)
        run.control.start()
        await asyncio.wrap_future(run.control.done)
        self._trials.live.discard(run)
        for (
            step
        ) in run.state.steps.values():  # Also where `max_failed` has allowed it, since the value then lacks a part.
            if step.update.is_transport_error:
                raise TransportError(step.explanation)
        if run[ref].status is not Status.SUCCESS:
            raise _NoValue(*_why_no_value(run, run[ref].explanation))
        return run[ref]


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
        failure_report(failure).partition("\n")[2], MAX_STORED_CHARS
    ) if failure else ""
