"""A local cluster for one run."""

import asyncio
import contextlib
import logging
import os
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import dask
import distributed
from dask.system import CPU_COUNT

from ...process import Family, child_environment, in_thread, wait_out
from ...store.streams import tail_lines
from .. import Context, TaskError

_PATIENCE = 120


@contextlib.asynccontextmanager
async def local_cluster(context: Context) -> AsyncIterator[distributed.Client]:
    """Its workers are children like any other: they need no `__main__` guard, and die if we are killed.

    Whoever reaches a scheduler can run code on it, and a hub has other users. So it has certificates of its own.
    """
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="tagma-dask-", ignore_cleanup_errors=True))
        )
        starting = in_thread(_start_scheduler)
        stack.push_async_callback(lambda: wait_out(asyncio.ensure_future(_stop_scheduler(starting))))
        cluster, client = await asyncio.shield(starting)
        family, log = Family(), context.log_dir / "dask-workers.log"
        family.grace = 0.5
        stack.push_async_callback(family.close, sweep=True)
        env = child_environment() | {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
        }
        argv = _worker_command(cluster, folder)
        workers = asyncio.create_task(
            family.run(argv, cwd=os.getcwd(), env=env, stdin=None, stdout=str(log), stderr=str(log))
        )
        stack.push_async_callback(_end, workers)
        deadline = asyncio.get_running_loop().time() + _PATIENCE
        while len(await in_thread(client.nthreads)) < CPU_COUNT:
            if (await asyncio.wait([workers], timeout=0.05))[0] or asyncio.get_running_loop().time() > deadline:
                raise TaskError(f"Dask's workers did not start: {tail_lines(log.read_text('utf-8', 'replace'), 1)}")
        yield client


def _start_scheduler() -> tuple[distributed.LocalCluster, distributed.Client]:
    with dask.config.set({"distributed.scheduler.http.routes": []}):
        cluster = distributed.LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            security=True,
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


def _worker_command(cluster: distributed.LocalCluster, folder: Path) -> list[str]:
    security: Any = cluster.security
    pems = {"ca-file": security.tls_ca_file, "cert": security.tls_worker_cert, "key": security.tls_worker_key}
    for name, pem in pems.items():
        (folder / name).write_text(pem)
    return [
        *(sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address),
        *(f"--nworkers={CPU_COUNT}", "--nthreads=1", "--memory-limit=0", f"--local-directory={folder}"),
        *("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"),
        *(f"--tls-{name}={folder / name}" for name in pems),
    ]
