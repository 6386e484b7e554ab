"""Finding JSON in text, such as a model's answer or a program's output."""

import json
import re
from typing import Any

Found = dict[str, Any] | list[Any] | json.JSONDecodeError

_OBJECT = r'\{\s*"[^"\n]{0,1000}"\s*:'
_START = re.compile(rf"""(?:\[\s*){{0,8}}{_OBJECT}|(?P<loose>\{{\s*'?\w[\w -]{{0,100}}'?\s*:)""")
"""An object or a list of them; or else an object whose key lacks its double quotes."""
_AT_LINE_START = re.compile(rf"^(?:\[\s*)?{_OBJECT}", re.MULTILINE)
_LIST = re.compile(r'^[ \t]*(\[)\s*["\d\[\]tfn-]', re.MULTILINE)
_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.){0,10000}"|[{}\[\]]')
_decoder = json.JSONDecoder(strict=False)  # Models leave real line breaks inside strings.


def last_json(text: str) -> Found | None:
    """The last object, or list of objects, that is not part of another; or, if that is broken, what is wrong with it.

    With neither, it is the last list that has its lines to itself.
    """
    found: Found | None = None
    position, pattern, brackets_close = 0, _START, True
    while start := pattern.search(text, position):
        decoded, position = _decode_at(text, start.start())
        if not isinstance(decoded, json.JSONDecodeError):
            found = decoded
            continue
        end = _closing_bracket(text, start.start()) if brackets_close else None
        brackets_close = end is not None  # Looking again would take a pass over the rest each time.
        if start.lastgroup == "loose":  # It may be a Python dict or code, which matters only if it has JSON inside.
            position = end or start.end()
            if re.compile(_OBJECT).search(text, start.end(), end or text.find("\n", position) % (len(text) + 1)):
                found, position = decoded, end or text.find("\n", position) + 1 or len(text)
            continue
        found = decoded
        if end is None:  # All that follows is inside it, apart from what starts a line, as in a log.
            pattern = _AT_LINE_START
        position = end or max(text.rfind("\n", 0, start.start() + decoded.pos), start.end())
    return _last_list(text) if found is None else found


def _last_list(text: str) -> list[Any] | None:
    found, position = None, 0
    while start := _LIST.search(text, position):
        decoded, position = _decode_at(text, start.start(1))
        if isinstance(decoded, json.JSONDecodeError):
            found, position = None if decoded.pos > 16 else found, position + max(decoded.pos, 1)
        elif isinstance(decoded, list) and not text[position : position + 200].partition("\n")[0].strip():
            found = decoded
    return found


def _decode_at(text: str, start: int) -> tuple[Found, int]:
    """Decode from a growing window, since each decoding error costs a pass over all the text before it."""
    size = 256
    while True:
        window = text[start : start + size]
        try:
            found, length = _decoder.raw_decode(window)
            return found, start + length
        except json.JSONDecodeError as error:
            ran_out = error.pos > len(window) - 16 or error.msg.startswith("Unterminated")
            if not ran_out or len(window) < size:
                return error, start
        except (RecursionError, ValueError):
            return json.JSONDecodeError("it is too large or too deep", "", 0), start
        size *= 4


def _closing_bracket(text: str, start: int) -> int | None:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] in "{[") - (token[0] in "}]")
        if not depth:
            return token.end()
    return None
