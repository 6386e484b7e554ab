"""A local cluster for one run."""

import asyncio
import contextlib
import logging
import os
import pickle
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

import dask
import distributed
from dask.system import CPU_COUNT

from ...process import ProcessGroup, child_environment, in_thread, wait_out
from ...store.streams import tail_lines
from .. import TaskError
from .security import Security

_STARTUP_TIMEOUT = 120


@contextlib.asynccontextmanager
async def local_cluster() -> AsyncIterator[distributed.Client]:
    """Its workers are children like any other: they need no `__main__` guard, and die if we are killed."""
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="tagma-dask-", ignore_cleanup_errors=True))
        )
        starting = in_thread(_start_scheduler)
        stack.push_async_callback(lambda: wait_out(asyncio.ensure_future(_stop_scheduler(starting))))
        cluster, client = await asyncio.shield(starting)
        processes, log = ProcessGroup(), folder / "workers.log"
        processes.grace = 0.5
        stack.push_async_callback(processes.close)
        env = child_environment() | {"PYTHONPATH": os.pathsep.join(sys.path)}
        (folder / "security").write_bytes(pickle.dumps(cluster.security))
        argv = [sys.executable, "-m", f"{__package__}.workers", cluster.scheduler_address, str(folder)]
        workers = asyncio.create_task(
            processes.run(argv, cwd=os.getcwd(), env=env, stdin=None, stdout=str(log), stderr=str(log))
        )
        stack.push_async_callback(_end, workers)
        deadline = asyncio.get_running_loop().time() + _STARTUP_TIMEOUT
        while len(await in_thread(client.nthreads)) < CPU_COUNT:
            if (await asyncio.wait([workers], timeout=0.05))[0] or asyncio.get_running_loop().time() > deadline:
                raise TaskError(f"Dask's workers did not start: {tail_lines(log.read_text('utf-8', 'replace'), 1)}")
        yield client


def _start_scheduler() -> tuple[distributed.LocalCluster, distributed.Client]:
    with dask.config.set({"distributed.scheduler.http.routes": []}):
        cluster = distributed.LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            security=Security.temporary(),
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
    return cluster, distributed.Client(cluster, set_as_default=False)


async def _stop_scheduler(starting: "asyncio.Future[tuple[distributed.LocalCluster, distributed.Client]]") -> None:
    cluster, client = await starting
    await in_thread(client.close)
    await in_thread(cluster.close)


async def _end(workers: "asyncio.Task[int]") -> None:
    workers.cancel()
    await asyncio.wait([workers])
