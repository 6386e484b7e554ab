"""YAML text to mappings, lists and scalars that keep their offsets and whether they were quoted.

The document is built from the C parser's events. That is quicker than its composer, and lets deep nesting and alias
bombs be refused before they cost anything.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from .limits import MAX_NESTING, MAX_TEXT

_PROSE_KEYS = frozenset({"prompt", "command", "message", "ask", "shell", "check", "rubric", "color"})
_CUTTING_HASH = re.compile(r"[ \t]+#[^\s#]")
_TOO_DEEP = f"this is nested past the limit of {MAX_NESTING} levels."
_NO_KEY: Any = object()


class Plain(str):
    """An unquoted scalar. The field that holds it decides whether it is text, a number or a boolean."""

    __slots__ = ()


class Map(dict[str, Any]):
    __slots__ = ("offsets",)
    offsets: dict[str, int]


class Seq(list[Any]):
    __slots__ = ("offsets",)
    offsets: list[int]


class YamlError(Exception):
    """Parsing failed at `offset`. `final` means that the message is exact, so no typo needs to be looked for."""

    def __init__(self, offset: int, message: str, *, began: int | None = None, final: bool = False) -> None:
        self.offset = offset
        self.message = message
        self.began = offset if began is None else began
        self.final = final


@dataclass
class ParseNotes:
    """What the parser noticed besides the document. Every number is an offset in the text."""

    repeated_keys: list[tuple[str, int, int]] = field(default_factory=list)
    cut_by_hash: list[int] = field(default_factory=list)
    verbatim: list[range] = field(default_factory=list)


def read_yaml(text: str, notes: ParseNotes) -> Any:
    try:
        return _build(text, notes)
    except yaml.MarkedYAMLError as error:
        offset = error.problem_mark.index if error.problem_mark else 0
        if "nesting depth" in str(error.problem):  # The scanner reads ahead, and has a limit of its own.
            raise YamlError(offset, _TOO_DEEP, final=True) from None
        began = error.context_mark.index if error.context_mark else None
        raise YamlError(offset, " ".join(filter(None, [error.problem, error.context])), began=began) from None
    except yaml.reader.ReaderError as error:
        offset = len(text.encode()[: error.position].decode(errors="ignore"))
        message = f"the control character U+{ord(text[offset]):04X} is not allowed in YAML. Delete it."
        raise YamlError(offset, message, final=True) from None
    except UnicodeEncodeError as error:
        raise YamlError(error.start, "this line has half of a character. Type it again.", final=True) from None


def _build(text: str, notes: ParseNotes) -> Any:
    documents = Seq()
    documents.offsets = []
    parent: Any = documents
    key = _NO_KEY
    enclosing: list[tuple[Any, Any, str | None, int, int]] = []
    anchors: dict[str, tuple[Any, int]] = {}
    copied = 0  # How many characters the aliases expand to.
    has_hash = "#" in text
    value: Any

    event: Any
    for event in iter(yaml.CSafeLoader(text).get_event, None):
        kind = type(event)
        offset = event.start_mark.index
        if kind is yaml.ScalarEvent:
            if event.tag is not None and event.tag != "tag:yaml.org,2002:str":
                raise YamlError(offset, "`!` starts a YAML tag, and pipelines have none")
            if event.style or event.tag:
                value = event.value
                notes.verbatim.append(range(offset + 1, event.end_mark.index))
            elif key is _NO_KEY and type(parent) is Map:
                value = event.value
            else:
                value = Plain(event.value)
                if has_hash and key in _PROSE_KEYS and _CUTTING_HASH.match(text, event.end_mark.index):
                    notes.cut_by_hash.append(event.end_mark.index)
            if event.anchor:
                anchors[event.anchor] = value, len(value)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if len(enclosing) >= MAX_NESTING:
                raise YamlError(offset, _TOO_DEEP, final=True)
            enclosing.append((parent, key, event.anchor, offset, copied))
            parent, key = Map() if kind is yaml.MappingStartEvent else Seq(), _NO_KEY
            parent.offsets = {} if kind is yaml.MappingStartEvent else []
            continue
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            value, end = parent, offset
            parent, key, anchor, offset, copied_before = enclosing.pop()
            if kind is yaml.MappingEndEvent and "<<" in value:
                _merge(value)
            if anchor:
                anchors[anchor] = value, end - offset + copied - copied_before + 1
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise YamlError(offset, f"no anchor `&{event.anchor}` is defined above")
            value, size = anchors[event.anchor]
            copied += size
            if len(text) + copied > MAX_TEXT:
                message = f"with its aliases expanded, the pipeline is past the limit of {MAX_TEXT // 10**6} MB."
                raise YamlError(offset, message, final=True)
        else:
            continue

        if type(parent) is Seq:
            parent.append(value)
            parent.offsets.append(offset)
        elif key is not _NO_KEY:
            parent[key] = value
            key = _NO_KEY
        elif isinstance(value, str):
            key = value
            if key in parent:
                notes.repeated_keys.append((key, parent.offsets[key], offset))
            parent.offsets[key] = offset
        else:
            raise YamlError(offset, "a key must be a single word")

    written = [(document, offset) for document, offset in zip(documents, documents.offsets, strict=True) if document]
    if len(written) > 1:
        raise YamlError(written[1][1], "a second YAML document starts here. Remove the `---` above.", final=True)
    return written[0][0] if written else None


def _merge(mapping: Map) -> None:
    merged = mapping.pop("<<")
    for other in merged if isinstance(merged, Seq) else [merged]:
        if not isinstance(other, Map):
            raise YamlError(mapping.offsets["<<"], "`<<` takes a mapping, as in `<<: *defaults`.", final=True)
        for key, value in other.items():
            if key not in mapping:
                mapping[key], mapping.offsets[key] = value, other.offsets[key]
