"""One editing of a text: its history, its selection, and what is shown of it."""

import contextlib
import difflib
import inspect
import os
import shutil
from collections.abc import Callable, Container, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from ..engine.plan.functions import find_function
from ..spec.models import PipelineConfig, TaskConfig, TrackConfig
from ..spec.names import Unresolved
from ..spec.problems import Problem, Where, format_location
from ..spec.source import Source
from ..store.folders import cannot_write
from ..views.drawing import draw
from ..views.values import message_html
from ..views.wrapping import wrapped_layout
from . import operations
from .assistant import Proposal, propose
from .checking import check_text, fixed_line, sketch
from .document import Document
from .forms import form_of, parse_typed
from .splicing import EditError
from .syntax import inline, parse

MAX_DRAWN_TASKS = 1000
_MAX_PROBLEMS = 30
_MODELS: dict[str, type[BaseModel]] = {"task": TaskConfig, "track": TrackConfig, "pipeline": PipelineConfig}


class Editor:
    def __init__(self, text: str, workdir: Path, namespace: Mapping[str, Any] | None, name: str) -> None:
        self.name, self.text, self.saved_text = name, text, text
        self.workdir, self._namespace = workdir, namespace
        self._file: tuple[Path, bytes | None] | None = None
        self._undo: list[str] = []
        self._redo: list[str] = []
        self._was_typed = False
        self.selection: tuple[str, int] = "pipeline", 0
        self.proposal: tuple[str, Proposal] | None = None
        """With the text that it was made for."""
        self._picture: dict[str, Any] = {"svg": "", "tasks": [], "tracks": []}
        self._read()

    @classmethod
    def of_file(cls, file: Path, workdir: Path, namespace: Mapping[str, Any] | None = None) -> Self:
        """A file that does not exist is made when the text is applied. Raises PipelineError."""
        if file.exists():
            Source.from_file(file)
        data = file.read_bytes() if file.exists() else None
        editor = cls((data or b"").decode("utf-8-sig").replace("\r\n", "\n"), workdir, namespace, file.name)
        editor._file = file, data
        return editor

    def type(self, text: str) -> None:
        """A run of typing is undone as one step."""
        self._replace(text, is_new_step=not self._was_typed)
        self._was_typed = True

    def undo(self) -> None:
        self._step(self._undo, self._redo)

    def redo(self) -> None:
        self._step(self._redo, self._undo)

    def add_task(self, kind: str, function: str = "") -> None:
        document, (what, index) = self._editable(), self.selection
        track = self._track_of(index) if what == "task" else index
        before = {task.full_id for task in document.tasks}
        self._replace(operations.add_task(document, track, kind, function))
        self.selection = "task", next(i for i, task in enumerate(self._editable().tasks) if task.full_id not in before)

    def add_track(self) -> None:
        self._replace(operations.add_track(self._editable()))
        self.selection = "track", len(self._editable().tracks) - 1

    def delete(self) -> None:
        what, index = self.selection
        if what != "pipeline":
            self._replace(
                (operations.delete_task if what == "task" else operations.delete_track)(self._editable(), index)
            )
            self.selection = "pipeline", 0

    def move(self, by: int = 0, track: int | None = None) -> None:
        """Move the selection up or down its list, or a task to the end of another track."""
        document, (what, index) = self._editable(), self.selection
        if what == "track":
            self._replace(operations.move_track(document, index, index + by))
            self.selection = what, min(max(index + by, 0), len(document.tracks) - 1)
        elif what == "task":
            task, into = document.tasks[index], self._track_of(index) if track is None else track
            own = task.where[-1] if isinstance(task.where[-1], int) else 0
            self._replace(
                operations.move_task(document, index, into, own + by if track is None else len(document.tasks))
            )
            full_ids = [each.full_id for each in self._editable().tasks]
            self.selection = what, full_ids.index(f"{document.tracks[into].id}.{task.id}")

    def connect(self, source: int, target: int) -> None:
        edges = [task["dependencies"] for task in self._picture["tasks"]]
        self._replace(operations.connect(self._editable(), source, target, edges))

    def set(self, name: str, typed: str) -> None:
        """Set a field of the selection's form."""
        document, (what, index) = self._editable(), self.selection
        if name == "id" and what == "task":
            text = operations.rename_task(document, index, typed.strip(), self._parameters())
        elif name == "id":
            text = operations.rename_track(document, index, typed.strip())
        else:
            (where, keys), (key, *rest) = self._selected(document), name.split(".")
            value = parse_typed(name, typed, keys.get(key) if not rest else None)
            is_other_plugin = rest == ["type"]  # The options of the last one would not fit.
            text = operations.set_key(document, where, (key,) if is_other_plugin else (key, *rest), value)
        self._replace(text)

    def fix(self, number: int) -> None:
        lines, problem = self.text.split("\n"), self._problems[number]
        if problem.line and (fixed := fixed_line(problem, lines)) is not None:
            self._replace("\n".join([*lines[: problem.line - 1], fixed, *lines[problem.line :]]))

    def ask(self, request: str, driver: str, model: str) -> None:
        """Have a model propose a change. This blocks, and leaves the text as it is."""
        settings = {
            key: value
            for key, typed in (("driver", driver), ("model", model))
            if (value := parse_typed(key, typed, None))
        }
        if not (request.strip() and "driver" in settings):
            raise EditError("write a request, and name the driver that is to answer it.")
        text, functions = self.text, None if self._namespace is None else self._functions()
        self.proposal = text, propose(request, text, settings, self.workdir, functions)

    def accept(self) -> None:
        proposal, self.proposal = self.proposal, None
        if proposal and proposal[0] != self.text:
            raise EditError("the text has changed since that was proposed. Ask again.")
        if proposal:
            self._replace(proposal[1].text)

    def apply(self) -> None:
        """Write the file, with the line ends that it had. A cell is written by the page."""
        if self._file:
            file, before = self._file
            text = self.text.replace("\n", "\r\n") if b"\r\n" in (before or b"") else self.text
            data = text.encode("utf-8-sig" if (before or b"").startswith(b"\xef\xbb\xbf") else "utf-8", "replace")
            try:
                _write(file.resolve(), data, before)
            except OSError as error:
                raise cannot_write(file, error) from None
            self._file = file, data
        self.saved_text = self.text

    def frame(self) -> dict[str, Any]:
        """`assets/editor-messages.d.ts` declares its type."""
        document, lines, (what, index) = self._document, self.text.split("\n"), self.selection
        if document and index >= len(document.tasks if what == "task" else document.tracks):
            self.selection = (what, index) = "pipeline", 0
        keys = document.keys if document else {}
        return self._picture | {
            "name": self.name,
            "text": self.text,
            "saved_text": self.saved_text,
            "is_cell": self._file is None,
            "is_readable": document is not None,
            "can_undo": bool(self._undo),
            "can_redo": bool(self._redo),
            "functions": list(self._functions()),
            "selection": {"what": what, "index": index, "line": self._line_of_selection()},
            "form": form_of(_MODELS[what], self._selected(document)[1]) if document else None,
            "problems": [self._shown(problem, lines) for problem in self._problems[:_MAX_PROBLEMS]],
            "asked": {
                "driver": inline(keys["driver"]) if "driver" in keys else "",
                "model": str(keys.get("model", "")),
            },
            "proposal": self.proposal and _as_diff(*self.proposal),
        }

    def _replace(self, text: str, *, is_new_step: bool = True) -> None:
        if text != self.text:
            self._undo += [self.text] * is_new_step
            self.text, self._redo, self._was_typed = text, [], False
            self._read()

    def _step(self, source: list[str], target: list[str]) -> None:
        if source:
            target.append(self.text)
            self.text, self._was_typed = source.pop(), False
            self._read()

    def _read(self) -> None:
        """While the text cannot be read, the last picture stays."""
        spec, self._problems = check_text(self.text, self.workdir, self._namespace)
        try:
            self._document: Document | None = Document(self.text)
        except EditError:
            self._document = None
            return
        document = self._document
        if not document.tasks:
            self._problems = [
                each
                for each in self._problems
                if "has no tasks" not in each.message and "no pipeline" not in each.message
            ]
        spec = spec or sketch(document)
        tasks = [
            {"id": task.id if task.track == "main" else task.full_id, "dependencies": drawn.dependencies}
            for task, drawn in zip(document.tasks, spec.tasks, strict=False)
        ]
        self._picture = {
            "svg": draw(spec, wrapped_layout(spec)) if 0 < len(spec.tasks) <= MAX_DRAWN_TASKS else "",
            "tasks": tasks,
            "tracks": [track.id for track in document.tracks] if document.has_tracks else [],
        }

    def _editable(self) -> Document:
        return self._document or Document(self.text)

    def _selected(self, document: Document) -> tuple[Where, dict[str, Any]]:
        what, index = self.selection
        part = document.tasks[index] if what == "task" else document.tracks[index] if what == "track" else None
        return (part.where, part.keys) if part else (document.root, document.keys)

    def _track_of(self, task: int) -> int:
        document = self._editable()
        where = document.tasks[task].where
        return next(index for index, track in enumerate(document.tracks) if where[: len(track.where)] == track.where)

    def _line_of(self, where: Where) -> int:
        node = parse(self.text).at(where)
        return self.text.count("\n", 0, node.start if node else 0) + 1

    def _line_of_selection(self) -> int | None:
        is_part = self._document and self.selection[0] != "pipeline"
        return self._line_of(self._selected(self._editable())[0]) if is_part else None

    def select_line(self, line: int) -> None:
        """Select the task that the line is in, if any."""
        lines, root = self.text.split("\n"), self._document and parse(self.text)
        start = sum(len(each) + 1 for each in lines[: line - 1])
        for index, task in enumerate(self._document.tasks if self._document else ()):
            if (
                (node := root and root.at(task.where))
                and start <= node.end
                and node.start <= start + len(lines[line - 1])
            ):
                self.selection = "task", index
                return

    def _shown(self, problem: Problem, lines: list[str]) -> dict[str, Any]:
        document, path = self._document, problem.path
        places = (format_location(task.where[len(document.root) :]) for task in document.tasks) if document else ()
        return {
            "line": problem.line,
            "task": next((index for index, place in enumerate(places) if f"{path}.".startswith(f"{place}.")), None),
            "html": message_html(problem.message[:1].upper() + problem.message[1:]),
            "has_fix": fixed_line(problem, lines) is not None,
        }

    def _functions(self) -> dict[str, Callable[..., Any]]:
        """Those that the notebook has defined itself."""
        return {
            name: each
            for name, each in dict(self._namespace or {}).items()
            if inspect.isfunction(each) and each.__module__ == "__main__" and not name.startswith("_")
        }

    def _parameters(self) -> list[Container[str]]:
        """Of each task's function, as far as that can be found."""
        found: list[Container[str]] = []
        for task in self._editable().tasks:
            found.append(())
            if self._namespace is not None and "python" in task.keys:
                with contextlib.suppress(Unresolved):
                    function = find_function(str(task.keys["python"]), self._namespace, self.workdir, self.workdir)
                    found[-1] = [each.name for each in function.parameters]
        return found


def _as_diff(text: str, proposal: Proposal) -> dict[str, Any]:
    lines = list(difflib.unified_diff(text.splitlines(), proposal.text.splitlines(), lineterm=""))[2:]
    return {"diff": lines, "problems": list(map(message_html, proposal.problems))}


def _write(file: Path, data: bytes, expected: bytes | None) -> None:
    if (file.read_bytes() if file.exists() else None) != expected:
        raise EditError(
            f"{file.name} has changed since it was opened, so it was not written. Copy your text from here."
        )
    partial = file.with_name(f".{file.name}.{os.getpid()}.part")
    partial.write_bytes(data)
    if expected is not None:
        shutil.copymode(file, partial)
    partial.replace(file)
