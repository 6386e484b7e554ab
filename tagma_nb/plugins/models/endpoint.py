"""Where a model is, and what it costs."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import Field

from .. import Duration, PluginOptions


class ModelOptions(PluginOptions):
    base_url: str | None = Field(None, description="The endpoint. By default the provider's own.")
    api_key_env: str | None = Field(None, description="The variable that holds the key.")
    temperature: float | None = Field(None, ge=0, description="By default, the endpoint's own.")
    max_tokens: int | None = Field(None, ge=1, description="An answer that reaches this fails the task.")
    seed: int | None = Field(None, description="For repeatable sampling, where the endpoint has it.")
    extra_body: dict[str, Any] = Field({}, description="Added to the body of each request.")
    timeout: Duration = Field(600, description="How long the endpoint may say nothing.")
    tools: bool = Field(True, description="`false` for a model that cannot call tools. Memories then go in as text.")
    input_price: float | None = Field(None, ge=0, description="US dollars for a million tokens read.")
    output_price: float | None = Field(None, ge=0, description="US dollars for a million tokens written.")

    @property
    def has_prices(self) -> bool:
        return self.input_price is not None or self.output_price is not None


class Endpoint(NamedTuple):
    provider: str
    base_url: str | None
    key: str

    def __repr__(self) -> str:
        return self.base_url or f"the {self.provider} API"

    @classmethod
    def of(cls, provider: str, options: ModelOptions, env: Mapping[str, str]) -> "Endpoint":
        """The provider's own key is never sent to an endpoint that only the pipeline names."""
        variable = options.api_key_env or ("" if options.base_url else key_variable(provider, env))
        return cls(
            provider, options.base_url or env.get(f"{provider.upper()}_BASE_URL") or None, env.get(variable) or ""
        )

    def listed_cost(self, model: str, usage: Any = None) -> float | None:
        """By the price list that comes with pydantic-ai. None for a model or an endpoint that is not on it."""
        import genai_prices

        where: dict[str, Any] = {"provider_api_url": self.base_url} if self.base_url else {"provider_id": self.provider}
        try:
            return float(genai_prices.calc_price(usage or genai_prices.Usage(), model, **where).total_price)
        except (LookupError, ValueError):
            return None


def key_variable(provider: str, env: Mapping[str, str]) -> str:
    return "GEMINI_API_KEY" if provider == "google" and env.get("GEMINI_API_KEY") else f"{provider.upper()}_API_KEY"


def is_openai_reasoner(model: str) -> bool:
    """These refuse `max_tokens` and a temperature."""
    return bool(re.match(r"(?:.*/)?(?:o\d|gpt-(?:[5-9]|\d\d(?!-turbo)))", model))
