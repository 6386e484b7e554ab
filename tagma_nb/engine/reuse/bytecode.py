"""What a function's bytecode says about the names that it uses."""

import dis
import functools
import inspect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import NamedTuple

from ...plugins.reloading import nested_code
from .hashing import hash_text

_LOADS = frozenset(
    {
        "LOAD_GLOBAL",
        "LOAD_NAME",
        "LOAD_DEREF",
        "LOAD_CLASSDEREF",
        "LOAD_FROM_DICT_OR_GLOBALS",
        "LOAD_FROM_DICT_OR_DEREF",
    }
)
_ATTRIBUTE_LOADS = frozenset({"LOAD_ATTR", "LOAD_METHOD"})
_STORES = frozenset({"STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "DELETE_GLOBAL", "DELETE_ATTR"})
_STORES_INTO = frozenset({"STORE_SUBSCR", "STORE_SLICE", "STORE_ATTR", "DELETE_SUBSCR", "DELETE_ATTR"})
_ADDERS = frozenset({"append", "appendleft", "extend", "insert", "add", "update", "clear"})
"""On a built-in container, these change it and return nothing."""
_MUTATORS = _ADDERS | {"pop", "popleft", "popitem", "remove", "discard", "setdefault", "sort", "reverse", "fill"}
_READ_BY_NAME = frozenset({"exec", "globals", "get_ipython", "__import__", "import_module"})
_SEEDERS = frozenset({"manual_seed", "set_seed", "set_random_seed", "seed_everything"})


class NameUsage(NamedTuple):
    """Globals, closure variables and attributes are all counted by name."""

    hash: str
    variables: frozenset[str]
    attributes: frozenset[str]
    used_whole: frozenset[str]
    """The names that are used other than to take an attribute, as when a module is passed on."""
    reads: frozenset[str]
    writes: frozenset[str]
    """Those that it assigns or changes in place. A counter or a log that it only adds to is not also among `reads`."""
    imports: tuple[tuple[str, int], ...]
    """Each module that it imports when it is called, with the number of leading dots."""
    strings: tuple[str, ...]
    reads_by_name: str | None
    """The function, such as `globals`, by which it can read names that are not written in it."""
    seeds: bool
    """Whether it seeds a global random generator."""


@functools.lru_cache(maxsize=4096)
def usage_of(code: CodeType) -> NameUsage:
    codes = list(nested_code(code))
    variables, attributes, whole, reads, writes = (set[str]() for _ in range(5))
    imports: list[tuple[str, int]] = []
    seeds = False
    for each in codes:
        steps = [step for step in dis.get_instructions(each) if step.opname != "EXTENDED_ARG"]
        _classify(steps, reads, writes)
        for index, (step, following) in enumerate(itertools.pairwise(steps)):
            name = step.argval
            if step.opname in _LOADS or step.opname == "STORE_GLOBAL":
                variables.add(name)
            elif step.opname in _ATTRIBUTE_LOADS or step.opname in ("IMPORT_FROM", "STORE_ATTR"):
                attributes.add(name)
            elif step.opname == "IMPORT_NAME":
                imports.append((name, steps[index - 2].argval))
            if step.opname.startswith("LOAD_") and following.opname not in _ATTRIBUTE_LOADS | {"STORE_ATTR"}:
                whole.update(each for each in (name if type(name) is tuple else [name]) if type(each) is str)
            seeds |= (
                following.argval == "seed" and name in ("random", "rnd", "npr") and following.opname in _ATTRIBUTE_LOADS
            )
            seeds |= step.opname == "IMPORT_FROM" and name == "seed"
    strings = tuple(dict.fromkeys(text for each in codes for text in _strings(each.co_consts)))
    in_queries = set(re.findall(r"@(\w+)", " ".join(strings)))  # As in pandas: `table.query("mass > @limit")`.
    by_name = _READ_BY_NAME & (variables | attributes) | variables & {"eval"}
    return NameUsage(
        hash=hash_text(*map(_identity, codes)),
        variables=frozenset(variables | in_queries),
        attributes=frozenset(attributes),
        used_whole=frozenset(whole),
        reads=frozenset(reads | in_queries),
        writes=frozenset(writes),
        imports=tuple(dict.fromkeys(imports)),
        strings=strings,
        reads_by_name=min(by_name, default=None),
        seeds=seeds or not _SEEDERS.isdisjoint(variables | attributes),
    )


def _classify(steps: list[dis.Instruction], reads: set[str], writes: set[str]) -> None:
    """`x[k] = v` and `x[k].append(v)` start in the source where their `x` does, which ties them to it."""
    stored_into = {_start(step): index for index, step in enumerate(steps) if step.opname in _STORES_INTO}
    mutated = {_start(step) for step in steps if step.opname in _ATTRIBUTE_LOADS and step.argval in _MUTATORS}
    loads = [(index, step) for index, step in enumerate(steps) if step.opname in _LOADS | _ATTRIBUTE_LOADS]
    assignments = defaultdict(list)
    for index, step in enumerate(steps):
        if step.opname in _STORES:
            assignments[step.argval].append((index, _start(step)))
    for index, step in loads:
        if stored_into.get(_start(step), -1) > index:
            assignments[step.argval].append((stored_into[_start(step)], _start(step)))
    writes.update(assignments)
    reads.update(step.argval for step in steps if step.opname == "IMPORT_FROM")
    for index, step in loads:
        (line, column), following = _start(step), steps[index + 1]
        if _start(step) in mutated:
            writes.add(step.argval)
        only_adds = following.opname in _ATTRIBUTE_LOADS and following.argval in _ADDERS
        # In `n = n + 1`, the load is to the right of the target, and comes before the store.
        updates_itself = line > 0 and any(
            index < stored_at
            and line == target[0]
            and column >= target[1]
            and not _is_also_kept(steps[index:stored_at])
            for stored_at, target in assignments.get(step.argval, ())
        )
        if only_adds:
            writes.add(step.argval)
        elif not updates_itself:
            reads.add(step.argval)


def _is_also_kept(steps: list[dis.Instruction]) -> bool:
    """Whether a value goes to a second name, as in `n = total = n + 1`."""
    return any(step.opname == "COPY" and step.arg == 1 for step in steps)


def _start(step: dis.Instruction) -> tuple[int, int]:
    position = step.positions
    if position is None or position.lineno is None or position.col_offset is None:
        return 0, step.offset
    return position.lineno, position.col_offset


def _identity(code: CodeType) -> object:
    """All that decides what the code does. Where it stands in its file is left out."""
    constants = [_constant(each) for each in code.co_consts]
    signature = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & ~inspect.CO_NESTED
    return code.co_code, constants, code.co_names, code.co_varnames, code.co_freevars, code.co_exceptiontable, signature


def _constant(value: object) -> object:
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    return value.co_name if isinstance(value, CodeType) else hex(value) if type(value) is int else value


def _strings(constants: Iterable[object]) -> Iterator[str]:
    for each in constants:
        if isinstance(each, str):
            yield each
        elif isinstance(each, tuple | frozenset):
            yield from _strings(each if isinstance(each, tuple) else sorted(each, key=repr))
