"""The built-in checks of a task's result."""

from typing import Literal

from pydantic import Field

from ..process import explain_exit
from ..store.streams import tail_lines
from . import Command, Context, Duration, Expression, Many, PluginOptions, Produced, Verdict, WorkdirPath


class ExitCode:
    """Decides which exit codes pass."""

    class Options(PluginOptions):
        expect: Many[int] = Field((0,), min_length=1, description="The exit code, or codes, that mean success.")

    async def check(self, options: Options, result: Produced, context: Context) -> Verdict:
        code = result.exit_code or 0
        return Verdict(code in options.expect, f"{explain_exit(code)}, not {' or '.join(map(str, options.expect))}")


class FileExists:
    """Passes if a file or folder is there."""

    class Options(PluginOptions):
        path: WorkdirPath = Field(description="The file or folder, from the workdir.")
        kind: Literal["file", "dir", "any"] = Field("any", description="What it must be.")
        min_size: int = Field(0, ge=0, description="The fewest bytes that a file may have.")

    async def check(self, options: Options, result: Produced, context: Context) -> Verdict:
        path, name = context.path(options.path), context.fill(options.path)
        if not path.exists():
            return Verdict(False, explain_missing_path(name, context))
        if options.kind != "any" and path.is_dir() != (options.kind == "dir"):
            return Verdict(False, f"`{name}` is not a {'folder' if options.kind == 'dir' else 'file'}")
        size = path.stat().st_size
        return Verdict(
            path.is_dir() or size >= options.min_size, f"`{name}` has {size} bytes, under {options.min_size}"
        )


class OutputCheck:
    """Passes if a command, given the task's output as its input, exits with 0."""

    class Options(PluginOptions):
        check: Command = Field(description="The command. It runs in the task's folder.")
        timeout: Duration = Field(30, description="How long the command may take.")

    async def check(self, options: Options, result: Produced, context: Context) -> Verdict:
        done = await context.run(options.check, stdin=result.text)
        if done.exit_code == 0:
            return Verdict(True)
        output = tail_lines(context.tail(done.stdout) + context.tail(done.stderr), 30)
        return Verdict(False, f"its command gave {explain_exit(done.exit_code)}\n{output}".rstrip())


class Python:
    """Passes if an expression is true. In it, `value` is the task's value."""

    class Options(PluginOptions):
        check: Expression = Field(description="The expression.")

    def check(self, options: Options, result: Produced, context: Context) -> Verdict:
        return Verdict(bool(context.evaluate(options.check)), f"`{options.check.strip()}` is false")


def explain_missing_path(name: str, context: Context) -> str:
    """The message for a missing path. If it exists under the task's cwd, this suggests the right path."""
    in_cwd = context.cwd / name
    if context.cwd == context.workdir or not in_cwd.exists():
        return f"`{name}` does not exist"
    meant = in_cwd.relative_to(context.workdir).as_posix()
    return f"`{name}` is only under the task's cwd, and this path is taken from the workdir. Write `{meant}`"
