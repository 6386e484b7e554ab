"""The tools that a prompt offers its model."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from .fields import Flag, Function, Id, Model, Text


class ToolConfig(Model):
    python: Function | None = Field(None, description="A function, described by its signature and its docstring.")
    uses: Text | None = Field(None, description="A pipeline, whose `inputs` are the tool's parameters.")
    name: Id | None = Field(None, description="What the model calls it. By default the function's or pipeline's name.")
    description: Text | None = Field(None, description="Tells the model what it is for.")
    approve: Flag = Field(False, description="A person must approve each call.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.python is None) == (self.uses is None):
            raise ValueError("a tool is a function's name, `{python: NAME}` or `{uses: FILE}`.")
        return self


Tool = Annotated[
    ToolConfig,
    BeforeValidator(
        lambda value: {"python": value} if isinstance(value, str) else value, json_schema_input_type=str | ToolConfig
    ),
]
