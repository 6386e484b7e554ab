"""A pipeline's text: reading it with all its slips reported, and finding the line of any part."""

import textwrap
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from . import slips
from .limits import MAX_TEXT
from .problems import PipelineError, Problem, Problems, Where, did_you_mean
from .reader import Findings, Map, Seq, Unreadable, read_yaml

_MOST_MENDS = 20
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
        """The document. Each slip is reported and then mended, so that the problems behind it are found too."""
        for _ in range(_MOST_MENDS):
            findings, stop, document = Findings(), None, None
            try:
                document = read_yaml(self.text, findings)
            except Unreadable as error:
                stop = error
            lines = self.text.split("\n") if stop or not self._is_clean(findings) else []
            found = dict(self._silent_slips(lines, findings, stop)) if lines else {}
            if stop and not found:
                found = dict(self._slip_behind(lines, stop))
            for index, slip in found.items():
                self._report(problems, index, slip.message)
            if found and all(slip.mended or not lines[index].strip() for index, slip in found.items()):
                self._replace([found[index].mended if index in found else line for index, line in enumerate(lines)])
                continue
            for key, first, again in findings.repeated_keys:
                earlier = self._index(first) + self.first_line
                self._report(problems, self._index(again), f"`{key}` is already set on line {earlier}. Keep one.")
            if stop is None:
                return document
            if not found and (stop.final or not problems.found):  # Otherwise our own mending may be the cause.
                offset = stop.began if "expected ':'" in stop.message else stop.offset
                self._report(problems, min(self._index(offset), len(lines) - 1), _explain(stop))
            break
        raise PipelineError(problems.found, self.origin)

    def line_of(self, where: Where) -> int:
        """The line of this part, or of the nearest part around it that was written."""
        node, offset = self._document, 0
        if isinstance(node, Map) and "pipeline" in node and where[0] not in node:
            where = ("pipeline", *where)
        elif isinstance(node, Map) and "workflow" in node:
            where = ("workflow", *("pipelines" if step == "tasks" else step for step in where))
        for step in where:
            is_key = isinstance(node, Map) and step in node
            if is_key or (isinstance(node, Seq) and isinstance(step, int) and step < len(node)):
                node, offset = node[step], node.offsets[step]
            elif step != 0:  # One value may stand for a list of one.
                break
        return self._index(offset) + self.first_line

    @cached_property
    def _document(self) -> Any:
        """Read a second time, and only for a problem's sake: a loaded pipeline does not carry its positions."""
        return read_yaml(self.text, Findings())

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

    def _is_clean(self, findings: Findings) -> bool:
        return not findings.cut_by_hash and self.text.isascii() and "\t" not in self.text

    def _silent_slips(
        self, lines: list[str], findings: Findings, stop: Unreadable | None
    ) -> Iterator[tuple[int, slips.Slip]]:
        """The slips that YAML may accept, and misread."""

        def in_layout(offset: int) -> bool:
            before = bisect_left(findings.verbatim, offset + 1, key=lambda span: span.start) - 1
            was_read = stop is None or self._index(offset) <= self._index(stop.offset)
            return was_read and (before < 0 or offset not in findings.verbatim[before])

        for offset in findings.cut_by_hash:
            index = self._index(offset)
            yield index, slips.cutting_hash(lines[index], offset - self._line_starts[index])
        for index in map(self._index, filter(in_layout, slips.pasted_code_offsets(self.text))):
            yield index, slips.pasted_code(lines[index])
        for index in map(self._index, filter(in_layout, slips.invisible_offsets(self.text))):
            if (stop or lines[index].strip()) and (slip := slips.invisible_character(lines[index])):
                yield index, slip

    def _slip_behind(self, lines: list[str], stop: Unreadable) -> Iterator[tuple[int, slips.Slip]]:
        """The parser may stop some way past the slip, so the lines that led up to it are suspects too."""
        if stop.final:
            return
        at, began = (min(self._index(offset), len(lines) - 1) for offset in (stop.offset, stop.began))
        suspects = (began, at) if "flow" in stop.message or "quoted" in stop.message else (at, began)
        if lines[at].startswith("%%tagma"):
            yield at, slips.Slip("`%%tagma` belongs only on a notebook cell's first line. Delete this line.", "")
            return
        if lines[at].lstrip().startswith("```"):
            yield (
                at,
                slips.Slip("this is a Markdown fence, copied along with the pipeline. Delete the fence lines.", ""),
            )
            return
        for index in (max(at - 1, 0), at, began):
            if slip := slips.missing_space(lines[index]):
                yield index, slip
                return
        for index in suspects:
            slip = slips.unquoted_text(lines[index])
            if slip and (not slip.mended or _reads_past(lines, index, slip.mended, at)):
                yield index, slip
                return


def _reads_past(lines: list[str], index: int, mended: str, stopped_at: int) -> bool:
    """Whether mending this line gets the parser further, which shows that the guess was right."""
    text = "\n".join([*lines[:index], mended, *lines[index + 1 :]])
    try:
        read_yaml(text, Findings())
    except Unreadable as stop:
        return text.count("\n", 0, stop.offset) > min(index, stopped_at)
    return True


def _explain(stop: Unreadable) -> str:
    if stop.final:
        return stop.message
    if "expected ':'" in stop.message:
        return "this line is not of the form `key: value`. Is a colon missing?"
    if "block" in stop.message or "not allowed in this context" in stop.message:
        return (
            "this line's indentation does not fit the lines above. Line it up with the keys beside it, "
            "and check that the line above has its colon."
        )
    return f"YAML cannot be read here: {stop.message}. If this is meant as text, put it in quotes."
