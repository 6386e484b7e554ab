"""The OpenCode driver."""

import json
import secrets
import shutil
from collections.abc import Mapping
from typing import Any

from .. import Context, PluginOptions, Reply, Request, TaskError

_TOOLS = {"read": ("read", "glob", "grep", "list"), "write": ("edit",), "execute": ("bash",)}
_VARIANTS = {"low": "minimal", "medium": None}


class OpenCode:
    """Runs the `opencode` program."""

    class Options(PluginOptions):
        pass

    def lacks(self, options: Options, request: Request, env: Mapping[str, str]) -> str | None:
        if not shutil.which("opencode", path=env.get("PATH")):
            return "the program `opencode` is not installed. Install it with `npm install -g opencode-ai`."
        return None

    async def run(self, options: Options, request: Request, context: Context) -> Reply:
        agent = f"tagma-{secrets.token_hex(6)}"
        allowed = {
            tool: "allow" for bit, tools in _TOOLS.items() if getattr(request.permissions, bit) for tool in tools
        }
        config = {"agent": {agent: {"mode": "primary", "permission": {"*": "deny", **allowed}}}}
        argv = [
            "opencode",
            "run",
            "--format=json",
            f"--dir={context.cwd}",
            f"--title={context.task_id}",
            f"--agent={agent}",
        ]
        if request.model:
            argv.append(f"--model={request.model}")
        if variant := request.reasoning_effort and _VARIANTS.get(request.reasoning_effort, request.reasoning_effort):
            argv.append(f"--variant={variant}")
        if request.session_id:
            argv += [f"--session={request.session_id}", "--fork"]
        events: list[dict[str, Any]] = []
        done = await context.run(
            argv,
            stdin=request.prompt,
            env={"OPENCODE_CONFIG_CONTENT": json.dumps(config)},
            on_line=lambda line: events.append(json.loads(line)) if line.startswith("{") else None,
        )
        for event in events:
            if event["type"] == "error":
                raise TaskError(event["error"]["data"]["message"], done.exit_code or 1)
        if done.exit_code:
            raise TaskError(f"opencode ended with exit code {done.exit_code}", done.exit_code)
        answer = "\n".join(event["part"]["text"] for event in events if event["type"] == "text")
        context.write(answer)
        return Reply(answer, next((event["sessionID"] for event in events if "sessionID" in event), None))
