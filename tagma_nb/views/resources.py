"""The CSS and JavaScript in `assets/`, read from the installed package."""

import json
import re
from functools import cache
from graphlib import TopologicalSorter
from importlib.resources import files

_IMPORT = re.compile(r'^(?:import|export [{*])[^;"]*"(\./[\w-]+\.js)";$', re.MULTILINE)


def stylesheet(*names: str) -> str:
    return "\n".join(map(_read, names))


def widget_script(entry: str) -> str:
    """Returns an `_esm` for anywidget: `loader.js`, with the sources of `entry` and of every module that it needs.

    Modules import each other statically, as `"./name.js"`. A cycle raises CycleError, since Blob URLs cannot form one.
    """
    imports: dict[str, list[str]] = {}
    pending = [f"./{entry}"]
    while pending:
        specifier = pending.pop()
        if specifier not in imports:
            imports[specifier] = _IMPORT.findall(_read(specifier))
            pending += imports[specifier]
    modules = [
        {"specifier": specifier, "source": _read(specifier), "imports": imports[specifier]}
        for specifier in TopologicalSorter(imports).static_order()
    ]
    return f"{_read('loader.js')}\nexport default () => loadModules({json.dumps(modules)});\n"


@cache
def _read(name: str) -> str:
    return files(__package__).joinpath("assets", name.removeprefix("./")).read_text("utf-8")
