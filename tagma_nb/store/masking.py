"""Keeping secrets out of everything that is shown or stored."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

MASK = "***"

_SECRET_NAME = re.compile(
    r"(?:(?:^|_)(?:KEY|PASS|CREDENTIALS?)|APIKEY|AUTHORIZATION|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE)(?:$|_|\d)"
)
_METADATA_SUFFIX = re.compile(r"_(?:FILE|PATH|DIR|NAME|ID|TYPE|URL|LIMIT|COUNT)$")
_MIN_SECRET_LENGTH = 6


def marked_as_secret(variables: Mapping[str, object], shortest_key: int = _MIN_SECRET_LENGTH) -> Iterator[str]:
    """The values of variables whose names mark them as keys, tokens or passwords.

    Among Python variables `key` is more often a column's name than a secret; `shortest_key` tells them apart.
    """
    for name, value in variables.items():
        if isinstance(value, str) and len(value) >= _MIN_SECRET_LENGTH:
            upper = name.upper().replace("-", "_")
            match = _SECRET_NAME.search(upper)
            if match and not _METADATA_SUFFIX.search(upper) and (len(value) >= shortest_key or "KEY" not in match[0]):
                yield value


class Masker:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms: set[str] = set()
        self._pattern: re.Pattern[str] | None = None
        self.longest = 0
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        forms = set(self._forms)
        for secret in secrets:
            forms |= {secret, secret.strip(), json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]}
            forms |= {repr(secret)[1:-1]} | {line.strip() for line in secret.splitlines() if len(line.strip()) >= 16}
        forms.discard("")
        if forms != self._forms:
            self._forms = forms
            self._pattern = re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True))))
            self.longest = max(len(form.encode(errors="replace")) for form in forms)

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
