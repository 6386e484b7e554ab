"""The Claude Code driver."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import Context, Reply, Request, TaskError, Usage
from .program import UNSANDBOXED_SHELL, AgentProgram, ProgramOptions, Transcript, home, session_id, token_count

_TOOLS = {"read": ("Read", "Glob", "Grep"), "write": ("Edit", "Write", "NotebookEdit"), "execute": ("Bash",)}
# Restricted mode ignores all settings files. These keys only choose the model and login, so we pass them on.
_MODEL_SETTINGS = ("model", "effortLevel")
_LOGIN_SETTINGS = ("env", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "modelOverrides", "forceLoginMethod")
_FIXED_ARGUMENTS = (
    "--print",
    "--output-format=stream-json",
    "--verbose",
    "--include-partial-messages",
    "--permission-mode=dontAsk",
    "--restricted",
    "--strict-mcp-config",
    "--setting-sources=",
    "--system-prompt-snapshot=off",
)
_RETRIES = "3"
_NOT_OFFERED = re.compile(r"No such tool available|not enabled in this context|outside .*working director")


class ClaudeCode(AgentProgram):
    """Runs the Claude Code agent."""

    program, package = "claude", "@anthropic-ai/claude-code"

    def lacks(self, options: ProgramOptions, request: Request, env: Mapping[str, str]) -> str | None:
        if request.permissions.execute and not request.permissions.write:
            return UNSANDBOXED_SHELL.format(name="claude-code")
        return super().lacks(options, request, env)

    async def run(self, options: ProgramOptions, request: Request, context: Context) -> Reply:
        tools = [tool for bit, named in _TOOLS.items() if getattr(request.permissions, bit) for tool in named]
        arguments = [*_FIXED_ARGUMENTS, f"--tools={','.join(tools)}"]
        if allowed := [*tools, *(f"mcp__{name}" for name in request.mcp)]:
            arguments.append(f"--allowedTools={','.join(allowed)}")
        chosen = {"model": request.model, "effort": request.reasoning_effort, "resume": request.session_id}
        arguments += [f"--{flag}={value}" for flag, value in chosen.items() if value]
        if request.session_id:
            arguments.append("--fork-session")
        if request.permissions.read and (guide := context.cwd / "CLAUDE.md").is_file() and not guide.is_symlink():
            arguments.append(f"--append-system-prompt-file={guide}")
        servers = {
            name: {"command": each.command, "args": each.args, "env": each.env}
            if each.command
            else {"type": each.type or "http", "url": each.url, "headers": each.headers}
            for name, each in request.mcp.items()
        }
        # With attachments on, `@path` in a prompt would read that file whatever the permissions.
        env = {
            "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
            "CLAUDE_CODE_MAX_RETRIES": context.env.get("CLAUDE_CODE_MAX_RETRIES", _RETRIES),
        }
        prompt = request.prompt
        if prompt.startswith("/"):  # It would be taken for a slash command.
            prompt = f"\n{prompt}"
        files = {"settings": _settings(context), "mcp-config": {"mcpServers": servers}}
        paths = {flag: context.new_file(json.dumps(content), ".json") for flag, content in files.items()}
        try:
            arguments += [f"--{flag}={path}" for flag, path in paths.items()]
            return await self.run_program(options, arguments, prompt, env, _Transcript(request, context))
        finally:
            for path in paths.values():
                path.unlink(missing_ok=True)


class _Transcript(Transcript):
    def __init__(self, request: Request, context: Context) -> None:
        super().__init__(request, context)
        self._tools: dict[str, str] = {}

    def read(self, event: Mapping[str, Any]) -> None:
        self.session_id = self.session_id or session_id(event.get("session_id"))
        match event:
            case {"type": "stream_event", "event": {"delta": {"text": str(text)}}}:
                self.write(text)
            case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    self._read_block(block)
            case {"type": "system", "subtype": "init"}:
                for server in event.get("mcp_servers") or ():
                    if server["status"] == "failed":
                        raise TaskError(f"claude: the MCP server `{server['name']}` could not be started")
            case {"type": "system", "subtype": "api_retry"}:
                self.write_line(
                    f"↻ {event.get('error')} (HTTP {event.get('error_status') or 'no answer'}), trying again"
                )
            case {"type": "system", "subtype": "model_fallback"}:
                raise TaskError(
                    f"claude: the model was refused: {self.brief(event.get('content', 'no other is tried'))}"
                )
            case {"type": "result"}:
                self._read_result(event)

    def _read_block(self, block: object) -> None:
        match block:
            case {"type": "tool_use", "id": str(call_id), "name": str(tool), "input": given}:
                self._tools[call_id] = tool
                self.record_call(tool, given)
            case {"type": "tool_result", "tool_use_id": str(call_id), "is_error": True, "content": content}:
                if _NOT_OFFERED.search(str(content)):
                    self.record_denial(
                        self._tools.pop(call_id, "a tool"),
                        re.sub(r"</?tool_use_error>", "", str(content)).partition(". ")[0],
                    )

    def _read_result(self, event: Mapping[str, Any]) -> None:
        # Its `subtype` says "success" after an API error too, and its `total_cost_usd` accumulates across forks.
        if event.get("is_error"):
            status = f" (HTTP {event['api_error_status']})" if event.get("api_error_status") else ""
            self.error = f"{event.get('result') or event.get('errors') or event.get('subtype')}{status}"
        elif isinstance(event.get("result"), str):
            self.answer, self.is_complete = event["result"], True
        for denial in event.get("permission_denials") or ():
            if denial.get("tool_use_id") in self._tools:
                self.record_denial(denial["tool_name"], "the task's permissions do not cover it")
        usage = event.get("usage") or {}
        cached = token_count(usage.get("cache_read_input_tokens"))
        read = token_count(usage.get("input_tokens")) + cached + token_count(usage.get("cache_creation_input_tokens"))
        cost = max(float(event.get("total_cost_usd") or 0) - (self.request.spent.cost_usd or 0), 0)
        if by_model := event.get("model_usage_since_last_result"):
            cost = sum(float(each["costUSD"]) for each in by_model.values())
        self.last_usage = Usage(read, token_count(usage.get("output_tokens")), cached, cost)


def _settings(context: Context) -> dict[str, Any]:
    """A project may choose the model. Only the user may say where prompts and keys go."""
    user_file = Path(context.env.get("CLAUDE_CONFIG_DIR") or home(context.env) / ".claude") / "settings.json"
    project = [context.cwd / ".claude" / name for name in ("settings.json", "settings.local.json")]
    kept: dict[str, Any] = {}
    for file in filter(Path.is_file, [user_file, *project]):
        try:
            settings = json.loads(file.read_bytes())
        except ValueError as error:
            raise TaskError(f"{file} cannot be read: {error}") from None
        allowed = _MODEL_SETTINGS + _LOGIN_SETTINGS if file == user_file else _MODEL_SETTINGS
        kept |= {key: settings[key] for key in allowed if key in settings}
    return kept
