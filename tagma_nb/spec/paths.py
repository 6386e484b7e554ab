"""Keeping a pipeline's paths inside its workdir."""

import os
from pathlib import Path


def validate_path(path: str | os.PathLike[str], workdir: str | os.PathLike[str]) -> Path:
    """`path`, taken from `workdir` and with its links followed. Raises ValueError if that lies outside `workdir`."""
    root = Path(os.path.realpath(workdir))
    real = Path(os.path.realpath(root / os.path.expanduser(path)))
    if not real.is_relative_to(root):
        raise ValueError(
            f"`{path}` leads outside the workdir, {root}. To reach it, choose a workdir that holds it: "
            "`--workdir DIR`, or `load_pipeline(..., workdir=DIR)`."
        )
    return real
