"""Certificates for a local cluster. Whoever reaches a scheduler can run code on it, and a hub has other users."""

import contextlib
import ssl
from typing import Any

import distributed

_SCRATCH = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class _Socket(ssl.SSLSocket):
    """With OpenSSL 3.4 and later, one connection's broken pipe is also raised on the next that its thread uses.

    See https://github.com/python/cpython/issues/148594. So the thread's queue of errors is emptied first.
    """

    def read(self, *arguments: Any) -> Any:
        _forget_errors()
        return super().read(*arguments)

    def send(self, *arguments: Any) -> int:
        _forget_errors()
        return super().send(*arguments)


def _forget_errors() -> None:
    with contextlib.suppress(ssl.SSLError):
        _SCRATCH.set_ciphers("?")  # `ssl` empties the queue when this fails, and has no other way to ask for that.


class Security(distributed.Security):
    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _with_our_socket(distributed.Security.get_connection_args(self, role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _with_our_socket(distributed.Security.get_listen_args(self, role))


def _with_our_socket(arguments: dict[str, Any]) -> dict[str, Any]:
    arguments["ssl_context"].sslsocket_class = _Socket
    return arguments
