"""The built-in middleware."""

from pathlib import PurePath

from pydantic import Field

from . import Context, PluginOptions, Prompt, TaskError, Template, WorkdirPath
from .completions import missing


class StaticContext:
    """Puts a file's text before the prompt."""

    class Options(PluginOptions):
        file: WorkdirPath = Field(description="The file, from the workdir. It is read when the task starts.")
        label: Template | None = Field(None, description="The block's heading; by default `Reference: NAME`.")
        max_chars: int = Field(200_000, ge=1, description="A longer text fails the task.")

    def enhance(self, options: Options, prompt: Prompt, context: Context) -> Prompt:
        path, name = context.path(options.file), context.fill(options.file)
        if not path.is_file():
            raise TaskError(f"the context file {missing(name, context)}")
        try:
            with path.open(encoding="utf-8-sig") as file:
                text = file.read(options.max_chars + 1)
        except UnicodeDecodeError:
            raise TaskError(f"the context file `{name}` is not UTF-8 text. Save it again as UTF-8") from None
        if len(text) > options.max_chars:
            raise TaskError(f"the context file `{name}` is longer than `max_chars`, {options.max_chars:,}. Raise that")
        return prompt.with_block(
            context.fill(options.label) if options.label else f"Reference: {PurePath(name).name}", text
        )
