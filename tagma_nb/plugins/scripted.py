"""A driver with no model behind it, for lessons and tests."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from . import Context, Many, PluginOptions, Request, TaskError, Template, ToolError


def _with_placeholders(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: Template(each) if isinstance(each, str) else each for name, each in arguments.items()}


class ScriptedCall(PluginOptions):
    tool: str = Field(description="One of the task's `tools`, or `ask_person`.")
    arguments: Annotated[dict[str, Any], AfterValidator(_with_placeholders)] = Field({}, description="By name.")


class Scripted:
    """Returns its replies in turn, repeating the last. With none, it echoes the prompt. It needs no key or network."""

    takes_tools = True

    class Options(PluginOptions):
        replies: Many[Template | ScriptedCall] = Field(
            (), description="One answer for each call of the task. Any `{tool, arguments}` before it is called first."
        )

    async def run(self, options: Options, request: Request, context: Context) -> str:
        turns: list[list[Template | ScriptedCall]] = []
        for reply in options.replies:
            if not turns or isinstance(turns[-1][-1], str):
                turns.append([])
            turns[-1].append(reply)
        answer = request.prompt
        for step in turns[min(request.call, len(turns)) - 1] if turns else ():
            answer = await _call(step, request, context) if isinstance(step, ScriptedCall) else context.fill(step)
        context.write(answer)
        return answer


async def _call(step: ScriptedCall, request: Request, context: Context) -> str:
    if step.tool not in (each.name for each in request.tools):
        raise TaskError(f"the script calls `{step.tool}`, which is not among the task's `tools`")
    filled = {name: context.fill(each) if isinstance(each, Template) else each for name, each in step.arguments.items()}
    try:
        return await context.call_tool(step.tool, filled)
    except ToolError as error:
        return str(error)
