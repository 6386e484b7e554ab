"""The arguments of `tagma`, `%tagma` and `%%tagma`."""

import argparse
import keyword
import re
from typing import IO, Any, NoReturn

from ..spec.problems import TagmaError, did_you_mean


class UsageError(TagmaError):
    pass


class HelpRequested(Exception):
    """Raised in place of printing the help and exiting. Its message is the help text."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        word = message.removeprefix("unrecognized arguments: ").split()[0]
        hint = did_you_mean(word, _OPTIONS) if word.startswith("-") else ""
        raise UsageError(f"{message}.{hint}\n{self.format_usage().strip()}")

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        is_about_option = len(args or ()) == 2 and args[0] == "help" and args[1] in _OPTIONS
        return super().parse_args(["help", "--", args[1]] if is_about_option else args, namespace)

    def print_help(self, file: "IO[str] | Any" = None) -> NoReturn:
        raise HelpRequested(self.format_help())


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"`{text}` must be written NAME=VALUE")
    return name, value


def _variable(text: str) -> str:
    if not text.isidentifier() or keyword.iskeyword(text):
        raise argparse.ArgumentTypeError(f"`{text}` cannot be a Python variable. Use letters, digits and `_`")
    return text


_REPEATABLE: dict[str, Any] = {"action": "append", "default": []}
_OPTIONS: dict[str, dict[str, Any]] = {
    "--workdir": {"metavar": "DIR", "default": ".", "help": "the folder that tasks run in and paths are taken from"},
    "--input": {**_REPEATABLE, "type": _assignment, "metavar": "NAME=VALUE", "help": "set an input; repeats"},
    "--approve": {**_REPEATABLE, "metavar": "TASK", "help": "approve a gate in advance; repeats"},
    "--answer": {
        **_REPEATABLE,
        "type": _assignment,
        "metavar": "TASK=ANSWER",
        "help": "answer an `ask` in advance; repeats",
    },
    "--only": {**_REPEATABLE, "metavar": "TASK", "help": "run just this task and what it needs; repeats"},
    "--label": {"metavar": "TEXT", "help": "name the run; its values are then never pruned"},
    "--no-cache": {"action": "store_true", "help": "neither read nor write the cache"},
    "--keep": {"metavar": "SIZE", "default": "0", "help": "how much to leave, such as 2GB; by default nothing"},
    "--json": {"action": "store_true", "help": "print the result as JSON, and nothing else on standard output"},
    "--define": {"action": "store_true", "help": "check and draw only; NAME gets the Pipeline"},
    "--edit": {"action": "store_true", "help": "open the editor on this cell, and run nothing"},
    "--background": {"action": "store_true", "help": "return at once; NAME.wait() or `await NAME` waits"},
    "--no-raise": {"action": "store_true", "help": "let the notebook go on after a failure"},
    "--step": {"action": "store_true", "help": "pause before each task, with a Next button"},
    "--dry-run": {"action": "store_true", "help": "say what would be done, and do nothing"},
    "--resume": {"action": "store_true", "help": "resume this cell's last run, if that is unfinished"},
    "--rerun": {"metavar": "TASK", "help": "keep the results of this cell's last run, and redo TASK and what follows"},
    "--lap": {"type": int, "metavar": "N", "help": "the lap from which to rerun; by default the task's last"},
    "--run": {"metavar": "RUN", "help": "the run; by default the latest that has the task"},
    "--comment": {"metavar": "TEXT", "help": "recorded with the decision"},
    "--rest": {"action": "store_true", "help": "accept the defaults of all the open rows of a review"},
    "--stop": {"action": "store_true", "help": "end the task, where a rejection would send the run back"},
    "--format": {"choices": ["dot", "mermaid", "svg"], "help": "the form of the graph; in a terminal, dot by default"},
}
_RUN_OPTIONS = ("--workdir", "--input", "--approve", "--answer", "--only", "--no-cache", "--label")
_NOTEBOOK_OPTIONS = ("--step", "--background", "--no-raise")


def _add(parser: argparse.ArgumentParser, *options: str) -> argparse.ArgumentParser:
    for option in options:
        parser.add_argument(option, **_OPTIONS[option])
    return parser


def cell_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="%%tagma", description="Run the pipeline in this cell. The magic must be its first line.")
    parser.add_argument(
        "name", nargs="?", type=_variable, metavar="NAME", help="the variable for the Run; `_run` if none"
    )
    return _add(parser, *cell_options())


def cell_options() -> tuple[str, ...]:
    return "--define", "--edit", "--dry-run", *_NOTEBOOK_OPTIONS, *_RUN_OPTIONS, "--resume", "--rerun", "--lap"


def option_help() -> dict[str, str]:
    return {f"{name} {each.get('metavar', '')}".strip(): each["help"] for name, each in _OPTIONS.items()}


def commands_and_options() -> dict[str, list[str]]:
    """Of `%tagma`."""
    [commands] = (
        each for each in command_parser(in_notebook=True)._actions if isinstance(each, argparse._SubParsersAction)
    )
    return {name: re.findall(r"--[\w-]+", parser.format_usage()) for name, parser in commands.choices.items()}


def command_parser(*, in_notebook: bool) -> argparse.ArgumentParser:
    parser = _Parser(prog="%tagma" if in_notebook else "tagma", description="Run and inspect Tagma pipelines.")
    commands = parser.add_subparsers(
        dest="command", metavar="COMMAND", required=True, prog=parser.prog.replace("%", "%%")
    )
    display_options = _NOTEBOOK_OPTIONS if in_notebook else ("--json",)

    def command(name: str, summary: str, arguments: str = "", *options: str) -> None:
        own = commands.add_parser(name, help=summary, description=summary)
        for argument in arguments.split():
            word = argument.strip("[]")
            own.add_argument(word.lower(), metavar=word, **({"nargs": "?"} if word != argument else {}))  # type: ignore[arg-type]
        _add(own, *options)

    command("run", "run a pipeline", "FILE", "--dry-run", *_RUN_OPTIONS, *display_options)
    command("check", "find a pipeline's problems without running it", "FILE", "--workdir", "--input")
    command("graph", "draw a pipeline", "FILE", "--workdir", "--format")
    json_option = () if in_notebook else ("--json",)
    command(
        "runs",
        "list the stored runs, or those of one pipeline, with what differs between them",
        "[NAME]",
        "--workdir",
        *json_option,
    )
    command(
        "show",
        "show a stored run: by its id, its label or its pipeline's name, or the latest",
        "[RUN]",
        "--workdir",
        *json_option,
    )
    command(
        "resume", "resume a stored run, by default the latest", "[RUN]", "--dry-run", *_RUN_OPTIONS, *display_options
    )
    command(
        "rerun",
        "redo a task and what follows it, in a new run",
        "TASK",
        "--run",
        "--lap",
        "--dry-run",
        *_RUN_OPTIONS,
        *display_options,
    )
    command(
        "diff",
        "show what differs between two runs, each given by its id or its label",
        "A B",
        "--workdir",
        *json_option,
    )
    command("label", "give a stored run a label, or with no TEXT remove it", "RUN [TEXT]", "--workdir")
    if in_notebook:
        command("edit", "open the editor on a pipeline's file", "FILE", "--workdir")
        command("export", "write a notebook's pipeline and the code that it needs to a folder", "NAME FOLDER")
    command("inbox", "list the open gates of all runs", "", "--workdir", *json_option)
    command("approve", "approve a gate, or answer a question", "RUN TASK [REPLY]", "--workdir", "--comment", "--rest")
    command("reject", "reject a gate", "RUN TASK", "--workdir", "--comment", "--stop")
    command(
        "eval", "run a pipeline over a data set, and grade it, as an eval file says", "FILE", "--workdir", *json_option
    )
    command("serve", "start a pipeline's runs as its `start_on` says", "FILE", "--workdir")
    command(
        "clean",
        "show what takes the room under .tagma, and free the stored values",
        "",
        "--workdir",
        "--keep",
        "--dry-run",
    )
    command("schema", "print the language's JSON Schema, for editors")
    command("help", "explain a key such as `loop`, a plugin such as `scripted`, or an option", "[TOPIC]")
    return parser
