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
from ...process.tracebacks import error_summary, user_traceback
from .. import Call, Program
from ..modules import import_from

LARGE_VALUE_BYTES = 1024**2
"""A value of this many bytes stays on the workers."""
MAX_POLL_BYTES = 4 * 1024**2
STREAMS = ("stdout", "stderr")
_ORPHANED_SECONDS = 120


@dataclass(repr=False)
class WorkRequest:
    """A task for a worker. It has no repr, because Dask logs a failed task's arguments, which may hold secrets."""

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


class PollResult(NamedTuple):
    output: list[bytes]
    report: TaskReport | None
    """Set once the task has ended and all its output has been sent."""


class DuplicateExecution(Exception):
    """Dask is running this again, since the worker that had it is gone."""


class _Session:
    def __init__(self) -> None:
        self.folder = tempfile.TemporaryDirectory(prefix="tagma-output-", ignore_cleanup_errors=True)
        self.processes = ProcessGroup()
        self.tasks: dict[str, _Task] = {}
        self.cancelled: set[str] = set()
        self.last_contact_at = time.monotonic()
        self.variables: set[str] = set()
        self.cleanup = contextlib.ExitStack()
        self.cleanup.enter_context(capture.capturing())


class _Task:
    """A task on this worker. It is also the sink for what its function prints."""

    def __init__(self, session: _Session, token: str) -> None:
        self.session, self.token = session, token
        self.paths = [Path(session.folder.name, f"{token}.{name}") for name in STREAMS]
        for path in self.paths:
            path.touch()
        self.report, self.has_ended = TaskReport(), False

    @property
    def should_stop(self) -> bool:
        return (
            self.token in self.session.cancelled or time.monotonic() > self.session.last_contact_at + _ORPHANED_SECONDS
        )

    def write(self, text: str, stream: str) -> None:
        if not self.has_ended:
            with self.paths[STREAMS.index(stream)].open("ab") as file:
                file.write(text.encode(errors="replace"))

    def display(self, bundle: Mapping[str, Any]) -> None:
        self.report.displays = [*self.report.displays[-19:], bundle]


_sessions: dict[tuple[str, str], _Session] = {}
"""Keyed by worker address and session name, since several workers may share a process."""
_lock = threading.Lock()


def execute(request: WorkRequest, *values: Any) -> Any:
    started = distributed.Event(request.token)
    if started.is_set():
        raise DuplicateExecution(request.token)
    started.set()
    session = _session(distributed.get_worker().address, request.session)
    session.last_contact_at = time.monotonic()
    task = session.tasks[request.token] = _Task(session, request.token)
    try:
        work = _unpack(request, values)
        if task.should_stop:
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
) -> dict[str, PollResult]:
    session = _session(dask_worker.address, name)
    session.last_contact_at = time.monotonic()
    session.cancelled |= cancelled
    for task in filter(None, (session.tasks.pop(token, None) for token in done)):
        for path in task.paths:
            with contextlib.suppress(OSError):
                path.unlink()
    return {token: _poll_task(task, offsets[token]) for token, task in list(session.tasks.items()) if token in offsets}


async def forget(name: str, dask_worker: Any) -> None:
    if session := _sessions.pop((dask_worker.address, name), None):
        session.cancelled |= session.tasks.keys()
        await session.processes.close()
        session.cleanup.close()
        session.folder.cleanup()
        for variable in session.variables:
            os.environ.pop(variable, None)


def _session(address: str, name: str) -> _Session:
    with _lock:
        if (address, name) not in _sessions:
            _sessions[address, name] = _Session()
        return _sessions[address, name]


def _poll_task(task: _Task, offsets: list[int]) -> PollResult:
    had_ended, output = task.has_ended, []
    for path, offset in zip(task.paths, offsets, strict=True):
        with path.open("rb") as file:
            file.seek(offset)
            output.append(file.read(MAX_POLL_BYTES))
    return PollResult(output, task.report if had_ended and all(len(each) < MAX_POLL_BYTES for each in output) else None)


def _unpack(request: WorkRequest, values: tuple[Any, ...]) -> Call | Program:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, part: Any) -> Any:
            return values[part] if isinstance(part, int) else part[0]

    if request.workdir not in sys.path:
        sys.path.insert(0, request.workdir)  # It stays, since Dask itself unpickles values of the workdir's classes.
    if request.module:
        with contextlib.suppress(ImportError):  # The function may be pickled by value. If not, loading fails.
            import_from(Path(request.workdir), request.module)
    work: Call | Program = Unpacker(io.BytesIO(request.work)).load()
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
        if task.should_stop and not running.cancelling():
            task.session.processes.grace = 1
            running.cancel()
    task.report.exit_code = None if running.cancelled() else running.result()


def _call(call: Call, task: _Task) -> Any:
    """Call on a separate thread, so that an abandoned call does not occupy the worker's thread."""
    task.session.variables |= call.env.keys() - os.environ.keys()
    os.environ.update(call.env)
    outcome: list[Any] = [None]
    thread = threading.Thread(
        target=contextvars.copy_context().run,
        args=(_call_function, call, task, dict(vars(thread_state)), outcome),
        daemon=True,
    )
    thread.start()
    while thread.is_alive() and not task.should_stop:
        thread.join(0.05)
    return outcome[0]


def _call_function(call: Call, task: _Task, dask_state: dict[str, Any], outcome: list[Any]) -> None:
    vars(thread_state).update(dask_state)  # `get_worker()` and the like look there, and in the context.
    figures.separate_figures()
    capture.divert_streams()
    capture.current.set(task)
    try:
        value = call.function(*call.arguments, **call.keywords)
        value = asyncio.run(value) if inspect.iscoroutine(value) else value
        figures.show_open_figures(task)
    except BaseException as error:
        task.write(user_traceback(error), "stderr")
        task.report.failure = error_summary(error)
        return
    try:
        if sizeof(value) < LARGE_VALUE_BYTES:
            task.report.value = cloudpickle.dumps(value)
        else:
            cloudpickle.dumps(value, 5, buffer_callback=lambda _: None)  # Only checks that it pickles; copies no array.
            outcome[0], task.report.description = value, f"{type(value).__name__} of {sizeof(value) / 1e6:,.0f} MB"
    except Exception as error:
        task.report.failure = (
            f"its value cannot be pickled, so it cannot leave the worker: {error}. Use `executor: local`"
        )
