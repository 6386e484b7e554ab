"""The MCP servers, skills and connections that a task names, found before the run."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import ValidationError

from ...plugins.extras import missing_extra
from ...plugins.messaging import address_error
from ...spec.models import McpServer, Settings
from ...spec.names import Unresolved
from ...spec.paths import validate_path
from ...spec.problems import did_you_mean
from ...spec.resolved import Spec

MEMORY_SERVER = "tagma_memory"
_SKILL_FOLDERS = ("", "skills", ".agents/skills", ".claude/skills", ".opencode/skills")
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


def find_servers(settings: Settings, workdir: Path, env: Mapping[str, str]) -> dict[str, McpServer]:
    servers: dict[str, McpServer] = {}
    for entry in settings.mcp or ():
        servers |= {entry: _from_project(entry, workdir / ".mcp.json")} if isinstance(entry, str) else entry
    return {name: _expanded(name, server, env) for name, server in servers.items()}


def find_skill(name: str, workdir: Path) -> Path:
    try:
        for folder in _SKILL_FOLDERS:
            if (file := validate_path(Path(folder, name.removesuffix("SKILL.md"), "SKILL.md"), workdir)).is_file():
                return file
    except ValueError as error:
        raise Unresolved(str(error)) from None
    known = (file.parent.name for folder in _SKILL_FOLDERS for file in (workdir / folder).glob("*/SKILL.md"))
    folders = ", ".join(_SKILL_FOLDERS[1:])
    raise Unresolved(f"no folder `{name}` with a SKILL.md is in the workdir or {folders}.{did_you_mean(name, known)}")


def check_connection(name: str, spec: Spec, env: Mapping[str, str]) -> None:
    known = spec.config.connections or {}
    if name not in known:
        hint = did_you_mean(name, known) or f" At the top, write `connections: {{{name}: ITS_VARIABLE}}`."
        raise Unresolved(f"there is no connection `{name}`.{hint}")
    if problem := address_error(env[known[name]]) if env.get(known[name]) else "it is not set.":
        raise Unresolved(f"the connection `{name}` needs the environment variable {known[name]}, but {problem}")


def memory_server(ids: Sequence[str], workdir: Path) -> McpServer:
    if lacking := missing_extra("mcp", "mcp"):
        raise Unresolved(f"to give an agent `memories`, {lacking}")
    arguments = ("-P", "-m", "tagma_nb.plugins.memory_server", str(workdir), *ids)
    return McpServer(command=sys.executable, args=arguments)


def _from_project(name: str, file: Path) -> McpServer:
    try:
        whole = json.loads(file.read_bytes())
        known = whole.get("mcpServers", whole)
        if name not in known:
            raise Unresolved(f"{file.name} has no server `{name}`.{did_you_mean(name, known)}")
        return McpServer.model_validate({key: known[name][key] for key in McpServer.model_fields if key in known[name]})
    except FileNotFoundError:
        raise Unresolved(
            f"the workdir has no {file.name}. Write the server in place: `mcp: {{{name}: {{command: ...}}}}`."
        ) from None
    except ValidationError as error:
        raise Unresolved(f"the server `{name}` in {file.name} is not valid: {error.errors()[0]['msg']}") from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Unresolved(f"{file.name} must be JSON that has servers by name: {error}.") from None


def _expanded(name: str, server: McpServer, env: Mapping[str, str]) -> McpServer:
    def variable(match: re.Match[str]) -> str:
        if (value := env.get(match[1], match[2])) is None:
            raise Unresolved(f"the MCP server `{name}` needs the environment variable {match[1]}.")
        return value

    def fill(text: str) -> str:
        return _VARIABLE.sub(variable, text)

    changes = {
        "command": server.command and fill(server.command),
        "url": server.url and fill(server.url),
        "args": tuple(map(fill, server.args)),
        "env": {key: fill(value) for key, value in server.env.items()},
        "headers": {key: fill(value) for key, value in server.headers.items()},
    }
    return server.model_copy(update=changes)
