"""A `prompt` task: putting the prompt together, and handing it to the driver."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...plugins import Prompt, TaskError, Usage
from ...spec.bindings import Binding
from ...spec.names import Origin
from ...store.memories import Memory
from ..equipment import MEMORY_SERVER
from ..events import Conversation
from ..feedback import account_of_failure
from ..job import Job
from ..rendering import NotText, as_json, as_text, is_table

_LONGEST_REPEATED = 200
_LONGEST_MEMORY = 200_000


async def prepare(job: Job) -> tuple[str, Conversation | None]:
    """The whole prompt, and the conversation to fork. This is done before the task's own clock starts."""
    job.prepared = job.prepared or await _prepare(job)
    return job.prepared


async def _prepare(job: Job) -> tuple[str, Conversation | None]:
    task = job.task
    prompt = Prompt(job.resolved_text())
    if inputs := "\n".join(_input_lines(job)):
        prompt = prompt.with_block("Inputs", inputs)
    if wanted := _output_format(task.outputs):
        prompt = prompt.with_block("Output Format", wanted)
    for skill in job.plan.skills:
        prompt = prompt.with_block(f"Skill: {skill.parent.name}, in {skill.parent}", skill.read_text("utf-8-sig"))
    for memory in task.settings.memories or ():
        prompt = prompt.with_block(f"Memory: {memory}", await job.off_loop(_recollection, job, memory))
    for middleware in job.plan.middlewares:
        prompt = await job.use(middleware, prompt)
        if not isinstance(prompt, Prompt):
            raise TaskError(
                f"the middleware `{middleware.name}` must return a Prompt, such as `prompt.with_block(...)`"
            )
    for label, feedback in _feedback(job):
        prompt = prompt.with_block(label, feedback)
    text = str(prompt)
    if task.settings.agent_profile:
        text = f"[Role]\n{task.settings.agent_profile}\n\n[Task]\n{text}"
    source = None if task.continues is None else job.execution.states[task.continues]
    earlier = source.update.conversation if source else job.execution.conversations.get(job.task_id)
    assert job.plan.driver
    if earlier and earlier.session_id and (earlier.driver, earlier.folder) == (job.plan.driver.name, str(job.cwd)):
        return text, earlier
    if source is None or task.continues is None:
        return text, None
    handed_on = _as_text(job.scope.follow(Origin("value", task=task.continues)), source.id)
    return f"[Previous Output]\n{handed_on}\n\n[Current Task]\n{text}" if handed_on else text, None


async def run_prompt(job: Job) -> None:
    result, driver, request = job.result, job.plan.driver, job.plan.request
    assert driver and request
    result.detail, earlier = await prepare(job)
    request = replace(request, prompt=result.detail, call=job.count_call())
    if earlier:
        request = replace(request, session_id=earlier.session_id, spent=earlier.spent)
    reply = await job.on_the_clock(job.call_driver(driver, request))
    result.held = result.normalized_output = reply.text
    result.conversation = Conversation(
        driver.name, str(job.cwd), reply.session_id, request.spent + (result.usage or Usage())
    )
    result.exit_code = 0


def _recollection(job: Job, memory_id: str) -> str:
    if job.plan.request and MEMORY_SERVER in job.plan.request.mcp:
        return f"It outlives this task. Use the `{MEMORY_SERVER}` tools on it, starting with `read_cover`."
    memory = Memory(memory_id, job.workdir)
    text = "\n\n".join([memory.cover, *(f"## {key}\n{card}" for key, card in memory.cards().items())]).strip()
    if len(text) > _LONGEST_MEMORY:
        raise TaskError(
            f"the memory `{memory_id}` is past the limit of {_LONGEST_MEMORY:,} characters for a driver with no tools. "
            "Use an agent program, or have a function search it"
        )
    return text or "It is empty."


def _input_lines(job: Job) -> Iterator[str]:
    """The task's own inputs, and the outputs of the commands just before it."""
    offered: dict[str, tuple[Binding, object]] = {}
    own = job.task.config.inputs or {}
    aliased = set(job.plan.sources.values())
    for index in job.task.dependencies:
        before = job.execution.spec.tasks[index]
        for name, binding in before.outputs.items() if before.kind == "command" else ():
            if (origin := Origin("output", name, index)) not in aliased:
                offered[name] = binding, job.scope.follow(origin)
    offered |= {name: (binding, job.scope.own_input(name)) for name, binding in own.items()}
    placed = job.task.config.prompt.names if job.task.config.prompt else ()
    for name, (binding, value) in offered.items():
        if value is not None:
            text = _as_text(value, name)
            if name not in placed or len(text) <= _LONGEST_REPEATED:
                note = f"  # {binding.description}" if binding.description else ""
                yield f"{name}:{note}\n{text}" if is_table(value) else f"{name}: {as_json(value)}{note}"


def _output_format(outputs: Mapping[str, Binding]) -> str:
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


def _feedback(job: Job) -> Iterator[tuple[str, str]]:
    if job.execution.failure_to_repair:
        yield "Previous attempt failure", job.execution.failure_to_repair
    if job.task.loop == job.task.index and (sent := job.execution.sent_back.get(job.task.index)):
        yield from sent.feedback()
    if job.attempt > 1 and job.state.earlier:
        yield "Previous attempt failure", account_of_failure(job.state.earlier[-1])


def _as_text(value: object, name: str) -> str:
    try:
        return as_text(value)
    except NotText as error:
        raise TaskError(f"`{name}` cannot go into a prompt: {error}. Have a function turn it into text") from None
