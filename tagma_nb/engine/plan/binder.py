"""Binding each task to its names and its function."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any, Literal, Self

from ...plugins import Expression, Template
from ...spec.names import Names, Need, Origin, Unresolved, matching_key, not_upstream, python_name, reporting
from ...spec.problems import Problems, Where, did_you_mean, nearest
from ...spec.resolved import Task
from ...spec.text import PLACEHOLDER, referring_texts
from ..values.lookup import Lookup
from .functions import Function, find_function
from .plan import BoundTool, Plan, TaskPlan
from .plugin_binder import PluginBinder
from .tools import function_tool, is_model_class

_PLAIN_KEYS = frozenset({"id", "name", "command", "python", "depends_on", "timeout"})
"""A task with only these keys has no plugins or expressions to bind."""


class Binder:
    def __init__(
        self,
        plan: Plan,
        given: Collection[str],
        namespace: Mapping[str, Any],
        environment: Mapping[str, str],
        *,
        infers: bool = False,
    ) -> None:
        """If it `infers`, and has `needs` once it has bound, the plan is incomplete until those have their edges."""
        self.plan = plan
        self.problems = Problems(plan.spec.source)
        self._spec, self._given, self._namespace = plan.spec, given, namespace
        self._names = Names(plan.spec, infers=infers)
        self._lookup, self.needs = Lookup(self._names, given, namespace, self.problems), self._names.needs
        self._plugins = PluginBinder(plan.spec, environment, self.problems)

    def bind(self) -> Self:
        plan, lookup, nothing_to_bind = self.plan, self._lookup, TaskPlan()
        self._bind_pipeline_inputs()
        self._bind_hooks()
        for task in self._spec.tasks:
            plan.tasks.append(self._bind_task(task) if plan.wants(task) and _needs_binding(task) else nothing_to_bind)
        plan.variables = lookup.variables
        known = lookup.declared | lookup.used_inputs
        plan.unread_inputs = [name for name in self._given if python_name(name) not in known]
        plan.known_inputs = [*(self._spec.config.inputs or ()), *lookup.used_inputs, *lookup.variables]
        if plan.unread_inputs:
            plan.known_inputs += [each.name for function in plan.functions.values() for each in function.parameters]
            plan.known_inputs += [name for task in self._spec.tasks for name in task.config.inputs or ()]
        return self

    def _bind_pipeline_inputs(self) -> None:
        for name, binding in (self._spec.config.inputs or {}).items():
            key = python_name(name)
            if key in self._lookup.given or binding.has("value"):
                continue
            if key in self._namespace and not any(task.config.python == key for task in self._spec.tasks):
                self._lookup.variables[key] = self._namespace[key]
            elif binding.required and not binding.has("default"):
                self.problems.add(
                    ("inputs", name),
                    f"the input `{name}` is required. Give it with `--input {name}=VALUE` or in `inputs`, "
                    "or define a notebook variable of that name.",
                )

    def _bind_hooks(self) -> None:
        config = self._spec.config
        if config.hooks is None:
            return
        for hook, commands in config.hooks:
            if any(text.names for text in referring_texts(commands)):
                self.problems.add(
                    ("hooks", hook), "a hook has no placeholders. It reads its facts as JSON on its input."
                )
        for variable, template in (config.env or {}).items():
            for name in template.names:
                with reporting(self.problems, ("env", variable)):
                    if origin := self._lookup.find_for_hook(name):
                        self.plan.hook_origins[name] = origin

    def _bind_task(self, task: Task) -> TaskPlan:
        plan, config, settings = TaskPlan(), task.config, task.settings
        origins: dict[str, Origin] = {}
        plan.origins = origins
        if config.inputs:
            plan.sources = {name: self._source(task, name) for name in config.inputs}
        if task.kind == "python":
            self._bind_function(task, plan, origins)
        else:
            for key, value in ((task.kind, getattr(config, task.kind)), ("env", settings.env), ("cwd", settings.cwd)):
                origins |= self._bind_texts(task, plan, (*task.where, key), value)
        if task.kind == "prompt" or config.completion:
            origins |= self._bind_texts(task, plan, (*task.where, "model"), settings.model)
        if task.kind == "prompt" and task.references:
            self._bind_prompt_code(task, plan)
        if (
            config.model_fields_set <= _PLAIN_KEYS
            and task.kind != "prompt"
            and not (settings.secrets or settings.executor or settings.cache)
        ):
            return plan
        steering: dict[str, Origin] = {}
        for key, value in (("when", config.when), ("matrix" if config.matrix else "for_each", config.item_expressions)):
            if value:
                steering |= self._bind_texts(task, plan, (*task.where, key), value, has_item=False)
        for key, value in (("route", config.route), ("loop", config.loop)):
            if value:
                found = self._bind_texts(task, plan, (*task.where, key), value, own_result="first", has_item=False)
                plan.branch_origins = {**plan.branch_origins, **found}
        for where, category, plugin in self._plugins.bind(task, plan):
            if category == "completions":
                found = self._bind_texts(task, plan, where, plugin.options, own_result="last")
                plan.check_origins = {**plan.check_origins, **found}
            elif category == "triggers":
                steering |= self._bind_texts(task, plan, where, plugin.options, has_item=False)
            else:
                origins |= self._bind_texts(task, plan, where, plugin.options)
        if task.cache:
            origins |= self._bind_texts(task, plan, (*task.where, "cache"), task.cache)
        if steering:
            plan.only_steering = frozenset(steering.keys() - origins.keys())
            origins |= steering
        if config.matrix:
            self._check_matrix_is_read(task, plan)
        return plan

    def _check_matrix_is_read(self, task: Task, plan: TaskPlan) -> None:
        """With a misspelt key, every item would quietly do the same work."""
        origins = (*plan.origins.values(), *plan.sources.values(), *plan.check_origins.values())
        read = {each.path[:1] for each in origins if each and each.is_special("item")}
        if () in read or (task.kind == "python" and plan.function is None):
            return
        parameters = [each.name for each in plan.function.parameters] if plan.function else []
        for key in (key for key in task.config.matrix or () if (key,) not in read):
            how = "Make it a parameter" if plan.function else f"Write `{{{{inputs.{key}}}}}` where it belongs"
            hint = did_you_mean(key, (name for name in parameters if (name,) not in read)) or f" {how}, or remove it."
            self.problems.add((*task.where, "matrix", key), f"the task never reads `{key}`.{hint}")

    def _bind_texts(
        self,
        task: Task,
        plan: TaskPlan,
        where: Where,
        written: object,
        *,
        own_result: Literal["first", "last"] | None = None,
        has_item: bool = True,
    ) -> dict[str, Origin]:
        """The origins of the names in every template and expression within `written`."""
        origins = {}
        for text in referring_texts(written):
            if isinstance(text, Template):
                self._refuse_near_misses(task, where, text)
            for name in text.names:
                try:
                    origin = self._lookup.find(task, name, own_result=own_result, builtin=self._as_builtin(text, name))
                    source = plan.sources.get(origin.name) if origin and origin.kind == "binding" else origin
                    if source and source.is_special("item") and not has_item:
                        raise Unresolved("there is no `item` here: this is evaluated once, for the whole task.")
                    if origin and origin.is_special("tasks"):
                        plan.mentions |= {self._mentioned(task, ref) for ref in text.task_refs}
                    if origin:
                        origins[name] = origin
                except Unresolved as error:
                    namesakes = self._names.tasks_named(name)
                    if where[-1] == "route" and any(each.index in task.dependents for each in namesakes):
                        self.problems.add(where, f"`route` is an expression, so an id needs quotes: `'{name}'`.")
                    else:
                        self.problems.add(where, str(error))
        return origins

    def _as_builtin(self, text: Template | Expression, name: str) -> Literal["possible", "called"] | None:
        if not isinstance(text, Expression):
            return None
        if text.calls(name):
            return "called"
        return None if self._names.tasks_named(name) else "possible"

    def _refuse_near_misses(self, task: Task, where: Where, template: Template) -> None:
        for miss in template.near_misses:
            if self._lookup.can_see(task, miss.name):
                message = f"`{miss.written}` is not a placeholder, so it would be used as it is."
                message += f" Write `{{{{inputs.{miss.path}}}}}`."
                if PLACEHOLDER.fullmatch(escaped := miss.written.replace("{", "{{").replace("}", "}}")):
                    message += f" If you mean that very text, double its braces: `{escaped}`."
                self.problems.add(where, message)

    def _mentioned(self, task: Task, ref: str) -> int:
        """The task that `tasks.REF` means. Reading one that may still be running would be a race, and is refused."""
        references = self._spec.references
        full_id = references.find(ref, task.track.id) or references.find(ref.replace("_", "-"), task.track.id)
        if full_id is None:
            raise Unresolved(references.explain_missing(ref))
        other = self._spec.find(full_id)
        shares_a_loop = task.loop is not None and other.index in self._spec.loops[task.loop].region
        if not (other is task or shares_a_loop or self._names.is_upstream(other, task)):
            if not self._names.infers or self._names.is_upstream(task, other):
                raise Unresolved(not_upstream(self._spec, other, task))
            self.needs.append(Need(task, f"tasks.{ref}", (other,), is_optional=True))
        return other.index

    def _source(self, task: Task, name: str) -> Origin | None:
        """Where one of the task's own inputs comes from."""
        binding, where = (task.config.inputs or {})[name], (*task.where, "inputs", name)
        origin = None if binding.has("value") else self._names.of_binding(task, name, binding)
        if origin is None:
            return None
        if origin.kind == "output" and not binding.source and python_name(name) in self._lookup.given:
            prompt = self._spec.tasks[origin.task].config
            if origin.name not in (prompt.outputs or ()):
                self._lookup.used_inputs.add(python_name(name))
                message = f"the run gives `{name}`, but `{prompt.id}` would be asked for it."
                self.problems.add(where, f"{message} Declare it in the pipeline's `inputs`.")
        has_default = binding.has("default") and not binding.source
        try:
            if origin.is_special("tasks") and origin.path:
                self._mentioned(task, origin.path[0])
            if origin.kind != "outside":
                return origin
            found = self._lookup.find(task, origin.name, has_default=has_default, own_inputs=False)
            return found and found._replace(path=origin.path)
        except Unresolved as error:
            may_be_absent = not (binding.required or binding.source or self._names.tasks_named(name))
            if not (may_be_absent or has_default):
                self.problems.add(where, str(error))
            return None

    def _function(self, reference: str, where: Where) -> Function | None:
        if reference not in self.plan.functions:
            with reporting(self.problems, where):
                spec = self._spec
                names = spec.functions if reference in spec.functions else self._namespace
                self.plan.functions[reference] = find_function(reference, names, spec.workdir, spec.code_dir)
        return self.plan.functions.get(reference)

    def _bind_prompt_code(self, task: Task, plan: TaskPlan) -> None:
        """The planner adds the tools that are pipelines."""
        for position, config in enumerate(task.config.tools):
            where = (*task.where, "tools", position)
            if config.python and (function := self._function(config.python, where)):
                with reporting(self.problems, where):
                    described, convert = function_tool(config, function)
                    plan.tools += (BoundTool(described, config, function, convert),)
        if (reference := task.config.answer_class) and (found := self._function(reference, (*task.where, "schema"))):
            plan.answer_class = found.call
            if inspect.isroutine(found.call) or (isinstance(found.call, type) and not is_model_class(found.call)):
                self.problems.add((*task.where, "schema"), f"`{reference}` must be a subclass of `pydantic.BaseModel`.")

    def _bind_function(self, task: Task, plan: TaskPlan, origins: dict[str, Origin]) -> None:
        reference, where, inputs = task.config.python or "", (*task.where, "python"), task.config.inputs or {}
        plan.function = function = self._function(reference, where)
        if function is None:
            return
        for parameter in function.parameters:
            try:
                if origin := self._lookup.find(
                    task, parameter.name, has_default=parameter.default is not parameter.empty
                ):
                    origins[parameter.name] = origin
            except Unresolved as error:
                self.problems.add(where, f"nothing fills the parameter `{parameter.name}` of `{reference}`: {error}")
        for key in task.config.matrix or () if function.takes_any_keyword else ():
            origins[python_name(key)] = self._names.find(task, key)
        if task.executor and "tasks" in origins:
            message = "`tasks` cannot leave this process. Pass its facts in `inputs`, as in `{from: build.exitCode}`."
            self.problems.add(where, message)
        for name in inputs:
            if function.takes_any_keyword:
                origins[python_name(name)] = Origin("binding", name)
            if task.executor and task.executor.type == "process" and inputs[name].shared:
                message = "a worker process cannot share an object. Return it instead, or write `executor: local`."
                self.problems.add((*task.where, "inputs", name, "shared"), message)
            unfilled = [each.name for each in function.parameters if not matching_key(inputs, each.name)]
            if python_name(name) not in origins and (meant := nearest(name, unfilled, cutoff=0.8)):
                message = f"`{reference}` has no parameter `{name}`. Did you mean `{meant}`?"
                self.problems.add((*task.where, "inputs", name), message)


def _needs_binding(task: Task) -> bool:
    """Most tasks of a large pipeline are plain commands, and these share one empty plan."""
    settings = task.settings
    return bool(
        task.kind != "command"
        or not task.config.model_fields_set <= _PLAIN_KEYS
        or "{{" in task.text
        or "}}" in task.text
        or (settings.env or settings.cwd or settings.secrets or settings.executor)
    )
