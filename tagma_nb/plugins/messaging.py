"""Sending a message through Apprise."""

import logging
import re
import socket
import ssl
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..store.masking import Masker
from .extras import lacking_extra

_REFUSED_BY_STATUS = re.compile(r"(?:error|status(?: code)?)[=: ]+(?!504)[45]\d\d\b", re.IGNORECASE)


class Undelivered(NamedTuple):
    why: str
    is_certain: bool
    """If not, it may have arrived all the same: the answer was lost, say."""


def fault_of(address: str) -> str | None:
    """What is wrong with an address, in words that do not give it away."""
    if lacking := lacking_extra("notify", "apprise"):
        return lacking
    import apprise

    is_sound = apprise.Apprise().add(address)
    return (
        None if is_sound else "it does not hold an Apprise URL, such as `mailto://...`, `slack://...` or `tgram://...`."
    )


def send(address: str, title: str, text: str) -> Undelivered | None:
    """This blocks."""
    import apprise

    said: list[str] = []
    errors: list[BaseException] = []

    def hear(entry: Any, _service: object) -> None:
        """Apprise keeps its exceptions to itself, but logs each while it handles it."""
        said.append(entry.message)
        errors.extend(_chain(sys.exception()))

    result = apprise.Apprise(address).notify(
        text, title, body_format=apprise.NotifyFormat.TEXT, log_callback=hear, log_level=logging.WARNING
    )
    if result:
        return None
    why = " ".join([*said[-2:], *(f"({type(error).__name__})" for error in errors[-1:])]) or "Apprise gave no reason"
    is_certain = not any(result) and (any(map(_came_before_delivery, errors)) or bool(_REFUSED_BY_STATUS.search(why)))
    return Undelivered(Masker(re.findall(r"[^\s/:@?&=,]{6,}", address))(why)[:400], is_certain)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__context__


def _came_before_delivery(error: BaseException) -> bool:
    import smtplib

    refusals = (
        ConnectionRefusedError,
        socket.gaierror,
        ssl.SSLCertVerificationError,
        smtplib.SMTPResponseException,
        smtplib.SMTPRecipientsRefused,
    )
    return isinstance(error, refusals) or type(error).__name__ in ("NewConnectionError", "ConnectTimeoutError")
