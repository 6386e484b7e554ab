"""A driver with no model behind it, for lessons and tests."""

from pydantic import Field

from . import Context, Many, PluginOptions, Request, Template


class Scripted:
    """Returns its replies in turn, repeating the last. With none, it echoes the prompt. It needs no key or network."""

    class Options(PluginOptions):
        replies: Many[Template] = Field((), description="One answer for each call of the task.")

    async def run(self, options: Options, request: Request, context: Context) -> str:
        replies = options.replies
        answer = context.fill(replies[min(request.call, len(replies)) - 1]) if replies else request.prompt
        context.write(answer)
        return answer
