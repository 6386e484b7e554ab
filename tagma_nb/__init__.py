"""Pipelines of commands, functions, AI agents and approvals, live in a Jupyter cell."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from .api.cleaning import clean
    from .api.history import runs
    from .api.inbox import inbox
    from .api.pipeline import Pipeline, load_pipeline
    from .api.run import Run, open_run, resume
    from .engine.model.results import NoValue
    from .engine.model.state import TaskState
    from .engine.model.status import AbortReason, RunStatus, Status
    from .evals import evaluate, open_eval
    from .spec.decorator import task
    from .spec.durations import parse_duration
    from .spec.paths import validate_path
    from .spec.problems import PipelineError, Problem, TagmaError
    from .spec.resolved import truncate_for_name
    from .store.folders import generate_run_id
    from .store.logger import Logger, LogRecord
    from .store.memories import Memory
    from .store.streams import clip, tail_lines

__all__ = [
    "AbortReason",
    "LogRecord",
    "Logger",
    "Memory",
    "NoValue",
    "Pipeline",
    "PipelineError",
    "Problem",
    "Run",
    "RunStatus",
    "Status",
    "TagmaError",
    "TaskState",
    "clean",
    "clip",
    "evaluate",
    "generate_run_id",
    "inbox",
    "load_pipeline",
    "open_eval",
    "open_run",
    "parse_duration",
    "resume",
    "runs",
    "tail_lines",
    "task",
    "truncate_for_name",
    "validate_path",
]

# Each name is imported when it is first used, which keeps `%load_ext` and the command line quick.
_MODULES = {
    "api.pipeline": ("Pipeline", "load_pipeline"),
    "api.run": ("Run", "open_run", "resume"),
    "api.cleaning": ("clean",),
    "api.inbox": ("inbox",),
    "api.history": ("runs",),
    "engine.model.results": ("NoValue",),
    "engine.model.state": ("TaskState",),
    "engine.model.status": ("AbortReason", "RunStatus", "Status"),
    "evals": ("evaluate", "open_eval"),
    "store.memories": ("Memory",),
    "spec.decorator": ("task",),
    "spec.durations": ("parse_duration",),
    "spec.paths": ("validate_path",),
    "spec.problems": ("PipelineError", "Problem", "TagmaError"),
    "spec.resolved": ("truncate_for_name",),
    "store.folders": ("generate_run_id",),
    "store.logger": ("Logger", "LogRecord"),
    "store.streams": ("clip", "tail_lines"),
}


def __getattr__(name: str) -> Any:
    if name in ("approvals", "edit", "evals", "plugins", "serve"):
        return import_module(f"{__name__}.{name}")
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: "InteractiveShell") -> None:
    from .notebook.extension import load

    load(shell)
