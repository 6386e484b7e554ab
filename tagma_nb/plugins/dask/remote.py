"""What runs on a Dask worker. A task's output goes to files here, and the session collects it by polling."""

import asyncio
import contextlib
import contextvars
import inspect
import io
import os
import pickle
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import distributed
from dask.sizeof import sizeof
from distributed.utils import thread_state  # type: ignore[attr-defined]

from ...process import ProcessGroup, StartError, capture, child_environment, figures
from ...process.tracebacks import users_traceback
from .. import Call, Program
from ..modules import import_from

LARGE = 1024**2
"""A value of this many bytes stays on the workers."""
MOST_A_POLL = 4 * 1024**2
STREAMS = ("stdout", "stderr")
_ORPHANED_SECONDS = 120


@dataclass(repr=False)
class Order:
    """Dask logs the arguments of a task that raises, and these may hold secrets."""

    session: str
    token: str
    workdir: str
    module: str | None
    work: bytes


@dataclass
class TaskReport:
    value: bytes | None = None
    """Pickled, unless it is large."""
    description: str = ""
    failure: str | None = None
    exit_code: int | None = None
    displays: list[Mapping[str, Any]] = field(default_factory=list)


class News(NamedTuple):
    output: list[bytes]
    report: TaskReport | None
    """Given once the task has ended and all its output has been."""


class Repeated(Exception):
    """Dask is running this again, since the worker that had it is gone."""


class _Session:
    def __init__(self) -> None:
        self.folder = tempfile.TemporaryDirectory(prefix="tagma-output-", ignore_cleanup_errors=True)
        self.processes = ProcessGroup()
        self.tasks: dict[str, _Task] = {}
        self.cancelled: set[str] = set()
        self.heard_at = time.monotonic()
        self.variables: set[str] = set()
        self.undo = contextlib.ExitStack()
        self.undo.enter_context(capture.capturing())


class _Task:
    """It is also the sink of what its function prints."""

    def __init__(self, session: _Session, token: str) -> None:
        self.session, self.token = session, token
        self.paths = [Path(session.folder.name, f"{token}.{name}") for name in STREAMS]
        for path in self.paths:
            path.touch()
        self.report, self.has_ended = TaskReport(), False

    @property
    def is_unwanted(self) -> bool:
        return self.token in self.session.cancelled or time.monotonic() > self.session.heard_at + _ORPHANED_SECONDS

    def write(self, text: str, stream: str) -> None:
        if not self.has_ended:
            with self.paths[STREAMS.index(stream)].open("ab") as file:
                file.write(text.encode(errors="replace"))

    def display(self, bundle: Mapping[str, Any]) -> None:
        self.report.displays = [*self.report.displays[-19:], bundle]


_sessions: dict[tuple[str, str], _Session] = {}
"""By worker too, since several may share a process."""
_lock = threading.Lock()


def carry_out(order: Order, *values: Any) -> Any:
    begun = distributed.Event(order.token)
    if begun.is_set():
        raise Repeated(order.token)
    begun.set()
    session = _session(distributed.get_worker().address, order.session)
    session.heard_at = time.monotonic()
    task = session.tasks[order.token] = _Task(session, order.token)
    try:
        work = _unpack(order, values)
        if task.is_unwanted:
            return None
        return asyncio.run(_run(work, task)) if isinstance(work, Program) else _call(work, task)
    except Exception as error:
        task.report.failure = str(error) if isinstance(error, StartError) else f"the worker cannot load it: {error!r}"
        task.report.exit_code = getattr(error, "exit_code", None)
        return None
    finally:
        task.has_ended = True


def poll(
    name: str, offsets: Mapping[str, list[int]], cancelled: set[str], done: set[str], dask_worker: Any
) -> dict[str, News]:
    session = _session(dask_worker.address, name)
    session.heard_at = time.monotonic()
    session.cancelled |= cancelled
    for task in filter(None, (session.tasks.pop(token, None) for token in done)):
        for path in task.paths:
            with contextlib.suppress(OSError):
                path.unlink()
    return {token: _news(task, offsets[token]) for token, task in list(session.tasks.items()) if token in offsets}


async def forget(name: str, dask_worker: Any) -> None:
    if session := _sessions.pop((dask_worker.address, name), None):
        session.cancelled |= session.tasks.keys()
        await session.processes.close(sweep=False)
        session.undo.close()
        session.folder.cleanup()
        for variable in session.variables:
            os.environ.pop(variable, None)


def _session(address: str, name: str) -> _Session:
    with _lock:
        if (address, name) not in _sessions:
            _sessions[address, name] = _Session()
        return _sessions[address, name]


def _news(task: _Task, offsets: list[int]) -> News:
    had_ended, output = task.has_ended, []
    for path, offset in zip(task.paths, offsets, strict=True):
        with path.open("rb") as file:
            file.seek(offset)
            output.append(file.read(MOST_A_POLL))
    return News(output, task.report if had_ended and all(len(each) < MOST_A_POLL for each in output) else None)


def _unpack(order: Order, values: tuple[Any, ...]) -> Call | Program:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, part: Any) -> Any:
            return values[part] if isinstance(part, int) else part[0]

    if order.workdir not in sys.path:
        sys.path.insert(0, order.workdir)  # It stays, since Dask itself unpickles values of the workdir's classes.
    if order.module:
        with contextlib.suppress(ImportError):  # If so, the function has come by value, or the load says so.
            import_from(Path(order.workdir), order.module)
    work: Call | Program = Unpacker(io.BytesIO(order.work)).load()
    return work


async def _run(program: Program, task: _Task) -> None:
    if not program.cwd.is_dir():
        raise StartError(f"the worker has no folder {program.cwd}. Commands need the workdir at the same path there")
    env = {**child_environment(), **program.env}
    stdout, stderr = map(str, task.paths)
    running = asyncio.create_task(
        task.session.processes.run(
            program.argv, cwd=str(program.cwd), env=env, stdin=None, stdout=stdout, stderr=stderr
        )
    )
    while not (await asyncio.wait([running], timeout=0.02))[0]:
        if task.is_unwanted and not running.cancelling():
            task.session.processes.grace = 1
            running.cancel()
    task.report.exit_code = None if running.cancelled() else running.result()


def _call(call: Call, task: _Task) -> Any:
    """On a thread of its own, so that a call that is abandoned does not keep the worker's."""
    task.session.variables |= call.env.keys() - os.environ.keys()
    os.environ.update(call.env)
    outcome: list[Any] = [None]
    thread = threading.Thread(
        target=contextvars.copy_context().run, args=(_make, call, task, dict(vars(thread_state)), outcome), daemon=True
    )
    thread.start()
    while thread.is_alive() and not task.is_unwanted:
        thread.join(0.05)
    return outcome[0]


def _make(call: Call, task: _Task, dasks_state: dict[str, Any], outcome: list[Any]) -> None:
    vars(thread_state).update(dasks_state)  # `get_worker()` and the like look there, and in the context.
    figures.separate_figures()
    capture.divert_streams()
    capture.current.set(task)
    try:
        value = call.function(*call.arguments, **call.keywords)
        value = asyncio.run(value) if inspect.iscoroutine(value) else value
        figures.show_open_figures(task)
    except BaseException as error:
        task.write(users_traceback(error), "stderr")
        task.report.failure = f"{type(error).__name__}: {error}".removesuffix(": ")
        return
    try:
        if sizeof(value) < LARGE:
            task.report.value = cloudpickle.dumps(value)
        else:
            cloudpickle.dumps(value, 5, buffer_callback=lambda _: None)  # Only a test: it copies no array.
            outcome[0], task.report.description = value, f"{type(value).__name__} of {sizeof(value) / 1e6:,.0f} MB"
    except Exception as error:
        task.report.failure = (
            f"its value cannot be pickled, so it cannot leave the worker: {error}. Use `executor: local`"
        )
