"""One run's use of a Dask cluster: sending work, following it, and bringing values back."""

import asyncio
import codecs
import contextlib
import functools
import io
import pickle
import uuid
import weakref
from collections.abc import AsyncIterator, Mapping
from typing import Any, TypeAlias

import cloudpickle
import distributed
from dask.sizeof import sizeof

from ...process import in_thread, settle, wait_out
from ...spec.problems import TagmaError
from .. import Call, Context, Elsewhere, Program, TaskError
from . import remote
from .cluster import local_cluster

_Future: TypeAlias = "distributed.Future[Any]"
_POLL_SECONDS = 0.1
_CANCEL_TIMEOUT = 10
_VALUE_LOST = "a value that is needed was lost with its Dask worker. A resume recomputes it"
_WORKER_LOST = "its Dask worker was lost, so it may have run in part. It is repeated only by `retry`"


@contextlib.asynccontextmanager
async def open_session(context: Context) -> AsyncIterator["ClusterSession"]:
    async with contextlib.AsyncExitStack() as stack:
        try:
            client, is_ours = distributed.default_client(), False
        except ValueError:
            client, is_ours = await stack.enter_async_context(local_cluster()), True
        session = ClusterSession(client)
        polling = asyncio.create_task(session.keep_polling())
        try:
            yield session
        finally:
            polling.cancel()
            await in_thread(session.close, is_ours)


class _SubmittedTask:
    """A task that is queued or running on the cluster."""

    def __init__(self, context: Context) -> None:
        loop = asyncio.get_running_loop()
        self.context = context
        self.large_arguments: set[int] = set()
        """The ids of the objects that were scattered for it."""
        self.token = f"{context.task_id}-{uuid.uuid4().hex}".replace("/", "~")[-120:]
        self.future: distributed.Future[Any] | None = None
        self.worker: str | None = None
        self.offsets = [0, 0]
        self.decoders = [codecs.getincrementaldecoder("utf-8")("surrogateescape") for _ in remote.STREAMS]
        self.started: asyncio.Future[None] = loop.create_future()
        self.ended: asyncio.Future[remote.TaskReport] = loop.create_future()

    def update(self, worker: str, polled: remote.PollResult) -> None:
        self.worker = worker
        settle(self.started, None)
        for index, (stream, piece) in enumerate(zip(remote.STREAMS, polled.output, strict=True)):
            self.offsets[index] += len(piece)
            self.context.write(self.decoders[index].decode(piece, final=bool(polled.report)), stream)
        if polled.report:
            settle(self.ended, polled.report)

    def fail(self, why: str) -> None:
        settle(self.started, None)
        settle(self.ended, remote.TaskReport(failure=why))


class ClusterSession:
    def __init__(self, client: distributed.Client) -> None:
        self._client = client
        self._name = uuid.uuid4().hex
        self._submitted: dict[str, _SubmittedTask] = {}
        self._cancelled: set[str] = set()
        self._done: set[str] = set()
        self._tokens: set[str] = set()
        self._wake = asyncio.Event()
        self._remote_values: weakref.WeakSet[Elsewhere] = weakref.WeakSet()
        self._scattered: dict[int, tuple[Any, _Future]] = {}
        self._sending = asyncio.Lock()

    async def execute(self, work: Call | Program, resources: Mapping[str, float], context: Context) -> Any:
        task = _SubmittedTask(context)
        self._submitted[task.token] = task
        try:
            async with self._sending:
                await wait_out(in_thread(self._submit, task, work, resources, asyncio.get_running_loop()))
            self._wake.set()
            await asyncio.shield(task.started)
            report = await context.on_the_clock(asyncio.shield(task.ended))
        except BaseException:
            await wait_out(asyncio.create_task(self._cancel(task)))
            raise
        finally:
            del self._submitted[task.token]
            self._done.add(task.token)
            # A later task or lap may alter an object, so its copy lasts only while some task uses it.
            in_use = {key for other in self._submitted.values() for key in list(other.large_arguments)}
            self._scattered = {key: held for key, held in list(self._scattered.items()) if key in in_use}
        for bundle in report.displays:
            context.display(bundle)
        if report.failure:
            await self._cancel(task)  # Or Dask would go on looking for a worker.
            raise TaskError(report.failure, report.exit_code)
        return report.exit_code if isinstance(work, Program) else await in_thread(self._value, task, report)

    async def keep_polling(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), _POLL_SECONDS if self._submitted else None)
            self._wake.clear()
            try:
                await self._poll()
            except Exception as error:
                for task in self._submitted.values():
                    task.fail(f"the Dask cluster cannot be reached: {error!r}")

    def close(self, cluster_is_stopping: bool) -> None:
        for value in list(self._remote_values) if cluster_is_stopping else ():
            with contextlib.suppress(TagmaError):  # Reading the value later raises the error.
                value.fetch()
        self._scattered.clear()
        with contextlib.suppress(Exception):  # A cluster that is gone needs no cleanup.
            self._client.run(remote.forget, self._name, on_error="ignore")
            for token in self._tokens:
                distributed.Event(token, self._client).clear()

    async def _poll(self) -> None:
        tasks = [task for task in self._submitted.values() if task.future and not task.ended.done()]
        settled = {task: task.future.status for task in tasks if task.future and task.future.done()}
        offsets = {task.token: list(task.offsets) for task in tasks}
        poll_workers = functools.partial(self._client.run, remote.poll, on_error="return")
        done, self._done = self._done, set()
        answers = await in_thread(poll_workers, self._name, offsets, self._cancelled & offsets.keys(), done)
        for task in tasks:
            updates = [
                (worker, polled[task.token])
                for worker, polled in answers.items()
                if isinstance(polled, dict) and task.token in polled
            ]
            if updates:
                task.update(*updates[0])
                if not task.ended.done() and max(map(len, updates[0][1].output)) == remote.MAX_POLL_BYTES:
                    self._wake.set()
            elif task in settled:
                task.fail(await in_thread(_why_no_report, task))
            elif task.worker and task.worker not in answers:
                task.fail(_WORKER_LOST)

    async def _cancel(self, task: _SubmittedTask) -> None:
        """Returns once the task's command and its descendants have ended."""
        if task.future is None:
            return
        self._cancelled.add(task.token)
        self._wake.set()
        with contextlib.suppress(Exception):
            await in_thread(task.future.cancel)
        await asyncio.wait([task.ended], timeout=_CANCEL_TIMEOUT)

    def _submit(
        self,
        task: _SubmittedTask,
        work: Call | Program,
        resources: Mapping[str, float],
        loop: asyncio.AbstractEventLoop,
    ) -> None:
        if resources:
            self._check_resources(resources)
        packed, futures = self._pack(work, task)
        module = getattr(work.function, "__module__", None) if isinstance(work, Call) else None
        request = remote.WorkRequest(
            self._name, task.token, str(task.context.workdir), None if module == "__main__" else module, packed
        )
        future = self._client.submit(
            remote.execute, request, *futures, key=task.token, resources=dict(resources) or None
        )
        future.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(self._wake.set))
        task.future = future
        self._tokens.add(task.token)

    def _check_resources(self, wanted: Mapping[str, float]) -> None:
        """A cluster with no workers may be about to get some."""
        offers = [worker["resources"] for worker in self._client.scheduler_info(-1)["workers"].values()]
        if offers and not any(all(offer.get(name, 0) >= amount for name, amount in wanted.items()) for offer in offers):
            raise TaskError(f"no Dask worker has the resources {dict(wanted)}. Start one with `--resources`")

    def _pack(self, work: Call | Program, task: _SubmittedTask) -> tuple[bytes, list[_Future]]:
        """Pickle the work. Values that are large, or already on the cluster, are passed as futures."""
        client, futures = self._client, list[Any]()
        given = [*work.arguments, *work.keywords.values()] if isinstance(work, Call) else []
        task.large_arguments = large = {
            id(each) for each in given if not isinstance(each, Elsewhere) and sizeof(each) >= remote.LARGE_VALUE_BYTES
        }

        def reference(value: Any) -> Any:
            if isinstance(value, Elsewhere):
                handle = value.handle
                if not (isinstance(handle, distributed.Future) and handle.client is client):
                    return [handle if isinstance(handle, list) else value.fetch()]
            elif id(value) in large:
                handle = self._scatter(value)
            else:
                return None
            futures.append(handle)
            return len(futures) - 1

        class Packer(cloudpickle.Pickler):  # type: ignore[misc]
            persistent_id = staticmethod(reference)

        try:
            Packer(packed := io.BytesIO()).dump(work)
        except TagmaError:
            raise
        except Exception as error:
            raise TaskError(
                f"its function or a value that it is given cannot be pickled, so it cannot go to a worker: {error}. "
                "Make that object inside the function, or use `executor: local`"
            ) from None
        return packed.getvalue(), futures

    def _scatter(self, value: Any) -> _Future:
        """Scatter a value once for all the items of a task."""
        key = id(value)
        held = self._scattered.get(key)
        if held is None or held[1].status != "finished":
            held = self._scattered[key] = value, self._client.scatter([value], hash=False)[0]
        return held[1]

    def _value(self, task: _SubmittedTask, report: remote.TaskReport) -> Any:
        if report.value is not None:
            return pickle.loads(report.value)
        self._tokens.discard(task.token)  # Otherwise Dask would silently recompute a lost value.
        value = Elsewhere(report.description, task.future, _fetch, _is_available)
        self._remote_values.add(value)
        return value


def _is_available(future: _Future) -> bool:
    """A worker's report can arrive before the scheduler marks the future as finished."""
    return future.status in ("finished", "pending")


def _fetch(future: _Future) -> Any:
    try:
        return future.result()
    except remote.DuplicateExecution:
        raise TagmaError(_VALUE_LOST) from None
    except (Exception, asyncio.CancelledError) as error:
        raise TagmaError(f"a value could not be fetched from the Dask cluster: {error!r}") from None


def _why_no_report(task: _SubmittedTask) -> str:
    assert task.future
    if task.future.status != "error":
        if task.future.cancelled():
            return "Dask cancelled it: the cluster has gone, or a value that it needs was lost"
        return _WORKER_LOST
    error = task.future.exception()
    if isinstance(error, remote.DuplicateExecution) and error.args != (task.token,):
        return _VALUE_LOST
    if isinstance(error, remote.DuplicateExecution | distributed.KilledWorker):
        return _WORKER_LOST
    return f"Dask could not run it: {error!r}. Each worker needs tagma_nb, and the libraries that the task uses"
