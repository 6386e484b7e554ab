"""From a pipeline and a caller's options to a run that is ready to start."""

import asyncio
import sys
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict

from ..approvals import AnswerError, ApprovalGateway, ApprovalRequest
from ..engine.events import Listener
from ..engine.kinds.ask import form_of
from ..engine.plan import Plan
from ..engine.planner import Planner
from ..engine.runner import Runner, RunOptions
from ..engine.state import short_id
from ..process import child_environment
from ..spec.problems import PipelineError, Problems, did_you_mean
from ..spec.resolved import NoSuchTask, Spec, Task
from ..store.folders import StoreError, generate_run_id
from .run import Run


class Options(TypedDict, total=False):
    namespace: Mapping[str, Any] | None
    """Where variables and functions are found. By default the notebook's, or the main script's."""
    on_event: Listener | None
    approve: str | Iterable[str] | Literal[True] | None
    """Tasks whose gates are approved in advance; True for all."""
    answers: Mapping[str, Any] | None
    """Answers in advance, by `ask` task."""
    gateway: ApprovalGateway | None
    run_id: str | None
    max_log_runs: int
    only: str | Iterable[str] | None
    """Run just these tasks, and what they need."""
    step: bool
    """Hold each task until `Run.step` lets it go."""


def prepare(
    spec: Spec, inputs: Mapping[str, Any] | None, options: Options, *, own_thread: bool, attended: bool = True
) -> Run:
    """Raises PipelineError."""
    for unknown in options.keys() - Options.__annotations__.keys():
        raise TypeError(f"a run has no option `{unknown}`.{did_you_mean(unknown, Options.__annotations__)}")
    problems = Problems(spec.source)
    plan, outside, environment = make_plan(spec, inputs or {}, options, problems)
    approved = _approved(plan, options.get("approve"), problems)
    answers = _answers(plan, options.get("answers") or {}, problems)
    problems.raise_any()
    run_id = options.get("run_id") or generate_run_id()
    if (spec.workdir / ".tagma" / "logs" / run_id / "pipeline.log").exists():
        raise PipelineError.of(f"there is already a run `{run_id}` in this workdir. Choose another `run_id`.")
    settings = RunOptions(
        run_id=run_id,
        gateway=options.get("gateway") or ApprovalGateway(),
        max_log_runs=options.get("max_log_runs", RunOptions.max_log_runs),
        approved=approved,
        answers=answers,
        step=options.get("step", False),
        attended=attended,
        own_thread=own_thread or not _loop_is_running(),
    )
    try:
        run = Run(Runner(plan, outside, environment, settings))
    except StoreError as error:
        raise PipelineError.of(str(error)) from None
    if listener := options.get("on_event"):
        run.subscribe(listener)
    return run


def make_plan(
    spec: Spec, inputs: Mapping[str, Any], options: Options, problems: Problems
) -> tuple[Plan, dict[str, Any], dict[str, str]]:
    """The plan, the values from outside, and the environment. Raises PipelineError, with `problems` among the rest."""
    namespace = options.get("namespace")
    environment = child_environment()
    only = _tasks(spec, options.get("only"), "only", problems)
    try:
        plan = Planner(vars(sys.modules["__main__"]) if namespace is None else namespace, environment).plan(
            spec, inputs, only
        )
        outside = plan.outside_values(inputs)
    except PipelineError as error:
        problems.found += error.problems
    except ValueError as error:
        problems.add(("inputs",), f"{error}.")
    problems.raise_any()
    return plan, outside, environment


def _tasks(spec: Spec, refs: str | Iterable[str] | None, option: str, problems: Problems) -> list[Task]:
    tasks = []
    for ref in _listed(refs):
        try:
            tasks.append(spec.find(ref))
        except NoSuchTask as error:
            problems.add((), f"{option}: {error}")
    return tasks


def _step(plan: Plan, ref: str, option: str, problems: Problems) -> tuple[str, Task] | None:
    """The task that `task` or `outer/inner` means, with the short form of its id."""
    ids = []
    try:
        for part in ref.split("/"):
            task = plan.spec.find(part)
            ids.append(task.id)
            plan = plan.tasks[task.index].child or plan
    except NoSuchTask as error:
        problems.add((), f"{option}: {error}")
        return None
    return short_id("/".join(ids)), task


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
