"""Sending a message through Apprise."""

import functools
import logging
import re
import socket
import ssl
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..store.masking import Masker
from .extras import missing_extra

_REFUSED_BY_STATUS = re.compile(r"(?:error|status(?: code)?)[=: ]+(?!504)[45]\d\d\b", re.IGNORECASE)


class DeliveryFailure(NamedTuple):
    why: str
    is_certain: bool
    """If false, the message may still have arrived: for example, when only the response was lost."""


def address_error(address: str) -> str | None:
    """What is wrong with an address, if anything. The message never includes the address."""
    if problem := missing_extra("notify", "apprise"):
        return problem
    import apprise

    if apprise.Apprise().add(address):
        return None
    return "it does not hold an Apprise URL, such as `mailto://...`, `slack://...` or `tgram://...`."


def send(address: str, title: str, text: str) -> DeliveryFailure | None:
    """Send the message, blocking until done. Returns None on success."""
    import apprise

    log_lines: list[str] = []
    errors: list[BaseException] = []

    def on_log(entry: Any, _service: object) -> None:
        """Apprise swallows exceptions, but logs from inside its `except` blocks, where we can read them."""
        log_lines.append(entry.message)
        errors.extend(_chain(sys.exception()))

    services, delivered = apprise.Apprise(address), list[bool]()
    for service in services:
        _send_whole(service, delivered.append)
    result = services.notify(
        text, title, body_format=apprise.NotifyFormat.TEXT, log_callback=on_log, log_level=logging.WARNING
    )
    if result:
        return None
    why = (
        " ".join([*log_lines[-2:], *(f"({type(error).__name__})" for error in errors[-1:])]) or "Apprise gave no reason"
    )
    if any(delivered):
        why = f"only a part of it was delivered. {why}"
    is_certain = not any(delivered) and (
        any(map(_came_before_delivery, errors)) or bool(_REFUSED_BY_STATUS.search(why))
    )
    return DeliveryFailure(Masker(re.findall(r"[^\s/:@?&=,]{6,}", address))(why)[:400], is_certain)


def _send_whole(service: Any, on_part: Callable[[bool], object]) -> None:
    """Split a text that is too long for the service, unless the address says otherwise. Report each part's fate."""
    import apprise

    if service.overflow_mode == apprise.OverflowMode.UPSTREAM and service.body_maxlen < apprise.NotifyBase.body_maxlen:
        service.overflow_mode = apprise.OverflowMode.SPLIT
    service.body_max_line_count = 0
    send_part = service.send

    @functools.wraps(send_part)
    def send_and_report(*arguments: Any, **options: Any) -> Any:
        on_part(bool(outcome := send_part(*arguments, **options)))
        return outcome

    service.send = send_and_report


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
