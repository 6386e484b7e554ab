"""An eval's cases, from a list, a table or a file."""

import contextlib
import csv
import io
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..engine.values.rendering import is_table
from ..spec.bindings import InputBinding
from ..spec.names import python_name
from ..spec.problems import TagmaError, did_you_mean, listing, nearest

MAX_CASES = 100_000
_FIELDS = ("id", "input", "expected", "tags")
_EXTRA_FIELDS = ("conversation", "mocks")
"""Unless the pipeline declares an input of that name."""
_DECIMAL_COMMA = re.compile(r"[+-]?(\d+|\d{1,3}([.\s]\d{3})+)(,\d+)?([eE][+-]?\d+)?")
_Row = tuple[str, Mapping[str, Any]]
"""The row's location, for messages, and its data."""


class EvalError(TagmaError, ValueError):
    """An eval was refused before anything ran."""


class Case(dict[str, Any]):
    """`id`, `input`, `expected` and `tags`, as keys or as attributes. It may have `conversation` and `mocks` too."""

    location = ""
    """Where it was written, for messages."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def read_cases(source: Any, declared: Mapping[str, InputBinding]) -> list[Case]:
    """`declared` are the pipeline's inputs."""
    cases: dict[str, Case] = {}
    for number, (location, row) in enumerate(_rows(source, declared), 1):
        if not isinstance(row, Mapping):
            raise EvalError(f"{location} must be a mapping with {listing(_FIELDS, 'and')}, not a {type(row).__name__}.")
        case = _case(row, number, declared, location)
        _check_inputs(case, declared)
        if cases.setdefault(case.id, case) is not case:
            raise EvalError(f"{location} has the id `{case.id}`, as an earlier case has. Give each its own.")
        if number > MAX_CASES:
            raise EvalError(f"the cases are past the limit of {MAX_CASES:,}.")
    if not cases:
        raise EvalError("there are no cases.")
    return list(cases.values())


def _case(row: Mapping[str, Any], number: int, declared: Collection[str], location: str) -> Case:
    """Any other key is an input, so that a table may have a column for each."""
    known = {_normalize_name(name): name for name in declared}
    fields = {*_FIELDS, *(each for each in _EXTRA_FIELDS if each not in known)}
    own = {_normalize_name(key): value for key, value in row.items() if _normalize_name(key) in fields}
    given = own.get("input")
    if given is not None and not isinstance(given, Mapping):
        given = {next(iter(declared)) if len(declared) == 1 else "input": given}
    inputs = dict(given or {})
    for key, value in row.items():
        name = _normalize_name(key).removeprefix("input.")
        if _normalize_name(key) in fields:
            continue
        if name not in known and (meant := nearest(name, {*_FIELDS} - own.keys(), cutoff=0.85)):
            raise EvalError(f"{location} has `{key}`. Did you mean `{meant}`?")
        inputs |= {known[name]: value} if name in known else {str(key).strip().removeprefix("input."): value}
        if name not in known and not declared:
            inputs.setdefault(name, value)
    tags = own.get("tags")
    if tags is None:
        tags = []
    elif isinstance(tags, str):
        tags = re.split(r"[,;]", tags)
    elif not isinstance(tags, Iterable):
        tags = [tags]
    case_id = str(number if own.get("id") is None else own["id"]).strip()
    case = Case(
        id=case_id,
        input=inputs,
        expected=own.get("expected"),
        tags=[str(tag).strip() for tag in tags if str(tag).strip()],
    )
    case.location = location
    for name in (each for each in _EXTRA_FIELDS if own.get(each)):
        case[name] = _json(own[name], f"`{name}` in {location}", 0) if isinstance(own[name], str) else own[name]
    if not isinstance(case.get("mocks", {}), Mapping):
        raise EvalError(f"in {location}, `mocks` must be a mapping from a tool's name to what it gives.")
    return case


def _check_inputs(case: Case, declared: Mapping[str, InputBinding]) -> None:
    """A blank cell is empty text, unless its input can only be something else, or has a default."""
    for name, binding in ((name, each) for name, each in declared.items() if name in case.input):
        cell = case.input[name]
        if isinstance(cell, str) and not cell and (binding.has("default") or binding.type not in (None, "string")):
            cell = case.input[name] = binding.default
        try:
            if not binding.is_missing(cell):
                binding.coerce(cell)
            elif binding.required and not binding.has("default"):
                raise ValueError("is required, and is blank")
        except ValueError as error:
            raise EvalError(f"in {case.location}, `{name}` {'is not valid' if binding.secret else error}.") from None


def _normalize_name(key: object) -> str:
    return python_name("_".join(str(key).split())).lower()


def _rows(source: Any, declared: Mapping[str, InputBinding]) -> Iterator[_Row]:
    if isinstance(source, str | os.PathLike):
        return _file_rows(Path(source).expanduser(), declared)
    if is_table(source):
        if hasattr(source, "to_dicts"):
            source = source.to_dicts()
        else:
            table = source.reset_index() if source.index.name == "id" else source
            source = table.astype(object).where(table.notna(), None).to_dict("records")
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise EvalError("the cases must be a list, a DataFrame, or the path of a CSV, JSON or JSON Lines file.")
    return ((f"case {number}", row) for number, row in enumerate(source, 1))


def _file_rows(file: Path, declared: Mapping[str, InputBinding]) -> Iterator[_Row]:
    kind = file.suffix.lower()
    if kind not in (".csv", ".tsv", ".json", ".jsonl", ".ndjson"):
        raise EvalError(f"{file.name} is not a .csv, .json or .jsonl file. Save it as one, or give a DataFrame.")
    try:
        text = file.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise EvalError(f"{file.name} is not UTF-8 text. Save it again; in Excel, as `CSV UTF-8`.") from None
    except OSError as error:
        hint = did_you_mean(file.name, (other.name for other in file.parent.glob(f"*{kind}")))
        raise EvalError(f"cannot read {file}: {error.strerror}.{hint}") from None
    if kind in (".csv", ".tsv"):
        return _csv_rows(text, file.name, declared)
    if kind == ".json":
        listed = _json(text, file.name, 0)
        listed = listed.get("cases") if isinstance(listed, dict) else listed
        if not isinstance(listed, list):
            raise EvalError(f"{file.name} must hold a list of cases.")
        return ((f"case {number} of {file.name}", row) for number, row in enumerate(listed, 1))
    lines = enumerate(text.split("\n"))
    return (
        (f"line {index + 1} of {file.name}", _json(line, file.name, index)) for index, line in lines if line.strip()
    )


def _json(text: str, name: str, lines_before: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise EvalError(f"line {lines_before + error.lineno} of {name} is not JSON: {error.msg}.") from None


def _csv_rows(text: str, name: str, declared: Mapping[str, InputBinding]) -> Iterator[_Row]:
    """The header is the first row that names a field or an input. It also decides the separator."""
    known = {*_FIELDS, *_EXTRA_FIELDS, *map(_normalize_name, declared)}
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))

    def count_known_columns(line: str, separator: str) -> int:
        return len(
            known.intersection(
                map(_normalize_name, next(csv.reader([line], delimiter=separator, skipinitialspace=True), ()))
            )
        )

    lines = text.split("\n")
    start = next(
        (index for index, line in enumerate(lines[:50]) if any(count_known_columns(line, each) for each in ",;\t|")),
        None,
    )
    if start is None:
        raise EvalError(f"{name} has no header. Its first row must name columns such as {listing(_FIELDS, 'and')}.")
    separator = max(",;\t|", key=lambda each: (count_known_columns(lines[start], each), lines[start].count(each)))
    reader = csv.reader(io.StringIO("\n".join(lines[start:])), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        header = [cell.strip() for cell in next(reader)]
        if len(named := [_normalize_name(cell) for cell in header if cell]) != len(set(named)):
            raise EvalError(f"the header of {name} names a column twice. Rename one.")
        rows: list[tuple[str, dict[str, str]]] = []
        for number, untrimmed in enumerate(reader, start + 2):  # As a spreadsheet numbers them.
            location, cells = f"row {number} of {name}", [cell.strip() for cell in untrimmed]
            if any(cells[len(header) :]):
                raise EvalError(
                    f"{location} has more cells than the header. Put quotes round a cell that holds `{separator}`."
                )
            if any(cells) and cells not in (header, ["```"]):
                rows.append((location, dict(zip(header, [*cells, *[""] * len(header)], strict=False))))
    except csv.Error as error:
        raise EvalError(
            f"line {start + reader.line_num} of {name} cannot be read: {error}. Check its quotes."
        ) from None
    texts = {"id", "tags", *(_normalize_name(key) for key, each in declared.items() if each.type in ("string", "enum"))}
    for column in (each for each in header if separator == ";" and _normalize_name(each) not in texts):
        _read_decimal_commas([row for _, row in rows], column)
    return ((location, {key: _cell(key, cell) for key, cell in row.items() if key}) for location, row in rows)


def _read_decimal_commas(rows: list[dict[str, str]], column: str) -> None:
    """Where Excel separates cells with semicolons, it writes 1.234,5 for 1234.5."""
    cells = [row[column] for row in rows if row[column]]
    if any("," in cell for cell in cells) and all(map(_DECIMAL_COMMA.fullmatch, cells)):
        for row in rows:
            row[column] = re.sub(r"[.\s]", "", row[column]).replace(",", ".")


def _cell(column: str, text: str) -> Any:
    """Text stays text: a declared input's `type` converts it. Only `input` and `expected` may hold a JSON object."""
    if _normalize_name(column) in ("input", "expected") and text.startswith("{"):
        with contextlib.suppress(ValueError):
            return json.loads(text)
    return text or (None if _normalize_name(column) in ("id", "expected", "tags") else "")
