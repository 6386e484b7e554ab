"""What a plugin is, and what it is given.

A plugin is an object with one method, plain or async; a plain one runs on a thread. Its optional `Options` attribute
is a pydantic model, which is checked when a pipeline loads and handed to the method. With none, it gets a dict.
"""

import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from msgspec import Struct
from pydantic import Field

from ..approvals import Decision
from ..spec.fields import CommandForms, Model
from ..spec.models import Driver as DriverField
from ..spec.models import DriverRef, McpServer, Permissions
from ..spec.text import Expression, Template
from ..store.logger import Level
from ..store.streams import Stream

T = TypeVar("T")


class TaskError(Exception):
    """Fails the task, with this text as its reason and no traceback."""

    def __init__(self, reason: str = "", exit_code: int | None = None) -> None:
        super().__init__(reason)
        self.exit_code = exit_code


class TriggerBlockedError(TaskError):
    """A person or a policy said no. The task ends `blocked`, and is not retried."""


class TriggerTimeoutError(TaskError):
    """The wait was too long. The task ends `timeout`."""


class TransportError(TaskError):
    """The service could not be used, through no fault of the prompt. It is never shown to a model, nor scored."""


class ToolError(Exception):
    """A tool call failed or was declined. Its text goes to the model, and the task goes on."""


class Usage(Struct, frozen=True, omit_defaults=True):
    input_tokens: int = 0
    """All that the model read, the cached ones included."""
    output_tokens: int = 0
    cached_tokens: int = 0
    cost_usd: float | None = None
    """None if no driver reported a cost."""

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost_usd, other.cost_usd) if cost is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            sum(costs) if costs else None,
        )

    def __bool__(self) -> bool:
        return bool(self.input_tokens or self.output_tokens or self.cost_usd)


@dataclass(frozen=True)
class Prompt:
    """A task's prompt, and the labelled blocks of context that go before it."""

    text: str
    blocks: tuple[tuple[str, str], ...] = ()

    def with_block(self, label: str, content: str) -> "Prompt":
        return replace(self, blocks=(*self.blocks, (label, content)))

    def __str__(self) -> str:
        return "".join(f"[{label}]\n{content}\n\n" for label, content in self.blocks) + self.text


class Tool(NamedTuple):
    """What a model is told of a tool. `Context.call_tool` calls it."""

    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema."""


@dataclass(frozen=True)
class Request:
    """One call of an agent or a model."""

    prompt: str
    model: str | None = None
    reasoning_effort: str | None = None
    permissions: Permissions = Permissions.model_construct()  # noqa: RUF009
    session_id: str | None = None
    """A conversation of this driver's, in this folder, to fork and continue."""
    spent: Usage = Usage()  # noqa: RUF009
    """What that conversation has used so far, for programs that report running totals."""
    mcp: Mapping[str, McpServer] = field(default_factory=dict)
    call: int = 1
    """Which call of this task it is, counting laps, attempts and items."""
    system: str | None = None
    """The `agent_profile`, for a driver that `takes_system`. For any other it is in the prompt."""
    schema: Mapping[str, Any] | None = None
    """The JSON Schema that the answer should fit. The prompt says so too."""
    tools: tuple[Tool, ...] = ()
    """For a driver that `takes_tools`."""
    max_turns: int = 20
    rate_limit: float | None = None
    """Calls for each second. A driver that `paces_itself` keeps to it; any other is called no faster."""
    needs_cost: bool = False
    """Whether a `max_cost_usd` depends on what the driver reports."""


class AsksModel(Model):
    """The options of a plugin that calls `Context.ask_model`."""

    driver: DriverField | None = Field(None, description="Who is asked. By default, the task's own driver.")
    model: str | None = Field(None, description="By default the task's model, if it is also the task's driver.")

    def driver_ref(self) -> DriverRef | None:
        return self.driver


class Reply(NamedTuple):
    text: str
    session_id: str | None = None


class Verdict(NamedTuple):
    passed: bool
    feedback: str = ""
    """Why it failed. This becomes the task's reason, and is shown to a prompt's next attempt."""


class Finished(NamedTuple):
    exit_code: int
    stdout: Stream
    stderr: Stream


class Call(NamedTuple):
    """A `python` task's work. An argument may be an `Elsewhere`."""

    function: Callable[..., Any]
    arguments: Sequence[Any]
    keywords: Mapping[str, Any]
    env: Mapping[str, str]
    """Its `secrets`."""


class Program(NamedTuple):
    """A `command` task's work."""

    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    """Only what the pipeline adds, and its `secrets`."""


class Elsewhere:
    """A remote value. It stays where an executor made it until this process needs it."""

    def __init__(
        self, description: str, handle: Any, fetch: Callable[[Any], Any], is_there: Callable[[Any], bool]
    ) -> None:
        self.description, self.handle = description, handle
        self._fetch, self._is_there = fetch, is_there
        self._lock = threading.Lock()
        self.fetched: list[Any] = []
        """Empty until the value has been fetched, and then holds just that value."""

    @classmethod
    def gathered(cls, parts: list[Any]) -> "Elsewhere":
        """The list of a `for_each`, some of whose items are remote. Its handle is that list."""
        return cls(
            f"list of {len(parts):,}",
            parts,
            lambda parts: [each.fetch() if isinstance(each, cls) else each for each in parts],
            lambda parts: all(each.is_available for each in parts if isinstance(each, cls)),
        )

    @property
    def is_available(self) -> bool:
        return bool(self.fetched) or self._is_there(self.handle)

    def fetch(self) -> Any:
        """This blocks. Raises TagmaError."""
        with self._lock:
            if not self.fetched:
                self.fetched, self.handle = [self._fetch(self.handle)], None
        return self.fetched[0]


class Produced(Protocol):
    """An attempt's result, before its checks."""

    exit_code: int | None
    normalized_output: str | None

    @property
    def value(self) -> Any: ...

    @property
    def text(self) -> str | Stream:
        """A command's standard output, an agent's answer, or any other value as text."""


class Context(Protocol):
    """A plugin's view of the task that it serves."""

    @property
    def run_id(self) -> str: ...

    @property
    def task_id(self) -> str: ...

    @property
    def workdir(self) -> Path: ...

    @property
    def cwd(self) -> Path: ...

    @property
    def env(self) -> Mapping[str, str]: ...

    def fill(self, template: Template) -> str:
        """The template with its placeholders filled in."""

    def evaluate(self, expression: Expression) -> Any: ...

    def path(self, path: str) -> Path:
        """A path from the workdir. One that leaves the workdir fails the task."""

    @property
    def log_dir(self) -> Path: ...

    def new_file(self, text: str, suffix: str) -> Path:
        """A private file in `log_dir`."""

    def write(self, text: str, stream: str = "stdout") -> None:
        """Add to the task's live output."""

    def mask(self, text: str) -> str:
        """The text without the run's secrets."""

    def note_tool_call(self, tool: str) -> None: ...

    async def call_tool(
        self, name: str, arguments: Mapping[str, Any], perform: Callable[[], Awaitable[str]] | None = None
    ) -> str:
        """Call one of the request's tools; or one of the driver's own, with `perform`. Raises ToolError."""

    async def once(self, make: Callable[[], Awaitable[str]]) -> str:
        """For a step of a conversation with tools. After a resume it gives the recorded text, and makes none."""

    def think(self, text: str) -> None:
        """Add to the model's thinking, which is shown and is no part of the value."""

    def off_the_clock(self) -> AbstractContextManager[None]:
        """For a wait that the task's `timeout` does not cover."""

    async def ask_model(self, options: AsksModel, prompt: str) -> str:
        """Ask the model that the plugin's options name. It is given no permissions."""

    def tail(self, stream: Stream) -> str:
        """The end of a stream, with secrets masked."""

    def log(self, level: Level, message: str) -> None: ...

    def add_usage(self, usage: Usage) -> None: ...

    async def run(
        self,
        command: CommandForms | str | Sequence[str],
        *,
        stdin: str | Stream | None = None,
        env: Mapping[str, str] | None = None,
        on_line: Callable[[str], object] | None = None,
    ) -> Finished:
        """Run a shell line, or a program with its arguments, in the task's folder. `env` adds to the task's.

        `on_line` gets each line of standard output as it comes. If it raises, the program is ended.
        """

    def display(self, bundle: Mapping[str, Any]) -> None:
        """Show a MIME bundle in the task's panel."""

    async def on_the_clock(self, work: Awaitable[T]) -> T:
        """For an executor: await the part that the task's `timeout` covers, which is not the wait in a queue."""

    async def shared(self, open_it: "Callable[[Context], AbstractAsyncContextManager[T]]") -> T:
        """A resource shared by the run: opened for the first task that asks, and closed when the run ends."""

    async def approval(
        self, message: str, *, timeout: float = 0, metadata: Mapping[str, Any] | None = None, notify: str | None = None
    ) -> Decision:
        """Ask a person for approval. Returns only if they approve. `notify` names a connection to notify."""


class Driver(Protocol):
    def run(self, options: Any, request: Request, context: Context) -> Reply | str | Awaitable[Reply | str]: ...


class Trigger(Protocol):
    def watch(self, options: Any, context: Context) -> Awaitable[object] | None:
        """Return when the task may run."""


class Completion(Protocol):
    def check(self, options: Any, result: Produced, context: Context) -> Verdict | bool | Awaitable[Verdict | bool]: ...


class Middleware(Protocol):
    def enhance(self, options: Any, prompt: Prompt, context: Context) -> Prompt | Awaitable[Prompt]: ...


class Executor(Protocol):
    async def execute(self, options: Any, work: Call | Program, context: Context) -> Any:
        """Returns a call's value, which may be an `Elsewhere`, or a program's exit code."""
