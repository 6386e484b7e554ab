"""What a run and a worker send each other."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Load(NamedTuple):
    """Take on the run's surroundings, and keep this function for the calls that follow."""

    function: bytes
    """The function, and the present values of the module globals that it reaches."""
    run_id: str
    workdir: Path
    code_dirs: list[str]
    sys_path: list[str]
    cwd: str
    environment: Mapping[str, str]
    uses_display: bool
    watched: Sequence[str]
    """The labels of the globals that a call could change."""


class Invoke(NamedTuple):
    arguments: bytes


class Unload(NamedTuple):
    """The run has ended."""


class Printed(NamedTuple):
    text: str
    stream: str


class Displayed(NamedTuple):
    bundle: Mapping[str, Any]


class Observed(NamedTuple):
    """The function is about to use a file or a variable. It waits for a reply, so that the version before is noted."""

    method: str
    arguments: tuple[Any, ...]
    options: Mapping[str, Any]


class VariableSet(NamedTuple):
    name: str
    value: str | None
    """None if it was deleted."""


class Returned(NamedTuple):
    """The value's pickle. Each of its buffers follows as a message of its own."""

    stream: bytes
    buffers: int
    definitions: bytes
    changed: Sequence[str] = ()
    """The labels of the globals that the call has changed."""


class Failed(NamedTuple):
    reason: str
    traceback: bytes = b""
    exception: bytes = b""
