"""Binding each task to its plugins, and checking that they have the programs, keys and secrets that they need."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...plugins import AsksModel, Request, get_handler, has_handler
from ...plugins.registry import CATALOG, METHODS
from ...spec.load import plugin_refs, written_at
from ...spec.models import Category, McpServer, PluginRef
from ...spec.names import reporting
from ...spec.problems import Problems, Where, did_you_mean
from ...spec.resolved import Spec, Task
from ...spec.validation import validate
from .agent_resources import MEMORY_SERVER, check_connection, find_servers, find_skill, memory_server
from .plan import Plugin, TaskPlan, model_request


class PluginBinder:
    def __init__(self, spec: Spec, environment: Mapping[str, str], problems: Problems) -> None:
        self._spec, self._environment, self._problems = spec, environment, problems
        # Tasks that inherit a setting share its object, so each is bound once, by identity.
        self._plugins: dict[int, tuple[PluginRef, Plugin]] = {}
        self._requests: dict[int, tuple[Request, tuple[Path, ...]]] = {}
        self._checked_connections: set[str] = set()

    def bind(self, task: Task, plan: TaskPlan) -> list[tuple[Where, Category, Plugin]]:
        """Put the task's plugins into its plan. Returns them, so that the names in their options can be bound."""
        bound = [(where, ref.category, self._plugin(where, ref)) for where, ref in plugin_refs(self._spec, task)]
        for where, category, plugin in bound:
            if isinstance(plugin.options, AsksModel):
                self._bind_asked_model(task, plan, where, plugin.options)
            if category == "drivers":
                self._bind_driver(task, plan, where, plugin)
                continue
            if lacking := _lacks(plugin):
                self._problems.add(where, lacking)
            if category == "completions":
                plan.completions += (plugin,)
            elif category == "middlewares":
                plan.middlewares += (plugin,)
            elif category == "triggers":
                plan.trigger = plugin
            elif hasattr(plugin.handler, "execute"):  # The engine carries out `process` itself.
                plan.executor = plugin
        self._check_connections(task)
        self._check_secrets(task)
        return bound

    def _plugin(self, where: Where, ref: PluginRef) -> Plugin:
        if id(ref) not in self._plugins:
            handler, model = get_handler(ref.category, ref.type), CATALOG.options_of(ref.category, ref.type)
            options = validate(model, ref.options, where, self._problems) if model else ref.options
            call: Any = getattr(handler, METHODS[ref.category], None)
            self._plugins[id(ref)] = ref, Plugin(ref.type, handler, call, options)
        return self._plugins[id(ref)][1]

    def _bind_driver(self, task: Task, plan: TaskPlan, where: Where, driver: Plugin) -> None:
        key = id(task.settings)
        if key not in self._requests:
            has_tools = getattr(driver.handler, "has_tools", False) and getattr(driver.options, "tools", True)
            self._requests[key] = self._request(task, has_tools=has_tools)
            self._check_driver(task, driver, self._requests[key][0], where)
        if task.config.tools or task.config.questions:
            takes_tools = getattr(driver.handler, "takes_tools", False) and getattr(driver.options, "tools", True)
            if not takes_tools:
                self._problems.add(
                    (*task.where, "tools" if task.config.tools else "questions"),
                    f"the driver `{driver.name}` cannot be given functions to call. Use `openai`, `anthropic`, "
                    "`google` or `scripted`; an agent program takes `mcp`.",
                )
        plan.driver = driver
        plan.request, plan.skills = self._requests[key]

    def _bind_asked_model(self, task: Task, plan: TaskPlan, where: Where, options: AsksModel) -> None:
        ref = options.driver_ref() or task.settings.driver
        assert ref
        if not has_handler("drivers", ref.type):
            hint = did_you_mean(ref.type, CATALOG.names("drivers"))
            self._problems.add(where, f"no driver is called `{ref.type}`.{hint}")
            return
        plan.asked = {**plan.asked, id(options): self._plugin(where, ref)}
        self._check_driver(task, plan.asked[id(options)], model_request(task, options), where)

    def _request(self, task: Task, *, has_tools: bool) -> tuple[Request, tuple[Path, ...]]:
        """The task's request without its prompt, and the files of its skills."""
        settings, spec = task.settings, self._spec
        assert settings.permissions
        servers: dict[str, McpServer] = {}
        skills: list[Path] = []
        with reporting(self._problems, written_at(spec, task, "mcp")):
            servers |= find_servers(settings, spec.workdir, self._environment_of(task))
        with reporting(self._problems, written_at(spec, task, "memories")):
            if settings.memories and has_tools:
                servers[MEMORY_SERVER] = memory_server(settings.memories, spec.workdir)
        with reporting(self._problems, written_at(spec, task, "skills")):
            skills += [find_skill(name, spec.workdir) for name in settings.skills or ()]
        return Request("", settings.model, settings.reasoning_effort, settings.permissions, mcp=servers), tuple(skills)

    def _check_driver(self, task: Task, driver: Plugin, request: Request, where: Where) -> None:
        if lacking := _lacks(driver, request, self._environment_of(task)):
            self._problems.add(where, f"{lacking} To try the pipeline meanwhile, set `driver: scripted`.")

    def _check_connections(self, task: Task) -> None:
        trigger = task.config.trigger
        notified = trigger.options.get("notify") if trigger and trigger.type == "manual" else None
        for key, connection in (("to", task.config.to), ("trigger", notified)):
            if connection and connection not in self._checked_connections:
                self._checked_connections.add(connection)
                with reporting(self._problems, (*task.where, key)):
                    check_connection(connection, self._spec, self._environment)

    def _check_secrets(self, task: Task) -> None:
        for name in task.settings.secrets:
            if not ((task.settings.env or {}).get(name) or self._environment.get(name)):
                message = (
                    f"the secret `{name}` is not set. Set it in the environment: `os.environ['{name}'] = getpass()`."
                )
                self._problems.add(written_at(self._spec, task, "secrets"), message)

    def _environment_of(self, task: Task) -> dict[str, str]:
        return {**self._environment, **(task.settings.env or {})}


def _lacks(plugin: Plugin, *arguments: object) -> str | None:
    """What the plugin says that it is missing. Invalid options have been reported already."""
    if plugin.options is None or not hasattr(plugin.handler, "lacks"):
        return None
    lacking: str | None = plugin.handler.lacks(plugin.options, *arguments)
    return lacking
