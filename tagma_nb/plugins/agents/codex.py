"""The Codex driver."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .. import Context, Reply, Request, TaskError, Usage
from .program import AgentProgram, ProgramOptions, Transcript, home, session_id, token_count

_MAX_PROMPT_LENGTH = 1_048_576
_FEATURES_OFF = ("goals", "unbounded_connection_retries", "plugins", "apps", "hooks")
_FIXED_SETTINGS = {
    "approval_policy": "never",
    "web_search": "disabled",
    "agents.enabled": False,
    "sandbox_workspace_write.network_access": False,
    "sandbox_workspace_write.writable_roots": [],
}
_DENIED = re.compile(r"error=(.*(?:unsupported (?:custom tool )?call|rejected|sandbox).*)", re.IGNORECASE)


class Codex(AgentProgram):
    """Runs the Codex agent, in its own sandbox."""

    program, package = "codex", "@openai/codex"

    def why_no_cost(self, options: object, request: Request, env: Mapping[str, str]) -> str:
        return "Codex reports no cost. Remove it, or use another driver."

    async def run(self, options: ProgramOptions, request: Request, context: Context) -> Reply:
        if len(request.prompt) > _MAX_PROMPT_LENGTH:
            raise TaskError(
                f"codex takes a prompt of at most {_MAX_PROMPT_LENGTH:,} characters; this has {len(request.prompt):,}"
            )
        granted = request.permissions
        # A rule that allows a command runs it outside the sandbox.
        arguments = ["exec", "--json", "--skip-git-repo-check", "--ignore-rules", f"--cd={context.cwd}"]
        arguments.append(f"--sandbox={'workspace-write' if granted.write else 'read-only'}")
        disabled = list(_FEATURES_OFF)
        if not granted.read:
            disabled.append("view_image")
        if not (granted.read or granted.execute):  # Codex reads files only through its shell.
            disabled.append("shell_tool")
        arguments += [f"--disable={feature}" for feature in disabled]
        if request.model:
            arguments.append(f"--model={request.model}")
        settings, env = _settings(request, context)
        arguments += [f"--config={key}={_toml(value)}" for key, value in settings.items()]
        arguments += ["fork", request.session_id, "-"] if request.session_id else ["-"]
        return await self.run_program(options, arguments, request.prompt, env, _Transcript(request, context))


class _Transcript(Transcript):
    def read(self, event: Mapping[str, Any]) -> None:
        match event:
            case {"type": "thread.started", "thread_id": thread}:
                self.session_id = session_id(thread)
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self.answer = text
                self.write_line(text.removesuffix("\n"))
            case {"type": "item.started", "item": {"type": "command_execution", "command": command}}:
                self.record_call("shell", command)
            case {"type": "item.started", "item": {"type": "mcp_tool_call", "server": server, "tool": tool} as item}:
                self.record_call(f"{server}_{tool}", item.get("arguments"))
            case {"type": "item.completed", "item": {"type": "file_change", "changes": changes}}:
                self.record_call("apply_patch", ", ".join(change["path"] for change in changes))
            case {"type": "error", "message": message}:  # It is trying again. Only a failed turn is final.
                self.write_line(f"↻ {self.brief(message)}")
            case {"type": "turn.failed", "error": {"message": message}}:
                self.error = str(message)
            case {"type": "turn.completed"}:
                self.is_complete = True
                total, before = event.get("usage") or {}, self.request.spent  # Its counts accumulate across forks.
                self.last_usage = Usage(
                    token_count(token_count(total.get("input_tokens")) - before.input_tokens),
                    token_count(token_count(total.get("output_tokens")) - before.output_tokens),
                    token_count(token_count(total.get("cached_input_tokens")) - before.cached_tokens),
                )

    def read_stderr(self, stderr: str) -> None:
        for line in stderr.splitlines():
            if "tools::router" in line and (denied := _DENIED.search(line)):
                self.record_denial("a tool", denied[1])


def _settings(request: Request, context: Context) -> tuple[dict[str, Any], dict[str, str]]:
    """Config overrides, and environment variables for secrets, which would be visible in arguments."""
    settings: dict[str, Any] = dict(_FIXED_SETTINGS)
    if request.reasoning_effort:
        settings["model_reasoning_effort"] = request.reasoning_effort
    env: dict[str, str] = {}
    servers: dict[str, Any] = {}
    hidden = ["OPENAI_API_KEY", "CODEX_API_KEY"]
    for config in _configs(context):
        hidden += [
            provider["env_key"] for provider in config.get("model_providers", {}).values() if "env_key" in provider
        ]
        hidden += config.get("shell_environment_policy", {}).get("exclude", [])
        for name, server in config.get("mcp_servers", {}).items():  # They run outside the sandbox.
            servers[name] = {key: server[key] for key in ("command", "url") if key in server} | {"enabled": False}
    for name, server in request.mcp.items():
        header_variables = {header: f"TAGMA_HEADER_{len(env) + number}" for number, header in enumerate(server.headers)}
        env |= server.env | {header_variables[header]: value for header, value in server.headers.items()}
        local = {"command": server.command, "args": list(server.args), "env_vars": list(server.env)}
        own = local if server.command else {"url": server.url, "env_http_headers": header_variables}
        servers[f"{name}_task" if name in servers else name] = own | {
            "required": True,
            "default_tools_approval_mode": "approve",
        }
    settings["shell_environment_policy.exclude"] = [*hidden, *(name for name in env if name != "PATH")]
    return settings | ({"mcp_servers": servers} if servers else {}), env


def _configs(context: Context) -> Iterator[dict[str, Any]]:
    own = Path(context.env.get("CODEX_HOME") or home(context.env) / ".codex")
    for folder in dict.fromkeys(
        [Path("/etc/codex"), own, *(each / ".codex" for each in (context.cwd, *context.cwd.parents))]
    ):
        if (file := folder / "config.toml").is_file():
            try:
                yield tomllib.loads(file.read_text("utf-8"))
            except ValueError as error:
                raise TaskError(f"{file} cannot be read: {error}") from None


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(part)}" for key, part in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
