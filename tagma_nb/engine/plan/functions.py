"""Finding the function of a `python` task."""

import functools
import inspect
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...plugins.modules import import_from, importable
from ...plugins.reloading import reload_edited
from ...spec.names import Origin, Unresolved
from ...spec.problems import PipelineError, did_you_mean


class Function(NamedTuple):
    call: Callable[..., Any]
    parameters: tuple[inspect.Parameter, ...]
    """Without `*arguments` and `**keywords`."""
    takes_any_keyword: bool
    is_async: bool

    def filled_from(self, origins: Mapping[str, Origin]) -> list[str]:
        """The names that it is passed. One with `**keywords` gets its task's own inputs, and the keys of its matrix."""
        names = [each.name for each in self.parameters if each.name in origins]
        if self.takes_any_keyword:
            own = (name for name, origin in origins.items() if origin.kind == "binding" or origin.path)
            names += [name for name in own if name not in names]
        return names


def find_function(reference: str, namespace: Mapping[str, Any], workdir: Path, code_dir: Path) -> Function:
    module, _, path = reference.rpartition(":")
    first, *attributes = path.split(".")
    names = vars(_import(module, workdir, code_dir)) if module else namespace
    if first not in names:
        if first.startswith("<"):
            raise Unresolved(f"`{first}` was given as an object. Define it at the top of a module or a notebook.")
        hint = did_you_mean(first, (name for name, value in list(names.items()) if callable(value)))
        if module:
            raise Unresolved(f"the module `{module}` has no `{first}`.{hint}")
        if attributes and (workdir / f"{first}.py").exists():
            raise Unresolved(f"`{first}` is not imported. Write `{first}:{'.'.join(attributes)}`.")
        raise Unresolved(
            f"there is no function `{first}`: run the cell that defines `{first}`, or write `module:{first}`.{hint}"
        )
    try:
        call = functools.reduce(getattr, attributes, names[first])
    except AttributeError as error:
        raise Unresolved(f"{error}.") from None
    if not callable(call):
        raise Unresolved(
            f"`{path}` is a {type(call).__name__}, not a function. Run the cell that defines `{first}` again."
        )
    try:
        parameters = list(inspect.signature(call).parameters.values())
    except ValueError:
        raise Unresolved(
            f"`{path}` has no signature to read its parameters from. Call it from a function of your own."
        ) from None
    named = tuple(each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    return Function(call, named, takes_any, inspect.iscoroutinefunction(call))


def _import(module: str, workdir: Path, code_dir: Path) -> object:
    try:
        with importable(workdir):
            return import_from(code_dir, module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise Unresolved(f"no module `{module}` is installed, or in the workdir, {workdir}.") from None
        raise Unresolved(f"importing `{module}` raised {_describe(error)}.") from None


def reload_workdir(workdir: Path, namespace: Mapping[str, Any]) -> None:
    """Raises PipelineError."""
    try:
        reload_edited(workdir, namespace, functools.partial(import_from, workdir))
    except (Exception, SystemExit) as error:
        raise PipelineError.of(
            f"a module of the workdir was edited, and importing it again raised {_describe(error)}."
        ) from None


def _describe(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    location = "" if isinstance(error, SyntaxError) else f" ({Path(frame.filename).name}, line {frame.lineno})"
    return f"{type(error).__name__}: {error}{location}"
