"""The drivers `openai`, `anthropic` and `google`."""

from collections.abc import Mapping
from pathlib import Path

from .. import Context, Reply, Request, TaskError
from ..extras import missing_extra
from .endpoint import Endpoint, ModelOptions, key_variable


class _ModelDriver:
    Options = ModelOptions
    has_tools = takes_tools = takes_system = paces_itself = True
    provider: str
    unsupported: tuple[str, ...] = ()

    def lacks(self, options: ModelOptions, request: Request, env: Mapping[str, str]) -> str | None:
        name, endpoint = self.provider, Endpoint.of(self.provider, options, env)
        if not endpoint.key and (options.api_key_env or not endpoint.base_url):
            variable = options.api_key_env or key_variable(name, env)
            return (
                f"the `{name}` driver has no key. Set {variable}, or give the driver the `base_url` of a local server."
            )
        if not request.model:
            return f"the `{name}` driver needs a `model`."
        for option in options.model_fields_set.intersection(self.unsupported):
            return f"the `{name}` driver cannot send `{option}`. Remove it."
        if not options.tools and request.mcp:
            return "the driver has `tools: false`, so it cannot use `mcp`."
        return missing_extra(name, f"pydantic_ai.models.{name}") or (
            missing_extra("mcp", "mcp") if request.mcp else None
        )

    def why_no_cost(self, options: ModelOptions, request: Request, env: Mapping[str, str]) -> str | None:
        """A model that a placeholder names is checked when it is known."""
        model = request.model or ""
        if (
            options.has_prices
            or "{{" in model
            or Endpoint.of(self.provider, options, env).listed_cost(model) is not None
        ):
            return None
        return f"the price of `{model}` is not known. Give the driver `input_price` and `output_price`, which may be 0."

    def has_session(self, session_id: str, logs: Path) -> bool:
        return (logs / session_id).exists()

    async def run(self, options: ModelOptions, request: Request, context: Context) -> Reply:
        from .conversation import converse

        if request.needs_cost and (why := self.why_no_cost(options, request, context.env)):
            raise TaskError(f"`max_cost_usd` cannot be kept: {why}".removesuffix("."))
        return await converse(Endpoint.of(self.provider, options, context.env), options, request, context)


class OpenAI(_ModelDriver):
    """Asks a model at any endpoint that speaks OpenAI's chat API, as local servers do."""

    provider = "openai"


class Anthropic(_ModelDriver):
    """Asks a model through Anthropic's API."""

    provider, unsupported = "anthropic", ("seed",)


class Google(_ModelDriver):
    """Asks a model through the Gemini API."""

    provider, unsupported = "google", ("extra_body",)
