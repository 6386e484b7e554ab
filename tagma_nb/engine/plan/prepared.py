"""Checking a caller's inputs and options against a pipeline."""

import asyncio
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from ...approvals import AnswerError, ApprovalRequest
from ...approvals.messages import form_of
from ...process import child_environment
from ...process.loop_thread import running_loop
from ...spec.problems import PipelineError, Problems, did_you_mean
from ...spec.resolved import NoSuchTask, Spec, Task
from ...store.masking import Masker
from ..model.step_id import StepId
from .known_values import check_matrices
from .options import LaunchMode, RunOptions, namespace_of
from .plan import Plan, model_request
from .planner import Planner
from .secret_uses import SecretUses
from .secrets import masker_for


@dataclass(frozen=True)
class PreparedRun:
    """A run that has passed every check, and has not yet touched the disk."""

    plan: Plan
    options: RunOptions
    mode: LaunchMode
    loop: asyncio.AbstractEventLoop | None
    """The caller's loop, if the run is to share it. Otherwise the run gets a thread."""
    namespace: Mapping[str, Any]
    inputs: dict[str, Any]
    """As the caller gave them."""
    outside: dict[str, Any]
    """The inputs with their defaults and types applied, and the notebook variables that the pipeline reads."""
    environment: dict[str, str]
    mask: Masker
    secret_uses: SecretUses
    file: Path | None
    only: list[str]
    approved: set[str]
    """The short ids of the tasks whose gates are approved in advance."""
    answers: dict[str, Any]

    @property
    def spec(self) -> Spec:
        return self.plan.spec

    @cached_property
    def log_root(self) -> Path:
        """The workdir; or with `record=False`, a temporary folder that lasts as long as the run's state."""
        return self.spec.workdir if self.options.get("record", True) else Path(tempfile.mkdtemp(prefix="tagma-"))


def prepare_run(spec: Spec, inputs: Mapping[str, Any], options: RunOptions, mode: LaunchMode) -> PreparedRun:
    """Raises PipelineError."""
    for unknown in options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"a run has no option `{unknown}`.{did_you_mean(unknown, RunOptions.__annotations__)}")
    problems, namespace, environment = Problems(spec.source), namespace_of(options), child_environment()
    only = list(_find_tasks(spec, options.get("only"), "only", problems).values())
    if not isinstance(given := options.get("overrides") or {}, Mapping):
        raise PipelineError.of("`overrides` must be a mapping from a task's id to its value.")
    overrides = {task.index: given[ref] for ref, task in _find_tasks(spec, given, "overrides", problems).items()}
    if not options.get("record", True):
        mode = mode._replace(is_recorded=False)
        if options.get("label"):
            problems.add((), "a run with `record=False` leaves nothing to label. Remove one of the two.")
    try:
        plan = Planner(namespace, environment).plan(spec, inputs, only, mode.extra_inputs, overrides)
        outside = plan.outside_values(inputs)
    except PipelineError as error:
        problems.found += error.problems
    except ValueError as error:
        problems.add(("inputs",), f"{error}.")
    problems.raise_any()
    check_matrices(plan, outside, problems)
    _check_costs(plan, environment, problems, is_limited=mode.needs_cost)
    approved = _approved(plan, options.get("approve"), problems)
    answers = _answers(plan, options.get("answers") or {}, problems)
    problems.raise_any()
    secret_uses = SecretUses(plan)
    mask = masker_for(plan, secret_uses, outside, environment, namespace)
    for step, answer in answers.items():
        mask.add(secret_uses.in_answer(*plan.find_step(step)[1:], answer))
    return PreparedRun(
        plan=plan,
        options=options,
        mode=mode,
        loop=None if mode.own_thread else running_loop(),
        namespace=namespace,
        inputs=dict(inputs),
        outside=outside,
        environment=environment,
        mask=mask,
        secret_uses=secret_uses,
        file=spec.source.file if spec.source else None,
        only=[task.id for task in only],
        approved=approved,
        answers=answers,
    )


def _check_costs(plan: Plan, environment: Mapping[str, str], problems: Problems, *, is_limited: bool) -> None:
    """A `max_cost_usd` that counted nothing would be no limit."""
    limited = [plan] if is_limited else [each for each in plan.with_children() if each.spec.config.max_cost_usd]
    for each in {inner: None for outer in limited for inner in outer.with_children()}:
        for task, bound in zip(each.spec.tasks, each.tasks, strict=True):
            calls = [(bound.driver, bound.request)] if bound.driver else []
            asking = (
                check.options for check in (*bound.completions, *bound.middlewares) if id(check.options) in bound.asked
            )
            calls += [(bound.asked[id(options)], model_request(task, options)) for options in asking]
            for driver, request in calls:
                env = {**environment, **(task.settings.env or {})}
                if why := hasattr(driver.handler, "why_no_cost") and driver.handler.why_no_cost(
                    driver.options, request, env
                ):
                    problems.add(("max_cost_usd",), f"this limit cannot be kept, because {why}")


def _find_tasks(spec: Spec, refs: str | Iterable[str] | None, option: str, problems: Problems) -> dict[str, Task]:
    tasks = {}
    for ref in _as_list(refs):
        try:
            tasks[ref] = spec.find(ref)
        except NoSuchTask as error:
            problems.add((), f"{option}: {error}")
    return tasks


def _find_gated(plan: Plan, ref: str, option: str, problems: Problems) -> tuple[str, Task] | None:
    if (whole := StepId(ref).without_items) != ref:
        problems.add((), f"{option}: name the task, not one item of it: `{whole}`.")
        return None
    try:
        step, _, task = plan.find_step(ref)
    except NoSuchTask as error:
        problems.add((), f"{option}: {error}")
        return None
    return step.short, task


def _approved(plan: Plan, approve: str | Iterable[str] | Literal[True] | None, problems: Problems) -> set[str]:
    if approve is True:
        return {StepId(task.id).short for task in plan.spec.tasks}
    steps = dict(filter(None, (_find_gated(plan, ref, "approve", problems) for ref in _as_list(approve))))
    for ref, task in steps.items():
        if task.kind == "ask" and not task.config.trigger:
            problems.add((), f"`{ref}` is a question. Answer it with `--answer {ref}=...` or `answers`.")
        elif not (task.config.trigger or task.kind == "uses" or task.config.tools):
            problems.add((), f"`{ref}` has no gate to approve.")
    return set(steps)


def _answers(plan: Plan, answers: Mapping[str, Any], problems: Problems) -> dict[str, Any]:
    by_step = {}
    for ref, answer in answers.items():
        if found := _find_gated(plan, ref, "answers", problems):
            step, task = found
            by_step[step] = answer
            try:
                if task.kind != "ask" and not task.config.questions:
                    raise AnswerError("this task asks nothing. For a question inside a `uses`, write `outer/inner`.")
                form = tuple(replace(each, required=False) if task.config.has_items else each for each in form_of(task))
                ApprovalRequest(task_id=task.id, message="", kind="question", form=form).check(answer)
            except AnswerError as error:
                problems.add((), f"the answer for `{ref}`: {error}")
    return by_step


def _as_list(refs: str | Iterable[str] | None) -> Iterable[str]:
    return [refs] if isinstance(refs, str) else refs or ()
