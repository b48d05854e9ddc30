"""Settings of the language model that answers enrichments."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from rowcall.config.base import Duration, OptionalText, Settings

EmptyIsNone = BeforeValidator(lambda value: value or None)
_Provider = Annotated[Literal["cortex", "openai", "local"] | None, EmptyIsNone]
_LOCAL_MODEL = "google/flan-t5-base"
_EMBEDDING_MODELS = {"local": "sentence-transformers/all-MiniLM-L6-v2", "cortex": "snowflake-arctic-embed-l-v2.0"}
_EMBEDS = re.compile(r"embed|sentence-transformers/|minilm|\b(e5|bge|gte|voyage)\b", re.IGNORECASE)


class Price(Settings):
    """For a million tokens, in any currency."""

    input: float = Field(ge=0, allow_inf_nan=False)
    output: float = Field(0, ge=0, allow_inf_nan=False)


class LlmOptions(Settings):
    """What one enrichment sets over its target's `llm`."""

    provider: _Provider = None
    model: OptionalText = None
    """Only `local` has a default."""
    base_url: OptionalText = None
    """For `openai`: the address that ends in /v1."""
    api_key: Annotated[SecretStr | None, EmptyIsNone] = None
    """For `openai`. Write `${SOME_VARIABLE}`, not the key."""
    concurrency: int = Field(4, ge=1, le=256)
    """For `openai`: how many requests are open at once."""
    timeout: Duration = timedelta(seconds=120)
    """For `openai`: how long one request may take."""
    batch_size: int | None = Field(None, ge=1, le=10_000)
    """Calls between two commits, and so the most that a killed run repeats. By default it follows the model's speed."""
    price: Price | None = None
    """What a million `input` tokens and a million `output` tokens cost."""

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "http://unset")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("use an address such as http://localhost:11434/v1")
        if "@" in parts.netloc or parts.query:
            raise ValueError("keep credentials out of the address: use `api_key`")
        return url

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        if key and not re.fullmatch(r"[!-~]+", key.get_secret_value()):
            raise ValueError("a key has no spaces, line ends or letters outside ASCII")
        return key


class LlmSettings(LlmOptions):
    provider: _Provider
    """`cortex` in Snowflake, an `openai`-compatible server, or a `local` model. Empty switches enrichment off."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.provider in ("cortex", "openai") and not self.model:
            raise ValueError(f"the provider {self.provider} needs a `model`")
        if self.provider == "openai" and not self.base_url:
            raise ValueError("the provider openai needs a `base_url`, such as http://localhost:11434/v1")
        return self


def combined(target: LlmSettings | None, own: LlmOptions | None, *, embeds: bool) -> LlmSettings | None:
    """Gives one enrichment's settings, with a model filled in. None if no provider is set.

    Another provider inherits nothing from the target, and another server does not get the target's key.
    """
    inherited, given = (
        {name: value for name in (each.model_fields_set if each else ()) if (value := getattr(each, name)) is not None}
        for each in (target, own)
    )
    if given.get("provider", inherited.get("provider")) != inherited.get("provider"):
        inherited = {}
    if given.get("base_url", inherited.get("base_url")) != inherited.get("base_url"):
        inherited.pop("api_key", None)
    if not (provider := (inherited | given).get("provider")):
        return None
    if embeds and provider in _EMBEDDING_MODELS and not _EMBEDS.search(inherited.get("model", "")):
        inherited["model"] = _EMBEDDING_MODELS[provider]
    return LlmSettings.model_validate({"model": _LOCAL_MODEL if provider == "local" else None} | inherited | given)
