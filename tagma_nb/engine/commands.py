"""A command, with its values, as a program's arguments and environment."""

import re
import shlex
from collections.abc import Callable, Mapping

from ..plugins import TaskError
from ..process import shell_argv
from ..spec.fields import CommandForms
from ..spec.shell import Slot, split_script

_LARGEST_VALUE = 128 * 1024 - 64  # Linux takes no longer argument or variable.


def to_argv(
    command: CommandForms, text_of: Callable[[str], str], env: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """The arguments, and the variables that carry the values."""
    if command.argv:
        return [word.fill(lambda name: _passable(name, text_of(name))) for word in command.argv], {}
    assert command.shell
    if not command.shell.names:
        return shell_argv(command.shell, env), {}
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
