"""The built-in middleware."""

from pathlib import Path, PurePath

from pydantic import Field

from . import Context, PluginOptions, Prompt, TaskError, Template, WorkdirPath
from .completions import explain_missing_path
from .extras import missing_extra

_DOCUMENTS = (
    ".pdf",
    ".doc",
    ".docx",
    ".ppt",
    ".pptx",
    ".xls",
    ".xlsx",
    ".xlsm",
    ".odt",
    ".odp",
    ".ods",
    ".rtf",
    ".epub",
)


class StaticContext:
    """Puts a file's text before the prompt. PDF, Word, PowerPoint and Excel files are read as Markdown."""

    class Options(PluginOptions):
        file: WorkdirPath = Field(description="The file, from the workdir. It is read when the task starts.")
        label: Template | None = Field(None, description="The block's heading; by default `Reference: NAME`.")
        max_chars: int = Field(200_000, ge=1, description="A longer text fails the task.")

    def lacks(self, options: Options) -> str | None:
        return missing_extra("documents", "anydoc") if options.file.lower().endswith(_DOCUMENTS) else None

    def enhance(self, options: Options, prompt: Prompt, context: Context) -> Prompt:
        path, name = context.path(options.file), context.fill(options.file)
        if not path.is_file():
            raise TaskError(f"the context file {explain_missing_path(name, context)}")
        is_document = path.suffix.lower() in _DOCUMENTS
        text = _as_markdown(path, name) if is_document else _as_text(path, name, options.max_chars + 1)
        if len(text) > options.max_chars:
            raise TaskError(f"the context file `{name}` is longer than `max_chars`, {options.max_chars:,}. Raise that")
        return prompt.with_block(
            context.fill(options.label) if options.label else f"Reference: {PurePath(name).name}", text
        )


def _as_text(path: Path, name: str, max_chars: int) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(max_chars)
    except UnicodeDecodeError:
        raise TaskError(f"the context file `{name}` is not UTF-8 text. Save it again as UTF-8") from None


def _as_markdown(path: Path, name: str) -> str:
    if problem := missing_extra("documents", "anydoc"):
        raise TaskError(problem)
    import anydoc

    try:
        text: str = anydoc.to_markdown(path)  # It goes to the network only if asked for OCR.
    except anydoc.NeedsOcrError as error:
        noun = "pages" if len(error.pages) > 1 else "page"
        pages = f"{noun} {', '.join(map(str, error.pages[:10]))}"
        raise TaskError(f"the context file `{name}` is a scan with no text on {pages}. Put it through OCR") from None
    except anydoc.EncryptedError:
        raise TaskError(f"the context file `{name}` is encrypted. Save a copy without its password") from None
    except anydoc.ConvertError as error:
        raise TaskError(f"the context file `{name}` cannot be read: {error}") from None
    if not text.strip():
        raise TaskError(f"the context file `{name}` has no text")
    return text
