"""A command, with its values, as a program's arguments and environment."""

import re
import shlex
import sys
from collections.abc import Callable, Mapping

from ..plugins import TaskError
from ..process import GET_A_SHELL, posix_shell, shell_argv
from ..spec.fields import CommandForms
from ..spec.shell import Slot, split_script
from ..spec.text import PLACEHOLDER

_LARGEST_VALUE = 128 * 1024 - 64  # Linux takes no longer argument or variable.
_ECHO = "import sys; print(*sys.argv[1:])"


def to_argv(
    command: CommandForms, text_of: Callable[[str], str], env: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """The arguments, and the variables that carry the values."""
    if command.argv:
        return [word.fill(lambda name: _passable(name, text_of(name))) for word in command.argv], {}
    assert command.shell
    if not command.shell.names:
        return shell_argv(command.shell, env), {}
    if not posix_shell(env):
        return _without_a_shell(command.shell, text_of), {}
    carriers: dict[str, str] = {}
    variables: dict[str, str] = {}

    def place(slot: Slot) -> str:
        if slot.quoting == "raw":
            return _passable(slot.name, text_of(slot.name))
        if slot.name not in carriers:
            carriers[slot.name] = f"TAGMA_VALUE_{len(carriers) + 1}"
            variables[carriers[slot.name]] = _passable(slot.name, text_of(slot.name))
        # Some shells run what they find in a variable that is used in arithmetic.
        if slot.quoting == "arithmetic" and not re.fullmatch(r"\s*[-+]?[0-9]+\s*", variables[carriers[slot.name]]):
            raise TaskError(f"`{slot.name}` stands in `$((...))`, so it must be a whole number")
        return slot.reference(carriers[slot.name])

    script = "".join(piece if isinstance(piece, str) else place(piece) for piece in split_script(command.shell))
    return shell_argv(script, env), variables


def _without_a_shell(line: str, text_of: Callable[[str], str]) -> list[str]:
    """No quoting makes a value safe in cmd.exe. So a line that has one is split into words, and started directly."""
    values: list[str] = []

    def set_aside(match: re.Match[str]) -> str:
        values.append(_passable(match["name"], text_of(match["name"])))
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
        return str(command.shell)

    def typed(slot: Slot) -> str:
        text = text_of(slot.name)
        if slot.quoting == "double":
            return re.sub(r'[\\$`"]', r"\\\g<0>", text)
        return (
            shlex.quote(text)
            if slot.quoting == "bare"
            else text.replace("'", "'\\''")
            if slot.quoting == "single"
            else text
        )

    return "".join(piece if isinstance(piece, str) else typed(piece) for piece in split_script(command.shell))


def _passable(name: str, text: str) -> str:
    size = len(text.encode(errors="replace"))
    if size > _LARGEST_VALUE:
        raise TaskError(
            f"the value of `{name}` is too big for a command: {size:,} bytes, where the limit is {_LARGEST_VALUE:,}. "
            "Write it to a file, and pass the file's path"
        )
    if "\0" in text:
        raise TaskError(f"the value of `{name}` holds a NUL character, which no command can take. Pass it in a file")
    return text
