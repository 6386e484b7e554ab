"""Asking git about a folder."""

import contextlib
import subprocess
from pathlib import Path


def current_commit(folder: Path) -> str | None:
    """None outside a repository, before its first commit, or without git."""
    if any((each / ".git").exists() for each in (folder, *folder.parents)):
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            command = ["git", "rev-parse", "--verify", "HEAD"]
            return subprocess.run(
                command, cwd=folder, capture_output=True, text=True, timeout=5, check=True
            ).stdout.strip()
    return None
