"""Placeholders in a shell line.

A value is passed in an environment variable, and its placeholder becomes a reference to that variable, quoted to suit
its context. The shell does not parse a value, so a line that is misread here can at worst split a word.
`shell_guards` covers the few places where a shell evaluates a variable all the same.
"""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from .shell_guards import ARITHMETIC, PLACE, Guard, guard_for, guard_in_command, guard_in_input
from .text import PLACEHOLDER, unescape

Quoting = Literal["bare", "double", "single", "ansi", "arithmetic", "raw"]

_HERE_DOCUMENT = re.compile(r"""<<(-?)[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()'"\\])+)""")
_CASE = re.compile(r"case\s.*?\sin\s.*?\besac\b", re.DOTALL)
_BETWEEN_WORDS = " \t\n;&|("
_REFERENCE: dict[Quoting, str] = {
    "bare": '"${%s}"',
    "double": "${%s}",
    "single": "'\"${%s}\"'",
    "ansi": "'\"${%s}\"$'",
    "arithmetic": "${%s}",
}


class Placeholder(NamedTuple):
    path: str
    quoting: Quoting
    guard: Guard | None = None
    """Limits its value, where the shell would evaluate that."""

    def reference(self, variable: str) -> str:
        return _REFERENCE[self.quoting] % variable


@lru_cache(maxsize=1024)
def split_script(script: str) -> tuple[str | Placeholder, ...]:
    """The script as literal pieces and the placeholders between them."""
    pieces = _Scanner(script, "bare").scan()
    texts = [piece if isinstance(piece, str) else PLACE for piece in pieces]
    for index, piece in enumerate(pieces):
        if isinstance(piece, Placeholder):
            guard = piece.guard or guard_for("".join(texts[:index]), "".join(texts[index + 1 :]))
            pieces[index] = piece._replace(guard=ARITHMETIC if piece.quoting == "arithmetic" else guard)
    return tuple(pieces)


@dataclass
class _Scanner:
    text: str
    outermost: Quoting
    guard: Guard | None = None
    """For all of the text, if it is the input of a shell."""
    position: int = 0
    commands: list[str] = field(default_factory=lambda: [""])
    """The simple command so far, and those around it if it is inside `$(...)`."""
    pieces: list[str | Placeholder] = field(default_factory=list)
    open: list[tuple[Quoting, str]] = field(default_factory=list)
    """The stack of open constructs, each with the text that closes it."""
    pending_here_documents: list[tuple[str, bool, bool, Guard | None]] = field(default_factory=list)
    """Here-documents that start on the next line: delimiter, whether tabs are stripped, whether it is quoted, guard."""

    def scan(self) -> list[str | Placeholder]:
        while self.position < len(self.text):
            quoting, closer = self.open[-1] if self.open else (self.outermost, "\0")
            if match := PLACEHOLDER.match(self.text, self.position):
                self._placeholder(match, quoting)
            elif self._at(closer):
                self._close()
            elif quoting in ("single", "ansi"):
                self._copy(2 if quoting == "ansi" and self._at("\\") else 1)
            elif not self._expansion(quoting):
                self._syntax(quoting)
        return self.pieces

    def _at(self, text: str) -> bool:
        return self.text.startswith(text, self.position)

    def _copy(self, length: int) -> None:
        self.pieces.append(self.text[self.position : self.position + length])
        self.commands[-1] += self.text[self.position : self.position + length]
        self.position += length

    def _close(self) -> None:
        quoting, closer = self.open.pop()
        self._copy(len(closer))
        if _holds_commands(quoting, closer):
            self.commands.pop()

    def _begin(self, opener: str, quoting: Quoting, closer: str) -> bool:
        if self._at(opener):
            self._copy(len(opener))
            self.open.append((quoting, closer))
            if _holds_commands(quoting, closer):
                self.commands[-1] = self.commands[-1].removesuffix(opener) + "_"
                self.commands.append("")
            return True
        return False

    def _placeholder(self, match: re.Match[str], quoting: Quoting) -> None:
        if match["path"]:
            commands = (
                self.commands if self.outermost == "bare" else self.commands[1:]
            )  # A here-document's own text is no command.
            guard = self.guard or next(filter(None, map(guard_in_command, commands)), None)
            self.pieces.append(Placeholder(match["path"], "raw" if match["filter"] == "raw" else quoting, guard))
            self.commands[-1] += "_"
        else:
            self.pieces.append(unescape(match))
        self.position = match.end()

    def _expansion(self, quoting: Quoting) -> bool:
        """Scan an escape or expansion, which is special both inside and outside double quotes."""
        if self.text[self.position] in "\\$" and PLACEHOLDER.match(self.text, self.position + 1):
            self.pieces.append("\\" + self.text[self.position])  # As in a price: `${{inputs.cost}}`.
            self.position += 1
            return True
        if self._at("\\"):
            self._copy(2)
            return True
        return (
            self._begin("$((", "arithmetic", "))")
            or self._begin("$(", "bare", ")")
            or self._begin("${", quoting, "}")
            or self._begin("`", "bare", "`")
        )

    def _syntax(self, quoting: Quoting) -> None:
        starts_word = self.position == 0 or self.text[self.position - 1] in _BETWEEN_WORDS
        if quoting == "double":
            self._copy(1)
        elif quoting == "arithmetic":
            if not self._begin("(", "arithmetic", ")"):
                self._copy(1)
        elif self._at("#") and starts_word:
            self._copy(len(self.text[self.position :].partition("\n")[0]))
        elif starts_word and _CASE.match(self.text, self.position):
            self._begin("case", "bare", "esac")  # In here, a `)` ends a pattern and closes nothing.
        elif self._at("<<<"):
            self._copy(3)
        elif match := _HERE_DOCUMENT.match(self.text, self.position):
            self._here_document_operator(match)
        elif self._at("\n"):
            self._copy(1)
            self.commands[-1] = ""
            while self.pending_here_documents:
                self._here_document(*self.pending_here_documents.pop(0))
        elif self.text[self.position] in ";&|)":
            self._copy(1)
            self.commands[-1] = ""
        elif not (
            self._begin("$'", "ansi", "'")
            or self._begin("'", "single", "'")
            or self._begin('"', "double", '"')
            or self._begin("((", "arithmetic", "))")
            or self._begin("(", "bare", ")")
        ):
            self._copy(1)

    def _here_document_operator(self, match: re.Match[str]) -> None:
        delimiter = re.sub(r"""['"\\]""", "", match[2])
        is_quoted = delimiter != match[2]
        # Nothing expands in a quoted here-document. So it is unquoted, under a new delimiter, and its text is escaped.
        self.pieces.append(f"<<{match[1]}{self._unused_delimiter()}" if is_quoted else match[0])
        self.pending_here_documents.append((delimiter, bool(match[1]), is_quoted, guard_in_input(self.commands[-1])))
        self.position = match.end()

    def _unused_delimiter(self) -> str:
        delimiter = "TAGMA_END"
        while delimiter in self.text:
            delimiter += "_"
        return delimiter

    def _here_document(self, delimiter: str, strips_tabs: bool, is_quoted: bool, guard: Guard | None) -> None:
        indent = "\t*" if strips_tabs else ""
        end = re.compile(rf"^{indent}{re.escape(delimiter)}$\n?|\Z", re.MULTILINE).search(self.text, self.position)
        assert end
        body = self.text[self.position : end.start()]
        if is_quoted:
            body = re.sub(r"[\\$`]", r"\\\g<0>", body)
        self.pieces += _Scanner(body, "double", guard).scan()
        self.pieces.append(f"{self._unused_delimiter()}\n" if is_quoted and end[0] else end[0])
        self.position = end.end()


def _holds_commands(quoting: Quoting, closer: str) -> bool:
    return quoting == "bare" and closer != "}"
