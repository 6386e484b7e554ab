"""The kinds of field that pipelines and plugin options are made of."""

import re
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from .durations import parse_duration
from .limits import FUNCTION_REFERENCE
from .paths import validate_path
from .text import Template


class Model(BaseModel):
    """An immutable model that refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


def _identifier(text: str) -> str:
    if not text.replace("-", "_").isidentifier() or text.startswith("-"):
        better = re.sub(r"^(?=[\d-])", "task-", re.sub(r"[^\w-]+", "-", text).strip("-")) or "step"
        raise ValueError(
            f"`{text}` cannot be an id. An id starts with a letter and has only letters, digits, `_` and `-`, "
            f"like `{better}`. Any other wording can go in `name`."
        )
    return text


def _variable(text: str) -> str:
    if not text or "=" in text or "\0" in text:
        raise ValueError(f"`{text}` cannot be the name of an environment variable.")
    return text


def _environment_name(text: str) -> str:
    if not text.isidentifier():  # It may be the secret itself, so the message omits it.
        raise ValueError("this must be the name of an environment variable, such as `TEAM_URL`, and not its value.")
    return text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("this is blank. Fill it in, or remove the key.")
    return text


def _seconds(value: object) -> float:
    return value.total_seconds() if isinstance(value, timedelta) else parse_duration(str(value))


def _inside_workdir(path: Template, info: ValidationInfo) -> Template:
    if info.context and not path.names:
        validate_path(path, info.context["workdir"])
    return path


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def matching(pattern: str, message: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"`{text}` {message}")
        return text

    return AfterValidator(check)


NotBlank = AfterValidator(_not_blank)
Id = Annotated[str, AfterValidator(_identifier)]
Variable = Annotated[str, AfterValidator(_variable)]
EnvironmentName = Annotated[str, AfterValidator(_environment_name)]
Text = Annotated[str, NotBlank]
Function = Annotated[
    str, matching(FUNCTION_REFERENCE, "is not a function's name. Write `clean` or `module:clean`, with no call.")
]
Prose = Annotated[Template, NotBlank]
Count = Annotated[int, Field(ge=1, strict=True)]
Flag = Annotated[bool, Field(strict=True)]

Duration = Annotated[float, BeforeValidator(_seconds, json_schema_input_type=str | Literal[0])]
"""Seconds, written as `30s` or `1h30m`. Zero means no limit."""

WorkdirPath = Annotated[Template, NotBlank, AfterValidator(_inside_workdir)]
"""A path from the workdir. It is checked at load, and again by `Context.path`, since links can appear later."""


def _glob(pattern: Template) -> Template:
    if any("**" in part and part != "**" for part in pattern.split("/")):
        raise ValueError(f"in `{pattern}`, `**` must be a whole part of the path, as in `data/**/*.csv`.")
    return pattern


Glob = Annotated[WorkdirPath, AfterValidator(_glob)]


if TYPE_CHECKING:
    from typing import TypeAlias, TypeVar

    _T = TypeVar("_T")
    Many: TypeAlias = tuple[_T, ...]
else:

    class Many:
        """`Many[X]` is a list of X. A single X is accepted as a list of one."""

        def __class_getitem__(cls, item):
            return Annotated[tuple[item, ...], BeforeValidator(_as_list, json_schema_input_type=item | list[item])]


class CommandForms(Model):
    shell: Prose | None = Field(None, description="A line or script for the shell.")
    argv: tuple[Template, ...] | None = Field(None, min_length=1, description="A program and its arguments; no shell.")

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.shell is None) == (self.argv is None) or (self.argv and not self.argv[0]):
            raise ValueError("a command is text, `{shell: TEXT}` or `{argv: [PROGRAM, ...]}`.")
        return self


def _command_forms(value: Any) -> Any:
    if isinstance(value, list):
        raise ValueError(
            "YAML read this command as a list. For a program and its arguments, write `{argv: [...]}`; "
            "a shell line that starts with `[` needs quotes."
        )
    if isinstance(value, str) and not value.strip():
        raise ValueError("the command is blank.")
    return value if isinstance(value, dict | CommandForms) else {"shell": value}


Command = Annotated[CommandForms, BeforeValidator(_command_forms, json_schema_input_type=str | CommandForms)]
