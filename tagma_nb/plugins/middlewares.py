"""The built-in middleware."""

from pathlib import Path, PurePath

from pydantic import Field

from . import Context, PluginOptions, Prompt, TaskError, Template, WorkdirPath
from .completions import explain_missing_path
from .documents import Unreadable, is_document, missing_reader, read_document


class StaticContext:
    """Puts a file's text before the prompt. It reads PDF too, and Word, PowerPoint and Excel as Markdown."""

    class Options(PluginOptions):
        file: WorkdirPath = Field(description="The file, from the workdir. It is read when the task starts.")
        label: Template | None = Field(None, description="The block's heading; by default `Reference: NAME`.")
        max_chars: int = Field(200_000, ge=1, description="A longer text fails the task.")

    def lacks(self, options: Options) -> str | None:
        return missing_reader(options.file) if is_document(options.file) else None

    def enhance(self, options: Options, prompt: Prompt, context: Context) -> Prompt:
        path, name = context.path(options.file), context.fill(options.file)
        if not path.is_file():
            raise TaskError(f"the context file {explain_missing_path(name, context)}")
        try:
            text = read_document(path) if is_document(path.name) else _as_text(path, options.max_chars + 1)
        except Unreadable as error:
            raise TaskError(f"the context file `{name}` {error}") from None
        if len(text) > options.max_chars:
            raise TaskError(f"the context file `{name}` is longer than `max_chars`, {options.max_chars:,}. Raise that")
        return prompt.with_block(
            context.fill(options.label) if options.label else f"Reference: {PurePath(name).name}", text
        )


def _as_text(path: Path, max_chars: int) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(max_chars)
    except UnicodeDecodeError:
        raise Unreadable("is not UTF-8 text. Save it again as UTF-8") from None
