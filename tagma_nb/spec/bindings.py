"""A task's declared inputs and outputs, and the types that their values must have."""

import contextlib
import math
import numbers
import os
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from .fields import Flag, Id, Model, Text
from .problems import listing


def _json_schema(schema: dict[str, Any]) -> dict[str, Any]:
    import jsonschema

    try:
        jsonschema.validators.validator_for(schema).check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"this is not a JSON Schema: {error.message}.") from None
    return schema


class Binding(Model):
    value: Any = Field(None, description="A fixed value.")
    source: Text | None = Field(None, alias="from", description="Where the value comes from.")
    default: Any = Field(None, description="The value when nothing else gives one.")
    type: Literal["string", "number", "integer", "boolean", "enum", "json"] | None = Field(
        None, description="What the value is turned into, and checked against."
    )
    enum: tuple[str, ...] | None = Field(None, min_length=1, description="The allowed values.")
    json_schema: Annotated[dict[str, Any], AfterValidator(_json_schema)] | None = Field(
        None, alias="schema", description="A JSON Schema that the value must fit."
    )
    description: str | None = Field(None, description="What it is; shown to models and in forms.")
    secret: Flag = Field(False, description="Mask it and keep it off the disk. In a form it is a password field.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.type == "enum" and not self.enum:
            raise ValueError("`type: enum` needs its values, as in `enum: [small, large]`.")
        for key in ("value", "default"):
            if getattr(self, key) is not None:
                try:
                    self.coerce(getattr(self, key))
                except ValueError as error:
                    raise ValueError(f"its `{key}` {error}.") from None
        return self

    def has(self, key: Literal["value", "default"]) -> bool:
        return key in self.model_fields_set

    def is_missing(self, value: object) -> bool:
        return value is None and self.type != "json"

    def coerce(self, value: Any) -> Any:
        """Convert the value to its declared type. A ValueError's message is written to follow the value's name."""
        if self.type not in (None, "json") or self.enum:
            value = self._as_scalar(value.item() if getattr(value, "shape", None) == () else value)
        if self.json_schema is not None:
            self._check_schema(value, self.json_schema)
        return value

    def _as_scalar(self, value: Any) -> Any:
        if self.type == "boolean":
            if isinstance(value, bool) or (isinstance(value, str) and value in ("true", "false")):
                return value in (True, "true")
            raise ValueError(f"must be true or false, not {_brief(value)}")
        if self.type in ("number", "integer"):
            number = _as_number(value)
            if number is None or (self.type == "integer" and type(number) is not int):
                raise ValueError(f"must be a {'whole ' * (self.type == 'integer')}number, not {_brief(value)}")
            if self.enum and number not in map(_as_number, self.enum):
                raise ValueError(f"must be {listing(self.enum)}, not {_brief(value)}")
            return number
        if not isinstance(value, str | numbers.Real | os.PathLike):
            raise ValueError(f"must be text, not {_brief(value)}")
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if self.enum and text not in self.enum:
            raise ValueError(f"must be {listing(self.enum)}, not {_brief(value)}")
        return text

    @staticmethod
    def _check_schema(value: Any, schema: dict[str, Any]) -> None:
        import jsonschema
        import referencing.exceptions

        # An empty registry keeps a `$ref` from being fetched over the network.
        validator = jsonschema.validators.validator_for(schema)(schema, registry=referencing.Registry())
        try:
            violation = jsonschema.exceptions.best_match(validator.iter_errors(_as_json_types(value)))
        except referencing.exceptions.Unresolvable as error:
            raise ValueError(f"has a schema whose reference `{error.ref}` is not within it") from None
        if violation:
            raise ValueError(f"does not fit its schema at {violation.json_path}: {violation.message}")


class InputBinding(Binding):
    required: Flag = Field(False, description="Whether having no value is an error.")
    shared: Flag = Field(False, description="Hand a function the object itself, and not a private copy.")

    @property
    def is_optional(self) -> bool:
        """Whether a `from` that resolves to nothing is allowed."""
        return self.has("default") or ("required" in self.model_fields_set and not self.required)


def _as_number(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real) or "_" in str(value):
        return None
    with contextlib.suppress(ValueError):
        return int(str(value))
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(value)):
            return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return None


def _brief(value: object) -> str:
    """Never truncates text: masking would not recognize part of a secret."""
    is_short = isinstance(value, str | numbers.Real | None) and len(repr(value)) <= 200
    if is_short:
        return repr(value)
    return "a long text" if isinstance(value, str) else f"a {type(value).__name__}"


def copy_containers(value: Any) -> Any:
    """Copy the lists and dicts in a value, so that a function cannot mutate the pipeline's config."""
    if type(value) is dict:
        return {key: copy_containers(part) for key, part in value.items()}
    return [copy_containers(part) for part in value] if type(value) is list else value


def _as_json_types(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_json_types(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json_types(part) for part in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _input_shorthand(value: object) -> object:
    if value is None:
        return {}
    return value if isinstance(value, dict | Binding) else {"value": value}


Input = Annotated[InputBinding, BeforeValidator(_input_shorthand, json_schema_input_type=InputBinding | Any)]
Output = Annotated[Binding, BeforeValidator(lambda value: {} if value is None else value)]


def _outputs_shorthand(value: object) -> object:
    names = [value] if isinstance(value, str) and ":" not in value else value
    if not isinstance(names, list | tuple):
        return value
    if not all(isinstance(name, str) for name in names):
        raise ValueError("a list of outputs holds only their names. For types, write `{NAME: {type: number}}`.")
    for name in (name for name in names if names.count(name) > 1):
        raise ValueError(f"`{name}` is listed twice. Give each output its own name.")
    return dict.fromkeys(names)


Outputs = Annotated[
    dict[Id, Output], BeforeValidator(_outputs_shorthand, json_schema_input_type=dict[Id, Output] | list[str] | str)
]
