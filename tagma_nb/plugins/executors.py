"""The built-in executors."""

from typing import Any

from pydantic import Field

from . import Call, Context, PluginOptions, Program
from .extras import missing_extra


class Local:
    """Runs functions on threads of this process, and commands as its children. This is the default."""


class Process:
    """Runs functions in worker processes, one for each core, which stay warm between runs."""

    class Options(PluginOptions):
        pass


class Dask:
    """Runs them on the notebook's Dask cluster; or, if there is none, on a local one that lasts for the run."""

    class Options(PluginOptions):
        resources: dict[str, float] = Field({}, description="What a worker must have free, such as `{GPU: 1}`.")

    def lacks(self, *_: object) -> str | None:
        return missing_extra("dask", "distributed", "cryptography")

    async def execute(self, options: Options, work: Call | Program, context: Context) -> Any:
        from .dask.session import open_session

        return await (await context.shared(open_session)).execute(work, options.resources, context)
