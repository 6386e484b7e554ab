"""What each command does. Each returns a run to start or something to show, and a front end does the rest."""

import json
from argparse import Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from ..api.cleaning import clean
from ..api.history import find_run, latest_with_task, runs, set_label
from ..api.inbox import inbox
from ..api.pipeline import DryRun, Pipeline, load_pipeline
from ..api.resuming import ResumeOptions, dry_resume, prepare_resume
from ..api.run import Run, open_run
from ..api.session import session
from ..approvals import FormField
from ..approvals.messages import form_of
from ..engine.plan.options import LaunchMode, RunOptions
from ..engine.plan.planner import Planner
from ..engine.reuse.resume_plan import ResumeRequest
from ..engine.run.control import PendingLaunch
from ..plugins.registry import pipeline_schema
from ..process import child_environment
from ..spec.paths import existing_folder
from ..spec.problems import did_you_mean, plural
from ..spec.reader import ParseNotes, YamlError, read_yaml
from ..spec.resolved import NoSuchTask, Spec
from ..spec.shapes import FREE, free_value, typed
from .parser import UsageError

if TYPE_CHECKING:
    from ..serve import Server

Launch = Callable[[LaunchMode], PendingLaunch]
Variables = Mapping[str, Any]


def launch(
    pipeline: Pipeline, arguments: Namespace, variables: Variables, request: ResumeRequest | None = None
) -> Launch:
    spec = pipeline.spec
    inputs, options = _inputs(spec, arguments), _options(spec, arguments, variables)
    if request:
        resuming = cast(ResumeOptions, {**options, "inputs": inputs, "pipeline": pipeline})
        return lambda mode: prepare_resume(request, resuming, mode._replace(replaces_inputs=True))
    return lambda mode: session.begin_launch(spec, inputs, options, mode)


def check_names(pipeline: Pipeline, arguments: Namespace, variables: Variables) -> None:
    """Raise what a run would raise for unknown names. Declared inputs count as given."""
    spec = pipeline.spec
    Planner(variables, child_environment()).plan(spec, [*_inputs(spec, arguments), *(spec.config.inputs or ())])


def dry_run(
    pipeline: Pipeline, arguments: Namespace, variables: Variables, request: ResumeRequest | None = None
) -> DryRun:
    inputs, options = _inputs(pipeline.spec, arguments), _options(pipeline.spec, arguments, variables)
    if request is None:
        return pipeline.dry_run(inputs, **options)
    resuming = cast(ResumeOptions, {**options, "inputs": inputs, "pipeline": pipeline})
    return DryRun(dry_resume(request, resuming, LaunchMode(replaces_inputs=True)))


def to_show(arguments: Namespace, variables: Variables) -> object | None:
    """What the command shows, unless it is one that starts a run."""
    if arguments.command in _SHOW_COMMANDS:
        return _SHOW_COMMANDS[arguments.command](arguments, variables)
    if not arguments.dry_run:
        return None
    if arguments.command == "run":
        return dry_run(_load(arguments), arguments, variables)
    return DryRun(dry_resume(*_resumed(arguments, variables), LaunchMode()))


def server(arguments: Namespace, variables: Variables) -> "Server":
    from ..serve import Server

    return Server(_load(arguments), namespace=variables)


def _eval(arguments: Namespace, variables: Variables) -> object:
    from ..evals.files import evaluate_file

    return evaluate_file(Path(arguments.file).expanduser().absolute(), arguments.workdir, variables)


def _help(arguments: Namespace, variables: Variables) -> str:
    from .help import explain

    return explain(arguments.topic)


def _load(arguments: Namespace) -> Pipeline:
    return load_pipeline(Path(arguments.file), arguments.workdir)


def _run(arguments: Namespace, variables: Variables) -> Launch:
    return launch(_load(arguments), arguments, variables)


def _resume(arguments: Namespace, variables: Variables) -> Launch:
    request, options = _resumed(arguments, variables)
    return lambda mode: prepare_resume(request, options, mode)


def _resumed(arguments: Namespace, variables: Variables) -> tuple[ResumeRequest, ResumeOptions]:
    """For `resume` and `rerun`."""
    workdir, task = existing_folder(arguments.workdir), getattr(arguments, "task", None)
    run_id = latest_with_task(workdir, task) if task and not arguments.run else find_run(workdir, arguments.run).id
    spec = open_run(run_id, workdir).spec if arguments.input or arguments.answer else None
    options = cast(ResumeOptions, {**_options(spec, arguments, variables), "inputs": _inputs(spec, arguments)})
    return ResumeRequest(workdir, run_id, task, getattr(arguments, "lap", None)), options


def _decide(arguments: Namespace, variables: Variables) -> str:
    gates = inbox(arguments.workdir)
    run_id = find_run(gates.workdir, arguments.run).id
    if arguments.command == "approve" and arguments.rest:
        if arguments.reply is not None:
            raise UsageError("`--rest` accepts each row's own defaults, so it takes no answer.")
        return gates.accept_rest(run_id, arguments.task, arguments.comment)
    request = gates.find(run_id, arguments.task)
    if arguments.command == "reject":
        return gates.decide(request, "aborted" if arguments.stop else "rejected", arguments.comment)
    if request.kind != "question" and arguments.reply is not None:
        raise UsageError(f"`{arguments.task}` asks no question. For a comment, write `--comment TEXT`.")
    answer = None if arguments.reply is None else _answer(request.form, arguments.reply)
    return gates.decide(request, "approved", arguments.comment, answer)


def _label(arguments: Namespace, variables: Variables) -> str:
    workdir = existing_folder(arguments.workdir)
    set_label(workdir, run_id := find_run(workdir, arguments.run).id, arguments.text)
    return f"{run_id} is labelled `{arguments.text}`." if arguments.text else f"{run_id} has no label now."


def _export(arguments: Namespace, variables: Variables) -> str:
    from ..api.standalone import export

    found = variables.get(arguments.name)
    if not isinstance(found, Run | Pipeline):
        known = (name for name, each in list(variables.items()) if isinstance(each, Run | Pipeline))
        hint = did_you_mean(arguments.name, known) or f" Run the cell `%%tagma {arguments.name}` first."
        raise UsageError(f"`{arguments.name}` is neither a run nor a pipeline of this notebook.{hint}")
    return export(found, arguments.name, Path(arguments.folder).expanduser(), variables)


def _check(arguments: Namespace, variables: Variables) -> str:
    pipeline = _load(arguments)
    check_names(pipeline, arguments, variables)
    count = len(pipeline.spec.tasks)
    return f"✓ {arguments.file} is valid: {plural(count, 'task')}."


def _graph(arguments: Namespace, variables: Variables) -> Pipeline | str:
    pipeline = _load(arguments)
    return str(getattr(pipeline, f"to_{arguments.format}")()) if arguments.format else pipeline


def _schema(arguments: Namespace, variables: Variables) -> str:
    return json.dumps(pipeline_schema(), indent=2)


RUN_COMMANDS: dict[str, Callable[[Namespace, Variables], Launch]] = {"run": _run, "resume": _resume, "rerun": _resume}
_SHOW_COMMANDS: dict[str, Callable[[Namespace, Variables], object]] = {
    "check": _check,
    "graph": _graph,
    "schema": _schema,
    "help": _help,
    "eval": _eval,
    "runs": lambda arguments, _: runs(arguments.workdir, name=arguments.name),
    "diff": lambda arguments, _: open_run(arguments.a, arguments.workdir).diff(arguments.b),
    "label": _label,
    "export": _export,
    "show": lambda arguments, _: open_run(arguments.run, arguments.workdir),
    "inbox": lambda arguments, _: inbox(arguments.workdir),
    "clean": lambda arguments, _: clean(arguments.workdir, keep=arguments.keep, dry_run=arguments.dry_run),
    "approve": _decide,
    "reject": _decide,
}


def _options(spec: Spec | None, arguments: Namespace, variables: Variables) -> RunOptions:
    def answer(ref: str, text: str) -> Any:
        try:
            return _answer(form_of(spec.find(ref)) if spec else (), text)
        except NoSuchTask:
            return text  # Starting the run reports it.

    answers = {ref: answer(ref, text) for ref, text in arguments.answer}
    step = getattr(arguments, "step", False)
    return RunOptions(
        namespace=variables,
        approve=arguments.approve,
        answers=answers,
        only=arguments.only,
        step=step,
        label=arguments.label,
        cache=not arguments.no_cache,
    )


def _inputs(spec: Spec | None, arguments: Namespace) -> dict[str, Any]:
    declared = (spec.config.inputs if spec else None) or {}
    wants_text = {name for name, binding in declared.items() if binding.type in ("string", "enum")}
    return {name: text if name in wants_text else _typed(text) for name, text in arguments.input}


def _answer(form: tuple[FormField, ...], text: str) -> Any:
    if form and text.startswith("{"):
        return _typed(text)
    return form[0].parse(text) if len(form) == 1 else text


def _typed(text: str) -> Any:
    """As YAML 1.2 would type it; but only a list or a mapping in brackets is read as structure."""
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return free_value(text) if text else text
    try:
        return typed(read_yaml(text, ParseNotes()), FREE, lambda category, name: None)
    except YamlError as error:
        raise UsageError(
            f"`{text}` looks like a list or a mapping, but cannot be read as one: {error.message}."
        ) from None
