"""Calling functions in worker processes."""

import asyncio
import contextlib
import functools
import os
import sys
import threading
import weakref
from collections.abc import AsyncIterator, Iterator
from typing import Any, NamedTuple

from ...plugins import Call, TaskError
from ...process import in_thread, wait_out
from ...process.pool import Worker, WorkerLost, WorkerPool
from ...process.tracebacks import user_traceback
from ...spec.problems import TagmaError
from ...store.definitions import is_user_module
from ...store.pickling import dumps, loads
from ..reuse.reach import Reach
from ..reuse.reads import TaskReads
from ..reuse.variable import Variable
from ..workers.main import serve
from ..workers.messages import Displayed, Failed, Invoke, Load, Observed, Printed, Returned, Unload, VariableSet
from ..workers.transport import dump_outgoing, load_returned
from .context import TaskContext

_pool = WorkerPool(serve)


class _Code(NamedTuple):
    """A function as it goes to the workers. It is pickled once for all the items of a task."""

    key: object
    message: Load
    definitions: list[Any]
    versions: list[str]
    """Of the globals that tasks may change."""


class ProcessExecutor:
    def __init__(self) -> None:
        self._code: weakref.WeakKeyDictionary[TaskReads, _Code] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()

    async def execute(self, options: object, work: Call, context: TaskContext) -> Any:
        reach = next(iter(context.host.reads.reaches), None)
        if reach:
            _check_changes(context, reach, reach.written)
        await context.shared(_until_run_ends)
        code, message, definitions = await in_thread(self._pack, work, context)
        async with _worker(context) as worker:
            if worker.loaded is not code.key:
                await in_thread(_load, worker, code)
            reply = await context.on_the_clock(in_thread(_invoke, worker, message, context))
        if reach and isinstance(reply[0], Returned):
            changed = (reach.variables[label] for label in reply[0].changed)
            _check_changes(context, reach, [each for each in changed if each not in reach.written])
        return await in_thread(_unpack, *reply, [*code.definitions, *definitions], context, linger=True)

    def _pack(self, work: Call, context: TaskContext) -> tuple[_Code, Invoke, list[Any]]:
        reads = context.host.reads
        versions = [each.version for each in reads.variables]
        with self._lock, _refusing_unpicklable("its function, or a global that it uses,"):
            code = self._code.get(reads)
            if code is None or code.versions != versions:
                code = self._code[reads] = _pack_code(work, context, versions)
        with _refusing_unpicklable("one of its arguments"):
            arguments, definitions = dump_outgoing((work.arguments, work.keywords))
        return code, Invoke(arguments), definitions


@contextlib.asynccontextmanager
async def _until_run_ends(_: object) -> AsyncIterator[None]:
    yield
    _pool.tell_idle(Unload())


@contextlib.asynccontextmanager
async def _worker(context: TaskContext) -> AsyncIterator[Worker]:
    """Whatever ends the block early ends the worker."""
    wanted = _pool.acquire()
    try:
        if not wanted.done():
            await asyncio.wrap_future(wanted)
            context.host.restart_clock()
        yield wanted.result()
    except WorkerLost as lost:
        raise TaskError(f"its worker process ended: {lost}") from None
    except BaseException:
        if not wanted.cancel():
            await wait_out(in_thread(wanted.result().kill, context.resources.processes.grace))
        raise
    finally:
        if not wanted.cancelled():
            _pool.release(wanted.result())


def _check_changes(context: TaskContext, reach: Reach, changed: list[Variable]) -> None:
    """What a function does to a global stays in its worker."""
    for variable in changed:
        if variable.readers - {reach.root}:
            raise TaskError(
                f"it changes the global `{variable.name}`, which another task reads, and a worker has only a "
                "copy of that. Return the value instead, or write `executor: local`"
            )
        source = getattr(variable.value, "__self__", variable.value)
        if context.host.item is not None and "random" in type(source).__module__.split("."):
            raise TaskError(
                f"every worker has a copy of `{variable.name}`, so items would draw the same numbers. "
                "Make a generator from the item, as in `default_rng(item)`, or write `executor: local`"
            )
    for variable in changed[:1]:
        context.result.add_note(f"its changes to `{variable.name}` stay in the worker")


@contextlib.contextmanager
def _refusing_unpicklable(what: str) -> Iterator[None]:
    try:
        yield
    except TagmaError:
        raise
    except Exception as error:
        raise TaskError(
            f"{what} cannot be pickled, so it cannot go to a worker: {error}. "
            "Make that object inside the function, or write `executor: local`"
        ) from None


def _pack_code(work: Call, context: TaskContext, versions: list[str]) -> _Code:
    spec, reads = context.scope.pipeline.spec, context.host.reads
    function, definitions = dump_outgoing((work.function, dict(_module_globals(reads))))
    folders = [str(spec.code_dir), str(spec.workdir)]
    message = Load(
        function,
        context.run_id,
        context.resources.workdir,
        [os.path.join(each, "") for each in folders],
        [*folders, *sys.path],
        os.getcwd(),
        dict(os.environ),
        uses_display="IPython" in sys.modules and any("display" in each.names for each in reads.reaches),
        watched=[
            label
            for reach in reads.reaches[:1]
            for label, each in reach.variables.items()
            if each.is_tracked or each.may_drift
        ],
    )
    return _Code(object(), message, definitions, versions)


def _module_globals(reads: TaskReads) -> Iterator[tuple[tuple[str, str], Any]]:
    """A worker imports the user's modules afresh, and would miss what the notebook has set in them."""
    for label, variable in (pair for reach in reads.reaches for pair in reach.variables.items()):
        module_name, _, name = label.rpartition(".")
        module = sys.modules.get(module_name)
        if module and is_user_module(module) and name in vars(module) and not variable.hashed.opaque:
            with contextlib.suppress(Exception):  # What cannot be pickled is as the import makes it.
                if not dumps(variable.value).has_sentinel:
                    yield (module_name, name), variable.value


def _load(worker: Worker, code: _Code) -> None:
    worker.send(code.message)
    if failure := worker.receive():
        raise TaskError(failure.reason)
    worker.loaded = code.key


def _invoke(worker: Worker, message: Invoke, context: TaskContext) -> tuple[Returned | Failed, list[bytearray]]:
    worker.send(message)
    while True:
        match reply := worker.receive():
            case Printed(text, stream):
                context.write(text, stream)
            case Displayed(bundle):
                context.display(bundle)
            case Observed(method, arguments, options):
                with contextlib.suppress(OSError, TypeError, ValueError):  # The function is about to meet the same.
                    getattr(context.host.observer, method)(*arguments, **options)
                worker.send(None)
            case VariableSet(name, None):
                os.environ.pop(name, None)
            case VariableSet(name, str(value)):
                os.environ[name] = value
            case _:
                return reply, [worker.receive() for _ in range(reply.buffers if type(reply) is Returned else 0)]


def _unpack(reply: Returned | Failed, buffers: list[bytearray], sent: list[Any], context: TaskContext) -> Any:
    load = functools.partial(load_returned, sent=sent)
    if isinstance(reply, Returned):
        return loads(reply.stream, buffers, load(reply.definitions) if reply.definitions else ())
    with contextlib.suppress(Exception):  # Many exceptions pickle, and do not load.
        context.write(user_traceback(load(reply.traceback)), "stderr")
        context.result.exception = load(reply.exception)
    raise context.result.exception if isinstance(context.result.exception, TaskError) else TaskError(reply.reason)
