"""What a model is asked to do with each input, and which of its replies count as an answer."""

import math
from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any, Literal

import msgspec

from rowcall.config.enrich import Choices, Enrichment
from rowcall.core.digest import digest
from rowcall.enrich.fields import Field, NoAnswer, checked_object, json_in, object_schema, shown
from rowcall.enrich.thoughts import without_thoughts

_LANGUAGES = {
    "ar": "Arabic", "cs": "Czech", "da": "Danish", "de": "German", "el": "Greek", "en": "English",
    "es": "Spanish", "fi": "Finnish", "fr": "French", "he": "Hebrew", "hi": "Hindi", "hr": "Croatian",
    "it": "Italian", "ja": "Japanese", "ko": "Korean", "nl": "Dutch", "no": "Norwegian", "pl": "Polish",
    "pt": "Portuguese", "ro": "Romanian", "ru": "Russian", "sv": "Swedish", "tr": "Turkish", "zh": "Chinese",
}  # fmt: skip
_LARGEST_FLOAT32 = 3.4e38


@dataclass(frozen=True)
class Task:
    """One call for each input. The input of a completion is its whole prompt; that of a translation is the text."""

    id: str
    """The cache's key for the provider, the model and the task."""
    kind: Literal["complete", "translate", "extract", "embed"]
    fields: tuple[Field, ...]
    """The columns that it fills. Only `extract` has several."""
    max_tokens: int
    system: str | None = None
    temperature: float = 0
    source: str | None = None
    target: str | None = None

    @cached_property
    def instruction(self) -> str | None:
        """For a model that is told its task in words."""
        own, first = None, self.fields[0]
        if self.target:
            origin = f" from {_language(self.source)}" if self.source else ""
            own = f"Translate this text{origin} to {_language(self.target)}. Reply with the translation only."
        elif self.kind == "extract":
            lines = (f"- {f.name}: {f.description + '; ' if f.description else ''}{f.in_words}" for f in self.fields)
            own = "\n".join(["Reply with one JSON object that has these fields:", *lines])
        elif first.choices:
            own = f"Answer with {first.in_words}."
        return "\n\n".join(filter(None, (self.system, own))) or None

    @cached_property
    def schema(self) -> dict[str, Any] | None:
        """For structured output."""
        if self.kind == "extract":
            return object_schema(self.fields)
        return object_schema([replace(self.fields[0], name="answer")]) if self.fields[0].choices else None

    def answer_in(self, reply: str, input: str) -> str:
        """Gives what the cache keeps of a reply. Raises NoAnswer."""
        if self.kind == "embed":
            return _vector(reply)
        if (text := without_thoughts(reply, input)) is None:
            raise NoAnswer("the answer cannot be told from the model's thoughts")
        if not (text := text.strip()):
            raise NoAnswer("the answer is empty")
        if self.kind == "extract":
            return checked_object(self.fields, text)
        if not self.fields[0].choices:
            return text
        given = structured.get("answer") if isinstance(structured := json_in(text), dict) else structured
        if not (choice := self.fields[0].choice_in(given if isinstance(given, str) else text)):
            raise NoAnswer(f"not one of the choices: {shown(text)}")
        return choice


def _vector(reply: str) -> str:
    try:
        numbers = msgspec.json.decode(reply, type=list[float])
    except msgspec.MsgspecError:
        numbers = []
    if not 0 < math.hypot(*numbers) < _LARGEST_FLOAT32:  # Nothing is similar to a vector of zeros.
        raise NoAnswer(f"not a vector of numbers: {shown(reply)}")
    return reply


def _language(code: str) -> str:
    return _LANGUAGES.get(code, f"the language with the ISO 639-1 code {code}")


def tasks_of(enrichment: Enrichment, provider: str | None, model: str | None) -> list[Task]:
    """A setting that has its default adds nothing to an id, so the ids of earlier releases still find their answers."""
    system, temperature = enrichment.system, enrichment.temperature
    style = [[system, temperature]] if system or temperature else []

    def task(kind: Any, fields: list[Field], *identity: object, **languages: str | None) -> Task:
        id = digest(provider, model, kind, *identity, *style)
        return Task(id, kind, tuple(fields), enrichment.max_tokens, system, temperature, **languages)

    if complete := enrichment.complete:
        field = Field(complete.answer_column, choices=_described(complete.choices))
        descriptions = sorted(pair for pair in field.choices if pair[1])
        return [task("complete", [field], sorted(field.allowed), *descriptions)]
    if extract := enrichment.extract:
        fields = [Field(n, f.type, _described(f.choices), f.description, f.nullable) for n, f in extract.fields.items()]
        return [task("extract", fields, [astuple(field) for field in fields])]
    if enrichment.embed:
        return [task("embed", [Field(enrichment.embed.answer_column, "vector")])]
    translate = enrichment.translate
    assert translate
    if provider == "cortex":  # AI_TRANSLATE takes none of these, so a new one changes nothing.
        model, style = None, []
    return [
        task("translate", [Field(column)], translate.source, target, source=translate.source, target=target)
        for column, target in zip(enrichment.answer_columns, translate.to, strict=True)
    ]


def _described(choices: Choices) -> tuple[tuple[str, str | None], ...]:
    return tuple(choices.items()) if isinstance(choices, Mapping) else tuple((choice, None) for choice in choices)
