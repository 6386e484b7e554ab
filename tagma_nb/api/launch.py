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
    approved = _approved(spec, options.get("approve"), problems)
    answers = _answers(spec, options.get("answers") or {}, problems)
    plan, outside, environment = make_plan(spec, inputs or {}, options, problems)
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
    for ref in [refs] if isinstance(refs, str) else refs or ():
        try:
            tasks.append(spec.find(ref))
        except NoSuchTask as error:
            problems.add((), f"{option}: {error}")
    return tasks


def _approved(spec: Spec, approve: str | Iterable[str] | Literal[True] | None, problems: Problems) -> set[str]:
    if approve is True:
        return {task.id for task in spec.tasks}
    tasks = _tasks(spec, approve, "approve", problems)
    for task in tasks:
        if task.kind == "ask" and not task.config.trigger:
            problems.add(
                (),
                f"`{task.config.id}` is a question. Answer it with `--answer {task.config.id}=...` or `answers`.",
            )
        elif not (task.config.trigger or task.kind == "uses"):
            problems.add((), f"`{task.config.id}` has no gate to approve.")
    return {task.id for task in tasks}


def _answers(spec: Spec, answers: Mapping[str, Any], problems: Problems) -> dict[str, Any]:
    by_id = {}
    for ref, answer in answers.items():
        for task in _tasks(spec, ref, "answers", problems):
            by_id[task.id] = answer
            try:
                if task.kind == "ask":
                    ApprovalRequest(task_id=task.id, message="", kind="question", form=form_of(task)).check(answer)
                elif task.kind != "uses":
                    raise AnswerError("this task asks nothing.")
            except AnswerError as error:
                problems.add((), f"the answer for `{ref}`: {error}")
    return by_id


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
