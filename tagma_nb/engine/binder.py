"""Binding each task to its names, its function and its plugins."""

import builtins
import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..plugins import AsksModel, Request, has_handler
from ..plugins.registry import CATALOG, METHODS, get_handler
from ..spec.load import plugin_refs, written_at
from ..spec.models import McpServer, PluginRef
from ..spec.names import Names, Origin, Unresolved, matching_key, not_upstream, python_name
from ..spec.problems import Problems, Where, did_you_mean, nearest
from ..spec.resolved import Task
from ..spec.text import Expression, Template, referring_texts
from ..spec.validation import validate
from .equipment import MEMORY_SERVER, check_connection, find_servers, find_skill, memory_server
from .functions import find_function
from .plan import CONSTANTS, Plan, Plugin, TaskPlan, asking

_PLAIN_KEYS = frozenset({"id", "name", "command", "python", "depends_on", "timeout"})


class Binder:
    def __init__(
        self, plan: Plan, given: Collection[str], namespace: Mapping[str, Any], environment: Mapping[str, str]
    ) -> None:
        self.plan = plan
        self.problems = Problems(plan.spec.source)
        self._namespace = namespace
        self._environment = environment
        self._spec = plan.spec
        self._names = Names(plan.spec)
        self._given = {python_name(name) for name in given}
        self._inputs = self._given | {python_name(name) for name in plan.spec.config.inputs or ()}
        self._plugins: dict[int, tuple[PluginRef, Plugin]] = {}
        self._sources: Mapping[str, Origin | None] = {}
        self._functions = plan.functions
        self._connections: set[str] = set()
        self._mentions: set[int] = set()
        self._requests: dict[int, tuple[Request, tuple[Path, ...]]] = {}

    def bind(self) -> None:
        self._bind_pipeline_inputs()
        plain = TaskPlan()
        for task in self._spec.tasks:
            config = task.config
            is_plain = (
                task.kind == "command"
                and config.model_fields_set <= _PLAIN_KEYS
                and "{{" not in task.text
                and not (task.settings.env or task.settings.cwd or task.settings.secrets or task.settings.executor)
            )
            self.plan.tasks.append(self._bind_task(task) if self.plan.wants(task) and not is_plain else plain)

    def _bind_pipeline_inputs(self) -> None:
        declared = {python_name(name): (name, binding) for name, binding in (self._spec.config.inputs or {}).items()}
        for key, (name, binding) in declared.items():
            if key in self._given:
                continue
            if misspelt := nearest(key, self._given - declared.keys(), cutoff=0.8):
                self.problems.add(("inputs", name), f"the run was given `{misspelt}`. Did you mean `{name}`?")
            elif key in self._namespace and not binding.has("value"):
                self.plan.variables[key] = self._namespace[key]
            elif binding.required and not (binding.has("value") or binding.has("default")):
                self.problems.add(
                    ("inputs", name),
                    f"the input `{name}` is required. Give it with `--input {name}=VALUE` or in `inputs`, "
                    "or define a notebook variable of that name.",
                )
        for hook, commands in self._spec.config.hooks or ():
            if any(text.names for text in referring_texts(commands)):
                self.problems.add(
                    ("hooks", hook), "a hook has no placeholders. It reads its facts as JSON on its input."
                )

    def _bind_task(self, task: Task) -> TaskPlan:
        plan, config, settings = TaskPlan(), task.config, task.settings
        origins: dict[str, Origin] = {}
        plan.origins = origins
        if config.inputs:
            plan.sources = self._sources = {name: self._source(task, name) for name in config.inputs}
        if task.kind == "python":
            self._bind_function(task, plan, origins)
        else:
            written = {task.kind: getattr(config, task.kind), "env": settings.env, "cwd": settings.cwd}
            for key, value in written.items():
                self._bind_texts(task, (*task.where, key), referring_texts(value), origins)
        if (
            config.model_fields_set <= _PLAIN_KEYS
            and task.kind != "prompt"
            and not (settings.secrets or settings.executor)
        ):
            return plan
        for key, value in (("when", config.when), ("for_each", config.for_each)):
            if isinstance(value, Expression):
                self._bind_texts(task, (*task.where, key), [value], origins, before_items=True)
        for key, value in (("route", config.route), ("loop", config.loop)):
            if value:
                plan.closing_origins = closing = dict(plan.closing_origins)
                self._bind_texts(
                    task, (*task.where, key), referring_texts(value), closing, own="first", before_items=True
                )
        for where, ref in plugin_refs(self._spec, task):
            self._bind_plugin(task, plan, where, ref, origins)
        told = config.trigger.options.get("notify") if config.trigger and config.trigger.type == "manual" else None
        for key, connection in (("to", config.to), ("trigger", told)):
            if connection and connection not in self._connections:
                self._connections.add(connection)
                with self._reporting((*task.where, key)):
                    check_connection(connection, self._spec, self._environment)
        if config.cache:
            self._bind_texts(task, (*task.where, "cache"), referring_texts(config.cache), origins)
        plan.mentions, self._mentions = frozenset(self._mentions), set()
        for name in settings.secrets:
            if not ((settings.env or {}).get(name) or self._environment.get(name)):
                message = (
                    f"the secret `{name}` is not set. Set it in the environment: `os.environ['{name}'] = getpass()`."
                )
                self.problems.add(written_at(self._spec, task, "secrets"), message)
        return plan

    @contextlib.contextmanager
    def _reporting(self, where: Where) -> Iterator[None]:
        try:
            yield
        except Unresolved as error:
            self.problems.add(where, str(error))

    def _bind_texts(
        self,
        task: Task,
        where: Where,
        texts: Iterable[Template | Expression],
        origins: dict[str, Origin],
        *,
        own: str = "",
        before_items: bool = False,
    ) -> None:
        for text in texts:
            for name in text.names:
                try:
                    is_call = isinstance(text, Expression) and (text.calls(name) or not self._names.tasks_called(name))
                    origin = self._origin(task, name, own=own, may_be_builtin=is_call)
                    source = self._sources.get(origin.name) if origin and origin.kind == "binding" else origin
                    if source == Origin("special", "item") and before_items:
                        raise Unresolved("there is no `item` here: this is looked at once, for the whole task.")
                    if origin == Origin("special", "tasks") and isinstance(text, Expression):
                        self._check_task_refs(task, text)
                    if origin:
                        origins[name] = origin
                except Unresolved as error:
                    is_id = where[-1] == "route" and any(
                        each.index in task.dependents for each in self._names.tasks_called(name)
                    )
                    self.problems.add(
                        where, f"`route` is an expression, so an id needs quotes: `'{name}'`." if is_id else str(error)
                    )

    def _check_task_refs(self, task: Task, expression: Expression) -> None:
        """The state of a task that may still be running would be a race."""
        references = self._spec.references
        for ref in expression.task_refs:
            full_id = references.find(ref, task.track.id) or references.find(ref.replace("_", "-"), task.track.id)
            if full_id is None:
                raise Unresolved(references.why_not(ref))
            other = self._spec.find(full_id)
            shares_a_loop = task.loop is not None and other.index in self._spec.loops[task.loop].region
            if not (other is task or shares_a_loop or self._names.is_upstream(other, task)):
                raise Unresolved(not_upstream(self._spec, other, task))
            self._mentions.add(other.index)

    def _origin(
        self,
        task: Task,
        name: str,
        *,
        own: str = "",
        may_be_builtin: bool = False,
        has_default: bool = False,
        own_inputs: bool = True,
    ) -> Origin | None:
        """None leaves the name to its built-in or default. The task's `own` result may come `first`, or `last`."""
        if own == "last" and name == "value":
            return Origin("value", task=task.index)
        result = self._names.own_result(task, name) if own else None
        origin = result if result and own == "first" else self._names.find(task, name, own_inputs=own_inputs)
        key = python_name(name)
        if origin.kind != "outside" or (key in self._inputs and not result):
            return origin._replace(name=key) if origin.kind == "outside" else origin
        if result:
            return result
        for memory in task.settings.memories or ():
            if python_name(memory) == key:
                return Origin("memory", memory)
        namespace = self._namespace
        is_builtin = may_be_builtin and (hasattr(builtins, name) or name in CONSTANTS)
        for namesake in () if is_builtin else self._names.tasks_called(name):
            if namesake is task and key in namespace and name != task.config.python:
                continue
            if not (has_default and (namesake is task or self._names.is_upstream(task, namesake))):
                raise Unresolved(not_upstream(self._spec, namesake, task))
        if has_default or (is_builtin and key not in namespace):
            return None
        if key not in namespace:
            known = [*self._names.known_to(task), *self._given, *(each for each in list(namespace) if each[:1] != "_")]
            advice = self.problems.hint(name, known) or " Define it in the notebook, or give it as an input."
            raise Unresolved(f"nothing is called `{name}`.{advice}")
        self.plan.variables[key] = namespace[key]
        return Origin("outside", key)

    def _source(self, task: Task, name: str) -> Origin | None:
        binding = (task.config.inputs or {})[name]
        origin = None if binding.has("value") else self._names.of_binding(task, name, binding)
        if origin and origin.kind == "output" and not binding.source and python_name(name) in self._given:
            prompt = self._spec.tasks[origin.task].config
            if origin.name not in (prompt.outputs or ()):
                message = f"the run gives `{name}`, but `{prompt.id}` would be asked for it."
                self.problems.add((*task.where, "inputs", name), f"{message} Declare it in the pipeline's `inputs`.")
        if origin is None or origin.kind != "outside":
            return origin
        try:
            return self._origin(
                task, origin.name, has_default=binding.has("default") and not binding.source, own_inputs=False
            )
        except Unresolved as error:
            may_be_absent = not (binding.required or binding.source or self._names.tasks_called(name))
            if not (may_be_absent or (binding.has("default") and not binding.source)):
                self.problems.add((*task.where, "inputs", name), str(error))
            return None

    def _bind_function(self, task: Task, plan: TaskPlan, origins: dict[str, Origin]) -> None:
        reference, where = task.config.python or "", (*task.where, "python")
        try:
            if reference not in self._functions:
                self._functions[reference] = find_function(reference, self._namespace, self._spec.workdir)
        except Unresolved as error:
            self.problems.add(where, str(error))
            return
        plan.function = function = self._functions[reference]
        for parameter in function.parameters:
            try:
                if origin := self._origin(task, parameter.name, has_default=parameter.default is not parameter.empty):
                    origins[parameter.name] = origin
            except Unresolved as error:
                self.problems.add(where, f"nothing fills the parameter `{parameter.name}` of `{reference}`: {error}")
        for name in task.config.inputs or () if function.takes_any_keyword else ():
            origins[python_name(name)] = Origin("binding", name)
        for name in task.config.inputs or ():
            spare = [each.name for each in function.parameters if not matching_key(task.config.inputs or (), each.name)]
            if python_name(name) not in origins and (meant := nearest(name, spare, cutoff=0.8)):
                message = f"`{reference}` has no parameter `{name}`. Did you mean `{meant}`?"
                self.problems.add((*task.where, "inputs", name), message)

    def _plugin(self, where: Where, ref: PluginRef) -> Plugin:
        if id(ref) not in self._plugins:
            handler, model = get_handler(ref.category, ref.type), CATALOG.options_of(ref.category, ref.type)
            options = validate(model, ref.options, where, self.problems) if model else ref.options
            self._plugins[id(ref)] = ref, Plugin(ref.type, handler, getattr(handler, METHODS[ref.category]), options)
        return self._plugins[id(ref)][1]

    def _bind_plugin(
        self, task: Task, plan: TaskPlan, where: Where, ref: PluginRef, origins: dict[str, Origin]
    ) -> None:
        plugin = self._plugin(where, ref)
        if isinstance(plugin.options, AsksModel):
            self._bind_asked(task, plan, where, plugin.options)
        can_tell = ref.category != "drivers" and plugin.options is not None and hasattr(plugin.handler, "lacks")
        if can_tell and (lacking := plugin.handler.lacks(plugin.options)):
            self.problems.add(where, lacking)
        texts = referring_texts(plugin.options)
        if ref.category == "completions":
            plan.completions += (plugin,)
            plan.check_origins = checking = dict(plan.check_origins)
            self._bind_texts(task, where, texts, checking, own="last")
            return
        self._bind_texts(task, where, texts, origins, before_items=ref.category == "triggers")
        if ref.category == "triggers":
            plan.trigger = plugin
        elif ref.category == "executors":
            plan.executor = plugin
            if plan.function and "tasks" in origins and any(each.name == "tasks" for each in plan.function.parameters):
                message = (
                    "`tasks` cannot leave this process. Pass its facts in `inputs`, as in `{from: build.exitCode}`."
                )
                self.problems.add((*task.where, "python"), message)
        elif ref.category == "middlewares":
            plan.middlewares += (plugin,)
        else:
            plan.driver = plugin
            if id(task.settings) not in self._requests:
                self._requests[id(task.settings)] = self._equip(
                    task, has_tools=getattr(plugin.handler, "has_tools", False)
                )
                self._check_driver(task, plugin, self._requests[id(task.settings)][0], where)
            plan.request, plan.skills = self._requests[id(task.settings)]

    def _bind_asked(self, task: Task, plan: TaskPlan, where: Where, options: AsksModel) -> None:
        ref = options.driver_ref() or task.settings.driver
        assert ref
        if not has_handler("drivers", ref.type):
            self.problems.add(
                where, f"no driver is called `{ref.type}`.{did_you_mean(ref.type, CATALOG.names('drivers'))}"
            )
            return
        plan.asked = {**plan.asked, id(options): self._plugin(where, ref)}
        self._check_driver(task, plan.asked[id(options)], asking(task, options), where)

    def _equip(self, task: Task, *, has_tools: bool) -> tuple[Request, tuple[Path, ...]]:
        settings, spec = task.settings, self._spec
        assert settings.permissions
        servers: dict[str, McpServer] = {}
        skills: list[Path] = []
        with self._reporting(written_at(spec, task, "mcp")):
            servers |= find_servers(settings, spec.workdir, self._environment_of(task))
        with self._reporting(written_at(spec, task, "memories")):
            if settings.memories and has_tools:
                servers[MEMORY_SERVER] = memory_server(settings.memories, spec.workdir)
        with self._reporting(written_at(spec, task, "skills")):
            skills += [find_skill(name, spec.workdir) for name in settings.skills or ()]
        return Request("", settings.model, settings.reasoning_effort, settings.permissions, mcp=servers), tuple(skills)

    def _check_driver(self, task: Task, driver: Plugin, request: Request, where: Where) -> None:
        can_tell = driver.options is not None and hasattr(driver.handler, "lacks")
        if can_tell and (lacking := driver.handler.lacks(driver.options, request, self._environment_of(task))):
            self.problems.add(where, f"{lacking} To try the pipeline meanwhile, set `driver: scripted`.")

    def _environment_of(self, task: Task) -> dict[str, str]:
        return {**self._environment, **(task.settings.env or {})}
