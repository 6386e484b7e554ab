"""A pipeline's text: parsing it, reporting its typos, and finding the line of any part."""

import shlex
import textwrap
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from . import typos
from .limits import MAX_TEXT
from .problems import PipelineError, Problem, Problems, Where, did_you_mean
from .reader import Map, ParseNotes, Seq, YamlError, read_yaml

_MAX_FIX_ROUNDS = 20
_TOO_LONG = f"the pipeline's text is past the limit of {MAX_TEXT // 10**6} MB."


class Source:
    """`first_line` is the number that the editor gives the text's first line."""

    def __init__(self, text: str, file: Path | None = None, first_line: int = 1) -> None:
        if len(text) > MAX_TEXT:
            raise PipelineError.of(_TOO_LONG)
        text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self.text = textwrap.dedent(text) if text.lstrip("\n").startswith((" ", "\t")) else text
        self.file = file
        self.first_line = first_line

    @classmethod
    def from_file(cls, file: Path) -> Self:
        if file.suffix.lower() == ".ipynb":
            raise PipelineError.of(
                f"{file.name} is a notebook, and not a pipeline's file. To run all of it, use "
                f"`jupyter execute {shlex.quote(file.name)}` or papermill. To run its pipeline without it, write "
                "`%tagma export NAME FOLDER` in the notebook, and then `tagma run FOLDER/NAME.yaml`."
            )
        try:
            if file.stat().st_size > MAX_TEXT:
                raise PipelineError.of(_TOO_LONG)
            return cls(file.read_text("utf-8"), file)
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            problem = Problem("", line, "this is not UTF-8 text. Save the file again, with UTF-8 as its encoding.")
            raise PipelineError([problem], file.name) from None
        except OSError as error:
            hint = did_you_mean(file.name, (other.name for other in file.parent.glob("*.y*ml") if other != file))
            raise PipelineError.of(f"cannot read {file}: {error.strerror}.{hint}") from None

    @property
    def origin(self) -> str | None:
        return self.file.name if self.file else None

    def read(self, problems: Problems) -> Any:
        """Parse the document. Each typo is reported and then fixed, so that later problems are found too."""
        for _ in range(_MAX_FIX_ROUNDS):
            notes, error, document = ParseNotes(), None, None
            try:
                document = read_yaml(self.text, notes)
            except YamlError as raised:
                error = raised
            lines = self.text.split("\n") if error or not self._is_clean(notes) else []
            found = dict(self._silent_typos(lines, notes, error)) if lines else {}
            if error and not found:
                found = dict(self._typo_causing(lines, error))
            for index, typo in found.items():
                self._report(problems, index, typo.message)
            if found and all(typo.fixed or not lines[index].strip() for index, typo in found.items()):
                self._replace([found[index].fixed if index in found else line for index, line in enumerate(lines)])
                continue
            for key, first, again in notes.repeated_keys:
                earlier = self._index(first) + self.first_line
                self._report(problems, self._index(again), f"`{key}` is already set on line {earlier}. Keep one.")
            if error is None:
                return document
            if not found and (error.final or not problems.found):  # Otherwise one of our fixes may be the cause.
                offset = error.began if "expected ':'" in error.message else error.offset
                self._report(problems, min(self._index(offset), len(lines) - 1), _explain(error))
            break
        raise PipelineError(problems.found, self.origin)

    def line_of(self, where: Where) -> int:
        """The line of this part, or of its nearest ancestor that is in the text."""
        node, offset = self._document, 0
        if isinstance(node, Map) and "pipeline" in node and where[0] not in node:
            where = ("pipeline", *where)
        elif isinstance(node, Map) and "workflow" in node:
            where = ("workflow", *("pipelines" if step == "tasks" else step for step in where))
        for step in where:
            is_key = isinstance(node, Map) and step in node
            if is_key or (isinstance(node, Seq) and isinstance(step, int) and step < len(node)):
                node, offset = node[step], node.offsets[step]
            elif step != 0:  # A single value counts as a list of one.
                break
        return self._index(offset) + self.first_line

    @cached_property
    def _document(self) -> Any:
        """Parsed again only to report a problem, because a loaded pipeline does not keep positions."""
        return read_yaml(self.text, ParseNotes())

    @cached_property
    def _line_starts(self) -> list[int]:
        starts = [0]
        for line in self.text.split("\n"):
            starts.append(starts[-1] + len(line) + 1)
        return starts

    def _index(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset) - 1

    def _replace(self, lines: list[str]) -> None:
        self.text = "\n".join(lines)
        self.__dict__.pop("_line_starts", None)

    def _report(self, problems: Problems, index: int, message: str) -> None:
        problems.found.append(Problem("", index + self.first_line, message))

    def _is_clean(self, notes: ParseNotes) -> bool:
        return not notes.cut_by_hash and self.text.isascii() and "\t" not in self.text

    def _silent_typos(
        self, lines: list[str], notes: ParseNotes, error: YamlError | None
    ) -> Iterator[tuple[int, typos.Typo]]:
        """The typos that YAML may accept and misread."""

        def is_outside_quoted_text(offset: int) -> bool:
            before = bisect_left(notes.verbatim, offset + 1, key=lambda span: span.start) - 1
            was_read = error is None or self._index(offset) <= self._index(error.offset)
            return was_read and (before < 0 or offset not in notes.verbatim[before])

        for offset in notes.cut_by_hash:
            index = self._index(offset)
            yield index, typos.cutting_hash(lines[index], offset - self._line_starts[index])
        for index in map(self._index, filter(is_outside_quoted_text, typos.pasted_code_offsets(self.text))):
            yield index, typos.pasted_code(lines[index])
        for index in map(self._index, filter(is_outside_quoted_text, typos.invisible_offsets(self.text))):
            if (error or lines[index].strip()) and (typo := typos.invisible_character(lines[index])):
                yield index, typo

    def _typo_causing(self, lines: list[str], error: YamlError) -> Iterator[tuple[int, typos.Typo]]:
        """The parser may fail some way past the typo, so earlier lines are checked too."""
        if error.final:
            return
        at, began = (min(self._index(offset), len(lines) - 1) for offset in (error.offset, error.began))
        suspects = (began, at) if "flow" in error.message or "quoted" in error.message else (at, began)
        if lines[at].startswith("%%tagma"):
            yield at, typos.Typo("`%%tagma` belongs only on a notebook cell's first line. Delete this line.", "")
            return
        if lines[at].lstrip().startswith("```"):
            yield (
                at,
                typos.Typo("this is a Markdown fence, copied along with the pipeline. Delete the fence lines.", ""),
            )
            return
        for index in (max(at - 1, 0), at, began):
            if typo := typos.missing_space(lines[index]):
                yield index, typo
                return
        for index in suspects:
            typo = typos.unquoted_text(lines[index])
            if typo and (not typo.fixed or _parses_further(lines, index, typo.fixed, at)):
                yield index, typo
                return


def _parses_further(lines: list[str], index: int, fixed: str, stopped_at: int) -> bool:
    """Whether fixing this line gets the parser further, which confirms the guess."""
    text = "\n".join([*lines[:index], fixed, *lines[index + 1 :]])
    try:
        read_yaml(text, ParseNotes())
    except YamlError as error:
        return text.count("\n", 0, error.offset) > min(index, stopped_at)
    return True


def _explain(error: YamlError) -> str:
    if error.final:
        return error.message
    if "expected ':'" in error.message:
        return "this line is not of the form `key: value`. Is a colon missing?"
    if "block" in error.message or "not allowed in this context" in error.message:
        return (
            "this line's indentation does not fit the lines above. Line it up with the keys beside it, "
            "and check that the line above has its colon."
        )
    return f"YAML cannot be read here: {error.message}. If this is meant as text, put it in quotes."
