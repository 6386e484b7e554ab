"""Common mistakes in typed or pasted YAML, each with its cause and the fixed line."""

import json
import re
import unicodedata
from typing import NamedTuple

_INVISIBLE = "\t\u00a0\u1680\u2000-\u200d\u202f\u205f\u2060\u3000\ufeff"
_INVISIBLE_IN_LAYOUT = re.compile(rf"^[ -]*(?:[\w-]+:(?!\t))?([{_INVISIBLE}])[ {_INVISIBLE}]*", re.MULTILINE)
_KEY_AND_VALUE = re.compile(r"(?P<head> *(?:- +)*(?:[\w-]+: +|- +))(?P<value>\S.*?)(?P<comment> +#(?: .*)?)? *")
_MISSING_SPACE = re.compile(r"( *(?:- +)*[\w-]+:(?=[^\s/])| *-(?=[^\W\d][\w-]*:))(.*)")
_PASTED_CODE = re.compile(
    r"""^ *[–—•] +[\w{]|^[ -]*(?:(?:command|shell|check|when|route): +(?:[“”‘’]|[^'"\n#]*\u00a0)"""
    r"""|(?:id|depends_on|python|to): +[^'"\n#]*[“”‘’])""",
    re.MULTILINE,
)
_SPECIAL_FIRST = "{[*&!%@`,|>"


class Typo(NamedTuple):
    cause: str
    fixed: str

    @property
    def message(self) -> str:
        return f"{self.cause} Write it as:\n{self.fixed.rstrip()}" if self.fixed.strip() else self.cause


def quoted(text: str) -> str:
    if "'" in text and '"' not in text and "\\" not in text:
        return json.dumps(text, ensure_ascii=False)
    return "'" + text.replace("'", "''") + "'"


def invisible_offsets(text: str) -> list[int]:
    """The offsets of characters that only look like spaces, in an indentation or after a key."""
    if text.isascii() and "\t" not in text:
        return []
    return [match.start(1) for match in _INVISIBLE_IN_LAYOUT.finditer(text)]


def invisible_character(line: str) -> Typo | None:
    match = _INVISIBLE_IN_LAYOUT.match(line)
    if not match:
        return None
    character = match[1]
    name = "a tab" if character == "\t" else f"a {unicodedata.name(character).lower()} (U+{ord(character):04X})"
    spaced = "".join(" " if each.isspace() else each for each in match[0].replace("\t", "    "))
    fixed = re.sub(f"[{_INVISIBLE}]", "", spaced) + line[match.end() :]
    return Typo(f"{name} is in column {match.start(1) + 1}, where YAML takes only ordinary spaces.", fixed)


def pasted_code_offsets(text: str) -> list[int]:
    return [] if text.isascii() else [match.start() for match in _PASTED_CODE.finditer(text)]


def pasted_code(line: str) -> Typo:
    """Slides and web pages substitute dashes, quotes and spaces that YAML or a shell misreads."""
    if dash := re.match(" *([–—•])", line):
        return Typo(
            f"`{dash[1]}` is how slides and word processors start a list, but YAML takes only `-`.",
            line.replace(dash[1], "-", 1),
        )
    plain = line.translate(str.maketrans("“”‘’\u00a0", "\"\"'' "))
    if "\u00a0" in line:
        return Typo("a no-break space (U+00A0) is here, and it does not separate words.", plain)
    return Typo("these quotes are curly, as slides and word processors make them.", plain)


def cutting_hash(line: str, column: int) -> Typo:
    lost = line[column:].strip()
    cause = f"` #` starts a comment, so `{lost}` would be dropped. If it is a comment, put a space after the `#`."
    match = _KEY_AND_VALUE.fullmatch(line)
    if match and ": " in match["head"]:
        return Typo(f"{cause} If not, quote the text.", match["head"] + quoted(line[match.end("head") :].rstrip()))
    return Typo(f"{cause} If not, put the whole text in quotes.", "")


def missing_space(line: str) -> Typo | None:
    match = _MISSING_SPACE.fullmatch(line)
    return Typo(f"`{match[1][-1]}` needs a space after it.", f"{match[1]} {match[2]}") if match else None


def unquoted_text(line: str) -> Typo | None:
    """A value that YAML reads as structure, though it was meant as text."""
    match = _KEY_AND_VALUE.fullmatch(line)
    if not match:
        return None
    value = match["value"]
    if value[0] in "\"'":
        if value.count(value[0]) == 1:
            return Typo(f"the quote {value[0]} is never closed.", match["head"] + value + value[0])
        if value[0] == value[-1] == '"' and "\\" in value and value.count('"') == 2:
            cause = "in double quotes, a backslash starts an escape; in single quotes it is just a backslash."
            return Typo(cause, match["head"] + quoted(value[1:-1]))
        if value[0] == value[-1] and value.count(value[0]) == 2:
            return None
        cause = f"the text goes on after its closing quote {value[0]}, so all of it needs quoting."
    elif (
        value[0] in "[{" and value[:2] != "{{" and value.count(value[0]) > value.count(closer := chr(ord(value[0]) + 2))
    ):
        return Typo(f"this `{value[0]}` is never closed.", match["head"] + value + closer)
    elif value[0] == "{" and value[:2] != "{{" and value[-1] == "}":
        if "{{" not in value:
            return None
        return Typo("inside `{...}`, text with a `{{placeholder}}` needs quotes around it.", "")
    elif value[0] in _SPECIAL_FIRST and not re.fullmatch(r"[|>][-+\d]*|&\S+|\[[^][{}]*\]", value):
        cause = f"`{value[0]}` is special in YAML at the start of a value, so the text needs quotes."
    elif ": " in value or value.endswith(":"):
        cause = "`: ` in unquoted text starts a mapping, so the text needs quotes."
    else:
        return None
    return Typo(cause, match["head"] + quoted(value))
