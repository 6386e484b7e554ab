"""The places where a shell evaluates a variable, however it is quoted, and the values that are safe there."""

import itertools
import re
from typing import NamedTuple

PLACE = "\0"
"""Stands for each placeholder in the text that `guard_for` is given."""

_WORD = re.compile(r"""(?:[^\s<>'"\\]|\\.|'[^']*+(?:'|\Z)|"(?:\\.|[^"\\])*+(?:"|\Z))++""", re.DOTALL)
_BEFORE_PROGRAM = re.compile(r"\w+\+?=.*|[!{]|if|elif|then|else|while|until|do|time|command|builtin|-p", re.DOTALL)
_SHELL = re.compile(r"""["']?(?:(?:\S*/)?(?:ba|da|z|k)?sh|\$\{?(?:SHELL|BASH)\}?)["']?""")
_DECLARATIONS = ("declare", "typeset", "local", "readonly", "export")
_NUMERIC_VARIABLE = r"\b(?:S?RANDOM|OPTIND|HISTCMD|SECONDS)\+?="
_COMPARISON = r"\s-(?:eq|ne|lt|le|gt|ge)\s"
_IN_DOUBLE_BRACKETS = r"\[\[\s(?:(?!\]\]).)*"
_EVALUATES_VARIABLES = re.compile(
    rf"\(\(|\$\[|\[\[\s|\$\{{[#!]?\w+\[|\$\{{!|\$\{{[\w@*]+:[^-=?+]|\]\+?=|{_NUMERIC_VARIABLE}|\blet\s+\S*="
    r"|(?:printf|test|\[)\s[^;&|\n]*(?<=\s)-v\s|\b(?:declare|typeset|local|readonly|read|mapfile|unset)\s[^;&|<\n]*\$"
    r"|\b(?:declare|typeset|local|export)\s+-\w*[aAi]"
)
_HARMLESS_SUBSCRIPT = re.compile(r"""\[(?:[^\[\]"'\\$`]|"[^"\\$`]*+"|'[^'\\$`]*+')*+\]""")
_HIDDEN_COMMAND = re.compile(r"\A(?>\(|.*?\w\[).*?(?:\$[({]|[<>]\(|`)", re.DOTALL)


class Guard(NamedTuple):
    allowed: re.Pattern[str]
    why: str
    """It reads on from the placeholder's name."""


ARITHMETIC = Guard(re.compile(r"\s*[-+]?[0-9]+\s*"), "stands in arithmetic, so it must be a whole number")
_SUBSCRIPT = Guard(
    re.compile(r"[\w.+/ -]*"),
    "stands in a subscript, which the shell evaluates, so it must be a number or a plain name",
)
_CODE = Guard(
    re.compile(r"[\w@%+=:,./-]*"),
    "stands in text that the shell reads as code, so it must be one plain word. "
    "Pass it as an argument, as in `sh -c 'cat \"$1\"' sh VALUE`; or write `| raw` if it is meant as code",
)
_PLACES = [
    (rf"{_IN_DOUBLE_BRACKETS}{_COMPARISON}\s*\S*\Z", "", ARITHMETIC),
    (rf"{_IN_DOUBLE_BRACKETS}\Z", rf"\S*\s*{_COMPARISON}", ARITHMETIC),
    (r"\$\[[^\]]*\Z|\$\{[\w@*]+(?:\[[^\]]*\])?:(?![-=?+])[^}]*\Z", "", ARITHMETIC),
    (r"\$\{[#!]?\w+\[[^\]]*\Z", "", _SUBSCRIPT),
    (r"[\w( ]\[[^\]\s]*\Z", r"[^\]\s]*\]\+?=", _SUBSCRIPT),
]
"""What stands before a placeholder, what stands after it, and its guard."""


def guard_in_command(command: str) -> Guard | None:
    """For a placeholder at the end of this text, which is a simple command up to there."""
    *before, own = _WORD.findall(command.replace("\\\n", "") + PLACE)
    program, *arguments = [*itertools.dropwhile(_BEFORE_PROGRAM.fullmatch, before)] or [""]
    flags = "".join(each for each in arguments if each.startswith("-")) if program in _DECLARATIONS else ""
    if program == "let" or "i" in flags or re.match(_NUMERIC_VARIABLE, own):
        return ARITHMETIC
    options = _options_of_shell(before)
    is_program_of_shell = options is not None and any(re.fullmatch(r"-\w*c\w*", each) for each in options)
    return _CODE if program in ("eval", "trap", "alias") or "a" in flags.lower() or is_program_of_shell else None


def guard_in_input(command: str) -> Guard | None:
    """For a placeholder in the here-document of this simple command."""
    options = _options_of_shell(_WORD.findall(command))
    return _CODE if options is not None else None


def _options_of_shell(words: list[str]) -> list[str] | None:
    """If the words end with a shell and nothing but its options, those options."""
    for index in reversed(range(len(words))):
        if _SHELL.fullmatch(words[index]):
            return words[index + 1 :]
        is_value_of_option = index > 0 and re.fullmatch(r"[-+]\w*[oO]", words[index - 1])
        if not (words[index].startswith(("-", "+")) or is_value_of_option):
            break
    return None


def guard_for(before: str, after: str) -> Guard | None:
    found = (guard for start, end, guard in _PLACES if re.match(end, after) and re.search(start, before, re.DOTALL))
    return next(found, None)


def may_run_as_code(script: str, value: str) -> bool:
    """bash runs the command in `a[$(command)]` wherever that text reaches arithmetic or is taken as a name.

    It can get there through any variable, so such a value is refused by every script that has such a place.
    """
    if not _EVALUATES_VARIABLES.search(script):
        return False
    return bool(_HIDDEN_COMMAND.search(_HARMLESS_SUBSCRIPT.sub("_", _HARMLESS_SUBSCRIPT.sub("_", value))))
