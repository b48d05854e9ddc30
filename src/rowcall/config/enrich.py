"""Settings of enrichments, and of the language model that answers them."""

from typing import Literal

from pydantic import Field

from rowcall.config.base import OptionalText, Settings


class LlmSettings(Settings):
    provider: Literal["cortex", "openai", "local"]
    model: OptionalText = None


class Enrichment(Settings):
    input: str
    """A dbt model, read once its tests pass, or a raw table such as `raw_shop.orders`."""
    max_calls: int = Field(1000, ge=0)
    """The most model calls in any 24 hours, retries included."""
