"""The OpenCode driver."""

import asyncio
import hashlib
import json
import re
import secrets
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from .. import Context, Reply, Request, TaskError, Usage
from .program import UNSANDBOXED_SHELL, AgentProgram, ProgramOptions, Transcript, home, session_id, token_count

# OpenCode runs what it finds in these, so writing them would be a way to execute.
_EXECUTED_PATHS = ("*opencode.json", "*opencode.jsonc", "*.opencode/*", "*.git/*")
_DENIED = re.compile(r"unavailable tool|rule which prevents|rejected permission", re.IGNORECASE)
_MAX_CUT_STREAMS = 3

_initialized_folders: set[Path] = set()


class OpenCode(AgentProgram):
    """Runs the OpenCode agent."""

    program, package = "opencode", "opencode-ai"

    def lacks(self, options: ProgramOptions, request: Request, env: Mapping[str, str]) -> str | None:
        if request.permissions.execute and not request.permissions.write:
            return UNSANDBOXED_SHELL.format(name="opencode")
        return super().lacks(options, request, env)

    async def run(self, options: ProgramOptions, request: Request, context: Context) -> Reply:
        await _make_database(context)
        # Use a new agent name, because the user's rules for an existing agent could override ours.
        agent = f"tagma-{secrets.token_hex(6)}"
        arguments = ["run", "--format=json", f"--dir={context.cwd}", f"--title={context.task_id}", f"--agent={agent}"]
        if request.model:
            arguments.append(f"--model={request.model}")
        if request.reasoning_effort:
            arguments.append(f"--variant={request.reasoning_effort}")
        if request.session_id:
            arguments += [f"--session={request.session_id}", "--fork"]
        env = {"OPENCODE_CONFIG_CONTENT": _config(agent, request, context), "PWD": str(context.cwd)}
        return await self.run_program(options, arguments, request.prompt, env, _Transcript(request, context))


class _Transcript(Transcript):
    _cut_streams = 0

    def read(self, event: Mapping[str, Any]) -> None:
        self.session_id = self.session_id or session_id(event.get("sessionID"))
        match event:
            case {"type": "step_start"}:
                self.context.add_usage(self.last_usage)
                self.answer, self.last_usage, self.is_complete = "", Usage(), False
            case {"type": "text", "part": {"text": str(text)}}:
                self.answer = f"{self.answer}\n{text}" if self.answer else text
                self.write_line(text.removesuffix("\n"))
            case {"type": "tool_use", "part": {"tool": str(tool), "state": dict(state)}}:
                self._read_tool(tool, state)
            case {"type": "step_finish", "part": dict(part)}:
                self._read_finish(part)
            case {"type": "error", "error": dict(error)}:
                data = error.get("data") or {}
                status = f" (HTTP {data['statusCode']})" if data.get("statusCode") else ""
                self.error = f"{data.get('message') or error.get('message') or error.get('name')}{status}"
                if error.get("name") == "UnknownError":
                    self.error += " Check that `model` is set, to one that `opencode models` lists"

    def _read_tool(self, tool: str, state: Mapping[str, Any]) -> None:
        given = state.get("input") or {}
        if tool == "invalid":  # How it reports a call of a tool that was not offered.
            tool, state = given["tool"], {"error": given["error"]}
        if _DENIED.search(str(state.get("error", ""))):
            self.record_denial(tool, str(state["error"]).partition(". ")[0])
        else:
            self.record_call(tool, given)

    def _read_finish(self, part: Mapping[str, Any]) -> None:
        tokens = part.get("tokens") or {}
        read, written = (token_count((tokens.get("cache") or {}).get(kind)) for kind in ("read", "write"))
        produced = token_count(tokens.get("output")) + token_count(tokens.get("reasoning"))
        self.last_usage = Usage(
            token_count(tokens.get("input")) + read + written, produced, read, float(part.get("cost") or 0)
        )
        reason = part.get("reason")
        self.is_complete = reason == "stop"
        self._cut_streams = self._cut_streams + 1 if reason in ("unknown", "other") else 0
        if reason in ("length", "content-filter"):
            self.error = (
                f"the answer was cut short by the model's {'output limit' if reason == 'length' else 'content filter'}"
            )
        if self._cut_streams >= _MAX_CUT_STREAMS:  # OpenCode would retry forever, with no pause.
            raise TaskError(f"opencode: the model's stream was cut off {_MAX_CUT_STREAMS} times in a row")


def _config(agent: str, request: Request, context: Context) -> str:
    granted = request.permissions
    rules: dict[str, Any] = {"*": "deny"}
    if granted.read:
        rules |= dict.fromkeys(("read", "glob", "grep", "list"), "allow")
    if granted.write:
        rules["edit"] = "allow" if granted.execute else {"*": "allow"} | dict.fromkeys(_EXECUTED_PATHS, "deny")
    if granted.execute:
        rules["bash"] = "allow"
    try:
        config = json.loads(context.env.get("OPENCODE_CONFIG_CONTENT") or "{}")
    except ValueError as error:
        raise TaskError(f"OPENCODE_CONFIG_CONTENT must be plain JSON: {error}") from None
    if not (request.model or config or _has_chosen_a_provider(context)):
        config["disabled_providers"] = ["opencode"]  # It would send the prompt to a free hosted model.
    if not granted.execute:
        config |= {"formatter": False, "lsp": False}
    for name, server in request.mcp.items():
        rules[f"{name}_*"] = "allow"
        local = {"type": "local", "command": [server.command, *server.args], "environment": server.env}
        own = local if server.command else {"type": "remote", "url": server.url, "headers": server.headers}
        config.setdefault("mcp", {})[name] = own | {"enabled": True}
    config.setdefault("agent", {})[agent] = {"mode": "primary", "permission": rules}
    return json.dumps(config)


def _folder(context: Context, variable: str, default: str) -> Path:
    return Path(context.env.get(variable) or home(context.env) / default, "opencode")


def _has_chosen_a_provider(context: Context) -> bool:
    folders = [_folder(context, "XDG_CONFIG_HOME", ".config"), context.cwd, *context.cwd.parents]
    configs = [
        folder / inner / name
        for folder in folders
        for inner in ("", ".opencode")
        for name in ("opencode.json", "opencode.jsonc")
    ]
    return (
        any(context.env.get(name) for name in ("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "OPENCODE_API_KEY"))
        or (_folder(context, "XDG_DATA_HOME", ".local/share") / "auth.json").exists()
        or (_folder(context, "XDG_STATE_HOME", ".local/state") / "model.json").exists()
        or any(re.search(rb'"model"|provider', file.read_bytes()) for file in configs if file.is_file())
    )


async def _make_database(context: Context) -> None:
    """First runs in a fresh home collide as each creates the database, so one creates it while the others wait."""
    data = _folder(context, "XDG_DATA_HOME", ".local/share")
    if data in _initialized_folders:
        return
    name = f"tagma-opencode-{hashlib.sha256(bytes(data)).hexdigest()[:16]}.lock"
    lock = FileLock(Path(tempfile.gettempdir(), name), mode=0o600, thread_local=False)
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0)
        except Timeout:
            await asyncio.sleep(0.05)
    try:
        if data not in _initialized_folders and not any(data.glob("opencode*.db")):
            await context.run(["opencode", "db", "path"])
        _initialized_folders.add(data)
    finally:
        lock.release()
