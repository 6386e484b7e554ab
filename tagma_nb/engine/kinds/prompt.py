"""A `prompt` task: putting the prompt together, and sending it to the driver."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import ValidationError

from ...plugins import Prompt, Request, TaskError, Usage
from ...process import in_thread, wait_out
from ...spec.bindings import Binding
from ...spec.names import Origin
from ...store.memories import Memory, scrub_memories
from ..model.events import Conversation
from ..plan.agent_resources import MEMORY_SERVER
from ..plan.tools import ASK_PERSON, answer_schema
from ..values.feedback import failure_report
from ..values.json_text import last_json
from ..values.rendering import NotText, as_json, as_text, is_table, why_not_unicode
from ..values.scope import filled_text
from .context import TaskContext
from .host import Host
from .local_executor import LocalExecutor
from .toolbox import Toolbox, list_errors

_LONGEST_REPEATED = 200
"""A longer input that a placeholder has put into the prompt is not listed again."""
_LONGEST_MEMORY = 200_000


class PreparedPrompt(NamedTuple):
    text: str
    conversation: Conversation | None
    """The session to fork, if the prompt continues one."""


class PromptRunner:
    def __init__(self, executor: LocalExecutor) -> None:
        """It calls the functions that are tools."""
        self._executor = executor

    async def run_task(self, context: TaskContext, prepared: PreparedPrompt | None = None) -> None:
        result, driver = context.result, context.plan.driver
        assert driver
        prepared = prepared or await prepare_prompt(context)
        result.detail, request = prepared.text, _request(context, prepared)
        if why := why_not_unicode(prepared.text):
            raise TaskError(f"the prompt cannot be sent: {why}")
        context.toolbox = Toolbox(context, self._executor, prepared.text)
        try:
            reply = await context.on_the_clock(context.call_driver(driver, request))
        finally:
            context.toolbox = None
            if MEMORY_SERVER in request.mcp and (mask := context.resources.mask):
                await wait_out(in_thread(scrub_memories, context.workdir, context.task.settings.memories or (), mask))
        result.held = result.normalized_output = reply.text
        spent = request.spent + (result.usage or Usage())
        result.conversation = Conversation(driver.name, str(context.cwd), reply.session_id, spent)
        result.exit_code = 0
        if context.plan.answer_class:
            result.held = _as_instance(context.plan.answer_class, reply.text)


def _request(context: TaskContext, prepared: PreparedPrompt) -> Request:
    task, plan, earlier = context.task, context.plan, prepared.conversation
    assert plan.request
    return replace(
        plan.request,
        prompt=prepared.text,
        session_id=earlier.session_id if earlier else None,
        spent=earlier.spent if earlier else Usage(),
        system=task.settings.agent_profile if _takes_system(context) else None,
        schema=answer_schema(task.outputs, plan.answer_class),
        tools=(*(each.described for each in plan.tools), *([ASK_PERSON] if task.config.questions else ())),
        max_turns=task.config.max_turns,
    )


def _takes_system(context: TaskContext) -> bool:
    return bool(context.plan.driver and getattr(context.plan.driver.handler, "takes_system", False))


def _as_instance(answer_class: Any, text: str) -> Any:
    found = last_json(text)
    if found is None or isinstance(found, json.JSONDecodeError):
        raise TaskError(f"the answer has no JSON for a `{answer_class.__name__}`" + (f": {found}" if found else ""))
    try:
        return answer_class.model_validate_json(json.dumps(found))
    except ValidationError as invalid:
        raise TaskError(f"the answer is not a valid `{answer_class.__name__}`: {list_errors(invalid)}") from None


async def prepare_prompt(context: TaskContext) -> PreparedPrompt:
    """This is not covered by the task's `timeout`."""
    task, driver, text = context.task, context.plan.driver, await _with_context(context)
    assert driver
    source = None if task.continues is None else context.scope.pipeline.states[task.continues]
    earlier = source.update.conversation if source else context.host.feedback.conversations.get(context.task_id)
    if earlier and earlier.session_id and (earlier.driver, earlier.folder) == (driver.name, str(context.cwd)):
        return PreparedPrompt(text, earlier)
    if source is None or task.continues is None:
        return PreparedPrompt(text, None)
    previous = _as_text(context.scope.follow(Origin("value", task=task.continues)), source.id)
    return PreparedPrompt(f"[Previous Output]\n{previous}\n\n[Current Task]\n{text}" if previous else text, None)


async def _with_context(context: TaskContext) -> str:
    task = context.task
    prompt = Prompt(filled_text(task, context.scope.text))
    if inputs := "\n".join(_input_lines(context)):
        prompt = prompt.with_block("Inputs", inputs)
    if wanted := _output_format(task.outputs, context.plan.answer_class):
        prompt = prompt.with_block("Output Format", wanted)
    for skill in context.plan.skills:
        prompt = prompt.with_block(f"Skill: {skill.parent.name}, in {skill.parent}", skill.read_text("utf-8-sig"))
    for memory in task.settings.memories or ():
        prompt = prompt.with_block(f"Memory: {memory}", await context.in_thread(_memory_text, context, memory))
    for middleware in context.plan.middlewares:
        prompt = await context.call_with_limit(middleware, prompt)
        if not isinstance(prompt, Prompt):
            raise TaskError(
                f"the middleware `{middleware.name}` must return a Prompt, such as `prompt.with_block(...)`"
            )
    for label, feedback in _feedback(context.host):
        prompt = prompt.with_block(label, feedback)
    profile = None if _takes_system(context) else task.settings.agent_profile
    return f"[Role]\n{profile}\n\n[Task]\n{prompt}" if profile else str(prompt)


def _memory_text(context: TaskContext, memory_id: str) -> str:
    if context.plan.request and MEMORY_SERVER in context.plan.request.mcp:
        return f"It outlives this task. Use the `{MEMORY_SERVER}` tools on it, starting with `read_cover`."
    memory = Memory(memory_id, context.workdir)
    text = "\n\n".join([memory.cover, *(f"## {key}\n{card}" for key, card in memory.cards().items())]).strip()
    if len(text) > _LONGEST_MEMORY:
        raise TaskError(
            f"the memory `{memory_id}` is past the limit of {_LONGEST_MEMORY:,} characters for a driver with no tools. "
            "Use an agent program, or have a function search it"
        )
    return text or "It is empty."


def _input_lines(context: TaskContext) -> Iterator[str]:
    """The task's own inputs, and the outputs of the commands just before it."""
    offered: dict[str, tuple[Binding, object]] = {}
    own = context.task.config.inputs or {}
    aliased = set(context.plan.sources.values())
    for index in context.task.dependencies:
        before = context.scope.pipeline.spec.tasks[index]
        for name, binding in before.outputs.items() if before.kind == "command" else ():
            if (origin := Origin("output", name, index)) not in aliased:
                offered[name] = binding, context.scope.follow(origin)
    offered |= {name: (binding, context.scope.own_input(name)) for name, binding in own.items()}
    in_text = context.task.config.prompt.names if context.task.config.prompt else ()
    for name, (binding, value) in offered.items():
        if value is not None:
            text = _as_text(value, name)
            if name not in in_text or len(text) <= _LONGEST_REPEATED:
                note = f"  # {binding.description}" if binding.description else ""
                yield f"{name}:{note}\n{text}" if is_table(value) else f"{name}: {as_json(value)}{note}"


def _output_format(outputs: Mapping[str, Binding], answer_class: Any) -> str:
    if answer_class:
        return f"Answer with JSON that fits this JSON Schema:\n{as_json(answer_schema(outputs, answer_class))}"
    lines = []
    for name, binding in outputs.items():
        if not binding.has("value") and (binding.source or "json.").startswith("json."):
            kind = (
                f"one of {json.dumps(binding.enum, ensure_ascii=False)}" if binding.enum else binding.type or "any JSON"
            )
            schema = f", fitting the JSON Schema {json.dumps(binding.json_schema)}" if binding.json_schema else ""
            note = f": {binding.description}" if binding.description else ""
            lines.append(f'- "{(binding.source or name).removeprefix("json.")}" ({kind}{schema}){note}')
    return (
        "\n".join(["End your answer with one JSON object, on its last line, with these keys:", *lines]) if lines else ""
    )


def _feedback(host: Host) -> Iterator[tuple[str, str]]:
    feedback, task = host.feedback, host.task
    if feedback.failure:
        yield "Previous attempt failure", feedback.failure
    if task.loop == task.index and task.index in feedback.laps:
        yield from feedback.laps[task.index].blocks()
    attempts = host.state.earlier[1 - host.number :] if host.number > 1 else ()
    for failed in [each for each in attempts if not each.is_transport_error][-1:]:
        yield "Previous attempt failure", failure_report(failed)


def _as_text(value: object, name: str) -> str:
    try:
        return as_text(value)
    except NotText as error:
        raise TaskError(f"`{name}` cannot go into a prompt: {error}. Have a function turn it into text") from None
