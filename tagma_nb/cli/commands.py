"""What each command does. One gives a run to start, or something to show; a front end takes it from there."""

import json
from argparse import Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

from ..api.launch import Options, prepare
from ..api.pipeline import Pipeline, load_pipeline
from ..api.run import Run
from ..engine.kinds.ask import form_of
from ..engine.planner import Planner
from ..process import child_environment
from ..spec.reader import Findings, Unreadable, read_yaml
from ..spec.resolved import NoSuchTask, Spec
from ..spec.shapes import FREE, free_value, typed
from .parser import UsageError


class Launch(Protocol):
    def __call__(self, *, own_thread: bool, attended: bool) -> Run:
        """Make the run, ready to start."""


Variables = Mapping[str, Any]


def launch(pipeline: Pipeline, arguments: Namespace, variables: Variables) -> Launch:
    spec = pipeline.spec
    options = Options(
        namespace=variables, approve=arguments.approve, answers=_answers(spec, arguments), only=arguments.only
    )
    return lambda own_thread, attended: prepare(
        spec, _inputs(spec, arguments), options, own_thread=own_thread, attended=attended
    )


def check_names(pipeline: Pipeline, arguments: Namespace, variables: Variables) -> None:
    """Refuse what a run would refuse, except declared inputs that its caller is still to give."""
    spec = pipeline.spec
    Planner(variables, child_environment()).plan(spec, [*_inputs(spec, arguments), *(spec.config.inputs or ())])


def _load(arguments: Namespace) -> Pipeline:
    return load_pipeline(Path(arguments.file), arguments.workdir)


def _run(arguments: Namespace, variables: Variables) -> Launch:
    return launch(_load(arguments), arguments, variables)


def _check(arguments: Namespace, variables: Variables) -> str:
    pipeline = _load(arguments)
    check_names(pipeline, arguments, variables)
    count = len(pipeline.spec.tasks)
    return f"✓ {arguments.file} is valid: {count} task{'s' * (count != 1)}."


def _graph(arguments: Namespace, variables: Variables) -> Pipeline | str:
    pipeline = _load(arguments)
    return str(getattr(pipeline, f"to_{arguments.format}")()) if arguments.format else pipeline


def _schema(arguments: Namespace, variables: Variables) -> str:
    from ..plugins.registry import CATALOG
    from ..spec.models import PluginRef
    from ..spec.schema import json_schema

    options = {
        ref: {name: CATALOG.options_of(ref.category, name) for name in CATALOG.names(ref.category)}
        for ref in PluginRef.__subclasses__()
    }
    return json.dumps(json_schema(options), indent=2)


STARTING: dict[str, Callable[[Namespace, Variables], Launch]] = {"run": _run}
SHOWING: dict[str, Callable[[Namespace, Variables], object]] = {"check": _check, "graph": _graph, "schema": _schema}


def _inputs(spec: Spec, arguments: Namespace) -> dict[str, Any]:
    declared = spec.config.inputs or {}
    wants_text = {name for name, binding in declared.items() if binding.type in ("string", "enum")}
    return {name: text if name in wants_text else _typed(text) for name, text in arguments.input}


def _answers(spec: Spec, arguments: Namespace) -> dict[str, Any]:
    def answer(ref: str, text: str) -> Any:
        try:
            form = form_of(spec.find(ref))
        except NoSuchTask:
            return text  # Starting the run reports it.
        return _typed(text) if form and text.startswith("{") else form[0].parse(text) if len(form) == 1 else text

    return {ref: answer(ref, text) for ref, text in arguments.answer}


def _typed(text: str) -> Any:
    """As YAML 1.2 would type it; but only a list or a mapping in brackets is read as structure."""
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return free_value(text) if text else text
    try:
        return typed(read_yaml(text, Findings()), FREE, lambda category, name: None)
    except Unreadable as error:
        raise UsageError(
            f"`{text}` looks like a list or a mapping, but cannot be read as one: {error.message}."
        ) from None
