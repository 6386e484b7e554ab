"""The entries of `start_on`, and where a webhook listens."""

from pathlib import PurePath
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from .fields import Count, EnvironmentName, Glob, Model, Text


def _url_path(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(f"a webhook's path starts with a slash, as in `/{path}`.")
    return path


UrlPath = Annotated[str, AfterValidator(_url_path)]
Port = Annotated[int, Field(ge=1, le=65535)]


class ListenOptions(Model):
    host: Text = Field("127.0.0.1", description="The address that a webhook listens on.")
    secret_env: EnvironmentName | None = Field(None, description="The variable with the secret that signs requests.")
    max_body_bytes: Count = Field(1024**2, description="A larger request is refused.")


class StartOn(ListenOptions):
    cron: Text | None = Field(None, description="A schedule, such as `0 9 * * mon-fri`.")
    timezone: Text | None = Field(None, description="The schedule's time zone, such as `Europe/Oslo` or `UTC`.")
    file: Glob | None = Field(None, description="A glob. Each file that appears starts a run, as the input `file`.")
    webhook: UrlPath | None = Field(None, description="A path. Each signed POST starts a run, its JSON as the inputs.")
    port: Port = Field(8765, description="The webhook's port.")
    inputs: dict[str, Any] = Field({}, description="Inputs for the runs that this starts.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        allowed_keys = {"cron": {"timezone"}, "file": set(), "webhook": {"port", *ListenOptions.model_fields}}
        kinds = [kind for kind in allowed_keys if getattr(self, kind)]
        if len(kinds) != 1:
            raise ValueError("each entry of `start_on` has one of `cron`, `file` and `webhook`.")
        for extra_key in sorted(self.model_fields_set - allowed_keys[kinds[0]] - {kinds[0], "inputs"}):
            raise ValueError(f"`{extra_key}` has no meaning beside `{kinds[0]}`. Remove it.")
        if self.file and (self.file.endswith("/") or not PurePath(self.file).name):
            raise ValueError("`file` matches files, not a folder. Write something like `inbox/*`.")
        if self.cron and not self.timezone:
            raise ValueError("a schedule needs its `timezone`, such as `Europe/Oslo` or `UTC`.")
        if self.webhook and not self.secret_env:
            raise ValueError(
                "a webhook needs `secret_env`: the name of the variable with the secret that signs requests."
            )
        return self
