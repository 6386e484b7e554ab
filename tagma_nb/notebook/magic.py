"""What `%%tagma` and `%tagma` do: parse, call and show."""

import asyncio
import contextlib
import re
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from IPython.display import display

from ..api.front_end import cell_id, display_lasting, in_voila
from ..api.history import answered_runs, latest_like
from ..api.kernel import KernelWaiter, on_interrupt, someone_can_click
from ..api.output import RunOutput
from ..api.pipeline import Pipeline, from_source
from ..api.run import Run
from ..api.session import session
from ..cli import commands
from ..cli.parser import HelpRequested, UsageError, cell_parser, command_parser
from ..cli.terminal import follow
from ..engine.model.status import RunStatus
from ..engine.plan.options import LaunchMode
from ..engine.reuse.resume_plan import ResumeRequest
from ..engine.run.control import PendingLaunch, RunControl
from ..engine.values.rendering import as_text
from ..process import in_thread
from ..process.blocking import cancel_if_blocking
from ..spec.paths import existing_folder
from ..spec.problems import PipelineError, TagmaError, did_you_mean
from ..spec.source import Source
from ..views.plain import one_line
from ..views.static import pipeline_bundle, wait_for_layout

if TYPE_CHECKING:
    from ..serve import Server

_INTERRUPTED = "the run was interrupted"
_VARIABLE = re.compile(r"\$\{?([^\W\d]\w*)\}?|\{([^\W\d]\w*)\}")


class MagicState:
    """What one shell's magics remember between cells."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.background_runs: dict[Run, frozenset[str]] = {}
        """Live background runs, each with the keys that identify its cell."""
        self.servers: dict[tuple[str, str], Server] = {}
        """By workdir and file."""
        self.replaced_runs: dict[str, Run] = {}
        """By variable: a cell's previous run, kept until the next starts, because a rerun may need its values."""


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

    state: MagicState
    launch: commands.Launch
    arguments: Namespace
    text: str
    cell: str | None = None

    @property
    def cell_keys(self) -> frozenset[str]:
        kernel = getattr(self.state.shell, "kernel", None)
        return frozenset(filter(None, [self.name, kernel and cell_id(kernel), self.text]))

    @property
    def name(self) -> str | None:
        return getattr(self.arguments, "name", None)

    def stop_earlier_runs(self) -> list[Run]:
        """Stop this cell's background runs, so that running it again does not leave two."""
        earlier = [run for run, cell_keys in list(self.state.background_runs.items()) if cell_keys & self.cell_keys]
        for run in earlier:
            run.control.stop("its cell was run again")
        return earlier

    def begin(self, *, own_thread: bool) -> PendingLaunch:
        attended = someone_can_click(self.state.shell.kernel) or self.arguments.background
        return self.launch(LaunchMode(own_thread=own_thread, attended=attended, cell=self.cell))

    def prepare(self, mode: LaunchMode) -> Run:
        return self._register(self.launch(mode._replace(cell=self.cell))())

    def _register(self, control: RunControl) -> Run:
        run = Run.of(control)
        cell = run.control.prepared.mode.cell or ""
        name = cell if cell.isidentifier() else "_run"
        self.state.shell.user_ns[name] = run
        self.state.replaced_runs.pop(name, None)
        if self.arguments.background:
            self.state.background_runs[run] = self.cell_keys
            run.control.done.add_done_callback(lambda _: self.state.background_runs.pop(run))
        return run

    def start(self, control: RunControl) -> tuple[Run, RunOutput]:
        run, can_click = self._register(control), someone_can_click(self.state.shell.kernel)
        _waiter().from_magic.add(run.control)
        try:
            return run, RunOutput(run.control, is_live=can_click)
        finally:
            run.control.start()

    def raise_if_failed(self, run: Run, *, was_interrupted: bool) -> None:
        if not run.success and (was_interrupted or not self.arguments.no_raise):
            raise (RunSuspended if run.status is RunStatus.SUSPENDED else RunFailed)(run)


async def run_on_loop(state: MagicState, line: str, cell: str) -> None:
    request = _read(state, line, cell)
    if request is None:
        return
    for earlier in request.stop_earlier_runs():
        await earlier
    if request.arguments.background:
        request.start(request.begin(own_thread=True)())
        return
    if in_voila():  # It shows no buttons until every cell has ended.
        run, output = request.start(request.begin(own_thread=True)())
        while not output.is_final.done():
            if run.control.gateway.pending() or run.state.ready:
                return
            await asyncio.sleep(0.05)
        request.raise_if_failed(run, was_interrupted=False)
        return
    with _waiter().tap.open():
        finish_launch, interrupts = request.begin(own_thread=False), list[None]()
        with on_interrupt(lambda: interrupts.append(None)):
            control = await in_thread(finish_launch, linger=True)
            if interrupts:
                control.stop(_INTERRUPTED)
            run, output = request.start(control)
            with _aborting_on_interrupt(run, interrupts):
                await asyncio.wrap_future(output.is_final)
    request.raise_if_failed(run, was_interrupted=bool(interrupts))


def run_blocking(state: MagicState, line: str, cell: str | None) -> None:
    """For the line magic, for a terminal, and wherever a cell cannot await."""
    shell, request = state.shell, _read(state, line, cell)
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
    with _waiter().tap.open():
        run, output = request.start(request.begin(own_thread=True)())
        if request.arguments.background:
            return
        interrupts: list[None] = []
        with _aborting_on_interrupt(run, interrupts):
            _waiter().pump_until(output.is_final, None)
    request.raise_if_failed(run, was_interrupted=bool(interrupts))


def _aborting_on_interrupt(run: Run, interrupts: list[None]) -> contextlib.AbstractContextManager[None]:
    def abort() -> None:
        run.control.stop(_INTERRUPTED, force=bool(interrupts))
        interrupts.append(None)
        cancel_if_blocking()

    return on_interrupt(abort)


def _read(state: MagicState, line: str, cell: str | None) -> _Request | None:
    """Parse the magic and return the run to start. Any other command is executed here, and returns None."""
    shell, variables = state.shell, state.shell.user_ns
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
    return _read_command(state, arguments, line) if cell is None else _read_cell(state, arguments, cell)


def _read_command(state: MagicState, arguments: Namespace, line: str) -> _Request | None:
    variables = state.shell.user_ns
    if arguments.command == "serve":
        _serve(state, arguments, variables)
        return None
    if arguments.command == "edit":
        _edit(state, arguments, None)
        return None
    shown = commands.to_show(arguments, variables)
    if shown is None:
        return _Request(
            state, commands.RUN_COMMANDS[arguments.command](arguments, variables), arguments, f"%tagma {line}"
        )
    if arguments.command == "eval":
        variables["_report"] = shown
    if isinstance(shown, str):
        print(shown)
    elif isinstance(shown, Run | Pipeline):
        display_lasting(shown._repr_mimebundle_())
    else:
        display(shown)
    return None


def _read_cell(state: MagicState, arguments: Namespace, cell: str) -> _Request | None:
    if arguments.edit:
        _edit(state, arguments, cell)
        return None
    variables, kernel = state.shell.user_ns, getattr(state.shell, "kernel", None)
    name = arguments.name or "_run"
    if isinstance(variables.get(name), Run) and not arguments.dry_run and (arguments.name or not arguments.define):
        # If the cell is invalid, the old run must not look current.
        state.replaced_runs[name] = variables.pop(name)
    if isinstance(variables.get(arguments.name or "_pipeline"), Pipeline) and arguments.define:
        del variables[arguments.name or "_pipeline"]
    pipeline = from_source(Source(cell, first_line=2), arguments.workdir, arguments.name)
    if any(task.config.python == name for task in pipeline.spec.tasks):
        raise UsageError(
            f"the run would take the place of your function `{name}`. Name it otherwise: `%%tagma {name}_run`."
        )
    cell_name = arguments.name or f"cell {(kernel and cell_id(kernel)) or pipeline.spec.tasks[0].id}"
    session.cells[pipeline.workdir, cell_name] = pipeline.spec
    if arguments.dry_run:
        request = _resume_request(pipeline, arguments, cell_name, variables)
        display(commands.dry_run(pipeline, arguments, variables, request))
        return None
    if arguments.define:
        _define(pipeline, arguments, variables)
        return None

    def launch(mode: LaunchMode) -> PendingLaunch:
        request = _resume_request(pipeline, arguments, cell_name, variables)
        return commands.launch(pipeline, arguments, variables, request)(mode)

    return _Request(state, launch, arguments, f"%%tagma {arguments.name}\n{cell}", cell_name)


def _resume_request(
    pipeline: Pipeline, arguments: Namespace, cell: str, variables: Mapping[str, Any]
) -> ResumeRequest | None:
    """A `--resume` or `--rerun` left in a cell must not reuse a success from an earlier session."""
    if arguments.resume or arguments.rerun:
        last = latest_like(pipeline.spec, cell)
    else:  # An answer from the inbox is waiting for the notebook to be run again.
        answered = answered_runs(pipeline.workdir, variables)
        last = latest_like(pipeline.spec, cell, answered) if answered else None
    if last is None or (
        last.status == "success" and not (arguments.rerun and (pipeline.workdir, last.id) in session.runs)
    ):
        return None
    return ResumeRequest(pipeline.workdir, last.id, arguments.rerun, arguments.lap)


def _edit(state: MagicState, arguments: Namespace, cell: str | None) -> None:
    from ..editor import Editor
    from ..views.editor import EditorWidget

    workdir, variables = existing_folder(arguments.workdir), state.shell.user_ns
    if cell is None:
        editor = Editor.of_file(Path(arguments.file).expanduser().absolute(), workdir, variables)
    else:
        editor = Editor(cell if cell.strip() else "", workdir, variables, arguments.name or "This cell")
    display(EditorWidget(editor).bundle({"text/plain": "The editor needs a notebook with a live kernel."}), raw=True)


def _serve(state: MagicState, arguments: Namespace, variables: dict[str, Any]) -> None:
    """Running the cell again replaces its server."""
    from ..views.serving import ServerWidget

    key = arguments.workdir, arguments.file
    if key in state.servers:  # First, since its Stop button is gone even if the new one is refused.
        state.servers.pop(key).stop()
    variables["_server"] = state.servers[key] = server = commands.server(arguments, variables).start()
    text = f"{server!r}\n`_server.stop()` stops it."
    display(ServerWidget(server).bundle({"text/plain": text}), raw=True)


def _define(pipeline: Pipeline, arguments: Namespace, variables: dict[str, Any]) -> None:
    notes = []
    try:
        commands.check_names(pipeline, arguments, variables)
    except PipelineError as error:  # A later cell, or the caller, may still supply what is missing.
        notes = [f"Before it can run, {problem}" for problem in error.problems[:10]]
    variables[arguments.name or "_pipeline"] = pipeline
    spec = pipeline.outline()
    display_lasting(pipeline_bundle(spec, wait_for_layout(spec), notes))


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


def _waiter() -> KernelWaiter:
    waiter = session.waiter
    assert isinstance(waiter, KernelWaiter)
    return waiter
