"""What the drivers of agent programs share: running one, reading its events, and judging how it ended."""

import asyncio
import json
import re
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field

from ...process import explain_exit
from ...spec.durations import format_duration
from ...store.streams import tail_lines
from .. import Context, Duration, PluginOptions, Reply, Request, TaskError, TransportError, Usage

_FROM_SERVICE = re.compile(
    r"\b(?:40[13]|429|5\d\d)\b|connect|stream|sending request|high demand|log ?in", re.IGNORECASE
)
UNSANDBOXED_SHELL = (
    "`{name}` has no sandbox, so a shell could write files although `write` is false. "
    "Grant `write` too, or use `driver: codex`, which can run commands read-only."
)


class ProgramOptions(PluginOptions):
    on_denied: Literal["fail", "continue"] = Field("fail", description="What a denied tool call does to the task.")
    max_silence: Duration = Field(1800, description="How long the program may print nothing before it is ended.")


class Transcript:
    """The state built from a program's events. Each subclass parses one program's format."""

    def __init__(self, request: Request, context: Context) -> None:
        self.request, self.context = request, context
        self.answer = ""
        self.session_id: str | None = None
        self.error: str | None = None
        self.is_complete = False
        self.denials: list[str] = []
        self.last_usage = Usage()
        """The last step's usage. Reported at the end, so that a cost limit does not cut off a finished answer."""
        self.last_output_at = time.monotonic()
        self._is_mid_line = False

    def read(self, event: Mapping[str, Any]) -> None:
        raise NotImplementedError

    def read_stderr(self, stderr: str) -> None:
        """Override this for events that a program reports only on standard error."""

    def read_line(self, line: str) -> None:
        self.last_output_at = time.monotonic()
        try:
            event = json.loads(line)
            if isinstance(event, dict):
                self.read(event)
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
            self.context.log("debug", f"the agent printed a line that is not understood: {line[:200]!r}")

    def write(self, text: str) -> None:
        if text:
            self.context.write(text)
            self._is_mid_line = not text.endswith("\n")

    def write_line(self, line: str) -> None:
        self.write(f"\n{line}\n" if self._is_mid_line else f"{line}\n")

    def record_call(self, tool: str, arguments: object) -> None:
        values = list(arguments.values()) if isinstance(arguments, dict) else [arguments]
        self.context.note_tool_call(tool)
        self.write_line(f"▸ {tool}: {self.brief(values[0] if values else '')}".removesuffix(": "))

    def record_denial(self, tool: str, why: object) -> None:
        self.denials.append(f"`{tool}` ({self.brief(why)})")
        self.write_line(f"⊘ {tool} was denied")

    def brief(self, value: object) -> str:
        return " ".join(self.context.mask(str(value)).split())[:200]


class AgentProgram:
    program: ClassVar[str]
    package: ClassVar[str]
    Options = ProgramOptions
    has_tools = True

    def lacks(self, options: ProgramOptions, request: Request, env: Mapping[str, str]) -> str | None:
        if not shutil.which(self.program, path=env.get("PATH")):
            return f"the program `{self.program}` is not installed. Install it with `npm install -g {self.package}`."
        return None

    async def run_program(
        self,
        options: ProgramOptions,
        arguments: Sequence[str],
        prompt: str,
        env: Mapping[str, str],
        transcript: Transcript,
    ) -> Reply:
        context = transcript.context
        running = asyncio.ensure_future(
            context.run([self.program, *arguments], stdin=prompt, env=env, on_line=transcript.read_line)
        )
        try:
            async with asyncio.timeout(None) as silence:
                watching = asyncio.create_task(_expire_when_silent(silence, transcript, options.max_silence))
                done = await running
        except TimeoutError:
            raise TransportError(f"{self.program} said nothing for {format_duration(options.max_silence)}") from None
        finally:
            watching.cancel()
            context.add_usage(transcript.last_usage)
        stderr = context.tail(done.stderr)
        context.write(stderr, stream="stderr")
        transcript.read_stderr(stderr)
        if transcript.error or done.exit_code:
            why = transcript.error or f"{explain_exit(done.exit_code)}: {tail_lines(stderr, 3)}".removesuffix(": ")
            raise (TransportError if _FROM_SERVICE.search(why) else TaskError)(
                f"{self.program}: {why}", done.exit_code or 1
            )
        if transcript.denials and (options.on_denied == "fail" or not transcript.answer.strip()):
            raise TaskError(
                f"{self.program} was denied {transcript.denials[0]}. Grant it in `permissions`, "
                "or let the agent carry on without it with the driver's option `on_denied: continue`"
            )
        if not transcript.is_complete:
            raise TaskError(f"{self.program} ended before its answer was complete")
        if not transcript.answer.strip():
            raise TaskError(f"{self.program} gave an empty answer")
        return Reply(transcript.answer, transcript.session_id)


async def _expire_when_silent(silence: asyncio.Timeout, transcript: Transcript, limit: float) -> None:
    """A server can tell a program to wait for hours, and some retries print nothing."""
    if limit:
        while (left := transcript.last_output_at + limit - time.monotonic()) > 0:
            await asyncio.sleep(left)
        silence.reschedule(0)


def token_count(value: object) -> int:
    return value if type(value) is int and value > 0 else 0


def session_id(value: object) -> str | None:
    """The id is passed back as an argument, so it must not look like an option."""
    return value if isinstance(value, str) and re.fullmatch(r"\w[\w.-]{0,255}", value) else None


def home(env: Mapping[str, str]) -> Path:
    """The program's home, which a task's `env` may have moved."""
    return Path(env.get("HOME") or Path.home())
