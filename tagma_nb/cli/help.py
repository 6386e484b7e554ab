"""The language's reference, made from its models."""

import inspect
import textwrap
from collections import defaultdict
from collections.abc import Iterator

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from ..plugins.registry import CATALOG, METHODS, get_handler
from ..spec.models import Category, PipelineConfig, PluginRef, Settings, TaskConfig
from ..spec.problems import did_you_mean
from ..spec.shapes import Shape, shape_of
from .parser import UsageError, option_help

_WIDTH = 100
_INTRODUCTION = """A pipeline is a list of tasks. Each has an `id`, one thing to do, and the tasks that it waits for:

  tasks:
    - id: greet
      command: echo hello
    - id: shout
      command: echo {{inputs.greet}}!
      depends_on: greet
"""
_NAMES = """`{{inputs.NAME}}`, a function's parameters and expressions all find a name in this order:

  1. the task's own `inputs`
  2. `item`, `lap`, `attempt`, `previous` and `tasks`
  3. a declared output of a direct dependency
  4. the value of an upstream task with that id
  5. the pipeline's `inputs`, and then the task's `memories`
  6. a declared output of any other upstream task
  7. a notebook variable

`{{inputs.item.text}}` takes a part of a value. `{{{{a}}}}` gives the literal text `{{a}}`."""

_COMMON_WORDS = {
    "gate gates approval approvals review": ("manual", "ask", "loop"),
    "question form": ("ask", "outputs"),
    "agent agents llm": ("prompt", "driver"),
    "function functions": ("python",),
    "shell": ("command",),
    "map item items parallel fanout": ("for_each", "max_concurrency"),
    "lap laps cycle previous": ("loop",),
    "if branch condition": ("when", "route"),
    "check checks": ("completion",),
    "placeholder placeholders variables": ("names",),
    "schedule": ("start_on",),
}
"""What people call things, and the topics that they mean."""


def explain(topic: str | None) -> str:
    if topic is None:
        own = {key: field for key, field in TaskConfig.model_fields.items() if key not in Settings.model_fields}
        more = "`help pipeline`, `help names`, `help plugins`, or any key, plugin or option, as in `help loop`"
        return f"{_INTRODUCTION}\n{_keys(TaskConfig, own)}\n\nFor more: {more}."
    known = topics()
    if topic not in known:
        raise UsageError(f"there is no help on `{topic}`.{did_you_mean(topic, known)} `help` alone lists the keys.")
    return known[topic]


def topics() -> dict[str, str]:
    main = dict(_topics())
    options = {usage.split()[0]: f"{usage}: {text}." for usage, text in option_help().items()}
    common = {
        word: "\n\n".join(main[each] for each in meant)
        for words, meant in _COMMON_WORDS.items()
        for word in words.split()
    }
    return {name.lstrip("-"): text for name, text in options.items()} | options | _nested_keys() | common | main


def _nested_keys() -> dict[str, str]:
    """Keys inside other keys, and the options of plugins. Several may have one name."""
    owners = [(f"`{key}`", model) for key, model in dict(_inner_models()).items() if not issubclass(model, PluginRef)]
    for category in METHODS:
        plugins = ((name, CATALOG.options_of(category, name)) for name in CATALOG.names(category))
        owners += [(f"`{name}`", options) for name, options in plugins if options]
    found = defaultdict(list)
    for owner, model in owners:
        for name, field in model.model_fields.items():
            key = field.alias or name
            found[key].append(f"{key}, in {owner}: {_described(field, shape_of(model).keys[key])}")
    return {
        key: "\n".join(textwrap.fill(line, _WIDTH, subsequent_indent="  ") for line in lines)
        for key, lines in found.items()
    }


def _inner_models() -> Iterator[tuple[str, type[BaseModel]]]:
    for model in (PipelineConfig, TaskConfig):
        for key, shape in shape_of(model).keys.items():
            if key not in ("tasks", "tracks") and (inner := _model_in(shape)):
                yield key, inner


def _model_in(shape: Shape) -> type[BaseModel] | None:
    return next((each.model for each in (shape, shape.items, shape.values) if each and each.model), None)


def _topics() -> Iterator[tuple[str, str]]:
    plugins = {category: CATALOG.names(category) for category in METHODS}
    for category, names in plugins.items():
        for name in names:
            options = CATALOG.options_of(category, name)
            description = inspect.getdoc(get_handler(category, name)) or ""
            yield name, f"{name}, one of the {category}. {description}\n\n{_keys(options) if options else ''}".rstrip()
    for model in (PipelineConfig, TaskConfig):
        for key, field in ((field.alias or name, field) for name, field in model.model_fields.items()):
            shape = shape_of(model).keys[key]
            inner = _model_in(shape)
            more = _keys(inner) if inner else ""
            if inner and issubclass(inner, PluginRef):
                more = _plugins(inner.category)
            yield key, f"{key}: {_described(field, shape)}\n\n{more}".rstrip()
    yield "pipeline", _keys(PipelineConfig)
    yield "names", _NAMES
    listed = (f"{category}\n{_plugins(category)}" for category in plugins)
    yield "plugins", "\n\n".join([f"plugins: {PipelineConfig.model_fields['plugins'].description}", *listed])


def _plugins(category: Category) -> str:
    names = CATALOG.names(category)
    return _columns({name: (inspect.getdoc(get_handler(category, name)) or "").partition("\n")[0] for name in names})


def _keys(model: type[BaseModel], fields: dict[str, FieldInfo] | None = None) -> str:
    shapes = shape_of(model).keys
    named = {field.alias or key: field for key, field in (fields or model.model_fields).items()}
    return _columns({key: _described(field, shapes[key]) for key, field in named.items()})


def _described(field: FieldInfo, shape: Shape) -> str:
    description = field.description or ""
    if shape.choices and not all(f"`{choice}`" in description for choice in shape.choices):
        description += f" One of: {', '.join(shape.choices)}."
    if field.is_required():
        return f"{description} Required."
    if isinstance(field.default, str | int) and field.default:
        return f"{description} By default {str(field.default).lower()}."
    return description


def _columns(rows: dict[str, str]) -> str:
    width = max(map(len, rows), default=0) + 4
    return "\n".join(
        textwrap.fill(text or ".", _WIDTH, initial_indent=f"  {key}".ljust(width), subsequent_indent=" " * width)
        for key, text in rows.items()
    )
