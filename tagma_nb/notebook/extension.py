"""The magics. They import the rest when first used, so that `%load_ext` is quick."""

import functools
import re
import sys
from types import FrameType
from typing import TYPE_CHECKING, Any

from IPython.core import completer
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand

if TYPE_CHECKING:
    from IPython.core.completer import CompletionContext, SimpleMatcherResult

    from .magic import MagicState

_PROMPT = re.compile(r"\s*(>>>|\.\.\.|In \[)")
_CELL_CALL = "get_ipython().run_cell_magic('tagma', "
_AWAITED_CALL = "await get_ipython().magics_manager.registry['TagmaMagics'].run_on_loop("


def _documentation() -> str:
    from ..cli.help import explain
    from ..cli.parser import cell_parser

    return f"{cell_parser().format_help()}\n{explain(None)}\n`%tagma --help` lists the commands of the line magic."


@magics_class
class TagmaMagics(Magics):
    @functools.cached_property
    def _state(self) -> "MagicState":
        from .magic import MagicState

        return MagicState(self.shell)

    @no_var_expand
    @line_cell_magic
    def tagma(self, line: str, cell: str | None = None) -> Any:
        from .magic import run_blocking

        return run_blocking(self._state, line, cell)

    tagma.__doc__ = "Run a pipeline, or inspect runs. `%tagma help` explains the language."
    vars(tagma)["getdoc"] = _documentation  # IPython asks for this when the user types `%%tagma?`.

    async def run_on_loop(self, line: str, cell: str) -> None:
        from .magic import run_on_loop

        await run_on_loop(self._state, line, cell)

    def complete(self, context: "CompletionContext") -> "SimpleMatcherResult":
        lines = context.full_text.split("\n")
        line = lines[context.cursor_line][: context.cursor_position]
        is_cell = re.match(r"(\s*#.*\n|\s*\n)*%%tagma\s", context.full_text)
        if not (is_cell or re.match(r"\s*%tagma\s", line)):
            return {"completions": []}
        from .completion import complete, complete_command

        before, variables = "\n".join([*lines[: context.cursor_line], line]), self.shell.user_ns if self.shell else {}
        word, suggestions = complete(before, context.full_text, variables) if is_cell else complete_command(line)
        completions = [completer.SimpleCompletion(each.text, type=each.kind) for each in suggestions]
        # A command's other arguments are mostly files, which IPython completes itself.
        return {
            "completions": completions,
            "suppress": bool(is_cell or completions),
            "matched_fragment": word,
            "ordered": True,
        }

    def tidy_cell(self, lines: list[str]) -> list[str]:
        """Allow comments and blank lines above `%%tagma`. Moving them below it preserves line numbers."""
        first = next((index for index, line in enumerate(lines) if not re.match(r"\s*(#|$)", line)), None)
        if first is None or not re.match(r"%%tagma(\s|$)", lines[first]):
            return lines
        magic, body = lines[first].rstrip("\n"), [*lines[:first], *lines[first + 1 :]]
        # IPython would strip these prompts from a script, and would refuse to edit an empty cell.
        if any(map(_PROMPT.match, body)) or "--edit" in magic.split():
            return [f"{_CELL_CALL}{magic.removeprefix('%%tagma').strip()!r}, {''.join(body) or ' '!r})\n"]
        return [f"{magic}\n", *body]

    def await_cell(self, lines: list[str]) -> list[str]:
        """Turn the cell into a top-level `await`, so that the kernel's event loop keeps running during the run."""
        if len(lines) == 1 and lines[0].startswith(_CELL_CALL) and _can_await(self.shell):
            return [_AWAITED_CALL + lines[0].removeprefix(_CELL_CALL)]
        return lines


def load(shell: InteractiveShell) -> None:
    if "TagmaMagics" in shell.magics_manager.registry:
        return
    magics = TagmaMagics(shell)
    shell.register_magics(magics)
    if hasattr(completer, "context_matcher"):  # Before IPython 8.6, a completer cannot see the whole cell.
        matcher = completer.context_matcher(identifier="tagma", priority=100)
        shell.Completer.custom_matchers.append(matcher(lambda context: magics.complete(context)))
    shell.input_transformers_cleanup.insert(0, magics.tidy_cell)
    shell.input_transformers_post.append(magics.await_cell)


def _can_await(shell: Any) -> bool:
    """False inside `%%time`, `%%capture` or `%run`, which run a cell from within another and cannot await.

    IPython's events cannot tell this: silent cells skip `pre_run_cell`, and an empty cell fires only `post_execute`.
    """
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "run_code":
        frame = frame.f_back
    return frame is None and hasattr(shell, "kernel") and bool(shell.autoawait)
