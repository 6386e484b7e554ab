"""What Tab offers in a `%%tagma` cell. The text is seldom valid YAML yet, so this goes by indents and brackets."""

import inspect
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..cli.parser import cell_options
from ..plugins.registry import CATALOG
from ..spec.models import PipelineConfig, PluginRef
from ..spec.shapes import FREE, Shape, shape_of

_TOKEN = re.compile(
    r"""(?P<key>[\w-]+):(?=\s|$)|"(?:\\.|[^"\\])*"?|'[^']*'?|\{\{.*?\}\}|(?<!\S)#.*|[{}\[\],]|[^\s{}\[\],]+"""
)
_NAMES_TASKS = ("depends_on", "to", "continue_from", "from")
_EXPRESSIONS = ("when", "route", "for_each")
_SPECIAL = ("item", "lap", "attempt", "previous")


class Offer(NamedTuple):
    text: str
    kind: str


class _Level(NamedTuple):
    """A mapping or a list that is open at the cursor."""

    indent: int | None
    """None inside brackets."""
    keys: dict[str, str]
    """Those so far, each with the first word of its value. The cursor is under the last."""
    is_list: bool = False


def complete(before: str, whole: str, variables: Mapping[str, Any]) -> tuple[str, list[Offer]]:
    """The word that is being typed, and what it may become. `before` is the cell up to the cursor."""
    line = before.rpartition("\n")[2]
    word = re.search(r"[\w-]*$", line)[0]  # type: ignore[index]
    if line.startswith("%%tagma"):
        offers = [Offer(option, "option") for option in cell_options()]
    elif re.search(r"\{\{\s*inputs\.[\w-]*$", line):
        offers = list(_names(whole, variables))
    else:
        word = "" if word == "-" else word
        offers = list(_offers(before[: len(before) - len(word)], whole, variables))
    return word, [offer for offer in dict.fromkeys(offers) if offer.text.startswith(word)]


def _offers(before: str, whole: str, variables: Mapping[str, Any]) -> Iterator[Offer]:
    levels, wants_key = _open_levels(before)
    mappings = [level.keys for level in levels if not level.is_list]
    shape = shape_of(PipelineConfig)
    for keys in mappings[:-1]:
        shape = _under(shape, keys)
    own = mappings[-1]
    if wants_key and (known := _keys_of(shape, own)):
        yield from (Offer(f"{key}: ", "key") for key in known if key not in own)
        return
    key = next(reversed(mappings[-2] if wants_key and mappings[1:] else own), "")
    value = shape if wants_key else _under(shape, own)
    plugin = _plugin_kind(shape if key == "type" else value)
    if key in _NAMES_TASKS:
        yield from (Offer(each, "task") for each in _ids(whole) if key == "to" or each != own.get("id"))
    elif key == "python":
        yield from (Offer(name, "function") for name, each in _public(variables) if _is_own_function(each))
    elif key == "uses":
        yield from (Offer(name, "pipeline") for name, each in _public(variables) if type(each).__name__ == "Pipeline")
    elif key in _EXPRESSIONS:
        yield from _names(whole, variables)
    elif plugin:
        yield from (Offer(name, "plugin") for name in CATALOG.names(plugin.category))
    else:
        yield from (Offer(choice, "value") for choice in (*value.choices, *["true", "false"] * value.flag))


def _open_levels(before: str) -> tuple[list[_Level], bool]:
    """And whether a key comes next."""
    levels, wants_key = [_Level(0, {})], True
    lines = [line for line in before.split("\n")[:-1] if line.strip() and not line.lstrip().startswith(("#", "%%"))]
    for line in [*lines, before.rpartition("\n")[2]]:
        start = re.match(r" *(- +|-$)?", line)
        assert start
        if levels[-1].indent is not None:
            while len(levels) > 1 and (levels[-1].indent or 0) > start.end() - bool(start[1]):
                levels.pop()
            if start.end() > (levels[-1].indent or 0):
                levels.append(_Level(start.end(), {}))
            wants_key = True
        for token in _TOKEN.finditer(line, start.end()):
            wants_key = _take(token, levels, wants_key)
    return levels, wants_key


def _take(token: re.Match[str], levels: list[_Level], wants_key: bool) -> bool:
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


def _under(shape: Shape, keys: dict[str, str]) -> Shape:
    key = next(reversed(keys), "")
    if key == "pipeline" and shape.model is PipelineConfig:
        return shape
    found = _keys_of(shape, keys).get(key) or shape.values or FREE
    return found.items if found.items and not found.model else found


def _keys_of(shape: Shape, keys: dict[str, str]) -> dict[str, Shape]:
    plugin = _plugin_kind(shape)
    options = plugin and CATALOG.options_of(plugin.category, keys.get("type", ""))
    return shape.keys | (shape_of(options).keys if options else {})


def _plugin_kind(shape: Shape) -> type[PluginRef] | None:
    return shape.model if shape.model and issubclass(shape.model, PluginRef) else None


def _ids(whole: str) -> list[str]:
    return re.findall(r"\bid: *([\w-]+)", whole)


def _names(whole: str, variables: Mapping[str, Any]) -> Iterator[Offer]:
    yield from (Offer(each, "task") for each in _ids(whole))
    yield from (Offer(each, "keyword") for each in _SPECIAL)
    yield from (
        Offer(name, "instance") for name, each in _public(variables) if not (callable(each) or inspect.ismodule(each))
    )


def _public(variables: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [(name, each) for name, each in list(variables.items()) if name[:1] != "_" and name not in ("In", "Out")]


def _is_own_function(value: object) -> bool:
    return callable(value) and not str(getattr(value, "__module__", "")).startswith(("IPython", "_io", "io"))
