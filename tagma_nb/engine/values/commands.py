"""Turning a command and its values into a program's arguments and environment."""

import itertools
import re
import shlex
import sys
from collections.abc import Callable, Mapping

from ...plugins import TaskError
from ...process import GET_A_SHELL, posix_shell, shell_argv
from ...spec.fields import CommandForms
from ...spec.shell import Placeholder, split_script
from ...spec.shell_guards import may_run_as_code
from ...spec.text import PLACEHOLDER, unescape
from ...store.streams import as_bytes

_LARGEST_VALUE = 128 * 1024 - 64  # Linux takes no longer argument or variable.
_ECHO = "import sys; print(*sys.argv[1:])"


def to_argv(
    command: CommandForms, text_of: Callable[[str], str], env: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """The arguments, and the variables that carry the values."""
    if command.argv:
        return [word.fill(lambda name: _checked(name, text_of(name))) for word in command.argv], {}
    assert command.shell
    if not command.shell.names:
        return shell_argv(command.shell.fill(text_of), env), {}
    if not posix_shell(env):
        return _without_a_shell(command.shell, text_of), {}
    variable_of: dict[str, str] = {}
    variables: dict[str, str] = {}

    def reference(placeholder: Placeholder) -> str:
        if placeholder.quoting == "raw":
            return _checked(placeholder.path, text_of(placeholder.path))
        if placeholder.path not in variable_of:
            variable_of[placeholder.path] = f"TAGMA_VALUE_{len(variable_of) + 1}"
            variables[variable_of[placeholder.path]] = _checked(placeholder.path, text_of(placeholder.path))
        if placeholder.guard and not placeholder.guard.allowed.fullmatch(variables[variable_of[placeholder.path]]):
            raise TaskError(f"`{placeholder.path}` {placeholder.guard.why}")
        return placeholder.reference(variable_of[placeholder.path])

    script = "".join(piece if isinstance(piece, str) else reference(piece) for piece in split_script(command.shell))
    for path, joined in zip(variable_of, itertools.accumulate(variables.values()), strict=True):
        if may_run_as_code(script, variables[variable_of[path]]) or may_run_as_code(script, joined):
            raise TaskError(
                f"the value of `{path}` has a command after `NAME[` or `(`, which the arithmetic, subscripts or "
                "declarations in this script could run. Pass it in a file, or to a command without those"
            )
    return shell_argv(script, env), variables


def _without_a_shell(line: str, text_of: Callable[[str], str]) -> list[str]:
    """No quoting makes a value safe in cmd.exe. So a line that has one is split into words, and started directly."""
    values: list[str] = []

    def set_aside(match: re.Match[str]) -> str:
        if not match["path"]:
            return unescape(match)
        values.append(_checked(match["path"], text_of(match["path"])))
        return values.pop() if match["filter"] == "raw" else f"\0{len(values) - 1}\0"

    marked = PLACEHOLDER.sub(set_aside, line.strip())
    lexer = shlex.shlex(marked, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    if re.search(r"""[|&;<>()$`\n'"]""", re.sub(r"""'[^']*'|"[^"]*\"""", "", marked)):
        raise TaskError(f"a command that has both values and shell syntax needs `sh`, and there is none. {GET_A_SHELL}")
    words = [re.sub(r"\0(\d+)\0", lambda match: values[int(match[1])], word) for word in lexer]
    return [sys.executable, "-X", "utf8", "-c", _ECHO, *words[1:]] if words[0] == "echo" else words


def to_display(command: CommandForms, text_of: Callable[[str], str]) -> str:
    """The command as a person would have typed it."""
    if command.argv:
        return shlex.join(word.fill(text_of) for word in command.argv)
    assert command.shell
    if not command.shell.names:
        return command.shell.fill(text_of)

    def typed(placeholder: Placeholder) -> str:
        text = text_of(placeholder.path)
        if placeholder.quoting == "double":
            return re.sub(r'[\\$`"]', r"\\\g<0>", text)
        if placeholder.quoting == "single":
            return text.replace("'", "'\\''")
        return shlex.quote(text) if placeholder.quoting == "bare" else text

    return "".join(piece if isinstance(piece, str) else typed(piece) for piece in split_script(command.shell))


def _checked(name: str, text: str) -> str:
    size = len(as_bytes(text))
    if size > _LARGEST_VALUE:
        raise TaskError(
            f"the value of `{name}` is too big for a command: {size:,} bytes, where the limit is {_LARGEST_VALUE:,}. "
            "Write it to a file, and pass the file's path"
        )
    if "\0" in text:
        raise TaskError(f"the value of `{name}` holds a NUL character, which no command can take. Pass it in a file")
    return text
