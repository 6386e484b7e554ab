"""Changing one part of a YAML text, and no other character of it. A comment inside that part is kept beside it.

Each change is checked against the same change made to the data, and is refused if the two differ.
"""

import copy
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

from ..spec.problems import TagmaError, Where
from ..spec.reader import Plain, YamlError
from .syntax import Node, column, comments_in, data_of, inline, line_end, line_start, literal, parse


class EditError(TagmaError):
    """An edit was refused, and the text is as it was."""


def set_value(text: str, where: Where, value: Any) -> str:
    """Replace a value, or add a key to a mapping."""
    if parse(text).at(where):
        return replace_values(text, {where: value})
    edited = _with_key(text, _node(text, where[:-1]), str(where[-1]), value)
    return _checked(text, edited, where[:-1], lambda parent: parent.update({where[-1]: value}))


def replace_values(text: str, values: Mapping[Where, Any]) -> str:
    """All in one pass, since a rename may touch every task."""
    splices, expected = [], data_of(text)
    for where, value in values.items():
        parent, node = _node(text, where[:-1]), _node(text, where)
        if node.children and not node.is_flow and isinstance(where[-1], str):  # Its lines are under its key.
            start, end, written = (
                text.index(":", node.key_end) + 1,
                line_end(text, node.end),
                f" {_written(text, node, value)}",
            )
        else:
            written = inline(value, in_flow=True, style=node.style) if parent.is_flow else _written(text, node, value)
            start, end = node.start, line_end(text, node.end) if "\n" in written else node.end
            written = f" {written}" if node.start == node.end else written
        splices += _splices(text, start, end, written)
        expected = _copy_along(expected, where[:-1])
        value_at(expected, where[:-1])[where[-1]] = value
    return _if_it_reads_as(expected, _spliced(text, splices))


def remove(text: str, where: Where, *, keeps_comments: bool = True) -> str:
    parent, node = _node(text, where[:-1]), _node(text, where)
    siblings = list((parent.children or {}).values())
    if len(siblings) == 1 and not parent.is_flow and len(where) > 1:
        return set_value(text, where[:-1], [] if isinstance(where[-1], int) else {})
    position = next(index for index, each in enumerate(siblings) if each is node)
    start = _entry_start(text, parent, node, is_item=isinstance(where[-1], int))
    is_last = position + 1 == len(siblings)
    if _starts_line(text, start) and not parent.is_flow:
        first, last = line_start(text, start), line_end(text, node.end)
        kept = comments_in(text, first, last) if keeps_comments else ()
        edited = text[:first] + "".join(f"{text[first:start]}{each}\n" for each in kept) + text[last + 1 :]
    elif not is_last:
        following = _entry_start(text, parent, siblings[position + 1], is_item=isinstance(where[-1], int))
        edited = _splice(text, start, following, "")
    elif position:
        edited = _splice(text, siblings[position - 1].end, node.end, "")
    else:
        edited = _splice(text, start, parent.end - 1, "")
    return _checked(text, edited, where[:-1], lambda parent: parent.pop(where[-1]))


def insert(text: str, where: Where, value: Any, lines: str | None = None) -> str:
    """Put a value into a list, at the index that `where` ends with. `lines` is how to write it, from its dash on."""
    parent, index = _node(text, where[:-1]), int(where[-1])
    siblings = list((parent.children or {}).values())
    is_own_line = not (siblings or _node(text, where[:-2]).is_flow) and where[-2] in ("tasks", "tracks")
    if is_own_line:
        end, indent = line_end(text, parent.end), column(text, parent.key_start) + 2
        item = textwrap.indent(lines or _as_item(value), " " * indent)
        edited = f"{text[: parent.start].rstrip(' ')}{text[parent.end : end]}\n{item}{text[end:]}"
    elif parent.is_flow:
        written = inline(value, in_flow=True)
        if index < len(siblings):
            edited = _splice(text, siblings[index].start, siblings[index].start, f"{written}, ")
        else:
            at = siblings[-1].end if siblings else parent.end - 1
            edited = _splice(text, at, at, f", {written}" if siblings else written)
    else:
        beside = siblings[max(index - 1, 0)]
        dash = _entry_start(text, parent, beside, is_item=True)
        item = textwrap.indent(lines or _as_item(value, is_flow=beside.is_flow), " " * column(text, dash))
        at = line_end(text, beside.end) if index else _above_comments(text, dash) - 1
        edited = f"{text[:at]}\n{item}{text[at:]}"
    return _checked(text, edited, where[:-1], lambda parent: parent.insert(index, value))


def move(text: str, source: Where, target: Where) -> str:
    """Move an item with the comments above it. `target` counts the items as they are once it has been taken out."""
    parent, node, value = _node(text, source[:-1]), _node(text, source), value_at(data_of(text), source)
    into = _node(text, target[:-1])
    if parent.is_flow or (into.is_flow and (into.children or _node(text, target[:-2]).is_flow)):
        return insert(remove(text, source), target, value)
    dash = _entry_start(text, parent, node, is_item=True)
    first, last, indent = _above_comments(text, dash), line_end(text, node.end), " " * column(text, dash)
    lines = "\n".join(line.removeprefix(indent) for line in text[first:last].split("\n"))
    rest = text[:first] + text[last + 1 :]
    if len(parent.children or ()) == 1:
        colon = text.index(":", parent.key_end) + 1
        rest = f"{rest[:colon]} []{rest[colon:]}"
    return insert(_checked(text, rest, source[:-1], lambda parent: parent.pop(source[-1])), target, value, lines)


def nest(text: str, where: Where, key: str, first: dict[str, Any]) -> str:
    """Make an entry part of a list's only item: `tasks: X` becomes `tracks: [{id: main, tasks: X}]`."""
    node, data = _node(text, where), value_at(data_of(text), where)
    item = first | {str(where[-1]): data}
    if _node(text, where[:-1]).is_flow:
        return remove(set_value(text, (*where[:-1], key), [item]), where)
    start, end, indent = line_start(text, node.key_start), line_end(text, node.end), " " * column(text, node.key_start)
    head = textwrap.indent(f"{key}:\n{textwrap.indent(_as_item(first), '  ')}\n", indent)

    def change(parent: Any) -> None:
        del parent[where[-1]]
        parent[key] = [item]

    edited = text[:start] + head + textwrap.indent(text[start:end], "    ") + text[end:]
    return _checked(text, edited, where[:-1], change)


def value_at(data: Any, where: Where) -> Any:
    for step in where:
        data = data[step]
    return data


def _node(text: str, where: Where) -> Node:
    if (node := parse(text).at(where)) is None:
        raise EditError("this part comes from a YAML alias. Change it in the text.")
    return node


def _written(text: str, node: Node, value: Any) -> str:
    return literal(value, column(text, node.key_start) + 2) or inline(value, style=node.style)


def _with_key(text: str, parent: Node, key: str, value: Any) -> str:
    if parent.children is None:
        raise EditError("this part comes from a YAML alias. Change it in the text.")
    last = next(reversed(parent.children.values()), None)
    if parent.is_flow or last is None:
        at = last.end if last else parent.end - 1
        return _splice(text, at, at, f"{', ' if last else ''}{inline({key: value})[1:-1]}")
    at, indent = line_end(text, last.end), " " * column(text, last.key_start)
    return f"{text[:at]}\n{indent}{inline(Plain(key))}: {literal(value, len(indent) + 2) or inline(value)}{text[at:]}"


def _as_item(value: Any, *, is_flow: bool = False) -> str:
    if is_flow or not (isinstance(value, dict) and value):
        return f"- {inline(value)}"
    return "- " + "\n  ".join(f"{key}: {literal(part, 4) or inline(part)}" for key, part in value.items())


def _splice(text: str, start: int, end: int, new: str) -> str:
    return _spliced(text, _splices(text, start, end, new))


def _splices(text: str, start: int, end: int, new: str) -> list[tuple[int, int, str]]:
    """The replacement, and the comments that it would lose, which go above its line."""
    first = line_start(text, start)
    indent = " " * (len(line := text[first:start]) - len(line.lstrip(" ")))
    return [(first, first, "".join(f"{indent}{each}\n" for each in comments_in(text, start, end))), (start, end, new)]


def _spliced(text: str, splices: list[tuple[int, int, str]]) -> str:
    pieces, position = [], 0
    for start, end, new in sorted(splices, key=lambda splice: splice[0]):
        pieces += [text[position:start], new]
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def _entry_start(text: str, parent: Node, node: Node, *, is_item: bool) -> int:
    """Where its key or its dash is."""
    if parent.is_flow or not is_item:
        return node.key_start
    dash = text.rindex("-", 0, node.start)
    while "#" in text[line_start(text, dash) : dash]:
        dash = text.rindex("-", 0, dash)
    return dash


def _starts_line(text: str, offset: int) -> bool:
    return not text[line_start(text, offset) : offset].strip()


def _above_comments(text: str, dash: int) -> int:
    """The start of the item's line, or of the comment lines that are right above it."""
    first, lead = line_start(text, dash), " " * column(text, dash) + "#"
    while first and text.startswith(lead, above := line_start(text, first - 1)):
        first = above
    return first


def _checked(text: str, edited: str, where: Where, change: Callable[[Any], object]) -> str:
    expected = _copy_along(data_of(text), where)
    change(value_at(expected, where))
    return _if_it_reads_as(expected, edited)


def _if_it_reads_as(expected: Any, edited: str) -> str:
    try:
        if data_of(edited) == expected or _as_read(data_of(edited)) == _as_read(expected):
            return edited
    except YamlError:
        pass
    raise EditError("this change would also alter something else, as the text is laid out. Make it in the text.")


def _copy_along(data: Any, where: Where) -> Any:
    """So that a change at `where` is not seen through an alias."""
    data = copy.copy(data)
    if where:
        data[where[0]] = _copy_along(data[where[0]], where[1:])
    return data


def _as_read(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_read(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_as_read, value))
    if type(value) is Plain and not value:
        return "null"
    return value if isinstance(value, str) else inline(value)
