"""Plugins by category and name."""

import importlib
import inspect
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ..spec.models import Category, PluginRef
from ..spec.problems import did_you_mean, listing
from .modules import import_from

METHODS: dict[Category, str] = {
    "drivers": "run",
    "triggers": "watch",
    "completions": "check",
    "middlewares": "enhance",
    "executors": "execute",
}
ENTRY_POINTS = "tagma_nb.plugins"

# A built-in is listed as `module:class`, and imported on first use.
_handlers: dict[Category, dict[str, Any]] = {
    "drivers": {
        "opencode": "agents.opencode:OpenCode",
        "codex": "agents.codex:Codex",
        "claude-code": "agents.claude:ClaudeCode",
        "openai": "models.drivers:OpenAI",
        "anthropic": "models.drivers:Anthropic",
        "google": "models.drivers:Google",
        "scripted": "scripted:Scripted",
    },
    "triggers": {
        "manual": "triggers:Manual",
        "file": "triggers:File",
        "directory": "triggers:Directory",
        "webhook": "webhook_trigger:Webhook",
    },
    "completions": {
        "exit_code": "completions:ExitCode",
        "file_exists": "completions:FileExists",
        "output_check": "completions:OutputCheck",
        "python": "completions:Python",
        "llm_judge": "judge:LlmJudge",
    },
    "middlewares": {"static_context": "middlewares:StaticContext"},
    "executors": {"local": "executors:Local", "process": "executors:Process", "dask": "executors:Dask"},
}


def register_plugin(category: Category, type: str, handler: Any, *, replace: bool = False) -> None:
    """Make a plugin, or a plugin class, available as `type`.

    A module may redefine its own plugins, so running a notebook cell again takes effect. A name that another module
    has taken is left as it is, with a warning, unless `replace` is set.
    """
    known = _category(category)
    handler = handler() if inspect.isclass(handler) else handler
    method = METHODS[category]
    if not callable(getattr(handler, method, None)):
        raise TypeError(f"a plugin among the {category} needs a method `{method}`, and {handler!r} has none.")
    options = getattr(handler, "Options", None)
    if options is not None and not (inspect.isclass(options) and issubclass(options, BaseModel)):
        raise TypeError("a plugin's `Options` must be a subclass of tagma_nb.plugins.PluginOptions.")
    if type in known and not replace:
        owner = getattr(taken := get_handler(category, type), method, taken).__module__
        if owner != getattr(handler, method).__module__:
            warnings.warn(f"`{type}` is already registered by {owner}, and stays. Pass replace=True.", stacklevel=2)
            return
    known[type] = handler


def get_handler(category: Category, type: str) -> Any:
    known = _category(category)
    if type not in known:
        raise KeyError(f"`{type}` is not among the registered {category}.{did_you_mean(type, known)}")
    if isinstance(known[type], str):
        module, name = known[type].split(":")
        known[type] = getattr(importlib.import_module(f"{__package__}.{module}"), name)()
    return known[type]


def has_handler(category: Category, type: str) -> bool:
    return type in _category(category)


def list_registered(category: Category) -> list[str]:
    return list(_category(category))


def load_plugins(names: Iterable[str], workdir: str | Path = ".") -> None:
    """Import entry points of the group `tagma_nb.plugins`, or modules. Raises ImportError.

    Each registers its plugins as it is imported; an entry point that names a function has it called.
    """
    from importlib.metadata import entry_points

    for name in [names] if isinstance(names, str) else names:
        if name.startswith("@tagma/"):
            continue  # Tagma's own plugin packages are built in here.
        try:
            for entry in entry_points(group=ENTRY_POINTS, name=name):
                if callable(register := entry.load()):
                    register()
                break
            else:
                import_from(Path(workdir).resolve(), name)
        except (Exception, SystemExit) as error:
            if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
                message = f"no module or entry point is called `{name}`. Install it, or put {name}.py in the workdir."
                raise ImportError(message) from None
            raise ImportError(f"loading the plugin `{name}` raised {type(error).__name__}: {error}") from error


def _category(category: Category) -> dict[str, Any]:
    if category not in _handlers:
        raise ValueError(f"the category must be {listing(_handlers)}, not `{category}`.")
    return _handlers[category]


class RegistryCatalog:
    """The registry, as loading a pipeline sees it."""

    def load(self, name: str, workdir: Path) -> None:
        load_plugins([name], workdir)

    def names(self, category: Category) -> list[str]:
        return list_registered(category)

    def options_of(self, category: Category, name: str) -> type[BaseModel] | None:
        return getattr(get_handler(category, name), "Options", None) if has_handler(category, name) else None


CATALOG = RegistryCatalog()


def pipeline_schema() -> dict[str, Any]:
    """The language as a JSON Schema, with the options of the plugins that are registered now."""
    from ..spec.schema import json_schema

    return json_schema(
        {
            ref: {name: CATALOG.options_of(ref.category, name) for name in CATALOG.names(ref.category)}
            for ref in PluginRef.__subclasses__()
        }
    )
