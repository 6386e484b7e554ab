"""Recognizing secrets that nobody has declared: by the name that they go under, or by their place in an address."""

import dataclasses
import functools
import re
import urllib.parse
from argparse import Namespace
from collections.abc import Iterator, Mapping
from configparser import ConfigParser, SectionProxy
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from pydantic import BaseModel

from .definitions import is_definition

_SECRET_NAME = re.compile(
    r"(?:(?:^|_)(?:KEY|PASS|CREDENTIALS?)|APIKEY|AUTHORIZATION|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE)(?:$|_|\d)"
)
_METADATA_SUFFIX = re.compile(r"_(?:FILE|PATH|DIR|NAME|ID|TYPE|URL|LIMIT|COUNT)$")
_PASSWORD_NAME = re.compile(r"(?:PASSW(?:OR)?D|PASSPHRASE|API_?KEY|SECRET_(?:ACCESS_)?KEY)(?:_?\d+)?$")
_QUESTION_NAME = re.compile(r"(?:RESET|CHANGE|USE|HAS|IS|NEEDS?|SHOW|ROTATE|KEEP|SAVE)_")
_NAME_OF_DATA = re.compile(r"(?:SORT|PRIMARY|FOREIGN|PARTITION|CACHE|ROW|S3|OBJECT|GROUP|PUBLIC)_KEY|PAGE_?TOKEN")
_LOOKS_GENERATED = re.compile(r"(?:Bearer |Basic )?(?=\S*[\d-]|[A-Za-z]{20})\w[^\s<>\\|\[\]]+|-----BEGIN .*", re.DOTALL)
_LOOKS_LIKE_FILE = re.compile(r"\.[a-z]{2,8}$")
_IN_ADDRESS = re.compile(r"://([^\s/:@]*):([^\s/]+)@(\S*)")
_IN_PARAMETER = re.compile(
    r"(?:(?i:password)|\b[Pp]wd|(?<=;)PWD|(?<=[?&])(?i:api_?key|(?:access_)?token|secret))=([^\s;&'\"]{6,})"
)
_LOOKS_LIKE_CODE = re.compile(r"passw|pwd|[(\[]|[,)]$", re.IGNORECASE)
_IS_FILLED_IN_LATER = re.compile(r"^[$%<*]|\{")
_NUMBERS = (int, float, bool, type(None))
_MIN_SECRET_LENGTH = 6
_MIN_GENERATED_LENGTH = 16
_MAX_TEXT_LENGTH, _MAX_FIELDS, _MAX_ELEMENTS, _MAX_DEPTH, _MAX_PARTS = 16_000, 500, 20, 5, 2000
"""Past these it is data, and not settings."""


def marked_as_secret(variables: Mapping[str, object]) -> Iterator[str]:
    """Of environment variables: those that are named as keys, tokens or passwords, and the passwords in the rest."""
    for name, value in variables.items():
        if isinstance(value, str) and len(value) >= _MIN_SECRET_LENGTH:
            if _secret_word(name):
                yield value
            yield from passwords_in(value)


def secrets_within(name: str, value: Any, *, is_variable: bool = False) -> Iterator[str]:
    """Those in a Python value and its settings. `token` and `key` are common in data, so more is asked of these."""
    pending = [(name, value, 0)]
    for name, value, depth in pending:
        if isinstance(value, str):
            if len(value) >= _MIN_SECRET_LENGTH and _is_secret(name, value, is_variable=is_variable and not depth):
                yield value
            yield from passwords_in(value)
        elif depth < _MAX_DEPTH and len(pending) < _MAX_PARTS and type(value) not in _NUMBERS:
            pending += ((key, part, depth + 1) for key, part in _fields(name, value))


def is_secret_name(name: str) -> bool:
    return _secret_word(name) is not None


def is_password_name(name: str) -> bool:
    return bool(
        _secret_word(name) and _PASSWORD_NAME.search(upper := _upper_snake(name)) and not _QUESTION_NAME.match(upper)
    )


def passwords_in(text: str) -> Iterator[str]:
    """A password that is short, or is also the user's or the host's name, is masked only beside the user's name."""
    if len(text) > _MAX_TEXT_LENGTH:
        return
    for user, password, rest in _IN_ADDRESS.findall(text) if "@" in text else ():
        if not _IS_FILLED_IN_LATER.search(password):
            is_distinct = len(password) >= _MIN_SECRET_LENGTH and password not in f"{user} {rest} postgresql password"
            yield from [password, urllib.parse.unquote(password)] if is_distinct else [f"{user}:{password}@"]
    for password in _IN_PARAMETER.findall(text) if "=" in text else ():
        if not _IS_FILLED_IN_LATER.search(password) and not _LOOKS_LIKE_CODE.search(password):
            yield password


@functools.lru_cache(maxsize=4096)
def _secret_word(name: str) -> str | None:
    upper = _upper_snake(name)
    match = _SECRET_NAME.search(upper)
    return match[0] if match and not _METADATA_SUFFIX.search(upper) else None


def _upper_snake(name: str) -> str:
    return re.sub(r"[- ]|(?<=[a-z])(?=[A-Z][a-z])", "_", name).upper()


def _is_secret(name: str, value: str, *, is_variable: bool) -> bool:
    word = _secret_word(name)
    if not word or is_password_name(name):
        return bool(word)
    if (
        _NAME_OF_DATA.search(_upper_snake(name))
        or _LOOKS_LIKE_FILE.search(value)
        or (name.upper() == "KEY" and not is_variable)
    ):
        return False
    if is_variable and word.strip("_") == "SECRET":
        return True
    is_long_enough = len(value) >= _MIN_GENERATED_LENGTH or (is_variable and "KEY" not in word)
    return is_long_enough and bool(_LOOKS_GENERATED.fullmatch(value))


def _fields(name: str, value: Any) -> list[tuple[str, Any]]:
    kind = type(value)
    if kind in (list, tuple):
        return [(name, each) for each in value] if len(value) <= _MAX_ELEMENTS else []
    try:
        fields = _attributes(value) if not issubclass(kind, dict | ConfigParser | SectionProxy) else value
        pairs = list(fields.items()) if len(fields) <= _MAX_FIELDS else []
    except Exception:  # It is the user's object, and may raise anything.
        return []
    return [(key, part) for key, part in pairs if isinstance(key, str)]


def _attributes(value: Any) -> Mapping[str, Any]:
    """Of a library's object, such as a client, only its own texts count: the rest may be large."""
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(kind)}
    if issubclass(kind, tuple):
        return dict(zip(getattr(kind, "_fields", ()), value, strict=False))
    if not kind.__dictoffset__ or issubclass(kind, type | ModuleType | FunctionType):
        return {}
    is_settings = issubclass(kind, SimpleNamespace | Namespace | BaseModel) or is_definition(kind)
    return {name: part for name, part in vars(value).items() if is_settings or isinstance(part, str)}
