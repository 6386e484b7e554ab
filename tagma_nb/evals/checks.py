"""The faults of an eval's set-up, found before any trial is paid for."""

from collections.abc import Mapping, Sequence

from ..engine.plan.options import LaunchMode, RunOptions
from ..engine.plan.prepared import PreparedRun, prepare_run
from ..engine.plan.secrets import secrets_of_inputs
from ..engine.plan.tools import ASK_PERSON
from ..spec.names import python_name
from ..spec.problems import PipelineError, did_you_mean
from ..spec.resolved import Spec, Task
from ..store.masking import Masker
from .cases import Case, EvalError
from .conversations import conversation_of
from .graders import Grader


def check_cases(spec: Spec, cases: Sequence[Case], options: RunOptions, mode: LaunchMode) -> Masker:
    """Raise now any error that would stop a trial from starting. Returns the masker for the cases' secrets."""
    _check_columns(spec, cases, options)
    prepared: dict[frozenset[str], PreparedRun] = {}
    for case in cases:
        try:
            if (names := frozenset(case.input)) not in prepared:
                prepared[names] = prepare_run(spec, case.input, options, mode._replace(extra_inputs=names))
            prepared[names].plan.outside_values(case.input)
        except PipelineError as error:
            raise PipelineError(error.problems, f"{error.origin or 'the pipeline'}, for case {case.id}") from None
        except ValueError as error:
            raise EvalError(f"in {case.location}, {error}.") from None
        if case.get("mocks"):
            _check_mocks(case, prepared[names])
    mask = next(iter(prepared.values())).mask
    mask.add(secret for case in cases for secret in secrets_of_inputs(case.input))
    return mask


def check_grading(cases: Sequence[Case], graded: Task, graders: Mapping[str, Grader]) -> None:
    needing = next((name for name, each in graders.items() if each.needs_expected), None)
    if needing and (blank := [case for case in cases if case.expected is None]):
        who = "no case has" if len(blank) == len(cases) else f"{blank[0].location} has no"
        raise EvalError(f"{who} `expected`, which the grader `{needing}` needs. Add it, or give the grader a value.")
    for case in cases:
        if conversation_of(case) and (graded.kind != "prompt" or graded.config.has_items):
            raise EvalError(f"{case.location} is a conversation, so the graded `task` must be one prompt.")


def _check_columns(spec: Spec, cases: Sequence[Case], options: RunOptions) -> None:
    given = {python_name(name) for case in cases for name in case.input}
    for name, binding in (spec.config.inputs or {}).items():
        is_found = python_name(name) in given or python_name(name) in (options.get("namespace") or ())
        if not (is_found or binding.is_optional or binding.has("value")):
            hint = did_you_mean(name, given) or " Add a column of that name, or give the input a `default`."
            raise EvalError(f"no case has the input `{name}`.{hint}")


def _check_mocks(case: Case, prepared: PreparedRun) -> None:
    """A mock with a mistyped name would let the real tool run. The tools of an MCP server are not known yet."""
    tasks = [task for plan in prepared.plan.with_children() for task in plan.tasks]
    names = {ASK_PERSON.name, *(tool.described.name for task in tasks for tool in task.tools)}
    servers = tuple(f"{server}_" for task in tasks if task.request for server in task.request.mcp)
    for name in case.mocks:
        if name not in names and not str(name).startswith(servers):
            raise EvalError(f"{case.location} mocks `{name}`, which is not a tool.{did_you_mean(str(name), names)}")
