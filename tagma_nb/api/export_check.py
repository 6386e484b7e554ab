"""What an exported module would do differently from the notebook that it was made of."""

import ast
import os
import re
import runpy
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from ..engine.reuse.hashing import hash_value
from ..engine.reuse.reach import Reach, ReachIndex
from ..process.tracebacks import error_summary
from ..spec.decorator import keys_of
from ..store.definitions import is_user_module
from .module_writer import ModuleWriter

_SETTING = re.compile(r"^[\w.]*\.(?P<call>seed|manual_seed|set_config|set_option)\(.*", re.MULTILINE)


def differences(
    writer: ModuleWriter, file: str, functions: Mapping[str, Any], namespace: Mapping[str, Any]
) -> list[str]:
    """`functions` are by their names in the module, or by `module:function`."""
    reaches = {name: ReachIndex().reach(name, function) for name, function in functions.items()}
    found = [note for reach in reaches.values() for note in _from_surroundings(reach, namespace)]
    try:
        found += _in_modules(list(reaches.values()))
        names = _loaded(writer, file, namespace)
        for name in (each for each in functions if ":" not in each):
            ours, theirs = reaches[name].variables, ReachIndex().reach(name, names[name]).variables
            labels = [
                label for label, each in ours.items() if label not in theirs or theirs[label].version != each.version
            ]
            if hash_value(keys_of(names[name])).hash != hash_value(keys_of(functions[name])).hash:
                labels.append("@task")
            if labels:
                found.append(
                    f"`{name}` may give other results, since `{labels[0]}` differs. Run its cells again, in order."
                )
    except Exception as error:
        found.append(f"Importing `{file}` raises {error_summary(error)}.")
    return list(dict.fromkeys(found))


def _loaded(writer: ModuleWriter, file: str, namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The module's globals. What it lacks, or reads from the environment, is lent by the notebook."""
    lent = {name: namespace[name] for name in (*writer.left_out, *writer.secrets) if name in namespace}
    names = {"__name__": "__main__", **lent}
    for statement in ast.parse(writer.text).body:  # As IPython does. It changes the bytecode.
        if not (isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) in lent):
            exec(compile(ast.Module([statement], []), file, "exec", dont_inherit=True), names)
    return names


def _in_modules(reaches: list[Reach]) -> Iterator[str]:
    """The settings of the user's modules that are no longer as their files make them."""
    fresh: dict[str, dict[str, Any]] = {}
    for label, variable in (pair for reach in reaches for pair in reach.variables.items()):
        module_name, _, name = label.rpartition(".")
        module, hashed = sys.modules.get(module_name), variable.hashed
        if module and module.__file__ and is_user_module(module) and hashed.is_plain and name in vars(module):
            if module_name not in fresh:
                fresh[module_name] = runpy.run_path(module.__file__, {"__package__": module.__package__}, module_name)
            if hash_value(fresh[module_name].get(name)).hash != hashed.hash:
                yield f"`{label}` has been changed since its module was imported. Set it in that file."


def _from_surroundings(reach: Reach, namespace: Mapping[str, Any]) -> Iterator[str]:
    for variable in (each for each in reach.written if namespace.get(each.name) is each.value):
        yield f"A task changes `{variable.name}`, which was written as it now stands. Check its first value."
    for name in reach.strings if {"environ", "getenv"} & reach.names else ():
        if name in os.environ:
            yield f"A task reads the environment variable {name}. Set it where the pipeline runs."
    for line in _SETTING.finditer("\n".join(namespace.get("_ih", ()))):
        if not (line["call"].endswith("seed") and reach.seeds):
            yield f"`{line[0]}` stands in a cell. If a task relies on it, move it into that function."
