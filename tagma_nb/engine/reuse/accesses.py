"""The files, environment variables and globals that one attempt reads and writes."""

import contextlib
import os
import shlex
import tempfile
from collections.abc import Callable, Container, Iterable
from itertools import islice

from ...store.masking import Masker
from .command_words import DIFFERS_BY_SHELL, CommandWords, named_by, paths_in_text
from .files import ABSENT, is_folder, matches, write_stamp
from .path_texts import could_be_path, looks_like_path
from .resources import Resources
from .variable import Variable

_MAX_ABSENT_NAMES = 64
_MAX_SCRIPT_BYTES = 256 * 1024


class Accesses:
    """An `Observer`. Its methods block."""

    is_partly_unobserved = False
    """The function uses a library that opens files unseen."""

    def __init__(self, resources: Resources, mask: Masker) -> None:
        self.seen: dict[str, str] = {}
        self._resources, self._mask = resources, mask
        self._stamps: dict[str, object] = {}
        """Of the paths that were named. Whether they are read or written is known only afterwards."""
        self._opened: set[str] = set()
        self._sources: set[str] = set()
        self._in_scripts: set[str] = set()
        """The paths that only a script mentions. One that changes may be a log, so it is no product."""
        self._targets: dict[str, bool] = {}
        """The paths that it writes, each with whether that is its product."""
        self._variables: dict[Variable, str | None] = {}
        self._set_variables: set[str] = set()

    def on_read(self, path: str) -> None:
        if (resource := self._of(path)) and resource not in self._targets:
            self._opened.add(resource)
            self._see(resource, path)

    def on_write(self, path: str, *, is_incidental: bool = False) -> None:
        if resource := self._of(path):
            self._targets[resource] = not is_incidental
            self._resources.seen_written.add(resource)
            self._resources.note_modified(resource)

    def on_append(self, path: str) -> None:
        """Most such files are logs. But adding to what a function of this run has written makes a new version of it."""
        is_product = self._of(path) in self._resources.function_products
        if is_product:
            self.on_read(path)
        self.on_write(path, is_incidental=not is_product)

    def on_list(self, folder: str) -> None:
        if resource := self._of(folder, "list"):
            self._see(resource, folder)

    def on_glob(self, pattern: str) -> None:
        if resource := self._of(pattern, "glob"):
            self._see(resource, pattern)

    def on_program(self, words: list[str], cwd: str | None) -> None:
        line = words[-1] if len(words) == 1 or words[-2:-1] == ["-c"] else shlex.join(words)
        self.name_words(named_by(line, os.path.abspath(cwd or "."), os.environ))

    def on_variable(self, name: str) -> None:
        if name not in DIFFERS_BY_SHELL:
            self._see(f"env:{name}")

    def on_variable_set(self, name: str) -> None:
        self._set_variables.add(f"env:{name}")

    def name_words(self, words: CommandWords, own_variables: Container[str] = (), *, reads_only: bool = False) -> None:
        for path in () if reads_only else words.appended:
            self.on_append(path)
        for path in () if reads_only else words.written:
            if path in words.paths:
                self.on_read(path)
            self.on_write(path)
        for path in words.paths:
            self.name_path(path)
        for path in filter(os.path.isfile, words.scripts):
            self._name_script(path, words.folders)
        for pattern in words.patterns:
            self.name_pattern(pattern)
        for name in words.variables:
            if name not in own_variables:
                self.on_variable(name)

    def name_path(self, path: str) -> None:
        if (resource := self._of(path)) and resource not in self.seen:
            self._stamps[resource] = stamp = write_stamp(path)
            self._see(resource, path, None if stamp else ABSENT)

    def name_pattern(self, pattern: str) -> None:
        self.on_glob(pattern)
        for path in matches(pattern):
            self.name_path(path)

    def name_source(self, pattern: str, paths: Iterable[str]) -> None:
        """One of a cache's `sources`. All of a folder counts, whichever of its files the task is seen to open."""
        self.on_glob(pattern)
        for path in paths:
            if resource := self._of(path):
                self._sources.add(resource)
                self._see(resource)

    def name_strings(
        self, strings: Iterable[str], *, counts_absent: Callable[[str], bool], beside: "Accesses | None" = None
    ) -> None:
        """The paths among a function's constants or arguments. A name may be meant inside a folder that is named."""
        texts = [
            os.path.expanduser(text) for text in dict.fromkeys(strings) if could_be_path(text) and text.strip("./\\ *")
        ]
        absent = []
        for text in texts:
            if "*" in text and looks_like_path(text.replace("*", "x")):
                self.name_pattern(text)
            elif os.access(text, os.F_OK):
                self.name_path(text)
            else:
                absent.append(text)
                if (folder := _folder_of_prefix(text)) and os.path.isdir(folder):
                    self.name_path(folder)
        folders = [
            each for each, version in (self.seen | (beside.seen if beside else {})).items() if is_folder(version)
        ]
        for folder in map(self._resources.absolute, folders[:_MAX_ABSENT_NAMES]):
            for path in (path for text in absent if os.path.isfile(path := os.path.join(folder, text))):
                self.name_path(path)
        for text in islice(filter(counts_absent, absent), _MAX_ABSENT_NAMES):
            self.name_path(text)

    def name_like(self, other: "Accesses") -> None:
        """Take over what the items of a task have in common. Only `other` looks at its folders again."""
        self.seen |= other.seen
        self.is_partly_unobserved = other.is_partly_unobserved
        self._stamps |= {each: stamp for each, stamp in other._stamps.items() if not is_folder(other.seen[each])}

    def collapse(self, limit: int) -> None:
        """Count more than `limit` named files by their folders, so that each item need not list them all."""
        if len(self._stamps) > limit:
            files = [each for each in self._stamps if self.seen[each] and not is_folder(self.seen[each])]
            for resource in files if len(files) > limit else ():
                folder = os.path.dirname(self._resources.absolute(resource))
                if self._of(folder):
                    del self._stamps[resource], self.seen[resource]
                    self.name_path(folder)

    def watch(self, read: Iterable[Variable], written: Iterable[Variable]) -> None:
        for variable in read:
            with variable.lock:
                variable.refresh_if_due()
                self.seen[f"var:{variable.name}"] = self._variables[variable] = variable.version
        self._variables |= dict.fromkeys(written)

    def note_drift(self, variables: Iterable[Variable], is_thorough: bool) -> None:
        """These are meant to stay as the run found them. If a task or a person has changed one, this result says so."""
        for variable in variables:
            variable.refresh_if_due(is_forced=is_thorough)
            if variable.version != variable.first_version:
                self.seen[f"var:{variable.name}"] = variable.version

    @property
    def has_work_to_finish(self) -> bool:
        return bool(self._stamps or self._targets or self._variables)

    @property
    def is_quick_to_finish(self) -> bool:
        """Whether nothing was written, which a few `stat` calls show."""
        if self._targets or self._variables or self._set_variables or len(self._stamps) > _MAX_ABSENT_NAMES:
            return False
        if not self._stamps:
            return True
        absolute, seen = self._resources.absolute, self.seen
        return all(
            write_stamp(absolute(each)) == stamp and not is_folder(seen.get(each))
            for each, stamp in self._stamps.items()
        )

    def finish(self, *, is_thorough: bool = True) -> dict[str, str]:
        """Returns what it wrote, and leaves in `seen` only what it may have read."""
        self._find_unobserved_writes(folders=False)
        self._narrow_folders()
        self._find_unobserved_writes(folders=True)
        written = self._written_paths() | self._written_variables(is_thorough=is_thorough)
        for resource in self._set_variables:
            written[resource] = self._resources.left_variables[resource] = self._resources.version(resource)
        self._resources.note_used([*self.seen, *written])
        self._stamps, self._targets, self._variables = {}, {}, {}
        return written

    def _name_script(self, path: str, folders: list[str]) -> None:
        """A script that changes while it runs was edited by a person, so it counts as read."""
        if self._of(path):
            self.on_read(path)
            with contextlib.suppress(OSError), open(path, errors="replace") as file:
                for mentioned in paths_in_text(file.read(_MAX_SCRIPT_BYTES), folders):
                    if (resource := self._of(mentioned)) and resource not in self.seen:
                        self._in_scripts.add(resource)
                        self.name_path(mentioned)

    def _find_unobserved_writes(self, *, folders: bool) -> None:
        resources = self._resources
        for resource, stamp in list(self._stamps.items()):
            before = self.seen.get(resource)
            if is_folder(before) != folders:
                continue
            if resource in self._opened or resource in self._targets:
                del self._stamps[resource]
            elif (
                resources.version(resource) != before
                if is_folder(before)
                else write_stamp(resources.absolute(resource)) != stamp
            ):
                self._targets[resource] = resource not in self._in_scripts and resource != "path:."
                resources.note_modified(resource)

    def _written_paths(self) -> dict[str, str]:
        resources, written = self._resources, {}
        for resource, is_product in self._targets.items():
            before, after = self.seen.get(resource), resources.version(resource) if is_product else None
            may_be_edited_in_place = is_product and resource in self._stamps and before not in (ABSENT, after)
            if not (resource in self._opened or may_be_edited_in_place):
                self.seen.pop(resource, None)
            is_temporary = after == ABSENT and resource not in resources.seen
            if after is not None and not is_temporary and not (resource in self._opened and after == before):
                written[resource] = after
        temporary = f"path:{os.path.join(tempfile.gettempdir(), tempfile.gettempprefix())}"
        for resource in [each for each in self._opened if each.startswith(temporary) and not resources.version(each)]:
            self.seen.pop(resource, None)
        return written

    def _written_variables(self, *, is_thorough: bool) -> dict[str, str]:
        written = {}
        for variable, before in self._variables.items():
            resource = f"var:{variable.name}"
            with variable.lock:
                variable.refresh_if_due(is_forced=is_thorough)
                if variable.is_tracked and variable.version != (before or self.seen.get(resource)):
                    written[resource] = self._resources.left_variables[resource] = variable.version
        return written

    def _narrow_folders(self) -> None:
        """A folder that is only named counts whole, unless it is known which of its files the task used."""
        opened = () if self.is_partly_unobserved else self._opened
        folders = [each for each, version in self.seen.items() if is_folder(version) and each not in self._sources]
        touched = (
            [
                each
                for each in (*opened, *self._targets, *self._stamps)
                if self.seen.get(each) != ABSENT or each in self._targets
            ]
            if folders
            else ()
        )
        for folder in folders:
            inside = "path:" if folder == "path:." else f"{folder}/"
            if any(each.startswith(inside) and each != folder for each in touched):
                del self.seen[folder]
                self._stamps.pop(folder, None)

    def _of(self, path: str, kind: str = "path") -> str | None:
        resource = self._resources.of_path(os.path.abspath(path), kind)
        return None if resource is None or self._mask.finds(resource) else resource

    def _see(self, resource: str, path: str | None = None, version: str | None = None) -> None:
        if resource not in self.seen:
            self.seen[resource] = version = self._resources.version(resource) if version is None else version
            if version and path and not os.path.isabs(path):
                self._see("cwd:")


def _folder_of_prefix(text: str) -> str | None:
    """If the text may be the start of a name, as in f"data/part{n}.csv"."""
    folder = os.path.dirname(text)
    is_complete = os.path.splitext(text)[1] or (os.path.isabs(text) and text[-1].isalnum())
    return folder if folder.strip("./") and not is_complete else None
