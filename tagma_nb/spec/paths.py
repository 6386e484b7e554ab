"""Keeping a pipeline's paths inside its workdir."""

import os
from collections.abc import Collection
from pathlib import Path

from .problems import PipelineError


def validate_path(path: str | os.PathLike[str], workdir: str | os.PathLike[str]) -> Path:
    """Resolve `path` against `workdir`, following symlinks. Raises ValueError if it is outside `workdir`."""
    root = Path(os.path.realpath(workdir))
    real = Path(os.path.realpath(root / os.path.expanduser(path)))
    if not real.is_relative_to(root):
        raise ValueError(
            f"`{path}` leads outside the workdir, {root}. To reach it, choose a workdir that holds it: "
            "`--workdir DIR`, or `load_pipeline(..., workdir=DIR)`."
        )
    return real


def existing_folder(workdir: str | os.PathLike[str]) -> Path:
    folder = Path(workdir).expanduser().resolve()
    if not folder.is_dir():
        raise PipelineError.of(f"the workdir {folder} is not a folder. Make it first, or choose another.")
    return folder


def folder_of_modules(modules: Collection[str], workdir: Path, file: Path | None) -> Path:
    """The workdir, unless one of these modules is only beside the pipeline's file."""

    def has(folder: Path, module: str) -> bool:
        name = module.partition(".")[0]
        return (folder / f"{name}.py").is_file() or any((folder / name).glob("*.py"))

    is_beside = file and any(has(file.parent, each) and not has(workdir, each) for each in modules)
    return file.parent.resolve() if file and is_beside else workdir
