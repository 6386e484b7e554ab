"""The places where a shell evaluates a variable, however it is quoted, and the values that are safe there."""

import re
from typing import NamedTuple

PLACE = "\0"
"""Stands for each placeholder in the text that `guard_for` is given."""

_COMMAND = r"(?:^|[;&|(\n{`!]|\b(?:then|do|else|if|elif|while|until|command|builtin)\s)\s*"
_WORD = r"""(?:[^\s;&|<>()'"\\]|\\.|'[^']*+'|"(?:\\.|[^"\\])*+")*+"""
_UP_TO_HERE = rf"""{_WORD}(?:'[^']*+|"(?:\\.|[^"\\])*+)?\Z"""
_IN_ANY_WORD = rf"(?:{_WORD}[ \t]++)*+{_UP_TO_HERE}"
_COMPARISON = r"\s-(?:eq|ne|lt|le|gt|ge)\s"
_IN_DOUBLE_BRACKETS = r"\[\[\s(?:(?!\]\]).)*"
_EVALUATES_VARIABLES = re.compile(
    r"\(\(|\$\[|\[\[\s|\$\{[#!]?\w+\[|\$\{!|\$\{[\w@*]+:[^-=?+]|\]\+?=|(?:printf|test|\[) +-v\b"
    rf"|{_COMMAND}(?:\w+=\S* +)*(?:let|declare|typeset|local|readonly|read|mapfile|unset|wait +-\w*p)\s"
)
_HIDDEN_COMMAND = re.compile(r"\A(?>.*?\w\[|\().*?(?:\$[({]|`)", re.DOTALL)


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
    (rf"{_COMMAND}(?:let|(?:declare|typeset|local) +-\w*i\w*)\s{_IN_ANY_WORD}", "", ARITHMETIC),
    (r"\$\{[#!]?\w+\[[^\]]*\Z", "", _SUBSCRIPT),
    (r"[\w( ]\[[^\]\s]*\Z", r"[^\]\s]*\]\+?=", _SUBSCRIPT),
    (rf"{_COMMAND}(?:eval|trap|alias)\s{_IN_ANY_WORD}", "", _CODE),
    (rf"\b(?:ba|da|z|k)?sh(?: +-\w+)* +-\w*c +{_UP_TO_HERE}", "", _CODE),
]
"""What stands before a placeholder, what stands after it, and its guard."""


def guard_for(before: str, after: str) -> Guard | None:
    found = (guard for start, end, guard in _PLACES if re.match(end, after) and re.search(start, before, re.DOTALL))
    return next(found, None)


def may_run_as_code(script: str, value: str) -> bool:
    """bash runs the command in `a[$(command)]` wherever that text reaches arithmetic or is taken as a name.

    It can get there through any variable, so such a value is refused by every script that has such a place.
    """
    return bool(_HIDDEN_COMMAND.search(value) and _EVALUATES_VARIABLES.search(script))
