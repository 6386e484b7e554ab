"""One attempt of a task, or of one of its items: what it knows, and what it may do. Plugins see it as their Context."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import structs

from ..approvals import Decision
from ..plugins import AsksModel, Finished, Reply, Request, TaskError, TriggerTimeoutError, Usage
from ..process import StartError, capture, in_thread, shell_argv, wait_out
from ..spec.durations import format_duration
from ..spec.fields import CommandForms
from ..spec.paths import validate_path
from ..spec.resolved import Task
from ..spec.text import Expression, Template
from ..store.logger import Level
from ..store.streams import KEPT, Stream, private
from .commands import to_argv, to_display
from .events import Conversation, TaskUpdate, now
from .foreign import call_plugin, within
from .glances import glance
from .outputs import read_outputs
from .plan import Plugin, asking
from .rendering import shorten
from .results import Result
from .scope import Scope
from .state import TaskState
from .status import Status

if TYPE_CHECKING:
    from .execution import Execution

T = TypeVar("T")

_LONGEST_PLUGIN_CALL = 600.0
_MOST_DISPLAYS = 20
_FOLLOW_SECONDS = 0.02


class Job:
    _stem: str | None = None
    is_attempt = False
    was_admitted = False
    """It runs only for its lost value, so its `when` and its trigger have had their say."""
    calls: tuple[str, ...] = ()
    """The counters of `Request.call` that it has moved on."""
    recalled: TaskUpdate | None = None
    """Its result as recorded, if it does not run."""
    prepared: tuple[str, Conversation | None] | None = None

    def __init__(self, execution: "Execution", task: Task, item: int | None = None, attempt: int = 1) -> None:
        self.execution = execution
        self.runner = execution.runner
        self.task = task
        self.item = item
        self.attempt = attempt
        self.plan = execution.plan.tasks[task.index]
        state = execution.states[task.index]
        self.state: TaskState = state if item is None else self.runner.state.step(f"{state.id}[{item}]")
        self.lap = 1 if task.loop is None else execution.scheduler.laps.count[task.loop]
        self.passes = (*execution.outer_passes, execution.passes[task.index])
        self.elements_mark: str = execution.outer_elements + ("" if item is None else f"{glance(self.element)};")
        """Which elements it works on. It is taken now, since a function may alter its item."""
        self.scope = Scope(self, self.plan.origins)
        self.result = Result()

    @property
    def element(self) -> Any:
        return None if self.item is None else self.execution.elements[self.task.index][self.item]

    @property
    def previous(self) -> Any:
        sent = self.execution.sent_back.get(self.task.loop)
        return sent.previous if sent else None

    @property
    def run_id(self) -> str:
        return self.runner.id

    @property
    def task_id(self) -> str:
        return self.state.id

    @property
    def workdir(self) -> Path:
        return self.execution.spec.workdir

    @property
    def cwd(self) -> Path:
        cwd = self.task.settings.cwd
        return self._confined(self._own_scope().fill(cwd)) if cwd and self.task.kind != "python" else self.workdir

    @property
    def env(self) -> Mapping[str, str]:
        own = self.task.settings.env
        if not own or self.task.kind == "python":
            return self.execution.environment
        scope = self._own_scope()
        return {**self.execution.environment, **self.runner.note_secrets({name: scope.fill(own[name]) for name in own})}

    def fill(self, template: Template) -> str:
        return self.scope.fill(template)

    def evaluate(self, expression: Expression) -> Any:
        return self.scope.evaluate(expression, "check")

    def path(self, path: str) -> Path:
        return self._confined(self.scope.fill(path))

    @property
    def log_dir(self) -> Path:
        return self.runner.folder.path

    def new_file(self, text: str, suffix: str) -> Path:
        file = Stream(self.runner.folder.new_stem(self.task_id) + suffix)
        file.write(text)
        file.end()
        return Path(file.path)

    def write(self, text: str, stream: str = "stdout") -> None:
        if text:
            self.stream(stream).write(text)

    def mask(self, text: str) -> str:
        return self.runner.mask(text)

    def note_tool_call(self, tool: str) -> None:
        self.result.tool_calls += (tool,)

    async def ask_model(self, options: AsksModel, prompt: str) -> str:
        driver = self.plan.asked[id(options)]
        request = replace(
            asking(self.task, options),
            prompt=prompt,
            call=self.count_call(str(list(self.plan.asked).index(id(options)))),
        )
        return (
            await self.call_driver(driver, request)
        ).text  # The task's output has ended, so this adds nothing to it.

    def count_call(self, purpose: str = "") -> int:
        key = f"{self.execution.states[self.task.index].id} {purpose}".rstrip()
        self.calls += (key,)
        self.runner.calls[key] += 1
        return self.runner.calls[key]

    async def call_driver(self, driver: Plugin, request: Request) -> Reply:
        reply = await call_plugin(driver.call, (driver.options, request, self), self.patience)
        if not isinstance(reply, str | Reply):
            raise TaskError(f"the driver `{driver.name}` must return text or a Reply, not a {type(reply).__name__}")
        return Reply(reply) if isinstance(reply, str) else reply

    def tail(self, stream: Stream) -> str:
        return stream.tail(KEPT, self.runner.mask)

    def log(self, level: Level, message: str) -> None:
        self.runner.call_soon(self.runner.log, level, self.task_id, message)

    def add_usage(self, usage: Usage) -> None:
        if usage:
            self.result.usage = (self.result.usage or Usage()) + usage
            self.execution.spend(usage.cost_usd or 0)

    async def approval(
        self, message: str, *, timeout: float = 0, metadata: Mapping[str, Any] | None = None, notify: str | None = None
    ) -> Decision:
        return await self.runner.gates.ask(self, "approval", message, timeout=timeout, metadata=metadata, notify=notify)

    async def run(
        self,
        command: CommandForms | str | Sequence[str],
        *,
        stdin: str | Stream | None = None,
        env: Mapping[str, str] | None = None,
        on_line: Callable[[str], object] | None = None,
    ) -> Finished:
        stem = self.runner.folder.new_stem(self.task_id)
        stdout, stderr = Stream(f"{stem}.out"), Stream(f"{stem}.err")
        given = (
            str(self.new_file(stdin, ".in")) if isinstance(stdin, str) else stdin.path if stdin and stdin.size else None
        )
        try:
            running = self.spawn(command, stdout, stderr, given, env)
            return Finished(await (_follow(running, stdout, on_line) if on_line else running), stdout, stderr)
        finally:
            stdout.end()
            stderr.end()
            if given and isinstance(stdin, str):
                with contextlib.suppress(OSError):
                    os.remove(given)

    async def spawn(
        self,
        command: CommandForms | str | Sequence[str],
        stdout: Stream,
        stderr: Stream,
        stdin: str | None = None,
        extra: Mapping[str, str] | None = None,
    ) -> int:
        env = {**self.env, **extra} if extra else self.env
        values: Mapping[str, str] = {}
        if isinstance(command, CommandForms):
            command, values = to_argv(command, self.scope.text, env)
        argv = shell_argv(command, env) if isinstance(command, str) else command
        try:
            return await self.runner.family.run(
                argv,
                cwd=str(self.cwd),
                env={**env, **values} if values else env,
                stdin=stdin,
                stdout=stdout.path,
                stderr=stderr.path,
            )
        except StartError as error:
            raise TaskError(str(error), error.exit_code) from None

    def stream(self, name: str) -> Stream:
        stream: Stream | None = getattr(self.result, name)
        if stream is None:
            self._stem = self._stem or self.runner.folder.new_stem(self.task_id)
            stream = Stream(f"{self._stem}.{name}")
            setattr(self.result, name, stream)
            if self.result.finished_at:
                stream.end()
        return stream

    def display(self, bundle: Mapping[str, Any]) -> None:
        if not self.result.finished_at:
            self.result.displays = (*self.result.displays[1 - _MOST_DISPLAYS :], self.runner.mask.data(dict(bundle)))

    def begin(self) -> None:
        self.result.status, self.result.started_at = Status.RUNNING, now()
        self.state.result = self.result
        self.runner.emit(self.update())

    def commit(self) -> None:
        """Nothing is set going until all that led to it is in the journal."""
        if not self.runner.commit():
            raise asyncio.CancelledError

    def start_afresh(self) -> None:
        earlier, self.result, self._stem = self.result, Result(), None
        self.result.status, self.result.started_at = earlier.status, earlier.started_at
        self.result.comment, self.result.note = earlier.comment, earlier.note
        self.state.result, self.scope = self.result, Scope(self, self.plan.origins)

    def outputs(self) -> Mapping[str, Any]:
        """The declared outputs. Raises TaskError if they cannot be read."""
        if self.task.outputs and not self.result.outputs:
            self.result.outputs = read_outputs(self.task.outputs, self.result)
        return self.result.outputs

    def resolved_text(self) -> str:
        """What the task is about to do, with its values filled in."""
        config = self.task.config
        if config.command:
            return to_display(config.command, self.scope.text)
        return self.scope.fill(config.prompt or config.ask or config.notify or self.task.text)

    async def on_the_clock(self, work: Awaitable[T]) -> T:
        """Await the part of the attempt that the task's `timeout` covers."""
        limit = self.task.config.timeout
        return await within(
            limit, work, lambda: TriggerTimeoutError(f"it ran past its timeout of {format_duration(limit)}")
        )

    async def use(self, plugin: Plugin, subject: object) -> Any:
        """Call a middleware or a completion. Neither may hang: each has its own time limit, or else the task's."""
        limit = plugin.timeout
        limit = self.task.config.timeout or _LONGEST_PLUGIN_CALL if limit is None else limit
        call = call_plugin(plugin.call, (plugin.options, subject, self), self.patience)
        return await within(
            limit, call, lambda: TaskError(f"`{plugin.name}` gave no answer in {format_duration(limit)}")
        )

    async def off_loop(self, function: Callable[..., T], *arguments: Any) -> T:
        def work() -> T:
            capture.current.set(self)
            return function(*arguments)

        return await in_thread(work)

    async def shared(self, open_it: Callable[[Any], contextlib.AbstractAsyncContextManager[T]]) -> T:
        return await self.runner.shared.get(open_it, lambda: open_it(self))

    def patience(self) -> float:
        """How long cancelled code may take to end; enough for it to end a process."""
        return self.runner.family.grace + 0.3

    def update(self, goes_back_to: int | None = None) -> TaskUpdate:
        """The job as it now stands, as an event."""
        result, mask = self.result, self.runner.mask
        if self.recalled and result.status is self.recalled.status and result.reason == self.recalled.reason:
            back = None if goes_back_to is None else self.execution.spec.tasks[goes_back_to].id
            return structs.replace(self.recalled, goes_back_to=back)
        fields: dict[str, Any] = {}
        if result.note:
            fields["note"], fields["reused"] = mask(result.note), result.is_from_cache
        if result.finished_at:
            for name, stream in (("stdout", result.stdout), ("stderr", result.stderr)):
                if stream and stream.size:
                    fields[name], fields[f"{name}_path"] = self.tail(stream), stream.path
            for name, text in (
                ("reason", ". ".join(filter(None, [result.reason, result.caveat, result.comment]))),
                ("detail", result.detail),
            ):
                if text:
                    fields[name] = shorten(mask(text), KEPT)
            if result.normalized_output is not None:
                fields["normalized_output"] = shorten(mask(result.normalized_output), 4 * KEPT)
            if result.route is not None:
                fields["route"] = tuple(self.execution.spec.tasks[index].id for index in sorted(result.route))
            if goes_back_to is not None:
                fields["goes_back_to"] = self.execution.spec.tasks[goes_back_to].id
        if self.task.kind == "prompt":
            fields |= agent_fields(self.task)
        return TaskUpdate(
            self.runner.id,
            self.state.id,
            result.status,
            self.lap,
            self.attempt,
            result.started_at,
            result.finished_at,
            exit_code=result.exit_code,
            conversation=result.conversation,
            tool_calls=result.tool_calls,
            usage=result.usage,
            inputs=result.inputs,
            **fields,
        )

    def _own_scope(self) -> Scope:
        return self.scope if self.scope.origins is self.plan.origins else Scope(self, self.plan.origins)

    def _confined(self, path: str) -> Path:
        try:
            return validate_path(path, self.workdir)
        except ValueError as error:
            raise TaskError(str(error).removesuffix(".")) from None


def agent_fields(task: Task) -> dict[str, Any]:
    settings = task.settings
    assert settings.driver and settings.permissions
    return {
        "resolved_driver": settings.driver.type,
        "resolved_model": settings.model,
        "resolved_permissions": dict(settings.permissions),
    }


async def _follow(running: Coroutine[Any, Any, int], stdout: Stream, on_line: Callable[[str], object]) -> int:
    """Await a program while handing on each line that it writes."""
    program: asyncio.Task[int] = asyncio.create_task(running)
    try:
        with open(stdout.path, "ab+", opener=private) as file:
            file.seek(0)
            partial = bytearray()
            while True:
                had_ended = program.done()
                while piece := file.readline():
                    partial += piece
                    if piece.endswith(b"\n"):
                        on_line(partial.decode(errors="replace"))
                        partial.clear()
                        await asyncio.sleep(0)
                if had_ended:
                    if partial:
                        on_line(partial.decode(errors="replace"))
                    return program.result()
                await asyncio.wait([program], timeout=_FOLLOW_SECONDS)
    finally:
        if program.cancel():
            await wait_out(asyncio.ensure_future(asyncio.wait([program])))
