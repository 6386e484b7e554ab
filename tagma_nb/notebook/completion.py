"""What Tab offers in a `%%tagma` cell. The text is seldom valid YAML yet, so this goes by indents and brackets."""

import inspect
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..cli.help import topics
from ..cli.parser import cell_options, commands_and_options
from ..plugins.registry import CATALOG
from ..spec.models import PipelineConfig, PluginRef
from ..spec.shapes import FREE, Shape, shape_of

_TOKEN = re.compile(
    r"""(?P<key>[\w-]+):(?=\s|$)|"(?:\\.|[^"\\])*"?|'[^']*'?|\{\{.*?\}\}|(?<!\S)#.*|[{}\[\],]|[^\s{}\[\],]+"""
)
_TASK_REF_KEYS = ("depends_on", "to", "continue_from", "from")
_EXPRESSIONS = ("when", "route", "for_each")
_SPECIAL = ("item", "lap", "attempt", "previous")


class Suggestion(NamedTuple):
    text: str
    kind: str


class _Level(NamedTuple):
    """A mapping or a list that is open at the cursor."""

    indent: int | None
    """None inside brackets."""
    keys: dict[str, str]
    """The keys so far, each with the first word of its value. The cursor is under the last."""
    is_list: bool = False


def complete(before: str, whole: str, variables: Mapping[str, Any]) -> tuple[str, list[Suggestion]]:
    """The word that is being typed, and what it may become. `before` is the cell up to the cursor."""
    line = before.rpartition("\n")[2]
    word = re.search(r"[\w-]*$", line)[0]  # type: ignore[index]
    if line.startswith("%%tagma"):
        suggestions = [Suggestion(option, "option") for option in cell_options()]
    elif re.search(r"\{\{\s*inputs\.[\w-]*$", line):
        suggestions = list(_names(whole, variables))
    else:
        word = "" if word == "-" else word
        suggestions = list(_suggest(before[: len(before) - len(word)], whole, variables))
    return word, [suggestion for suggestion in dict.fromkeys(suggestions) if suggestion.text.startswith(word)]


def complete_command(line: str) -> tuple[str, list[Suggestion]]:
    """For a `%tagma` line up to the cursor."""
    _, *words, word = re.split(r"\s+", line.lstrip())
    commands = commands_and_options()
    if not words:
        suggestions = [Suggestion(each, "command") for each in commands]
    elif words == ["help"]:
        suggestions = [Suggestion(each, "keyword") for each in sorted(topics())]
    else:
        suggestions = [Suggestion(each, "option") for each in commands.get(words[0], ()) if word.startswith("-")]
    return word, [each for each in suggestions if each.text.startswith(word)]


def _suggest(before: str, whole: str, variables: Mapping[str, Any]) -> Iterator[Suggestion]:
    levels, wants_key = _open_levels(before)
    mappings = [level.keys for level in levels if not level.is_list]
    shape = shape_of(PipelineConfig)
    for keys in mappings[:-1]:
        shape = _shape_under_last_key(shape, keys)
    own = mappings[-1]
    if wants_key and (known := _keys_of(shape, own)):
        yield from (Suggestion(f"{key}: ", "key") for key in known if key not in own)
        return
    key = next(reversed(mappings[-2] if wants_key and mappings[1:] else own), "")
    value = shape if wants_key else _shape_under_last_key(shape, own)
    plugin = _plugin_kind(shape if key == "type" else value)
    if key in _TASK_REF_KEYS:
        yield from (Suggestion(each, "task") for each in _ids(whole) if key == "to" or each != own.get("id"))
    elif key == "python":
        yield from (Suggestion(name, "function") for name, each in _public(variables) if _is_own_function(each))
    elif key == "uses":
        yield from (
            Suggestion(name, "pipeline") for name, each in _public(variables) if type(each).__name__ == "Pipeline"
        )
    elif key in _EXPRESSIONS:
        yield from _names(whole, variables)
    elif plugin:
        yield from (Suggestion(name, "plugin") for name in CATALOG.names(plugin.category))
    else:
        yield from (Suggestion(choice, "value") for choice in value.choices)
        if value.flag:
            yield from (Suggestion(choice, "value") for choice in ("true", "false"))


def _open_levels(before: str) -> tuple[list[_Level], bool]:
    """The mappings and lists that are open at the cursor, and whether a key comes next."""
    levels, wants_key = [_Level(0, {})], True
    lines = [line for line in before.split("\n")[:-1] if line.strip() and not line.lstrip().startswith(("#", "%%"))]
    for line in [*lines, before.rpartition("\n")[2]]:
        start = re.match(r" *(- +|-$)?", line)
        assert start
        if levels[-1].indent is not None:
            deepest = start.end() - 1 if start[1] else start.end()  # A dash also closes the previous list item.
            while len(levels) > 1 and (levels[-1].indent or 0) > deepest:
                levels.pop()
            if start.end() > (levels[-1].indent or 0):
                levels.append(_Level(start.end(), {}))
            wants_key = True
        for token in _TOKEN.finditer(line, start.end()):
            wants_key = _read_token(token, levels, wants_key)
    return levels, wants_key


def _read_token(token: re.Match[str], levels: list[_Level], wants_key: bool) -> bool:
    level, text = levels[-1], token[0]
    last = next(reversed(level.keys), None)
    if token["key"] and wants_key:
        level.keys[token["key"]] = ""
    elif text in ("{", "[") and (wants_key or level.is_list or not level.keys.get(last or "")):
        if level.indent is not None and not level.keys and len(levels) > 1:
            levels.pop()  # It was only the dash of a list.
        levels.append(_Level(None, {}, is_list=text == "["))
        return text == "{"
    elif text in ("}", "]") and level.indent is None:
        levels.pop()
    elif text == "," and level.indent is None:
        return not level.is_list
    elif last and not level.keys[last]:
        level.keys[last] = text
    return False


def _shape_under_last_key(shape: Shape, keys: dict[str, str]) -> Shape:
    key = next(reversed(keys), "")
    if key == "pipeline" and shape.model is PipelineConfig:
        return shape
    found = _keys_of(shape, keys).get(key) or shape.values or FREE
    return found.items if found.items and not (found.model or found.values) else found


def _keys_of(shape: Shape, keys: dict[str, str]) -> dict[str, Shape]:
    plugin = _plugin_kind(shape)
    options = plugin and CATALOG.options_of(plugin.category, keys.get("type", ""))
    return shape.keys | (shape_of(options).keys if options else {})


def _plugin_kind(shape: Shape) -> type[PluginRef] | None:
    return shape.model if shape.model and issubclass(shape.model, PluginRef) else None


def _ids(whole: str) -> list[str]:
    return re.findall(r"\bid: *([\w-]+)", whole)


def _declared_names(whole: str) -> Iterator[str]:
    """The keys directly under each `inputs` or `outputs`."""
    for key in re.finditer(r"(?<![\w.])(?:in|out)puts:(?=\s)", whole):
        rest, column = whole[key.end() :], key.start() - whole.rfind("\n", 0, key.start()) - 1
        if rest.lstrip(" ").startswith("{"):
            yield from _keys_in_braces(rest)
        elif block := re.match(rf".*\n( {{{column + 1},}})\S.*(?:\n\1.*|\n *$)*", rest, re.MULTILINE):
            yield from re.findall(rf"^{block[1]}([\w-]+):", block[0], re.MULTILINE)


def _keys_in_braces(text: str) -> Iterator[str]:
    depth = 0
    for token in re.finditer(r"([\w-]+):|[{}]", text):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if not depth:
            return
        if depth == 1 and token[1]:
            yield token[1]


def _names(whole: str, variables: Mapping[str, Any]) -> Iterator[Suggestion]:
    yield from (Suggestion(each, "task") for each in _ids(whole))
    yield from (Suggestion(each, "property") for each in _declared_names(whole))
    yield from (Suggestion(each, "keyword") for each in _SPECIAL)
    yield from (
        Suggestion(name, "instance")
        for name, each in _public(variables)
        if not (callable(each) or inspect.ismodule(each))
    )


def _public(variables: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [(name, each) for name, each in list(variables.items()) if name[:1] != "_" and name not in ("In", "Out")]


def _is_own_function(value: object) -> bool:
    return callable(value) and not str(getattr(value, "__module__", "")).startswith(("IPython", "_io", "io"))
