"""Settings of enrichments, and of the language model that answers them."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator, model_validator

from rowcall.config.base import Duration, Name, OptionalText, Settings

_EmptyIsNone = BeforeValidator(lambda value: value or None)
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^\W\d]\w*)\}")


def _language(code: str) -> str:
    if not re.fullmatch(r"[a-z]{2}", code):
        raise ValueError("a language is a two-letter code, such as en or es")
    return code


Language = Annotated[str, AfterValidator(_language)]


class LlmSettings(Settings):
    provider: Annotated[Literal["cortex", "openai", "local"] | None, _EmptyIsNone]
    """`cortex` in Snowflake, an `openai`-compatible server, or a `local` model. Empty switches enrichment off."""
    model: OptionalText = None
    """Only `local` has a default."""
    base_url: OptionalText = None
    """For `openai`: the address that ends in /v1."""
    api_key: Annotated[SecretStr | None, _EmptyIsNone] = None
    """For `openai`. Write `${SOME_VARIABLE}`, not the key."""
    concurrency: int = Field(4, ge=1, le=256)
    """For `openai`: how many requests are open at once."""
    timeout: Duration = timedelta(seconds=120)
    """For `openai`: how long one request may take."""
    batch_size: int | None = Field(None, ge=1, le=1000)
    """Calls between two commits, and so the most that a killed run repeats. The default suits the provider."""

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

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.provider in ("cortex", "openai") and not self.model:
            raise ValueError(f"the provider {self.provider} needs a `model`")
        if self.provider == "openai" and not self.base_url:
            raise ValueError("the provider openai needs a `base_url`, such as http://localhost:11434/v1")
        return self


class Complete(Settings):
    prompt: str
    """`{column}` stands for a column's value. `{{` and `}}` are plain braces."""
    choices: tuple[Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)], ...] = ()
    """The answers that are allowed. Without them, the answer is free text."""
    answer_column: Name = "answer"
    """The name of the answer's column."""

    @property
    def parts(self) -> list[str]:
        """The prompt, cut up: text, a column, text, and so on. It begins and ends with text."""
        parts, end = [""], 0
        for match in _PLACEHOLDER.finditer(self.prompt):
            parts[-1] += self.prompt[end : match.start()] + ("" if match[1] else match[0][0])
            parts += [match[1].lower(), ""] if match[1] else []
            end = match.end()
        parts[-1] += self.prompt[end:]
        return parts

    @model_validator(mode="after")
    def _usable(self) -> Self:
        columns = self.parts[1::2]
        if not columns:
            raise ValueError("the prompt names no column. Write one in braces, such as {title}")
        if self.answer_column in columns:
            raise ValueError("a column of the prompt has the name of the answer's. Set `answer_column` to another")
        if len({choice.strip().casefold() for choice in self.choices}) < len(self.choices):
            raise ValueError("two choices are the same, apart from their letter case")
        return self


class Translate(Settings):
    column: Annotated[str, Field(min_length=1), AfterValidator(str.lower)]
    source: Annotated[Language | None, _EmptyIsNone] = Field(None, alias="from")
    """The column's language, such as `en`. By default the model detects it."""
    to: Annotated[tuple[Language, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = Field(
        min_length=1
    )
    """Each language gives a column `<column>_<language>`, and costs a call for each text."""

    @model_validator(mode="after")
    def _other_languages(self) -> Self:
        if self.source in self.to or len(set(self.to)) < len(self.to):
            raise ValueError("`from` and `to` name a language twice")
        return self


class Enrichment(Settings):
    input: str
    """A dbt model, read once its tests pass, or a raw table such as `raw_shop.orders`."""
    complete: Complete | None = None
    translate: Translate | None = None
    max_calls: int = Field(1000, ge=0)
    """The most model calls in any 24 hours, retries included."""
    max_tokens: int = Field(1024, ge=1)
    """The longest answer. One that is cut off there is a failed row."""

    @field_validator("input")
    @classmethod
    def _model_or_raw_table(cls, name: str) -> str:
        if not re.fullmatch(r"(raw_\w+\.)?[\w-]+", name):
            raise ValueError("name a dbt model without its schema, or a raw table such as raw_shop.orders")
        return name

    @model_validator(mode="after")
    def _one_task(self) -> Self:
        if (self.complete is None) == (self.translate is None):
            raise ValueError("give either `complete` or `translate`")
        return self
