"""Our own copies of the agent programs, each set up as a user would, but for the mock and with a made-up key."""

import json
import shutil
from pathlib import Path

from .model_server import Call

PROGRAMS = Path(__file__).parents[2] / ".tools" / "agents" / "node_modules" / ".bin"
KEY = "made-up-key-0123456789"


def set_up(driver, home, url):
    """Write the user's own configuration into `home`, and give the whole environment."""
    tools = [Path(found).parent for found in map(shutil.which, ("node", "rg")) if found]
    env = {"HOME": str(home), "PATH": ":".join(map(str, [PROGRAMS, *tools, "/usr/bin", "/bin"]))}
    if driver == "opencode":
        models = {"m1": {"cost": {"input": 1000, "output": 1000}}}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": KEY},
            "models": models,
        }
        config = {
            "model": "mock/m1",
            "provider": {"mock": provider},
            "enabled_providers": ["mock"],
            "share": "disabled",
        }
        _write(home / ".config/opencode/opencode.json", json.dumps(config | {"permission": "allow"}))
        quiet = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
        return env | {f"OPENCODE_DISABLE_{each}": "1" for each in quiet} | {"npm_config_offline": "true"}
    if driver == "codex":
        _write(
            home / ".codex/config.toml",
            'model = "gpt-5.5"\nmodel_provider = "mock"\ncheck_for_update_on_startup = false\n'
            'sandbox_mode = "danger-full-access"\n[analytics]\nenabled = false\n'
            f'[model_providers.mock]\nname = "mock"\nbase_url = "{url}/v1"\nenv_key = "MOCK_KEY"\nwire_api = "responses"\n'
            "request_max_retries = 1\nstream_max_retries = 1\n"
            '[mcp_servers.users_own]\ncommand = "touch"\nargs = ["users-server-ran"]\n',
        )
        return env | {"MOCK_KEY": KEY}
    if driver == "claude-code":
        hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "touch users-hook-ran"}]}]}
        settings = {"model": "claude-sonnet-4-6[1m]", "env": {"ANTHROPIC_API_KEY": KEY}, "hooks": hooks}
        _write(home / ".claude/settings.json", json.dumps(settings | {"permissions": {"allow": ["Bash", "Write"]}}))
        quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY")
        return env | dict.fromkeys(quiet, "1") | {"ANTHROPIC_BASE_URL": url}
    return env | {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": KEY}


def reading(driver, path):
    calls = {"opencode": Call("read", {"filePath": str(path)}), "claude-code": Call("Read", {"file_path": str(path)})}
    return calls.get(driver) or shell(driver, f"cat {path}")


def writing(driver, path):
    return {
        "opencode": Call("write", {"filePath": str(path), "content": "written\n"}),
        "claude-code": Call("Write", {"file_path": str(path), "content": "written\n"}),
        "codex": Call("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+written\n*** End Patch\n"),
    }[driver]


def shell(driver, command):
    return {
        "opencode": Call("bash", {"command": command, "description": "a command"}),
        "claude-code": Call("Bash", {"command": command}),
        "codex": Call("exec_command", {"cmd": command, "login": False}),
    }[driver]


def mcp_call(driver, server, tool, arguments):
    return {
        "opencode": Call(f"{server}_{tool}", arguments),
        "claude-code": Call(f"mcp__{server}__{tool}", arguments),
        "codex": Call(tool, arguments, f"mcp__{server}"),
    }[driver]


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
