"""The shell, the environment and the terminal, on each platform."""

import os
import select
import sys
import sysconfig
from collections.abc import Mapping
from typing import IO

WINDOWS = sys.platform == "win32"


def shell_argv(script: str, environment: Mapping[str, str]) -> list[str]:
    return [environment.get("PIPELINE_SHELL") or ("sh" if WINDOWS else "/bin/sh"), "-c", script]


def child_environment() -> dict[str, str]:
    """Our own environment, in which `python` and `pip` are this interpreter's and print without delay."""
    environment = dict(os.environ)
    path = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable), environment.get("PATH", os.defpath)]
    environment["PATH"] = os.pathsep.join(dict.fromkeys(path))
    environment.setdefault("PYTHONUNBUFFERED", "1")
    if "matplotlib_inline" in environment.get("MPLBACKEND", ""):  # The kernel sets it, and it works only in a kernel.
        del environment["MPLBACKEND"]
    return environment


def wait_for_input(stream: IO[str], seconds: float) -> bool:
    """Whether to read now. On a terminal, a reader that blocked would swallow a line meant for somebody else."""
    return WINDOWS or not stream.isatty() or bool(select.select([stream], [], [], seconds)[0])
