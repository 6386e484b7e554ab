"""Answering requests at a prompt."""

import contextlib
import re
import sys
import threading
from collections.abc import Callable
from typing import IO, Any

from ..process import wait_for_input
from ..process.system import without_echo
from .gateway import ApprovalGateway
from .messages import NO, YES, AnswerError, ApprovalRequest, FormField

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class _Withdrawn(Exception):
    """The request was resolved elsewhere while we were prompting."""


class TerminalAdapter:
    """Asks one request at a time, on a thread of its own."""

    def __init__(
        self,
        gateway: ApprovalGateway,
        input: IO[str],
        output: IO[str],
        on_end_of_input: Callable[[], object] | None,
        while_asking: Callable[[], contextlib.AbstractContextManager[object]],
    ) -> None:
        self._gateway, self._input, self._output = gateway, input, output
        self._on_end_of_input, self._while_asking = on_end_of_input, while_asking
        self._is_attached = True
        self._buffered_line: str | None = None
        self._changed = threading.Event()
        self._unsubscribe = gateway.subscribe(lambda event: self._changed.set())
        threading.Thread(target=self._serve, name="tagma-prompt", daemon=True).start()

    def detach(self) -> None:
        self._is_attached = False
        self._unsubscribe()
        self._changed.set()

    def _serve(self) -> None:
        while self._is_attached:
            self._changed.clear()
            pending = self._gateway.pending()
            if not pending:
                self._changed.wait()
                continue
            try:
                with self._while_asking():
                    self._ask(pending[0])
            except _Withdrawn:
                if self._is_attached:
                    self._write("\nThat request is no longer open.\n")
            except EOFError:
                self._write("\n")
                if self._on_end_of_input:
                    self.detach()
                    self._on_end_of_input()
                else:
                    self._gateway.resolve(pending[0].id, "aborted", reason="the input ended, so nobody can answer")

    def _ask(self, request: ApprovalRequest) -> None:
        self._write(f"\n{request.asked_by}: {request.as_text()}\n")
        if request.kind == "question":
            answer: Any = {each.name: self._ask_field(request, each) for each in request.form}
            if not request.form:
                with self._hiding(request.secret):
                    answer = self._read_nonblank_line(request, "> ")
            self._gateway.resolve(request.id, "approved", actor="cli", value=answer)
            return
        choices = "y, n to send it back, or stop" if request.sends_back else "y or n"
        word, _, comment = self._read_nonblank_line(request, f"Approve? {choices}, then any comment: ").partition(" ")
        word = word.lower().rstrip(",.:!")
        if request.sends_back and word == "stop":
            self._gateway.resolve(request.id, "aborted", actor="cli", reason=comment.strip())
            return
        if word not in YES | NO:
            self._write(f"`{word}` is not a yes, so this counts as a no.\n")
            comment = f"{word} {comment}"
        self._gateway.resolve(
            request.id, "approved" if word in YES else "rejected", actor="cli", reason=comment.strip()
        )

    def _ask_field(self, request: ApprovalRequest, field: FormField) -> Any:
        choices: str | None = field.type
        if field.enum:
            choices = "/".join(field.enum)
        elif field.type == "boolean":
            choices = "y/n"
        notes = filter(None, [field.description, choices, None if field.required else f"default {field.default}"])
        prompt = f"  {field.name} ({', '.join(notes)}): ".replace(" ()", "")
        while True:
            try:
                with self._hiding(field.secret):
                    return field.parse(self._read_line(request, prompt))
            except AnswerError as error:
                self._write(f"  {error}\n")

    def _hiding(self, is_secret: bool) -> contextlib.AbstractContextManager[None]:
        return without_echo(self._input) if is_secret else contextlib.nullcontext()

    def _read_nonblank_line(self, request: ApprovalRequest, prompt: str) -> str:
        while not (line := self._read_line(request, prompt)).strip():
            pass
        return line if request.secret else line.strip()

    def _read_line(self, request: ApprovalRequest, prompt: str) -> str:
        def check_still_open() -> None:
            if not (self._is_attached and self._gateway.is_open(request.id)):
                raise _Withdrawn

        self._write(prompt)
        while self._buffered_line is None:
            check_still_open()
            if wait_for_input(self._input, 0.05):
                self._buffered_line = self._input.readline()
        check_still_open()  # If not, the line is kept for the next request.
        line, self._buffered_line = self._buffered_line, None
        if not line:
            raise EOFError
        return line.rstrip("\r\n")

    def _write(self, text: str) -> None:
        # Strip control characters, so that a value cannot redraw the question that shows it.
        self._output.write(_CONTROL.sub("\ufffd", text))
        self._output.flush()


def attach_stdin_approval_adapter(
    gateway: ApprovalGateway,
    *,
    input: IO[str] | None = None,
    output: IO[str] | None = None,
    on_end_of_input: Callable[[], object] | None = None,
    while_asking: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext,
) -> TerminalAdapter:
    """Ask the gateway's requests on standard error, and read the answers from standard input.

    Once the input has ended, requests are aborted, unless `on_end_of_input` is given to take over.
    """
    return TerminalAdapter(gateway, input or sys.stdin, output or sys.stderr, on_end_of_input, while_asking)
