"""The typed fields of an answer: how a model is told of them, and which values count."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal, InvalidOperation
from typing import Any

from rowcall.core.column_types import ColumnType, decimal_size

_FENCED = re.compile(r"```\w*\s*(.*?)\s*```", re.DOTALL)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.IGNORECASE | re.ASCII)
_JSON_TYPES = {"integer": "integer", "float": "number", "boolean": "boolean"}
_IN_WORDS = {
    "integer": "a whole number",
    "float": "a number",
    "boolean": "true or false",
    "date": "a date as YYYY-MM-DD",
    "timestamp": "a time as YYYY-MM-DDTHH:MM:SS",
}
_SHOWN_LENGTH = 200


class NoAnswer(Exception):
    """The reply is not what was asked for. The message can quote it."""


@dataclass(frozen=True)
class Field:
    name: str
    type: ColumnType = "text"
    choices: tuple[tuple[str, str | None], ...] = ()
    """Each with its description."""
    description: str | None = None
    is_nullable: bool = False

    @property
    def allowed(self) -> list[str]:
        return [choice for choice, _ in self.choices]

    @property
    def in_words(self) -> str:
        """Says which values it takes."""
        if self.choices:
            described = (f"{choice} ({about})" if about else choice for choice, about in self.choices)
            words = f"one of: {', '.join(described)}"
        elif size := decimal_size(self.type):
            words = f"a number with at most {size[1]} decimal places"
        else:
            words = _IN_WORDS.get(self.type, "a text")
        return words + (", or null if the text does not say" if self.is_nullable else "")

    @property
    def schema(self) -> dict[str, Any]:
        """It has no `format` and no bounds, which Cortex does not take."""
        kind = "number" if decimal_size(self.type) else _JSON_TYPES.get(self.type, "string")
        schema: dict[str, Any] = {"type": kind, **({"enum": self.allowed} if self.choices else {})}
        schema = {"anyOf": [schema, {"type": "null"}]} if self.is_nullable else schema
        return schema | ({"description": self.description} if self.description else {})

    def choice_in(self, text: str) -> str | None:
        """A choice must be the whole text: "not German" is no vote for German."""
        choices, text = {choice.strip().casefold(): choice for choice in self.allowed}, text.strip().casefold()
        return choices.get(text) or choices.get(text.removesuffix("."))

    def checked(self, value: object) -> str | None:
        """Gives the value as a text that a warehouse casts to the field's type without any loss."""
        if value is None and self.is_nullable:
            return None
        given = json.dumps(value) if isinstance(value, bool) else value
        try:
            if isinstance(given, str | int | Decimal) and (text := self._normal(str(given).strip())):
                text.encode()  # Half a surrogate pair could not be stored.
                return text
        except (ValueError, OverflowError, InvalidOperation):
            pass
        raise NoAnswer(f"{self.name} is not {self.in_words}: {shown(str(given))}")

    def _normal(self, text: str) -> str | None:
        if self.choices:
            return self.choice_in(text)
        match self.type:
            case "text":
                return text
            case "boolean":
                return text.lower() if text.lower() in ("true", "false") else None
            case "date":
                return date.fromisoformat(text).isoformat()
            case "timestamp":
                time = datetime.fromisoformat(text)
                return str(time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time)
        return _number(Decimal(text), self.type) if _NUMBER.fullmatch(text) else None


def _number(number: Decimal, kind: ColumnType) -> str | None:
    if kind == "float":
        return repr(float(number)) if math.isfinite(number) else None
    precision, scale = decimal_size(kind) or (0, 0)
    limit = 10 ** (precision - scale) if precision else 2**63
    return text if number.copy_abs() < limit and Decimal(text := f"{number:.{scale}f}") == number else None


def object_schema(fields: Sequence[Field]) -> dict[str, Any]:
    """For structured output. OpenAI's models want every property required, and no other allowed."""
    return {
        "type": "object",
        "properties": {field.name: field.schema for field in fields},
        "required": [field.name for field in fields],
        "additionalProperties": False,
    }


def json_in(reply: str) -> object:
    """Reads a reply that is one JSON value, perhaps in a Markdown fence. None if it is not."""
    fenced = _FENCED.fullmatch(reply := reply.strip())
    try:
        return json.loads(fenced[1] if fenced else reply, parse_float=Decimal)
    except (ValueError, RecursionError, InvalidOperation):
        return None


def checked_object(fields: Sequence[Field], reply: str) -> str:
    """Gives the JSON that the cache keeps: a text or null for each field."""
    if not isinstance(given := json_in(reply), Mapping):
        raise NoAnswer(f"not a JSON object: {shown(reply)}")
    if missing := [field.name for field in fields if field.name not in given]:
        raise NoAnswer(f"the answer lacks {missing[0]}: {shown(reply)}")
    return json.dumps({field.name: field.checked(given[field.name]) for field in fields}, ensure_ascii=False)


def shown(text: str) -> str:
    return repr(text[:_SHOWN_LENGTH])
