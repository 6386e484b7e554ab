"""Recognizing secrets that nobody has declared: by the name that they go under, or by their place in an address."""

import dataclasses
import functools
import re
import urllib.parse
from argparse import Namespace
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel

_SECRET_NAME = re.compile(
    r"(?:(?:^|_)(?:KEY|PASS|CREDENTIALS?)|APIKEY|AUTHORIZATION|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE)(?:$|_|\d)"
)
_METADATA_SUFFIX = re.compile(r"_(?:FILE|PATH|DIR|NAME|ID|TYPE|URL|LIMIT|COUNT)$")
_NAME_OF_DATA = re.compile(r"^KEY$|(?:SORT|PRIMARY|FOREIGN|PARTITION|CACHE|ROW|S3|OBJECT|GROUP|PUBLIC)_KEY|PAGE_?TOKEN")
_LOOKS_GENERATED = re.compile(r"(?:Bearer |Basic )?(?=\S*[\d-])\S{16,}|-----BEGIN .*", re.DOTALL)
_IN_ADDRESS = re.compile(r"://([^\s/:@]*):([^\s/]+)@(\S*)")
_IN_CONNECTION_STRING = re.compile(r"\b(?:password|pwd)=([^\s;&'\"]{6,})", re.IGNORECASE)
_IS_FILLED_IN_LATER = re.compile(r"^[$%<*]|\{")
_MIN_SECRET_LENGTH = 6
SHORTEST_PYTHON_KEY = 16
"""A shorter Python variable called `key` is more likely to be a column's name."""
_MAX_TEXT_LENGTH, _MAX_FIELDS, _MAX_ELEMENTS, _MAX_DEPTH, _MAX_PARTS = 16_000, 500, 20, 5, 2000
"""Past these it is data, and not settings."""


def marked_as_secret(variables: Mapping[str, object], shortest_key: int = _MIN_SECRET_LENGTH) -> Iterator[str]:
    """The values of variables whose names mark them as keys, tokens or passwords, and the passwords in the rest."""
    for name, value in variables.items():
        if isinstance(value, str) and len(value) >= _MIN_SECRET_LENGTH:
            if (word := _secret_word(name)) and (len(value) >= shortest_key or "KEY" not in word):
                yield value
            yield from passwords_in(value)


def secrets_within(name: str, value: Any) -> Iterator[str]:
    """Those in a value and its nested settings. `token` and `key` are common in data, so more is asked of these."""
    pending = [(name, value, 0)]
    for name, value, depth in pending:
        if isinstance(value, str):
            if len(value) >= _MIN_SECRET_LENGTH and _is_secret_field(name, value):
                yield value
            yield from passwords_in(value)
        elif depth < _MAX_DEPTH and len(pending) < _MAX_PARTS:
            pending += ((key, part, depth + 1) for key, part in _fields(name, value))


def is_secret_name(name: str) -> bool:
    return _secret_word(name) is not None


def is_password_name(name: str) -> bool:
    return bool(re.search("PASSW|PASSPHRASE|APIKEY", _secret_word(name) or "") or re.search(r"(?i)api.key$", name))


def passwords_in(text: str) -> Iterator[str]:
    """A password that is short, or is also the user's or the host's name, is masked only beside the user's name."""
    if len(text) > _MAX_TEXT_LENGTH:
        return
    for user, password, rest in _IN_ADDRESS.findall(text) if "@" in text else ():
        if not _IS_FILLED_IN_LATER.search(password):
            is_distinct = len(password) >= _MIN_SECRET_LENGTH and password not in f"{user} {rest} postgresql password"
            yield from [password, urllib.parse.unquote(password)] if is_distinct else [f"{user}:{password}@"]
    for password in _IN_CONNECTION_STRING.findall(text) if "=" in text else ():
        if not _IS_FILLED_IN_LATER.search(password) and not re.search(r"^password|[(\[]", password, re.IGNORECASE):
            yield password


@functools.lru_cache(maxsize=4096)
def _secret_word(name: str) -> str | None:
    upper = _upper_snake(name)
    match = _SECRET_NAME.search(upper)
    return match[0] if match and not _METADATA_SUFFIX.search(upper) else None


def _upper_snake(name: str) -> str:
    return re.sub(r"[- ]|(?<=[a-z])(?=[A-Z][a-z])", "_", name).upper()


def _is_secret_field(name: str, value: str) -> bool:
    word = _secret_word(name)
    if not word or _NAME_OF_DATA.search(_upper_snake(name)):
        return False
    return is_password_name(name) or bool(_LOOKS_GENERATED.fullmatch(value))


def _fields(name: str, value: Any) -> list[tuple[str, Any]]:
    if type(value) in (list, tuple):
        return [(name, each) for each in value] if len(value) <= _MAX_ELEMENTS else []
    if isinstance(value, SimpleNamespace | Namespace | BaseModel) or dataclasses.is_dataclass(type(value)):
        value = getattr(value, "__dict__", None)
    if isinstance(value, dict) and len(value) <= _MAX_FIELDS:
        return [(key, part) for key, part in list(value.items()) if isinstance(key, str)]
    return []
