"""Finding every place that refers to a task, when that task gets another id or is deleted."""

import ast
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

from ..spec.graph import References
from ..spec.names import SPECIAL, python_name
from ..spec.problems import Where
from ..spec.text import PLACEHOLDER
from .document import Document, WrittenTask, parts_of
from .syntax import parse

Edit = tuple[Where, Any]
"""A place and its new value. None removes it."""

_EXPRESSIONS = ("when", "route", "for_each", "check")


def shortest_ref(full_id: str, track: str, full_ids: Sequence[str]) -> str:
    short = full_id.partition(".")[2]
    return short if References(full_ids).find(short, track) == full_id else full_id


class Follower:
    def __init__(self, document: Document, changes: Mapping[int, str | None]) -> None:
        self._document, self._changes = document, changes
        self._new_ids = [changes.get(index, task.full_id) for index, task in enumerate(document.tasks)]
        self._after = References(filter(None, self._new_ids))
        self._renamed = {
            index: full_id.partition(".")[2]
            for index, full_id in changes.items()
            if full_id and full_id.partition(".")[2] != document.tasks[index].id
        }

    def edits(self, parameters: Sequence[Container[str]]) -> Iterator[Edit]:
        """In the order of the lists that they are in, so that they can be made from the last to the first."""
        for index, task in enumerate(self._document.tasks):
            if (new_id := self._new_ids[index]) is None:
                continue
            if index in self._renamed and parse(self._document.text).at((*task.where, "id")):
                yield (*task.where, "id"), self._renamed[index]
            track, names = new_id.partition(".")[0], self._new_names(task)
            for old, new in names.items() if index < len(parameters) else ():
                if old in parameters[index] and old == python_name(old):  # The function itself stays as it is.
                    yield (*task.where, "inputs", old), {"from": new}
            for where, text in _texts_in(task.keys, task.where):
                if (new_text := self._rewritten(text, where[len(task.where) :], task, track, names)) != text:
                    is_loop = new_text is None and where[-1] == "to"
                    yield where[:-1] if is_loop else where, new_text
            for name, binding in _mapping(task.keys.get("inputs")).items():
                given = self._renamed_as(name, task)
                if given and isinstance(binding, dict) and not binding.keys() & {"from", "value"}:
                    yield (*task.where, "inputs", name, "from"), given

    def _rewritten(self, text: str, path: Where, task: WrittenTask, track: str, names: Mapping[str, str]) -> str | None:
        keys = tuple(step for step in path if isinstance(step, str))
        if keys in (("depends_on",), ("continue_from",), ("loop", "to")):
            return self._ref(text, task, track)
        if len(keys) == 3 and keys[::2] == ("inputs", "from"):
            return self._source(text, task, track)
        is_expression = keys[-1] in _EXPRESSIONS or (keys[0] == "matrix" and len(path) == 2)
        if is_expression and isinstance(path[-1], str):
            return self._in_expression(text, task, track, names, is_route=keys == ("route",))
        return PLACEHOLDER.sub(lambda match: self._in_placeholder(match, task, names), text)

    def _ref(self, ref: str, task: WrittenTask, track: str) -> str | None:
        if (index := self._document.find(ref, task)) is None:
            return ref
        if (full_id := self._new_ids[index]) is None:
            return None
        short = full_id.partition(".")[2]
        return short if "." not in ref and self._after.find(short, track) == full_id else full_id

    def _source(self, source: str, task: WrittenTask, track: str) -> str:
        parts = source.split(".")
        for length in (2, 1):
            if self._document.find(ref := ".".join(parts[:length]), task) is not None:
                return ".".join([self._ref(ref, task, track) or ref, *parts[length:]])
        return source

    def _renamed_as(self, name: str, task: WrittenTask) -> str | None:
        found = (self._document.find(each, task) for each in (name, name.replace("_", "-")))
        return self._renamed.get(next((index for index in found if index is not None), -1))

    def _new_names(self, task: WrittenTask) -> dict[str, str]:
        """The names under which it reads renamed tasks, unless they mean something nearer."""
        document, needed = self._document, self._document.dependencies(task)
        nearer = {*SPECIAL, *_mapping(task.keys.get("inputs")), *_mapping(task.keys.get("matrix"))}
        for other in (document.tasks[index] for index in needed):
            outputs = other.keys.get("outputs")
            nearer |= (
                set(outputs)
                if isinstance(outputs, dict)
                else {str(each) for _, each in parts_of(other.keys, (), "outputs")}
            )
        names: dict[str, str] = {}
        for index, new in self._renamed.items():
            old = document.tasks[index].id
            is_input = old in _mapping(document.keys.get("inputs")) and index not in needed
            if document.find(old, task) == index and document.tasks[index] is not task and not is_input:
                names |= {each: new for each in (old, python_name(old)) if each not in nearer}
        return names

    def _in_placeholder(self, match: re.Match[str], task: WrittenTask, names: Mapping[str, str]) -> str:
        if not match["path"]:
            return match[0]
        parts = match["path"].split(".")
        if parts[0] == "tasks" and len(parts) > 1:
            parts[1] = self._renamed_as(parts[1], task) or parts[1]
        parts[0] = names.get(parts[0], parts[0])
        return (
            match.string[match.start() : match.start("path")]
            + ".".join(parts)
            + match.string[match.end("path") : match.end()]
        )

    def _in_expression(
        self, text: str, task: WrittenTask, track: str, names: Mapping[str, str], *, is_route: bool
    ) -> str:
        try:
            nodes = list(ast.walk(ast.parse(source := f"({text}\n)")))
        except (SyntaxError, ValueError):
            return text
        own = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        own |= {node.arg for node in nodes if isinstance(node, ast.arg)}
        compared = {id(part) for node in nodes if isinstance(node, ast.Compare) for part in ast.walk(node)}
        keys = {id(node.slice): node.value for node in nodes if isinstance(node, ast.Subscript)}
        found: list[tuple[ast.expr, str]] = []
        for node in nodes:
            match node:
                case ast.Name(name) if name in names and name not in own:
                    found.append((node, python_name(names[name])))
                case ast.Attribute(ast.Name("tasks"), name) if new := self._renamed_as(name, task):
                    found.append((node, f"tasks.{python_name(new)}"))
                case ast.Constant(str(ref)) if getattr(keys.get(id(node)), "id", "") == "tasks" or (
                    is_route and id(node) not in compared and id(node) not in keys
                ):
                    if (new := self._ref(ref, task, track) or ref) != ref:
                        found.append((node, (ast.get_source_segment(source, node) or "").replace(ref, new)))
        lines = [line.encode() for line in source.split("\n")]  # Columns count bytes.
        for part, new in sorted(found, key=lambda pair: -pair[0].col_offset):
            line = lines[part.lineno - 1]
            lines[part.lineno - 1] = line[: part.col_offset] + new.encode() + line[part.end_col_offset :]
        return b"\n".join(lines).decode()[1:-2]


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _texts_in(value: Any, where: Where) -> Iterator[tuple[Where, str]]:
    if isinstance(value, str):
        yield where, value
    elif isinstance(value, dict | list):
        for step, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts_in(part, (*where, step))
