"""Settings of enrichments."""

import re
from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, field_validator, model_validator

from rowcall.config.base import Duration, Name, OptionalText, Settings, Share
from rowcall.config.llm import EmptyIsNone, LlmOptions
from rowcall.core.column_types import declared_type

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^\W\d]\w*)\}")


def _language(code: str) -> str:
    if not re.fullmatch(r"[a-z]{2}", code):
        raise ValueError("a language is a two-letter code, such as en or es")
    return code


def _distinct(choices: tuple[str, ...] | dict[str, str | None]) -> tuple[str, ...] | dict[str, str | None]:
    if len({choice.strip().casefold() for choice in choices}) < len(choices):
        raise ValueError("two choices are the same, apart from their letter case")
    return choices


def _table(name: str) -> str:
    if not re.fullmatch(r"(raw_\w+\.)?[\w-]+", name):
        raise ValueError("name a dbt model without its schema, or a raw table such as raw_shop.orders")
    return name


_OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_Language = Annotated[str, AfterValidator(_language)]
_Column = Annotated[str, Field(min_length=1), AfterValidator(str.lower)]
_Table = Annotated[str, AfterValidator(_table)]
_Choice = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
Choices = Annotated[
    Annotated[tuple[_Choice, ...], Tag("<list>")] | Annotated[dict[_Choice, str | None], Tag("<described>")],
    Discriminator(lambda given: "<described>" if isinstance(given, dict) else "<list>"),
    AfterValidator(_distinct),
]


class _Prompted(Settings):
    prompt: str
    """`{column}` stands for a column's value. `{{` and `}}` are plain braces."""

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
    def _names_a_column(self) -> Self:
        if not self.parts[1::2]:
            raise ValueError("the prompt names no column. Write one in braces, such as {title}")
        return self


class Complete(_Prompted):
    choices: Choices = ()
    """The answers that are allowed: a list, or each with its description. Without them, the answer is free text."""
    answer_column: Name = "answer"
    """The name of the answer's column."""


class ExtractedField(Settings):
    type: Annotated[str, AfterValidator(declared_type)] = "text"
    """text, integer, decimal(p,s), float, boolean, date or timestamp."""
    choices: Choices = ()
    """The values that are allowed: a list, or each with its description."""
    description: OptionalText = None
    """Tells the model what the field means."""
    nullable: bool = False
    """Whether the model may answer that the input does not say."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.type == "json":
            raise ValueError("a field holds one value. Make a field of each, or use the type text")
        if self.choices and self.type != "text":
            raise ValueError("`choices` are for a field of the type text")
        return self


class Extract(_Prompted):
    fields: dict[Name, Annotated[ExtractedField, BeforeValidator(lambda value: value or {})]] = Field(min_length=1)
    """Each gives a column. One call answers all of them."""


class Translate(Settings):
    column: _Column
    source: Annotated[_Language | None, EmptyIsNone] = Field(None, alias="from")
    """The column's language, such as `en`. By default the model detects it."""
    to: Annotated[tuple[_Language, ...], _OneOrMore] = Field(min_length=1)
    """Each language gives a column `<column>_<language>`, and costs a call for each text."""

    @model_validator(mode="after")
    def _other_languages(self) -> Self:
        if self.source in self.to or len(set(self.to)) < len(self.to):
            raise ValueError("`from` and `to` name a language twice")
        return self


class Embed(Settings):
    column: _Column
    answer_column: Name = "embedding"
    """The name of the vector's column."""


class Enrichment(Settings):
    input: _Table
    """A dbt model, read once its tests pass, or a raw table such as `raw_shop.orders`."""
    key: Annotated[tuple[_Column, ...], _OneOrMore] = ()
    """The input's key. The table then has a row for each key, and not for each distinct input."""
    complete: Complete | None = None
    translate: Translate | None = None
    extract: Extract | None = None
    embed: Embed | None = None
    llm: LlmOptions | None = None
    """Settings over those of the target's `llm`, such as another `model`."""
    system: OptionalText = None
    """A system prompt."""
    temperature: float = Field(0, ge=0, le=2)
    max_calls: int = Field(1000, ge=0)
    """The most model calls in any 24 hours, retries included."""
    max_cost: float | None = Field(None, ge=0, allow_inf_nan=False)
    """The most that they may cost in any 24 hours, by the `price` of the `llm`."""
    max_tokens: int = Field(1024, ge=1)
    """The longest answer. One that is cut off there is a failed row."""
    max_unanswered: Share = 0.01
    """The share of the inputs that may have failed before the models that read the answers are held back."""
    max_wait: Duration = timedelta(hours=1)
    """For how long models may wait for the answers before that needs attention."""
    overrides: _Table | None = None
    """A seed or a model with the key and the right answers. They win over the model's."""
    labels: _Table | None = None
    """A seed or a model with the key and the right answers. The model's are scored against them."""
    min_accuracy: Share | None = None
    """Answers that score below it in any field are not published."""

    @property
    def parts(self) -> list[str]:
        """Text and columns in turn, which together make an input."""
        if prompted := self.complete or self.extract:
            return prompted.parts
        whole = self.translate or self.embed
        assert whole
        return ["", whole.column, ""]

    @property
    def answer_columns(self) -> list[str]:
        if translate := self.translate:
            return [f"{translate.column}_{language}" for language in translate.to]
        if single := self.complete or self.embed:
            return [single.answer_column]
        assert self.extract
        return list(self.extract.fields)

    @property
    def tables(self) -> list[str]:
        """The models, seeds and raw tables that it reads."""
        return [name for name in (self.input, self.overrides, self.labels) if name]

    @field_validator("key")
    @classmethod
    def _each_once(cls, key: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key))

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if sum(task is not None for task in (self.complete, self.translate, self.extract, self.embed)) != 1:
            raise ValueError("give either `complete`, `translate`, `extract` or `embed`")
        if both := sorted({*(self.key or self.parts[1::2])}.intersection(self.answer_columns)):
            advice = "Rename the field" if self.extract else "Set `answer_column` to another"
            raise ValueError(
                f"{both[0]} names a column of the {'key' if self.key else 'prompt'} and an answer. {advice}"
            )
        if self.min_accuracy is not None and not self.labels:
            raise ValueError("`min_accuracy` needs `labels`")
        if self.embed and (self.system or self.temperature or self.overrides or self.labels):
            raise ValueError("`embed` takes no `system`, `temperature`, `overrides` or `labels`")
        return self
