"""The workers of a local cluster: `python -m tagma_nb.plugins.dask.workers ADDRESS FOLDER`."""

import asyncio
import pickle
import sys
from pathlib import Path
from typing import Any

import dask
import distributed
from dask.system import CPU_COUNT


async def _work(scheduler: str, folder: Path) -> None:
    dask.config.set({"distributed.worker.http.routes": []})
    options: dict[str, Any] = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "dashboard": False,
        "local_directory": str(folder),
    }
    security = pickle.loads((folder / "security").read_bytes())
    nannies = [
        distributed.Nanny(scheduler, nthreads=1, memory_limit=0, security=security, **options) for _ in range(CPU_COUNT)
    ]
    await asyncio.gather(*nannies)
    await asyncio.gather(*(nanny.finished() for nanny in nannies))


if __name__ == "__main__":
    asyncio.run(_work(sys.argv[1], Path(sys.argv[2])))
