"""Where each part of a YAML text stands, and how to write a value so that it reads back the same."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import yaml

from ..spec.problems import Where
from ..spec.reader import ParseNotes, Plain, YamlError, read_yaml
from ..spec.shapes import free_value

_WORD = re.compile(r"[A-Za-z_][\w.-]*")


@dataclass
class Node:
    start: int
    end: int
    is_flow: bool = False
    """For a collection, whether it is in brackets."""
    style: str = ""
    """For a scalar, its quote, `|` or `>`."""
    children: "dict[str | int, Node] | None" = None
    key_start: int = 0
    """Where its key starts; or in a list, where it does itself."""
    key_end: int = 0
    scalars: list[range] = field(default_factory=list)
    """On the root, where `#` is text."""

    def at(self, where: Where) -> "Node | None":
        node: Node | None = self
        for step in where:
            node = node and (node.children or {}).get(step)
        return node


@lru_cache(maxsize=4)
def parse(text: str) -> Node:
    """The text must be valid YAML."""
    root = Node(0, len(text), children={})
    stack: list[tuple[Node, bool]] = [(root, False)]
    key: Any = None
    scalars: list[range] = []
    event: Any
    for event in yaml.parse(text, yaml.CSafeLoader):
        (parent, is_mapping), start, end = stack[-1], event.start_mark.index, event.end_mark.index
        assert parent.children is not None
        if isinstance(event, yaml.CollectionEndEvent):
            parent.end = end if parent.is_flow else next(reversed(parent.children.values())).end
            stack.pop()
        elif isinstance(event, yaml.NodeEvent):
            node = Node(start, end, style=getattr(event, "style", None) or "", key_start=start)
            if isinstance(event, yaml.ScalarEvent):
                is_block = node.style in ("|", ">")
                node.end = start + len(text[start:end].rstrip()) if is_block else end
                scalars.append(range(line_end(text, start) if is_block else start, node.end))
            if is_mapping and key is None:
                key = event
                continue
            if is_mapping:
                node.key_start, node.key_end = key.start_mark.index, key.end_mark.index
            parent.children[getattr(key, "value", "") if is_mapping else len(parent.children)], key = node, None
            if isinstance(event, yaml.CollectionStartEvent):
                node.children, node.is_flow = {}, bool(event.flow_style)
                stack.append((node, isinstance(event, yaml.MappingStartEvent)))
    document = root.at((0,)) or Node(0, 0)
    document.scalars = scalars
    return document


@lru_cache(maxsize=8)
def data_of(text: str) -> Any:
    """Callers share it, and must not change it. Raises YamlError."""
    return read_yaml(text, ParseNotes())


def line_start(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def line_end(text: str, offset: int) -> int:
    return text.find("\n", offset) % (len(text) + 1)


def column(text: str, offset: int) -> int:
    return offset - line_start(text, offset)


def comments_in(text: str, start: int, end: int) -> Iterator[str]:
    scalars, position = parse(text).scalars, start
    while (found := text.find("#", position, end)) >= 0:
        inside = next((each for each in scalars if found in each), None)
        position = inside.stop if inside else line_end(text, found)
        if not inside:
            yield text[found:position]


def inline(value: Any, *, in_flow: bool = False, style: str = "") -> str:
    """On one line. `style` is the quote to keep."""
    if isinstance(value, dict):
        pairs = (f"{inline(Plain(key), in_flow=True)}: {inline(part, in_flow=True)}" for key, part in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(inline(part, in_flow=True) for part in value)}]"
    if not isinstance(value, str):
        return json.dumps(value)
    is_plain = type(value) is Plain
    if (is_plain or (style not in ("'", '"') and isinstance(free_value(value), str))) and (
        _WORD.fullmatch(value) or (value.isprintable() and _reads_back(value, in_flow=in_flow))
    ):
        return value
    if is_plain and not value:
        return "null"
    quote = "'" if value.isprintable() and (style == "'" or (style != '"' and re.search(r'["\\]', value))) else '"'
    return yaml.dump(str(value), default_style=quote, allow_unicode=True, width=2**30).rstrip("\n")


def literal(value: Any, indent: int) -> str | None:
    """A text of several lines as a block, if it reads back the same from one."""
    if not (isinstance(value, str) and "\n" in value.strip() and value.replace("\n", "").isprintable()):
        return None
    if value[0].isspace() or value.removesuffix("\n")[-1].isspace():
        return None
    lines = (f"{' ' * indent}{line}" if line else "" for line in value.removesuffix("\n").split("\n"))
    return "\n".join(["|" if value.endswith("\n") else "|-", *lines])


def _reads_back(value: str, *, in_flow: bool) -> bool:
    try:
        found = read_yaml(f"{{key: [{value}]}}" if in_flow else f"key: {value}", ParseNotes())
    except YamlError:
        return False
    return bool(found == {"key": [value] if in_flow else value}) and value[:1] not in "“”‘’"
