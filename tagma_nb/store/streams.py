"""A task's output. It goes to a file, and only a bounded piece of it is ever kept in memory."""

import contextlib
import os
import re
from collections.abc import Mapping
from typing import BinaryIO

from ..process.system import decode_output
from ..spec.problems import TagmaError
from .masking import Masker

MAX_INLINE_BYTES = 16 * 1024
"""A finished stream up to this size stays in memory, so it outlives its file."""
_NOTHING: Mapping[int, bytes] = {}
_OTHER_SURROGATES = re.compile("[\ud800-\udc7f\udd00-\udfff]")


class OutputGone(TagmaError):
    pass


class Stream:
    __slots__ = ("_file", "_size", "_text", "concealed", "path", "prune_guard")

    def __init__(self, path: str, size: int | None = None, text: str | None = None) -> None:
        self.path = path
        self.prune_guard: object = None
        """Prevents the file from being pruned while this stream is alive."""
        self._size = size
        self._text = text
        self._file: BinaryIO | None = None
        self.concealed: Mapping[int, bytes] = _NOTHING
        """The secrets that have been overwritten in its file, by offset."""

    @property
    def size(self) -> int:
        if self._size is not None:
            return self._size
        try:
            return os.stat(self.path).st_size
        except FileNotFoundError:
            return 0

    def write(self, text: str) -> None:
        if self._size is None:
            if self._file is None:
                self._file = open(self.path, "ab", buffering=0, opener=private_opener)  # noqa: SIM115
            with contextlib.suppress(ValueError):  # An abandoned thread wrote as its task was being ended.
                self._file.write(as_bytes(text))

    def end(self) -> None:
        """Freeze the size. Later writes by a background process reach the file, but not the stream."""
        if self._size is None:
            self._size = self.size
            if self._file:
                self._file.close()
                self._file = None
            if self._size <= MAX_INLINE_BYTES:
                self._text = self.text()

    def check_exists(self) -> None:
        """For a file that a program has written to. If it is gone, its size of zero would pass for no output."""
        if not os.access(self.path, os.F_OK):
            raise OutputGone(f"its output was lost: {os.path.dirname(self.path)} was deleted while it ran")

    def rename(self, path: str) -> None:
        with contextlib.suppress(OSError):  # Windows refuses while a leftover process holds the file.
            os.rename(self.path, path)
            self.path = path

    def text(self) -> str:
        """The whole output. Bytes that are not UTF-8 are surrogates, as in a file's name."""
        return self._text if self._text is not None else self._read(0, self.size)

    def tail(self, limit: int, mask: Masker) -> str:
        """About the last `limit` bytes, masked, after a line that says what was cut."""
        size = self.size
        if size <= limit:
            return printable(mask.fragment(self.text(), is_partial=self._size is None))
        margin = min(mask.longest, size - limit)
        try:
            text = printable(self._read(size - limit - margin, size))
        except OutputGone as error:
            return f"[{error}]\n"
        start = len(text.encode()[:margin].decode(errors="ignore"))
        start = text.find("\n", start, start + min(200, limit // 4)) + 1 or start
        rest = mask.fragment(text, start=start, is_partial=self._size is None).lstrip("\ufffd")
        return f"[... about {size - limit:,} bytes cut; all of it is in {self.path}]\n{rest}"

    def _read(self, start: int, end: int) -> str:
        if start == end:
            return ""
        if self._text is not None:
            return as_bytes(self._text)[start:].decode(errors="surrogateescape")
        try:
            with open(self.path, "rb") as file:
                file.seek(start)
                data = bytearray(file.read(end - start))
        except FileNotFoundError:
            raise OutputGone(f"this output was in {self.path}, which has been deleted.") from None
        for offset, secret in self.concealed.items():
            if start - len(secret) < offset < end:
                first = max(start, offset)
                piece = secret[first - offset : end - offset]
                data[first - start : first - start + len(piece)] = piece
        return decode_output(data)


def as_bytes(text: str) -> bytes:
    """The reverse of decoding with `surrogateescape`. No bytes stand for any other lone surrogate."""
    return (text if text.isascii() else _OTHER_SURROGATES.sub("\ufffd", text)).encode(errors="surrogateescape")


def printable(text: str) -> str:
    """With U+FFFD for what is not UTF-8."""
    return text if text.isascii() else as_bytes(text).decode(errors="replace")


def private_opener(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def tail_lines(text: str, count: int) -> str:
    """The last `count` lines that are not blank."""
    lines = [line for line in text.splitlines() if line.strip()]
    return "\n".join(lines[max(len(lines) - count, 0) :])


def clip(text: str, max_bytes: int = MAX_INLINE_BYTES) -> str:
    """The first `max_bytes` of the text as UTF-8, and a note of how many more there were."""
    encoded = text.encode(errors="replace")
    if len(encoded) <= max_bytes:
        return text
    kept = encoded[:max_bytes].decode(errors="ignore")
    return f"{kept}\n…[truncated {len(encoded) - len(kept.encode())} bytes]"
