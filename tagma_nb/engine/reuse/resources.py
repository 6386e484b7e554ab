"""What a task uses beyond its arguments, and what tasks may change: files, environment variables and some globals.

A resource is named `KIND:NAME`. A path inside the workdir is relative, so that the workdir can be moved.

| Kind | Its version |
|---|---|
| `path` | The contents of a file, or of all in a folder |
| `list`, `glob` | The names in a folder, or that a pattern matches |
| `env` | The value of an environment variable of this process |
| `cwd` | The folder that this process takes relative paths from |
| `var` | A global that tasks may change |
"""

import fnmatch
import functools
import glob
import os
import tempfile
from collections.abc import Callable, Container, Iterable, Mapping
from pathlib import Path

from ...process.observing import ALL_VARIABLES
from ...process.tracebacks import is_installed
from .command_words import DIFFERS_BY_SHELL
from .files import listing_version, matches, path_version
from .hashing import hash_text
from .reach import ReachIndex

UNKNOWN = "?"
"""The version of something that is not here to look at, such as a notebook's variable in a terminal."""
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/", "/lib/", "/bin/", "/sbin/", "/run/", "/var/cache/")


class Resources:
    def __init__(self, workdir: Path, reaches: ReachIndex) -> None:
        self.left: dict[str, str] = {}
        """The version in which the earlier run's own tasks left each resource. Finding it so is not an edit."""
        self.seen: set[str] = set()
        """The files and folders that this run's results depend on."""
        self.modified: set[str] = set()
        """The paths that this run's tasks have changed."""
        self.seen_written: set[str] = set()
        """Those of `modified` that a task was seen to write. The rest only changed while a task that names them ran."""
        self.function_products: set[str] = set()
        """The files that this run's functions have written."""
        self.left_variables: dict[str, str] = {}
        """The version in which this run's tasks have left each variable."""
        self._workdir = os.path.join(workdir, "")
        self._reaches = reaches

    def of_path(self, path: str, kind: str = "path") -> str | None:
        """The resource for an absolute path; or None for a file of the system, of a library or of our own."""
        folder = os.path.join(path, "")
        if folder.startswith(self._workdir):
            name = path[len(self._workdir) :].replace(os.sep, "/") or "."
            return (
                None if name.startswith(".tagma") or "__pycache__" in name or is_installed(path) else f"{kind}:{name}"
            )
        is_too_wide = self._workdir.startswith(folder) or folder in _wide_folders()
        is_hidden_in_home = path.startswith(os.path.join(_wide_folders()[0], "."))
        return (
            None
            if is_too_wide or is_hidden_in_home or folder.startswith(_SYSTEM_FOLDERS) or is_installed(path)
            else f"{kind}:{path}"
        )

    def absolute(self, resource: str) -> str:
        name = resource.partition(":")[2]
        return os.path.normpath(
            os.path.join(glob.escape(self._workdir) if resource.startswith("glob:") else self._workdir, name)
        )

    def version(self, resource: str) -> str:
        kind, _, name = resource.partition(":")
        if kind == "path":
            return path_version(self.absolute(resource))
        if kind == "list":
            return listing_version(self.absolute(resource))
        if kind == "glob":
            return hash_text([path.removeprefix(self._workdir) for path in matches(self.absolute(resource))])
        if kind == "env" and name == ALL_VARIABLES:
            return hash_text(sorted(os.environ.keys() - DIFFERS_BY_SHELL))
        if kind == "env":
            return hash_text(os.environ.get(name))
        if kind == "cwd":
            return os.path.join(os.getcwd(), "").removeprefix(self._workdir)
        variable = self._reaches.by_name.get(name)
        return variable.version if variable and variable.hashed else UNKNOWN

    def first_change(self, seen: Mapping[str, str], version: Callable[[str], str] | None = None) -> str | None:
        """The first resource that is neither as it was `seen` nor as the earlier run's own tasks left it."""
        version = version or self.version
        return next(
            (each for each, was in seen.items() if version(each) not in (was, UNKNOWN, self.left.get(each))), None
        )

    def is_change_gone(self, resource: str) -> bool:
        """Whether a variable is no longer as the earlier run's tasks left it. A client's counters are no loss."""
        variable = self._reaches.by_name.get(resource.removeprefix("var:"))
        return not (variable and variable.hashed.opaque) and self.version(resource) != self.left.get(resource)

    def note_used(self, resources: Iterable[str]) -> None:
        self.seen.update(each for each in resources if each.startswith(("path:", "list:", "glob:")))

    def note_modified(self, resource: str) -> None:
        self.modified.add(resource)
        self.left.pop(resource, None)

    def was_written(self, path: Path) -> bool:
        return self.of_path(str(path)) in self.seen_written

    def left_by_this_run(self) -> dict[str, str]:
        """The present version of each resource that a task has read, and that tasks have changed something in."""
        paths = [self.absolute(each) for each in list(self.modified) if each.startswith("path:")]
        folders = {str(folder) for path in paths for folder in Path(path).parents}

        def is_affected(resource: str) -> bool:
            path = self.absolute(resource)
            if resource.startswith("glob:"):
                return any(fnmatch.fnmatch(each, path.replace("**" + os.sep, "*")) for each in paths)
            return resource in self.modified or path in folders

        return {
            each: self.version(each) for each in list(self.seen) if paths and is_affected(each)
        } | self.left_variables

    def describe(self, resource: str, seen: Container[str] = ()) -> str:
        """For "X changed"."""
        kind, _, name = resource.partition(":")
        if kind == "glob":
            new = (
                each for path in matches(self.absolute(resource)) if (each := self.of_path(path)) and each not in seen
            )
            return self.describe(added) if (added := next(new, None)) else f"what `{name}` matches"
        if kind == "env":
            return "the list of environment variables" if name == ALL_VARIABLES else f"the environment variable {name}"
        return {"list": f"the list of files in `{name}`", "cwd": "the current folder"}.get(kind, f"`{name}`")


@functools.cache
def _wide_folders() -> tuple[str, ...]:
    """The home folder first. A command that names one of these does not depend on all that is in it."""
    folders = (os.path.expanduser("~"), tempfile.gettempdir(), "/", "/tmp", "/var", "/opt", "/mnt", "/home")
    return tuple(os.path.join(folder, "") for folder in folders)
