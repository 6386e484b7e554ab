"""The language's reference, made from its models."""

import inspect
import textwrap
from collections.abc import Iterator

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from ..plugins.registry import CATALOG, METHODS, get_handler
from ..spec.models import Category, PipelineConfig, PluginRef, Settings, TaskConfig
from ..spec.problems import did_you_mean
from ..spec.shapes import Shape, shape_of
from .parser import UsageError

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


def explain(topic: str | None) -> str:
    if topic is None:
        own = {key: field for key, field in TaskConfig.model_fields.items() if key not in Settings.model_fields}
        more = "`help pipeline`, `help names`, `help plugins`, or any key or plugin, as in `help loop`"
        return f"{_INTRODUCTION}\n{_keys(TaskConfig, own)}\n\nFor more: {more}."
    topics = dict(_topics())
    if topic not in topics:
        raise UsageError(f"there is no help on `{topic}`.{did_you_mean(topic, topics)} `help` alone lists the keys.")
    return topics[topic]


def _topics() -> Iterator[tuple[str, str]]:
    plugins = {category: CATALOG.names(category) for category in METHODS}
    for category, names in plugins.items():
        for name in names:
            options = CATALOG.options_of(category, name)
            description = inspect.getdoc(get_handler(category, name)) or ""
            yield name, f"{name}, one of the {category}. {description}\n\n{_keys(options) if options else ''}".rstrip()
    for model in (PipelineConfig, TaskConfig):
        for key, field in model.model_fields.items():
            shape = shape_of(model).keys[key]
            inner = next((each.model for each in (shape, shape.items, shape.values) if each and each.model), None)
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
