"""Drivers, triggers, completions and middlewares. The built-in ones use only what is exported here."""

from ..spec.fields import Command, Duration, Many, WorkdirPath
from ..spec.fields import Model as PluginOptions
from ..spec.models import Permissions
from ..spec.text import Expression, Template
from .forms import plugin_schema
from .protocols import (
    AsksModel,
    Call,
    Completion,
    Context,
    Driver,
    Elsewhere,
    Executor,
    Finished,
    Middleware,
    Produced,
    Program,
    Prompt,
    Reply,
    Request,
    TaskError,
    Trigger,
    TriggerBlockedError,
    TriggerTimeoutError,
    Usage,
    Verdict,
)
from .registry import get_handler, has_handler, list_registered, load_plugins, register_plugin

__all__ = [
    "AsksModel",
    "Call",
    "Command",
    "Completion",
    "Context",
    "Driver",
    "Duration",
    "Elsewhere",
    "Executor",
    "Expression",
    "Finished",
    "Many",
    "Middleware",
    "Permissions",
    "PluginOptions",
    "Produced",
    "Program",
    "Prompt",
    "Reply",
    "Request",
    "TaskError",
    "Template",
    "Trigger",
    "TriggerBlockedError",
    "TriggerTimeoutError",
    "Usage",
    "Verdict",
    "WorkdirPath",
    "get_handler",
    "has_handler",
    "list_registered",
    "load_plugins",
    "plugin_schema",
    "register_plugin",
]
