"""The context that a kind of task, or a plugin, works in. `plugins.Context` documents the part that plugins use."""

import contextlib
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

from ...approvals import Decision
from ...plugins import AsksModel, Expression, Finished, Reply, Request, TaskError, Template, TriggerTimeoutError, Usage
from ...plugins.throttle import open_throttles
from ...process import StartError, capture, in_thread, shell_argv
from ...spec.durations import format_duration
from ...spec.fields import CommandForms
from ...spec.paths import validate_path
from ...store.detection import marked_as_secret
from ...store.logger import Level
from ...store.streams import MAX_INLINE_BYTES, Stream
from ..plan.plan import Plugin, model_request
from ..values.commands import to_argv
from ..values.scope import Scope
from .following import follow_lines
from .host import Host, Question
from .resources import RunResources
from .supervision import call_plugin, within

T = TypeVar("T")

_MOST_DISPLAYS = 20
_LONGEST_THINKING = 200_000
_LONGEST_PLUGIN_CALL = 600.0


class ToolCalls(Protocol):
    async def call(
        self, name: str, arguments: Mapping[str, Any], perform: Callable[[], Awaitable[str]] | None
    ) -> str: ...

    async def once(self, make: Callable[[], Awaitable[str]]) -> str: ...


class TaskContext:
    toolbox: "ToolCalls | None" = None
    """Set while its prompt runs."""
    _file_stem: str | None = None
    _seconds_waited = 0.0
    _waiting_since: float | None = None

    def __init__(self, host: Host, resources: RunResources, scope: Scope) -> None:
        self.host, self.resources, self.scope = host, resources, scope
        self.task, self.plan, self.result = host.task, host.plan, host.result

    @property
    def run_id(self) -> str:
        return self.resources.run_id

    @property
    def task_id(self) -> str:
        return self.host.state.id

    @property
    def workdir(self) -> Path:
        return self.scope.pipeline.spec.workdir

    @property
    def log_dir(self) -> Path:
        return self.resources.folder.path

    @property
    def cwd(self) -> Path:
        cwd = self.task.settings.cwd
        return self._inside_workdir(self.host.scope.fill(cwd)) if cwd and self.task.kind != "python" else self.workdir

    @property
    def env(self) -> Mapping[str, str]:
        templates = self.task.settings.env
        if not templates or self.task.kind == "python":
            return self.host.environment
        own = {name: self.host.scope.fill(template) for name, template in templates.items()}
        declared = [own[name] for name in self.task.settings.secrets if name in own]
        self.resources.mask.add([*declared, *marked_as_secret(own)])
        return {**self.host.environment, **own}

    def fill(self, template: Template) -> str:
        return self.scope.fill(template)

    def evaluate(self, expression: Expression) -> Any:
        return self.scope.evaluate(expression, "check")

    def path(self, path: str) -> Path:
        return self._inside_workdir(self.scope.fill(path))

    def new_file(self, text: str, suffix: str) -> Path:
        file = Stream(self.resources.folder.new_stem(self.task_id) + suffix)
        file.write(text)
        file.end()
        return Path(file.path)

    def write(self, text: str, stream: str = "stdout") -> None:
        if text:
            self.stream(stream).write(text)

    def stream(self, name: str) -> Stream:
        """The task's `stdout` or `stderr`, whose file is made on first use."""
        stream: Stream | None = getattr(self.result, name)
        if stream is None:
            self._file_stem = self._file_stem or self.resources.folder.new_stem(self.task_id)
            stream = Stream(f"{self._file_stem}.{name}")
            setattr(self.result, name, stream)
            if self.result.finished_at:
                stream.end()
        return stream

    def display(self, bundle: Mapping[str, Any]) -> None:
        if not self.result.finished_at:
            masked = self.resources.mask.data(dict(bundle))
            self.result.displays = (*self.result.displays[1 - _MOST_DISPLAYS :], masked)

    def mask(self, text: str) -> str:
        return self.resources.mask(text)

    def tail(self, stream: Stream) -> str:
        return stream.tail(MAX_INLINE_BYTES, self.resources.mask)

    def log(self, level: Level, message: str) -> None:
        self.host.log(level, message)

    def note_tool_call(self, tool: str) -> None:
        self.result.tool_calls += (tool,)

    async def call_tool(
        self, name: str, arguments: Mapping[str, Any], perform: Callable[[], Awaitable[str]] | None = None
    ) -> str:
        assert self.toolbox
        return await self.toolbox.call(name, arguments, perform)

    async def once(self, make: Callable[[], Awaitable[str]]) -> str:
        return await (self.toolbox.once(make) if self.toolbox else make())

    def think(self, text: str) -> None:
        if len(self.result.thinking) < _LONGEST_THINKING and self.toolbox:  # A judge's is not the task's.
            self.result.thinking += text

    @contextlib.contextmanager
    def off_the_clock(self) -> Iterator[None]:
        self._waiting_since = time.monotonic()
        try:
            yield
        finally:
            self._seconds_waited, self._waiting_since = self._waited(), None

    def _waited(self) -> float:
        return self._seconds_waited + (time.monotonic() - self._waiting_since if self._waiting_since else 0)

    def add_usage(self, usage: Usage) -> None:
        if usage:
            self.result.usage = (self.result.usage or Usage()) + usage
            self.host.spend(usage.cost_usd or 0)

    async def approval(
        self, message: str, *, timeout: float = 0, metadata: Mapping[str, Any] | None = None, notify: str | None = None
    ) -> Decision:
        return await self.host.ask(Question("approval", message, timeout, metadata, notify=notify))

    async def ask_model(self, options: AsksModel, prompt: str) -> str:
        request = replace(model_request(self.task, options), prompt=prompt)
        counter = str(list(self.plan.asked).index(id(options)))
        return (await self.call_driver(self.plan.asked[id(options)], request, counter)).text

    async def call_driver(self, driver: Plugin, request: Request, counter: str = "") -> Reply:
        """The task's own calls, and those of each of its checks, are numbered apart by `counter`."""
        key = f"{self.scope.pipeline.states[self.task.index].id} {counter}".rstrip()
        self.result.model_calls += (key,)
        self.resources.model_calls[key] += 1
        request = replace(
            request,
            call=self.resources.model_calls[key],
            model=request.model and self.host.scope.fill(request.model),
            rate_limit=self.task.settings.rate_limit,
            needs_cost=self.host.needs_cost,
        )
        if not counter:
            self.result.model = request.model
        if request.rate_limit and not getattr(driver.handler, "paces_itself", False):
            with self.off_the_clock():
                await (await self.shared(open_throttles))[driver.name, request.rate_limit].wait()
        reply = await call_plugin(driver.call, (driver.options, request, self), self.resources.grace)
        if not isinstance(reply, str | Reply):
            raise TaskError(f"the driver `{driver.name}` must return text or a Reply, not a {type(reply).__name__}")
        return Reply(reply) if isinstance(reply, str) else reply

    async def call_with_limit(self, plugin: Plugin, subject: object) -> Any:
        """Call a middleware or a completion, under its own time limit or else the task's."""
        limit = plugin.timeout
        if limit is None:
            limit = self.task.config.timeout or _LONGEST_PLUGIN_CALL
        call = call_plugin(plugin.call, (plugin.options, subject, self), self.resources.grace)
        return await within(
            limit, call, lambda: TaskError(f"`{plugin.name}` gave no answer in {format_duration(limit)}"), self._waited
        )

    async def run(
        self,
        command: CommandForms | str | Sequence[str],
        *,
        stdin: str | Stream | None = None,
        env: Mapping[str, str] | None = None,
        on_line: Callable[[str], object] | None = None,
    ) -> Finished:
        stem = self.resources.folder.new_stem(self.task_id)
        stdout, stderr = Stream(f"{stem}.out"), Stream(f"{stem}.err")
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(stdout.end)
            cleanup.callback(stderr.end)
            if isinstance(stdin, str):
                stdin_path: str | None = str(file := self.new_file(stdin, ".in"))
                cleanup.callback(_remove, file)
            else:
                stdin_path = stdin.path if stdin and stdin.size else None
            running = self.spawn(command, stdout, stderr, stdin_path, env)
            return Finished(await (follow_lines(running, stdout, on_line) if on_line else running), stdout, stderr)

    async def spawn(
        self,
        command: CommandForms | str | Sequence[str],
        stdout: Stream,
        stderr: Stream,
        stdin: str | None = None,
        extra_env: Mapping[str, str] | None = None,
    ) -> int:
        """Run a program on these files, and return its exit code."""
        env = {**self.env, **extra_env} if extra_env else self.env
        if isinstance(command, CommandForms):
            command, values = to_argv(command, self.scope.text, env)
            env = {**env, **values} if values else env
        argv = shell_argv(command, env) if isinstance(command, str) else command
        try:
            return await self.resources.processes.run(
                argv, cwd=str(self.cwd), env=env, stdin=stdin, stdout=stdout.path, stderr=stderr.path
            )
        except StartError as error:
            raise TaskError(str(error), error.exit_code) from None

    async def on_the_clock(self, work: Awaitable[T]) -> T:
        return await within(self.task.config.timeout, work, self.timed_out, self._waited)

    def timed_out(self) -> TriggerTimeoutError:
        return TriggerTimeoutError(f"it ran past its timeout of {format_duration(self.task.config.timeout)}")

    async def in_thread(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call blocking code off the loop. What it prints goes to the task."""

        def work() -> T:
            capture.current.set(self)
            return function(*arguments)

        return await in_thread(work)

    async def shared(self, open_it: Callable[[Any], contextlib.AbstractAsyncContextManager[T]]) -> T:
        return await self.resources.shared.get(open_it, lambda: open_it(self))

    def _inside_workdir(self, path: str) -> Path:
        try:
            return validate_path(path, self.workdir)
        except ValueError as error:
            raise TaskError(str(error).removesuffix(".")) from None


def _remove(file: Path) -> None:
    with contextlib.suppress(OSError):  # Windows refuses while a leftover process holds the file.
        file.unlink()
