"""The front end for a terminal."""

import contextlib
import gc
import io
import json
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING

from ..spec.problems import TagmaError
from .parser import HelpRequested, command_parser

if TYPE_CHECKING:
    from argparse import Namespace

    from ..api.run import Run
    from ..engine.plan.options import LaunchMode

EXIT_CODES = {"success": 0, "failed": 1, "aborted": 1, "suspended": 3}
INVALID = 2


def main(argv: Sequence[str] | None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        return _execute(
            command_parser(in_notebook=False).parse_args((sys.argv[1:] if argv is None else argv) or ["--help"])
        )
    except HelpRequested as help_text:
        print(help_text, end="")
        return 0
    except TagmaError as error:
        print(error, file=sys.stderr)
        return INVALID
    except KeyboardInterrupt:
        return 1


def _execute(arguments: "Namespace") -> int:
    gc.disable()  # Imports create no garbage. Freezing their objects also keeps later collections from scanning them.
    import msgspec

    from ..api.pipeline import Pipeline
    from ..api.run import Run
    from .commands import RUN_COMMANDS, to_show

    gc.freeze()
    gc.enable()
    if arguments.command == "serve":
        return _serve(arguments)
    if arguments.command == "ui":
        return _console(arguments)
    if arguments.command not in RUN_COMMANDS or getattr(arguments, "dry_run", False):
        as_json = getattr(arguments, "json", False)
        with _exclusive_stdout() if as_json else contextlib.nullcontext(sys.stdout) as results:
            shown = to_show(arguments, {})
            data = shown.to_dict() if as_json and hasattr(shown, "to_dict") else shown
            text = json.dumps(msgspec.to_builtins(data), indent=2) if as_json else shown
            print(shown.to_dot() if isinstance(shown, Pipeline) else text, file=results, flush=True)
        return int(arguments.command == "eval" and not getattr(shown, "success", False))
    with _exclusive_stdout() if arguments.json else contextlib.nullcontext(sys.stdout) as results:
        launch = RUN_COMMANDS[arguments.command](arguments, {})
        with contextlib.chdir(Path(arguments.workdir).expanduser()):  # So that functions, too, run in the workdir.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            run = follow(lambda mode: Run.of(launch(mode)()), sys.stderr if arguments.json else sys.stdout)
        for line in filter(None, [run.reason and f"First cause: {run.reason}", *run.advice()]):
            print(line, file=sys.stderr)
        if arguments.json:
            print(json.dumps(run.to_dict(), indent=2), file=results, flush=True)
    return EXIT_CODES[run.status]


def _serve(arguments: "Namespace") -> int:
    from .commands import server

    serving = server(arguments, {})
    serving.on_line = lambda line: print(line, flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.chdir(serving.pipeline.workdir), serving, contextlib.suppress(KeyboardInterrupt):
        while not serving.has_stopped.wait(1):
            pass  # On Windows, a wait without a timeout cannot be interrupted.
    return 0


def _console(arguments: "Namespace") -> int:
    from ..plugins.extras import missing_extra

    if problem := missing_extra("serve", "aiohttp"):
        raise TagmaError(problem)
    from ..console.server import ConsoleServer
    from ..console.workspace import Workspace

    workspace = Workspace(arguments.workdir, {})
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.chdir(workspace.workdir),
        contextlib.closing(workspace),
        ConsoleServer(workspace, arguments.port) as server,
        contextlib.suppress(KeyboardInterrupt),
    ):
        print(f"The console of {workspace.workdir} is at\n  {server.link}\nCtrl+C stops it.", flush=True)
        if arguments.serve:
            workspace.serve(lambda line: print(line, flush=True))
        while True:
            time.sleep(1)
    return 0


def follow(launch: "Callable[[LaunchMode], Run]", progress: IO[str]) -> "Run":
    """Start the run and show it to its end. Its gates are asked at the prompt, if there is one."""
    from ..api.session import session
    from ..approvals import attach_stdin_approval_adapter
    from ..engine.plan.options import LaunchMode
    from ..views.terminal import TerminalView

    has_prompt = bool(sys.stdin and sys.stdin.isatty())
    run = launch(LaunchMode(attended=has_prompt))
    control = run.control
    view = TerminalView(run.state, progress)
    control.watch(view.on_event)
    with contextlib.ExitStack() as stack:
        stack.callback(view.close)
        if has_prompt:
            adapter = attach_stdin_approval_adapter(
                control.gateway,
                on_end_of_input=control.leave_unattended,
                while_asking=view.paused,
            )
            stack.callback(adapter.detach)
        with contextlib.suppress(KeyboardInterrupt):
            session.waiter.run_to_end(control)
    return run


@contextlib.contextmanager
def _exclusive_stdout() -> Iterator[IO[str]]:
    """Yields the real standard output. What a plugin, a module or a C library prints goes to standard error."""
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w") as stdout:
        os.dup2(2, 1)
        yield stdout
