"""What `%%tagma` and `%tagma` do: parse, call and show."""

import asyncio
import contextlib
import re
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from IPython.display import display

from ..api.history import latest_like
from ..api.pipeline import Pipeline, from_source
from ..api.run import Run
from ..api.session import session
from ..cli import commands
from ..cli.parser import HelpRequested, UsageError, cell_parser, command_parser
from ..cli.terminal import follow
from ..engine.model.status import RunStatus
from ..engine.plan.options import LaunchMode
from ..engine.reuse.resume_plan import ResumeRequest
from ..engine.run.control import RunControl
from ..engine.values.rendering import as_text
from ..spec.problems import PipelineError, TagmaError, did_you_mean
from ..spec.source import Source
from ..views.plain import one_line
from ..views.static import pipeline_bundle, wait_for_layout
from .kernel import KernelWaiter, cell_id, on_interrupt, someone_can_click
from .output import RunOutput

_VARIABLE = re.compile(r"\$\{?([^\W\d]\w*)\}?|\{([^\W\d]\w*)\}")

_in_background: dict[Run, frozenset[str]] = {}
"""Live background runs, each with the marks by which its cell is known again."""
_servers: dict[tuple[str, str], Any] = {}
_displaced: dict[str, Run] = {}
"""Runs whose cells have been run again, and have not yet made another. A rerun may still want their values."""


class RunFailed(TagmaError):
    """Raised so that Run All stops. The run is in `run`, and in the cell's variable."""

    def __init__(self, run: Run) -> None:
        super().__init__(
            " ".join(run.advice()) if run.status is RunStatus.SUSPENDED else one_line(run.reason or "", 400)
        )
        self.run = run


class RunSuspended(RunFailed):
    pass


@dataclass
class _Request:
    """A run that a magic is about to start."""

    shell: Any
    launch: commands.Launch
    arguments: Namespace
    text: str
    cell: str | None = None

    @property
    def cell_keys(self) -> frozenset[str]:
        kernel = getattr(self.shell, "kernel", None)
        return frozenset(filter(None, [self.name, kernel and cell_id(kernel), self.text]))

    @property
    def name(self) -> str | None:
        return getattr(self.arguments, "name", None)

    def stop_earlier_runs(self) -> list[Run]:
        """Stop this cell's background runs, so that running it again does not leave two."""
        earlier = [run for run, cell_keys in list(_in_background.items()) if cell_keys & self.cell_keys]
        for run in earlier:
            run.control.stop("its cell was run again")
        return earlier

    def prepare(self, mode: LaunchMode) -> Run:
        run = Run.of(self.launch(mode._replace(cell=self.cell)))
        cell = run.control.prepared.mode.cell or ""
        name = cell if cell.isidentifier() else "_run"
        self.shell.user_ns[name] = run
        _displaced.pop(name, None)
        if self.arguments.background:
            _in_background[run] = self.cell_keys
            run.control.done.add_done_callback(lambda _: _in_background.pop(run))
        return run

    def start(self, *, own_thread: bool) -> tuple[Run, RunOutput]:
        can_click = someone_can_click(self.shell.kernel)
        run = self.prepare(LaunchMode(own_thread=own_thread, attended=can_click or self.arguments.background))
        _waiter(self.shell).from_magic.add(run.control)
        try:
            return run, RunOutput(run.control, is_live=can_click)
        finally:
            run.control.start()

    def raise_if_failed(self, run: Run, *, was_interrupted: bool) -> None:
        if not run.success and (was_interrupted or not self.arguments.no_raise):
            raise (RunSuspended if run.status is RunStatus.SUSPENDED else RunFailed)(run)


async def run_on_loop(shell: Any, line: str, cell: str) -> None:
    request = _read(shell, line, cell)
    if request is None:
        return
    for earlier in request.stop_earlier_runs():
        await earlier
    if request.arguments.background:
        request.start(own_thread=True)
        return
    with _waiter(shell).tap.open():
        run, output = request.start(own_thread=False)
        with _aborting_on_interrupt(run) as interrupts:
            await asyncio.wrap_future(output.is_final)
    request.raise_if_failed(run, was_interrupted=bool(interrupts))


def run_blocking(shell: Any, line: str, cell: str | None) -> None:
    """For the line magic, for a terminal, and wherever a cell cannot await."""
    request = _read(shell, line, cell)
    if request is None:
        return
    for earlier in request.stop_earlier_runs():
        earlier.wait()
    if not hasattr(shell, "kernel"):
        if request.arguments.background:
            request.prepare(LaunchMode()).control.start()
        else:
            request.raise_if_failed(follow(request.prepare, sys.stdout), was_interrupted=False)
        return
    with _waiter(shell).tap.open():
        run, output = request.start(own_thread=True)
        if request.arguments.background:
            return
        with _aborting_on_interrupt(run) as interrupts:
            _waiter(shell).pump_until(output.is_final, None)
    request.raise_if_failed(run, was_interrupted=bool(interrupts))


@contextlib.contextmanager
def _aborting_on_interrupt(run: Run) -> Iterator[list[None]]:
    interrupts: list[None] = []

    def abort() -> None:
        interrupts.append(None)
        run.control.stop("the run was interrupted")

    with on_interrupt(abort):
        yield interrupts


def _read(shell: Any, line: str, cell: str | None) -> _Request | None:
    """Parse the magic and return the run to start. Any other command is executed here, and returns None."""
    variables = shell.user_ns
    try:
        if cell is None:
            arguments = _parse(command_parser(in_notebook=True), line or "--help", variables)
        else:
            arguments = _parse(cell_parser(), line, variables)
    except HelpRequested as help_text:
        print(help_text)
        return None
    if not (hasattr(shell, "kernel") and someone_can_click(shell.kernel)):
        arguments.step = False  # Nobody could press Next.
    return _read_command(shell, arguments, line) if cell is None else _read_cell(shell, arguments, cell)


def _read_command(shell: Any, arguments: Namespace, line: str) -> _Request | None:
    variables = shell.user_ns
    if arguments.command == "serve":
        _serve(arguments, variables)
        return None
    shown = commands.to_show(arguments, variables)
    if shown is None:
        return _Request(
            shell, commands.RUN_COMMANDS[arguments.command](arguments, variables), arguments, f"%tagma {line}"
        )
    if arguments.command == "eval":
        variables["_report"] = shown
    if isinstance(shown, str):
        print(shown)
    else:
        display(shown)
    return None


def _read_cell(shell: Any, arguments: Namespace, cell: str) -> _Request | None:
    variables, kernel = shell.user_ns, getattr(shell, "kernel", None)
    name = arguments.name or "_run"
    if isinstance(variables.get(name), Run) and not arguments.dry_run and (arguments.name or not arguments.define):
        _displaced[name] = variables.pop(name)  # If the cell is invalid, the old run must not look current.
    pipeline = from_source(Source(cell, first_line=2), arguments.workdir, arguments.name)
    if any(task.config.python == name for task in pipeline.spec.tasks):
        raise UsageError(
            f"the run would take the place of your function `{name}`. Name it otherwise: `%%tagma {name}_run`."
        )
    cell_name = arguments.name or f"cell {(kernel and cell_id(kernel)) or pipeline.spec.tasks[0].id}"
    session.cells[pipeline.workdir, cell_name] = pipeline.spec
    if arguments.dry_run:
        display(commands.dry_run(pipeline, arguments, variables))
        return None
    if arguments.define:
        _define(pipeline, arguments, variables)
        return None

    def launch(mode: LaunchMode) -> RunControl:
        return commands.launch(pipeline, arguments, variables, _resume_request(pipeline, arguments))(mode)

    return _Request(shell, launch, arguments, f"%%tagma {arguments.name}\n{cell}", cell_name)


def _resume_request(pipeline: Pipeline, arguments: Namespace) -> ResumeRequest | None:
    """A `--resume` or `--rerun` left in a cell must not reuse a success from an earlier session."""
    last = latest_like(pipeline.spec) if arguments.resume or arguments.rerun else None
    if last is None or (
        last.status == "success" and not (arguments.rerun and (pipeline.workdir, last.id) in session.runs)
    ):
        return None
    return ResumeRequest(pipeline.workdir, last.id, arguments.rerun, arguments.lap)


def _serve(arguments: Namespace, variables: dict[str, Any]) -> None:
    """Running the cell again replaces its server."""
    from ..views.serving import ServerWidget

    server, key = commands.server(arguments, variables), (arguments.workdir, arguments.file)
    if key in _servers:
        _servers.pop(key).stop()
    variables["_server"] = _servers[key] = server.start()
    text = f"{server!r}\n`_server.stop()` stops it."
    display(ServerWidget(server).bundle({"text/plain": text}), raw=True)


def _define(pipeline: Pipeline, arguments: Namespace, variables: dict[str, Any]) -> None:
    notes = []
    try:
        commands.check_names(pipeline, arguments, variables)
    except PipelineError as error:  # A later cell, or the caller, may still supply what is missing.
        notes = [f"Before it can run, {problem}" for problem in error.problems[:10]]
    variables[arguments.name or "_pipeline"] = pipeline
    display(pipeline_bundle(pipeline.spec, wait_for_layout(pipeline.spec), notes), raw=True)


def _parse(parser: ArgumentParser, line: str, variables: dict[str, Any]) -> Namespace:
    """`$name` and `{name}` are filled in after the line is split, so a value with spaces stays one argument."""

    def filled(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if name not in variables:
            raise UsageError(f"`{match[0]}` names no notebook variable.{did_you_mean(name, variables)}")
        return as_text(variables[name])

    words = shlex.shlex(re.sub(r"(^|\s)# .*", "", line), posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", ""  # Windows paths have backslashes.
    try:
        return parser.parse_args([_VARIABLE.sub(filled, word) for word in words])
    except ValueError:
        raise UsageError("a quote on the magic's line is never closed.") from None


def _waiter(shell: Any) -> KernelWaiter:
    if not isinstance(session.waiter, KernelWaiter):
        session.waiter = KernelWaiter(shell.kernel)
    return session.waiter
