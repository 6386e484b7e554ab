"""What each kind of task does in one attempt. Each fills in the job's result, or raises TaskError."""

from collections.abc import Awaitable, Callable

from ...spec.models import Kind
from ..job import Job
from .ask import run_ask
from .command import run_command
from .notify import run_notify
from .prompt import run_prompt
from .python import run_python
from .uses import run_uses

KINDS: dict[Kind, Callable[[Job], Awaitable[None]]] = {
    "command": run_command,
    "prompt": run_prompt,
    "python": run_python,
    "ask": run_ask,
    "uses": run_uses,
    "notify": run_notify,
}
