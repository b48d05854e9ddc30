"""What all settings share."""

import re
from datetime import timedelta
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from rowcall.core.names import ENRICHED, LEDGER, OVERRULED, VERSION_SCHEMA, WORK_PREFIX

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


class Settings(BaseModel):
    """Settings are immutable and reject unknown keys. Attribute docstrings reach the JSON Schema."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, hide_input_in_errors=True, use_attribute_docstrings=True, defer_build=True
    )


def _name(text: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", text):
        raise ValueError("a name has lower-case letters, digits and _, and starts with a letter")
    return text


def _duration(value: object) -> object:
    if value in (None, ""):
        return None
    if isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(s|m|h|d|(?:sec|second|min|minute|hour|day)s?)", str(value).lower())
    if not match:
        raise ValueError("write a duration with its unit, such as 30s, 15m, 6h or 2d")
    return timedelta(**{_UNITS[match[2][0]]: float(match[1])})


def _raw_schema(text: str) -> str:
    name = text.lower()
    if not re.fullmatch(r"[a-z_][a-z0-9_]*", name):
        raise ValueError("a schema's name has letters, digits and _; raw tables go to the target's own database")
    if name in (LEDGER, VERSION_SCHEMA, OVERRULED, ENRICHED, "information_schema") or name.startswith(WORK_PREFIX):
        raise ValueError("this schema is kept for other tables; choose another")
    return name


RawSchema = Annotated[str, AfterValidator(_raw_schema)]
Name = Annotated[str, AfterValidator(_name)]
Share = Annotated[float, Field(ge=0, le=1)]
Duration = Annotated[timedelta | None, BeforeValidator(_duration), WithJsonSchema({"type": ["string", "null"]})]
# `${VAR:-}` gives the empty text, which means "not set".
OptionalText = Annotated[str | None, BeforeValidator(lambda value: value or None)]


class SourceSettings(Settings):
    """What every kind of source takes."""

    is_loaded_by_rowcall: ClassVar[bool] = True

    min_interval: Duration = None
    """The least time between two loads that events start, such as `5m`. By default `15m` on Snowflake; `0s` is none."""
    expect_every: Duration = None
    """A table that gets no data for this long is overdue, unless it has a value of its own."""
