"""From a pipeline and a caller's options to a run that is ready to start."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict

from ..approvals import AnswerError, ApprovalGateway, ApprovalRequest
from ..engine.events import Listener, now
from ..engine.kinds.ask import form_of
from ..engine.plan import Bound, Plan
from ..engine.planner import Planner
from ..engine.recording.definitions import define, store
from ..engine.recording.entries import Entry, Opening
from ..engine.recording.recall import Heritage
from ..engine.runner import Runner, RunOptions
from ..engine.secrecy import masker_for
from ..engine.shared import Shared
from ..engine.state import short_id
from ..process import child_environment
from ..spec.problems import PipelineError, Problems, did_you_mean
from ..spec.resolved import NoSuchTask, Spec, Task
from ..store.folders import RunFolder, StoreError, generate_run_id
from ..store.journal import Journal
from ..store.plain import LARGEST, freeze, thaw
from .run import Origins, Run


class CommonOptions(TypedDict, total=False):
    namespace: Mapping[str, Any] | None
    """Where variables and functions are found. By default the notebook's, or the main script's."""
    on_event: Listener | None
    approve: str | Iterable[str] | Literal[True] | None
    """Tasks whose gates are approved in advance; True for all."""
    answers: Mapping[str, Any] | None
    """Answers in advance, by `ask` task."""
    gateway: ApprovalGateway | None
    max_log_runs: int
    only: str | Iterable[str] | None
    """Run just these tasks, and what they need."""
    step: bool
    """Hold each task until `Run.step` lets it go."""


class Options(CommonOptions, total=False):
    run_id: str | None


class Setting(NamedTuple):
    """What a front end decides about a run."""

    own_thread: bool = True
    attended: bool = True
    cell: str | None = None
    """What the notebook cell that holds the pipeline is known by."""
    is_recorded: bool = True
    is_trial: bool = False
    shared: Shared | None = None


class Draft(NamedTuple):
    """A run that has passed every check, and has not yet touched the disk."""

    bound: Bound
    settings: RunOptions
    origin: Origins
    listener: Listener | None

    def opening(self) -> Opening:
        mask, spec = self.bound.mask, self.bound.plan.spec
        return Opening(
            now(),
            define(self.bound.plan, mask),
            file=os.path.relpath(self.origin.file, spec.workdir) if self.origin.file else None,
            cell=self.origin.cell,
            inputs={name: store(value, mask, LARGEST) for name, value in self.origin.inputs.items()},
            approved=sorted(self.settings.approved),
            answers={name: freeze(value, mask) for name, value in self.settings.answers.items()},
            only=self.origin.only,
        )

    def with_earlier_answers(self, before: Opening) -> "Draft":
        """What was approved or answered in advance still is, after a resume."""
        answers = {step: thaw(frozen) for step, frozen in before.answers.items() if frozen}
        settings = replace(
            self.settings,
            approved={*before.approved, *self.settings.approved},
            answers={**answers, **self.settings.answers},
        )
        return self._replace(settings=settings)

    def make(
        self, folder: RunFolder, journal: Journal | None, heritage: Heritage, entries: Sequence[Entry] = ()
    ) -> Run:
        """`entries` end with the opening. Raises StoreError."""
        runner = Runner(self.bound, folder, journal, self.settings, heritage)
        try:
            runner.recorder.begin(entries, heritage.rerun_of)
        except StoreError:
            runner.discard()
            raise
        run = Run(self.bound.plan.spec, runner.state, runner, self.origin)
        if self.listener:
            run.subscribe(self.listener)
        return run


def prepare(spec: Spec, inputs: Mapping[str, Any] | None, options: Options, setting: Setting) -> Run:
    """Raises PipelineError."""
    planned = draft(spec, inputs or {}, options, setting)
    with storing() as undo:
        journal = undo.enter_context(Journal(spec.workdir)) if setting.is_recorded else None
        folder = new_folder(spec.workdir, journal, options.get("run_id"))
        undo.callback(folder.release)
        return planned.make(folder, journal, Heritage(), [planned.opening()] if journal else ())


def draft(spec: Spec, inputs: Mapping[str, Any], options: Options, setting: Setting) -> Draft:
    for unknown in options.keys() - Options.__annotations__.keys():
        raise TypeError(f"a run has no option `{unknown}`.{did_you_mean(unknown, Options.__annotations__)}")
    problems = Problems(spec.source)
    namespace = namespace_of(options)
    only = _tasks(spec, options.get("only"), "only", problems)
    bound = _bind(spec, inputs, namespace, only, problems)
    settings = RunOptions(
        gateway=options.get("gateway") or ApprovalGateway(),
        max_log_runs=options.get("max_log_runs", RunOptions.max_log_runs),
        approved=_approved(bound.plan, options.get("approve"), problems),
        answers=_answers(bound.plan, options.get("answers") or {}, problems),
        step=options.get("step", False),
        attended=setting.attended,
        is_trial=setting.is_trial,
        shared=setting.shared,
        own_thread=setting.own_thread or not _loop_is_running(),
    )
    problems.raise_any()
    file = spec.source.file if spec.source else None
    origin = Origins(file, setting.cell, namespace, dict(inputs), [task.id for task in only])
    return Draft(bound, settings, origin, options.get("on_event"))


def namespace_of(options: CommonOptions) -> Mapping[str, Any]:
    namespace = options.get("namespace")
    return vars(sys.modules["__main__"]) if namespace is None else namespace


@contextlib.contextmanager
def storing() -> Iterator[contextlib.ExitStack]:
    """What is put on the stack is undone if the run cannot start."""
    try:
        with contextlib.ExitStack() as undo:
            yield undo
            undo.pop_all()
    except StoreError as error:
        raise PipelineError.of(str(error)) from None


def new_folder(workdir: Path, journal: Journal | None, run_id: str | None) -> RunFolder:
    if run_id and (
        (workdir / ".tagma" / "logs" / run_id / "pipeline.log").exists() or (journal and journal.runs(run_id))
    ):
        raise StoreError(f"there is already a run `{run_id}` in this workdir. Resume it, or choose another `run_id`.")
    return RunFolder(workdir, run_id or generate_run_id())


def _bind(
    spec: Spec, inputs: Mapping[str, Any], namespace: Mapping[str, Any], only: list[Task], problems: Problems
) -> Bound:
    environment = child_environment()
    try:
        plan = Planner(namespace, environment).plan(spec, inputs, only)
        outside = plan.outside_values(inputs)
    except PipelineError as error:
        problems.found += error.problems
    except ValueError as error:
        problems.add(("inputs",), f"{error}.")
    problems.raise_any()
    return Bound(plan, outside, environment, masker_for(plan, outside, environment, namespace))


def _tasks(spec: Spec, refs: str | Iterable[str] | None, option: str, problems: Problems) -> list[Task]:
    tasks = []
    for ref in _listed(refs):
        try:
            tasks.append(spec.find(ref))
        except NoSuchTask as error:
            problems.add((), f"{option}: {error}")
    return tasks


def step_at(plan: Plan, ref: str, option: str, problems: Problems) -> tuple[str, Task] | None:
    """The full id and the task that `task`, `task[2]` or `outer/inner` means."""
    ids = []
    try:
        for part in ref.split("/"):
            name, bracket, item = part.partition("[")
            task = plan.spec.find(name)
            ids.append(task.id + bracket + item)
            plan = plan.tasks[task.index].child or plan
    except NoSuchTask as error:
        problems.add((), f"{option}: {error}")
        return None
    return "/".join(ids), task


def _step(plan: Plan, ref: str, option: str, problems: Problems) -> tuple[str, Task] | None:
    if "[" in ref:
        problems.add((), f"{option}: name the task, not one item of it: `{ref.partition('[')[0]}`.")
        return None
    found = step_at(plan, ref, option, problems)
    return found and (short_id(found[0]), found[1])


def _approved(plan: Plan, approve: str | Iterable[str] | Literal[True] | None, problems: Problems) -> set[str]:
    if approve is True:
        return {short_id(task.id) for task in plan.spec.tasks}
    steps = dict(filter(None, (_step(plan, ref, "approve", problems) for ref in _listed(approve))))
    for ref, task in steps.items():
        if task.kind == "ask" and not task.config.trigger:
            problems.add((), f"`{ref}` is a question. Answer it with `--answer {ref}=...` or `answers`.")
        elif not (task.config.trigger or task.kind == "uses"):
            problems.add((), f"`{ref}` has no gate to approve.")
    return set(steps)


def _answers(plan: Plan, answers: Mapping[str, Any], problems: Problems) -> dict[str, Any]:
    by_step = {}
    for ref, answer in answers.items():
        if step := _step(plan, ref, "answers", problems):
            by_step[step[0]], task = answer, step[1]
            try:
                if task.kind != "ask":
                    raise AnswerError("this task asks nothing. For a question inside a `uses`, write `outer/inner`.")
                ApprovalRequest(task_id=task.id, message="", kind="question", form=form_of(task)).check(answer)
            except AnswerError as error:
                problems.add((), f"the answer for `{ref}`: {error}")
    return by_step


def _listed(refs: str | Iterable[str] | None) -> Iterable[str]:
    return [refs] if isinstance(refs, str) else refs or ()


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
