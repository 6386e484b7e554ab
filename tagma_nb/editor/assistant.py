"""Having a model propose a change to a pipeline's text. Nothing that it writes is run or imported."""

import inspect
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..api.pipeline import load_pipeline
from ..plugins.registry import pipeline_schema
from .checking import check_text
from .splicing import EditError

MAX_ROUNDS = 3
_FENCED = re.compile(r"^```[a-z]*\n(.*)^```", re.DOTALL | re.MULTILINE)
_INSTRUCTIONS = """Change this pipeline as the request says. Keep every other line as it is, with its comments.
Answer with the whole new text, in one fenced YAML block.

The language's JSON Schema:
{schema}

In a command or a prompt, {{{{inputs.NAME}}}} is the value of the task or input NAME.
`trigger: manual` asks for approval.
A `python` task calls one of these functions, whose parameters are filled by name:
{functions}

The pipeline:
```yaml
{text}
```

The request: {request}"""


class Proposal(NamedTuple):
    text: str
    problems: list[str]
    """Those that it adds, and that the model did not mend."""


def propose(
    request: str,
    text: str,
    settings: Mapping[str, Any],
    workdir: Path,
    functions: Mapping[str, Callable[..., Any]] | None,
) -> Proposal:
    """This blocks. Raises TagmaError."""
    task = {"id": "edit", "prompt": "{{inputs.prompt}}", "timeout": "10m", "permissions": {"read": False}}
    pipeline = load_pipeline({"tasks": [task | dict(settings)]}, workdir)
    listed = "\n".join(_signature(name, each) for name, each in (functions or {}).items()) or "(none)"
    prompt = _INSTRUCTIONS.format(
        schema=json.dumps(pipeline_schema()), functions=listed, text=text.rstrip(), request=request
    )
    known, feedback = set(_problems(text, workdir, functions).values()), ""
    for _ in range(MAX_ROUNDS):
        run = pipeline.run({"prompt": prompt + feedback}, namespace={}, record=False)
        if not run.success:
            raise EditError(f"the model gave no answer: {run['edit'].reason}")
        fenced = _FENCED.search(answer := run["edit"].value)
        proposed = f"{(fenced[1] if fenced else answer).rstrip()}\n"
        problems = [shown for shown, bare in _problems(proposed, workdir, functions).items() if bare not in known]
        if not problems:
            break
        feedback = "\n".join(["\n\nYou answered:\n```yaml", proposed + "```", "Mend these problems:", *problems])
    return Proposal(proposed, problems)


def _problems(text: str, workdir: Path, functions: Mapping[str, Any] | None) -> dict[str, str]:
    """Each with its place, and without it."""
    spec, problems = check_text(text, workdir, None)
    found = {str(each): each.message for each in problems}
    for task in spec.tasks if spec and functions is not None else ():
        if (name := task.config.python or "").isidentifier() and name not in (functions or ()):
            message = f"there is no function `{name}`."
            found[message] = message
    return found


def _signature(name: str, function: Callable[..., Any]) -> str:
    """Without defaults, which are values."""
    parameters = inspect.signature(function).parameters.values()
    shown = (
        f"{each.replace(default=each.empty)}{'' if each.default is each.empty else ' = ...'}" for each in parameters
    )
    return f"{name}({', '.join(shown)})"
