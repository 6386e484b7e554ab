"""Keeping secrets out of everything that is shown or stored."""

import contextlib
import json
import mmap
import os
import re
import threading
import urllib.parse
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from .detection import marked_as_secret

MASK = "***"

_of_live_runs: "list[Masker]" = []
_lock = threading.RLock()


def masker_of_process() -> "Masker":
    """For what belongs to no run: the secrets of the environment, and of all the runs that are going."""
    known = [secret for each in list(_of_live_runs) for secret in each.secrets]
    return Masker([*known, *marked_as_secret(os.environ)])


class Masker:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets: frozenset[str] = frozenset()
        self._forms: frozenset[str] = frozenset()
        self._pattern: re.Pattern[str] | None = None
        self.longest = 0
        self.add(secrets)

    def __bool__(self) -> bool:
        return bool(self._forms)

    @contextlib.contextmanager
    def shared_with_process(self) -> Iterator[None]:
        _of_live_runs.append(self)
        try:
            yield
        finally:
            _of_live_runs.remove(self)

    def add(self, secrets: Iterable[str]) -> None:
        """From any thread."""
        if not (new := {each for each in secrets if each and each not in self.secrets}):
            return
        with _lock:
            self.secrets |= new
            if forms := self._forms.union(*map(_forms_of, new)):
                self._pattern = re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True))))
                self._forms, self.longest = forms, max(len(form.encode(errors="replace")) for form in forms)

    def __call__(self, text: str) -> str:
        return self._pattern.sub(MASK, text) if self._pattern else text

    def finds(self, text: str) -> bool:
        return bool(self._pattern and self._pattern.search(text))

    def finds_in_bytes(self, data: bytes | bytearray) -> bool:
        return any(form.encode(errors="surrogatepass") in data for form in self._forms)

    def finds_in_chunks(self, chunks: Iterable[bytes]) -> bool:
        """Also where a secret lies across two of them, or is in the four-byte characters of a NumPy array."""
        forms = [form.encode(errors="surrogatepass") for form in self._forms]
        wide = [form.encode("utf-32-le", errors="surrogatepass") for form in self._forms]
        carried = b""
        for chunk in chunks if forms else ():
            seam = carried + chunk[: 4 * self.longest]
            if any(form in chunk or form in seam for form in (forms + wide if b"\0\0\0" in chunk[:4096] else forms)):
                return True
            carried = chunk[-4 * self.longest :]
        return False

    def places_in_file(self, file: BinaryIO) -> dict[int, bytes]:
        """Each secret in a file that is not empty, by its offset."""
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            found = {}
            for form in sorted((each.encode(errors="surrogatepass") for each in self._forms), key=len):
                end = 0
                while (start := data.find(form, end)) >= 0:
                    found[start], end = form, start + len(form)
            return found

    def data(self, value: Any) -> Any:
        """Plain data with every text in it masked."""
        if isinstance(value, str):
            return self(value)
        if isinstance(value, dict):
            return {self.data(key): self.data(part) for key, part in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(part) for part in value]
        return MASK if type(value) is int and str(value) in self._forms else value

    def fragment(self, text: str, *, start: int = 0, is_partial: bool = False) -> str:
        """Mask `text[start:]`, including a secret that straddles `start` or is only partly written at the end."""
        if not self._pattern:
            return text[start:]
        start = next(
            (found.start() for found in self._pattern.finditer(text) if found.start() < start < found.end()), start
        )
        text = self(text[start:])
        if is_partial:
            for position in range(max(len(text) - self.longest, 0), len(text)):
                if any(form.startswith(text[position:]) for form in self._forms):
                    return text[:position]
        return text


def _forms_of(secret: str) -> set[str]:
    """As it may be printed: quoted, in a URL, line by line, or without its scheme."""
    quoted = {json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1], repr(secret)[1:-1]}
    in_shell = {re.sub(r'[\\$`"]', r"\\\g<0>", secret), secret.replace("'", "'\\''"), secret.replace("'", "'\"'\"'")}
    in_url = {
        encode(secret, safe, errors="replace")
        for encode in (urllib.parse.quote, urllib.parse.quote_plus)
        for safe in ("", "/")
    }
    parts = {part.strip() for part in re.split(r"\n|^Bearer |^Basic ", secret) if len(part.strip()) >= 16}
    return {secret, secret.strip(), *quoted, *in_shell, *in_url, *parts} - {""}
